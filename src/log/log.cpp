#include "log/log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "log/format.hpp"
#include "log/task_rows.hpp"

namespace warpfold {
namespace {

// A timestamp for a new row: now, or just after the owner's latest row if the clock is behind that.
// The row written last thus sorts last, even if the clocks of two hosts disagree.
std::string next_stamp(const Database& database, std::string_view table, std::string_view column,
                       const auto& owner, std::string_view of_owner = "task_id = ?1") {
  return *database.run<std::string>(
      fmt::format("SELECT max(strftime(?2, 'now'), "
                  "coalesce(strftime(?2, max({}), '+0.001 seconds'), '')) "
                  "FROM {} WHERE {}",
                  column, table, of_owner),
      owner, "%Y-%m-%d %H:%M:%f");
}

// An ORDER BY list for tasks. It avoids ids, which depend on the order in which logs were merged.
std::string task_order(std::string_view tasks) {
  return fmt::format(
      "(SELECT min(started) FROM runs WHERE task_id = {0}.id), {0}.meaning, {0}.problem, "
      "{0}.cache, {0}.backend, {0}.device, {0}.arch, {0}.units, {0}.generator",
      tasks);
}

TaskId task_of_run(const Database& database, RunId run) {
  const auto task = database.run("SELECT task_id FROM runs WHERE id = ?", run);
  if (!task) fail("{}: it has no run {}", database.path().string(), run);
  return *task;
}

std::int64_t correct_trial(const Database& database, TaskId task, const std::string& config) {
  const auto trial =
      database.run("SELECT id FROM trials WHERE task_id = ? AND config = ? AND status = 'correct'",
                   task, config);
  if (!trial) fail("{}: the schedule {} has no correct trial", database.path().string(), config);
  return *trial;
}

std::int64_t store_source(const Database& database, const std::string& text) {
  database.run("INSERT INTO sources (text) VALUES (?) ON CONFLICT DO NOTHING", text);
  return *database.run("SELECT id FROM sources WHERE text = ?", text);
}

Status parse_status(const Database& database, std::string_view text) {
  const auto found = std::ranges::find(kStatusNames, text);
  if (found == kStatusNames.end()) {
    fail("{}: a trial has the unknown status '{}'; the statuses are {}", database.path().string(),
         text, fmt::join(kStatusNames, ", "));
  }
  return static_cast<Status>(found - kStatusNames.begin());
}

// `condition` has one parameter.
std::vector<Trial> read_trials(const Database& database, std::string_view condition,
                               std::int64_t value) {
  Query rows = database.query(
      fmt::format("SELECT config, code, status, message, time_us, spread_us, samples, registers, "
                  "shared_bytes, spill_bytes, compile_ms, is_default, in_doubt, "
                  "(SELECT noisy FROM runs WHERE runs.id = run_id) IS TRUE FROM trials WHERE {} "
                  "ORDER BY ended, id",
                  condition),
      value);
  std::vector<Trial> trials;
  while (rows.next()) {
    auto& [config, code, outcome, resources, compile_ms, is_default, in_doubt, noisy] =
        trials.emplace_back();
    std::string status;
    rows.read(config, code, status, outcome.message, outcome.time_us, outcome.spread_us,
              outcome.samples, resources.registers, resources.shared_bytes, resources.spill_bytes,
              compile_ms, is_default, in_doubt, noisy);
    outcome.status = parse_status(database, status);
  }
  return trials;
}

std::optional<Trial> read_retimed(const Database& database, std::optional<std::int64_t> id) {
  Query timing = database.query("SELECT time_us, spread_us FROM timings WHERE trial_id = ?", id);
  if (!timing.next()) return std::nullopt;
  Trial trial = read_trials(database, "id = ?", *id).front();
  timing.read(trial.outcome.time_us, trial.outcome.spread_us);
  return trial;
}

void count_trials(const Database& database, TaskSummary& summary) {
  Query rows = database.query(
      "SELECT status, count(*) FROM trials WHERE task_id = ? GROUP BY status", summary.id);
  while (rows.next()) {
    std::string status;
    std::int64_t count = 0;
    rows.read(status, count);
    summary.counts[static_cast<std::size_t>(parse_status(database, status))] = count;
  }
}

// The SQL views choose the trials and their times, so a user's own query gets the same answer.
template <typename... Values>
std::vector<TaskSummary> read_summaries(const Database& database, std::string_view condition,
                                        const Values&... values) {
  const Transaction snapshot(database, Access::read);
  Query rows = database.query(
      fmt::format("SELECT id, best_id, default_id, copy_gbps, noisy, configs, constants, "
                  "(SELECT coalesce(max(started), '') FROM runs WHERE task_id = standings.id), "
                  "{}, {} FROM standings LEFT JOIN {} ON task_id = id WHERE {} ORDER BY {}",
                  kTaskKeyColumns, kTaskDetailColumns, kSpaceOutlines, condition,
                  task_order("standings")),
      values...);
  std::vector<TaskSummary> summaries;
  while (rows.next()) {
    TaskSummary& summary = summaries.emplace_back();
    std::optional<std::int64_t> best_id, default_id;
    rows.read(summary.id, best_id, default_id, summary.copy_gbps, summary.noisy,
              summary.space.configs, summary.space.constants, summary.last_run);
    read_task(rows, 8, summary.task);
    summary.best = read_retimed(database, best_id);
    summary.default_trial = read_retimed(database, default_id);
    count_trials(database, summary);
  }
  return summaries;
}

// A region whose kernel has since proved wrong counts as not measured.
std::vector<KernelSet::Region> read_regions(const Database& database, std::int64_t kernel_set) {
  Query rows = database.query(
      "SELECT least, most, point_id, coalesce(t.task_id, 0), coalesce(t.config, ''), "
      "iif(t.id IS trial_id, speedup, NULL) FROM cover_regions "
      "LEFT JOIN trials t ON t.id = trial_id AND t.status = 'correct' WHERE cover_id = ?",
      kernel_set);
  std::vector<KernelSet::Region> regions;
  for (std::string least, most; rows.next();) {
    KernelSet::Region& region = regions.emplace_back();
    rows.read(least, most, region.point, region.home, region.config, region.speedup);
    read_json_array(least, region.least);
    read_json_array(most, region.most);
  }
  std::ranges::sort(regions, {}, &KernelSet::Region::least);
  return regions;
}

// `condition` is on the set `c`, and has one parameter.
std::vector<KernelSet> read_kernel_sets(const Database& database, std::string_view condition,
                                        const std::string& value) {
  Query rows = database.query(
      fmt::format(
          "SELECT c.id, c.label, c.noisy, k.point_id, t.task_id, t.config, k.time_us, k.rank, "
          "k.fallback_us FROM covers c CROSS JOIN cover_timings k ON k.cover_id = c.id "
          "JOIN tasks point ON point.id = k.point_id JOIN trials t ON t.id = k.trial_id "
          "WHERE {} AND t.status = 'correct' ORDER BY c.ended, c.label, c.cache, c.backend, "
          "c.device, c.arch, c.units, c.generator, {}, k.rank",
          condition, task_order("point")),
      value);
  std::vector<KernelSet> kernel_sets;
  for (std::int64_t last = 0; rows.next();) {
    std::int64_t id = 0;
    KernelSet kernel_set;
    KernelSet::Timing timing;
    std::optional<double> fallback_us;
    rows.read(id, kernel_set.label, kernel_set.noisy, timing.point, timing.home, timing.config,
              timing.time_us, timing.rank, fallback_us);
    if (std::exchange(last, id) != id) {
      kernel_set.regions = read_regions(database, id);
      kernel_sets.push_back(std::move(kernel_set));
    }
    if (fallback_us) kernel_sets.back().fallback_us[timing.point] = *fallback_us;
    kernel_sets.back().timings.push_back(std::move(timing));
  }
  return kernel_sets;
}

}  // namespace

struct Log::State {
  Database database;
};

Log::Log(std::unique_ptr<State> state) : state_(std::move(state)) {}
Log::Log(Log&&) noexcept = default;
Log& Log::operator=(Log&&) noexcept = default;
Log::~Log() = default;

Log Log::open_for_writing(const std::filesystem::path& path, const std::atomic<bool>* stop) {
  return Log(std::make_unique<State>(open_formatted(path, Access::write, log_format(), stop)));
}

Log Log::open_for_reading(const std::filesystem::path& path, const std::atomic<bool>* stop) {
  return Log(std::make_unique<State>(open_formatted(path, Access::read, log_format(), stop)));
}

TaskId Log::add_task(const Task& task) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  if (const auto found = find_task(task.key)) return *found;
  const TaskId id = insert_task(database, task);
  transaction.commit();
  return id;
}

RunId Log::add_run(TaskId task, const Run& run) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  // It is also later than the previous run of any task, since tasks are listed in the order of
  // their first runs.
  const std::string started = next_stamp(database, "runs", "started", task,
                                         "task_id = ?1 OR id = (SELECT max(id) FROM runs)");
  const RunId id = *database.run(
      "INSERT INTO runs (task_id, started, host, driver, strategy, seed, copy_gbps) "
      "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
      task, started, run.host, run.driver, run.strategy, run.seed, run.copy_gbps);
  transaction.commit();
  return id;
}

void Log::mark_noisy(RunId run) {
  state_->database.run("UPDATE runs SET noisy = TRUE WHERE id = ?", run);
}

void Log::add_trial(RunId run, const Trial& trial) {
  const Database& database = state_->database;
  const Outcome& outcome = trial.outcome;
  const Resources& resources = trial.resources;
  Transaction transaction(database, Access::write);
  database.run(fmt::format("INSERT INTO trials (task_id, config, {0}) "
                           "VALUES (?1, ?2, {1}) ON CONFLICT (task_id, config) "
                           "DO UPDATE SET ({0}, ended) = ({1}, excluded.ended) WHERE in_doubt",
                           "run_id, code, status, message, time_us, spread_us, samples, registers, "
                           "shared_bytes, spill_bytes, compile_ms, is_default, in_doubt",
                           "?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15"),
               task_of_run(database, run), trial.config, run, trial.code, name(outcome.status),
               outcome.message, outcome.time_us, outcome.spread_us, outcome.samples,
               resources.registers, resources.shared_bytes, resources.spill_bytes, trial.compile_ms,
               trial.is_default, trial.in_doubt);
  transaction.commit();
}

void Log::overturn(TaskId task, const std::string& code, const Outcome& failure) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  database.run(
      "UPDATE trials SET (status, message, time_us, spread_us, samples) = (?, ?, NULL, 0, 0) "
      "WHERE task_id = ? AND code = ? AND status = 'correct'",
      name(failure.status), failure.message, task, code);
  transaction.commit();
}

void Log::forget_doubtful(TaskId task) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  database.run(
      "DELETE FROM trials WHERE task_id = ? AND in_doubt "
      "AND id NOT IN (SELECT trial_id FROM finalists UNION SELECT trial_id FROM cover_timings)",
      task);
  transaction.commit();
}

void Log::add_final(RunId run, const std::vector<Retiming>& finalists, const std::string& winner) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  const TaskId task = task_of_run(database, run);
  database.run("UPDATE finals SET superseded = TRUE WHERE task_id = ? AND NOT superseded", task);
  const std::int64_t id = *database.run(
      "INSERT INTO finals (task_id, run_id, ended, winner_id, trials) "
      "SELECT ?1, ?2, ?3, ?4, count(*) FROM trials WHERE task_id = ?1 RETURNING id",
      task, run, next_stamp(database, "finals", "ended", task),
      correct_trial(database, task, winner));
  for (const Retiming& finalist : finalists) {
    database.run(
        "INSERT INTO finalists (final_id, trial_id, time_us, spread_us) VALUES (?, ?, ?, ?)", id,
        correct_trial(database, task, finalist.config), finalist.time_us, finalist.spread_us);
  }
  transaction.commit();
}

void Log::set_recipe(TaskId task, const Recipe& recipe, const SpaceOutline& space) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  if (this->recipe(task) == recipe &&
      database.run("SELECT 1 FROM recipes WHERE task_id = ? AND configs IS ? AND constants = ?",
                   task, space.configs, space.constants)) {
    return;
  }
  database.run(
      "INSERT OR REPLACE INTO recipes (task_id, source_id, written, problem, target, configs, "
      "constants) VALUES (?, ?, ?, ?, ?, ?, ?)",
      task, store_source(database, recipe.source), next_stamp(database, "recipes", "written", task),
      recipe.problem, recipe.target, space.configs, space.constants);
  transaction.commit();
}

void Log::add_use(const Use& use) {
  const Database& database = state_->database;
  Transaction transaction(database, Access::write);
  database.run(
      "INSERT OR REPLACE INTO uses (task_id, source_id, op, label, scalars, tuned) "
      "VALUES (?, ?, ?, ?, ?, ?)",
      use.task, store_source(database, use.source), use.op, use.label, use.scalars,
      next_stamp(database, "uses", "tuned", use.op, "op = ?1"));
  transaction.commit();
}

void Log::add_kernel_set(const KernelSet& kernel_set) {
  const Database& database = state_->database;
  if (kernel_set.timings.empty()) return;
  const TaskId first = kernel_set.timings.front().point;
  constexpr std::string_view kShared = "meaning, cache, backend, device, arch, units, generator";
  const std::string alike = fmt::format("({0}) = (SELECT {0} FROM tasks WHERE id = ?1)", kShared);

  Transaction transaction(database, Access::write);
  const std::string ended = next_stamp(database, "covers", "ended", first, alike);
  database.run(fmt::format("DELETE FROM covers WHERE {} AND label = ?2", alike), first,
               kernel_set.label);
  const std::optional<std::int64_t> id =
      database.run(fmt::format("INSERT INTO covers (label, ended, noisy, {0}) "
                               "SELECT ?, ?, ?, {0} FROM tasks WHERE id = ? RETURNING id",
                               kShared),
                   kernel_set.label, ended, kernel_set.noisy, first);
  if (!id) fail("{}: it has no task {}", database.path().string(), first);
  for (const auto& [point, home, config, time_us, rank] : kernel_set.timings) {
    const auto fallback = kernel_set.fallback_us.find(point);
    database.run(
        "INSERT INTO cover_timings (cover_id, point_id, trial_id, rank, time_us, fallback_us) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        id, point, correct_trial(database, home, config), rank, time_us,
        fallback == kernel_set.fallback_us.end() ? std::nullopt : std::optional(fallback->second));
  }
  for (const auto& [least, most, point, home, config, speedup] : kernel_set.regions) {
    database.run(
        "INSERT INTO cover_regions (cover_id, least, most, point_id, trial_id, speedup) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        id, json_array(least), json_array(most), point,
        config.empty() ? std::nullopt : std::optional(correct_trial(database, home, config)),
        speedup);
  }
  transaction.commit();
}

std::optional<Recipe> Log::recipe(TaskId task) const {
  Query row = state_->database.query(
      "SELECT text, problem, target FROM recipes "
      "JOIN sources ON sources.id = source_id WHERE task_id = ?",
      task);
  if (!row.next()) return std::nullopt;
  Recipe recipe;
  row.read(recipe.source, recipe.problem, recipe.target);
  return recipe;
}

std::vector<Use> Log::uses() const {
  Query rows = state_->database.query(
      "SELECT task_id, uses.op, uses.label, text, scalars FROM uses "
      "JOIN sources ON sources.id = source_id JOIN tasks ON tasks.id = task_id "
      "ORDER BY tuned DESC, text, " +
      task_order("tasks"));
  std::vector<Use> uses;
  while (rows.next()) {
    auto& [task, op, label, source, scalars] = uses.emplace_back();
    rows.read(task, op, label, source, scalars);
  }
  return uses;
}

std::vector<KernelSet> Log::kernel_sets(const std::string& meaning) const {
  return read_kernel_sets(state_->database, "c.meaning = ?", meaning);
}

std::vector<KernelSet> Log::kernel_sets_at(const std::vector<TaskId>& points) const {
  return read_kernel_sets(state_->database,
                          "c.id IN (SELECT cover_id FROM cover_timings "
                          "WHERE point_id IN (SELECT value FROM json_each(?)))",
                          json_array(points));
}

std::optional<TaskId> Log::find_task(const TaskKey& key) const {
  return state_->database.run(
      "SELECT id FROM tasks WHERE (meaning, problem, cache, backend, device, arch, units, "
      "generator) "
      "= (?, ?, ?, ?, ?, ?, ?, ?)",
      key.meaning, key.problem, key.cache, key.backend, key.device, key.arch, key.units,
      key.generator);
}

std::vector<Trial> Log::trials(TaskId task) const {
  return read_trials(state_->database, "task_id = ?", task);
}

std::int64_t Log::trials_since_final(TaskId task) const {
  return *state_->database.run(
      "SELECT count(*) - (SELECT coalesce(max(trials), 0) FROM finals WHERE task_id = ?1) "
      "FROM trials WHERE task_id = ?1",
      task);
}

TaskSummary Log::summary(TaskId task) const {
  std::vector<TaskSummary> found = read_summaries(state_->database, "id = ?", task);
  if (found.empty()) fail("{}: it has no task {}", state_->database.path().string(), task);
  return std::move(found.front());
}

std::vector<TaskSummary> Log::summaries() const { return read_summaries(state_->database, "TRUE"); }

std::vector<TaskSummary> Log::summaries_with_homes(const std::vector<TaskId>& tasks) const {
  return read_summaries(state_->database,
                        "id IN (SELECT value FROM json_each(?1) UNION "
                        "SELECT t.task_id FROM cover_timings JOIN trials t ON t.id = trial_id "
                        "WHERE point_id IN (SELECT value FROM json_each(?1)))",
                        json_array(tasks));
}

std::vector<TaskSummary> Log::summaries_by_device(const std::optional<std::string>& meaning) const {
  constexpr std::string_view kDevice = "meaning, backend, device, arch, units, generator";
  // Beside min(), SQLite takes a plain column from the row that has the minimum.
  return read_summaries(
      state_->database,
      fmt::format("id IN (SELECT best FROM (SELECT best, min(meaning) FROM (SELECT d.*, ("
                  "SELECT id FROM tasks t INDEXED BY tasks_by_device WHERE ({0}) = "
                  "(d.meaning, d.backend, d.device, d.arch, d.units, d.generator) AND EXISTS ("
                  "SELECT 1 FROM trials WHERE task_id = t.id AND status = 'correct' AND time_us > 0"
                  ") ORDER BY problem, cache LIMIT 1) AS best "
                  "FROM (SELECT DISTINCT {0} FROM tasks WHERE {1}) d) "
                  "WHERE best IS NOT NULL GROUP BY backend, device, arch, units, generator))",
                  kDevice, meaning ? "meaning = ?" : "? IS NULL"),
      meaning);
}

void Log::for_each_task_size(const std::string& meaning, const std::optional<std::string>& op,
                             const std::function<void(const TaskSize&)>& visit) const {
  // Each of the three reads one run of an index.
  Query rows = state_->database.query(
      fmt::format("{0} meaning = ?1 UNION ALL {0} op = ?2 AND meaning < ?1 "
                  "UNION ALL {0} op = ?2 AND meaning > ?1",
                  "SELECT id, sizes, bytes, batch_invariant FROM tasks WHERE"),
      meaning, op);
  TaskSize task;
  for (std::string sizes; rows.next(); visit(task)) {
    rows.read(task.id, sizes, task.bytes, task.batch_invariant);
    read_json_array(sizes, task.sizes);
  }
}

void Log::for_each_task(const std::vector<TaskId>& tasks, int least_trials,
                        const std::function<void(TaskId, const Task&)>& visit) const {
  Query rows = state_->database.query(
      fmt::format("SELECT id, {}, {} FROM tasks WHERE id IN (SELECT value FROM json_each(?1)) AND "
                  "(?2 = 0 OR (SELECT TRUE FROM trials WHERE task_id = tasks.id "
                  "LIMIT 1 OFFSET ?2 - 1))",
                  kTaskKeyColumns, kTaskDetailColumns),
      json_array(tasks), least_trials);
  Task task;
  for (TaskId id = 0; rows.next(); visit(id, task)) {
    rows.read(id);
    read_task(rows, 1, task);
  }
}

}  // namespace warpfold
