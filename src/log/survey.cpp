#include "log/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "base/error.hpp"
#include "log/format.hpp"
#include "log/task_rows.hpp"

namespace warpfold {
namespace {

Status status_named(const Database& database, std::string_view text) {
  const auto found = std::ranges::find(kStatusNames, text);
  if (found == kStatusNames.end()) {
    fail("{}: a trial has the unknown status '{}'", database.path().string(), text);
  }
  return static_cast<Status>(found - kStatusNames.begin());
}

// `ids` holds two trial ids for each task, its best and its default, with 0 for none.
void read_best_and_default(const Database& database, const std::vector<std::int64_t>& ids,
                           std::vector<TaskSummary>& tasks) {
  Query rows = database.query(
      "SELECT j.key, t.config, code, t.status, message, m.time_us, m.spread_us, samples, "
      "registers, shared_bytes, spill_bytes, compile_ms, is_default FROM json_each(?) j "
      "CROSS JOIN trials t ON t.id = j.value CROSS JOIN timings m ON m.trial_id = j.value",
      fmt::format("[{}]", fmt::join(ids, ",")));
  for (std::string status; rows.next();) {
    std::size_t place = 0;
    rows.read(place);
    TaskSummary& summary = tasks[place / 2];
    Trial& trial = (place % 2 == 0 ? summary.best : summary.default_trial).emplace();
    rows.read(place, trial.config, trial.code, status, trial.outcome.message, trial.outcome.time_us,
              trial.outcome.spread_us, trial.outcome.samples, trial.resources.registers,
              trial.resources.shared_bytes, trial.resources.spill_bytes, trial.compile_ms,
              trial.is_default);
    trial.outcome.status = status_named(database, status);
  }
}

void read_aliases(const Database& database, Survey& survey) {
  Query rows = database.query(
      "SELECT task_id, uses.op, uses.label, max(tuned) FROM uses JOIN tasks ON tasks.id = task_id "
      "WHERE uses.op != tasks.op "
      "AND task_id IN (SELECT task_id FROM uses GROUP BY task_id HAVING min(op) < max(op)) "
      "GROUP BY task_id, uses.op ORDER BY uses.op");
  while (rows.next()) {
    TaskId task = 0;
    Survey::Alias alias;
    rows.read(task, alias.op, alias.label);
    survey.aliases[task].push_back(std::move(alias));
  }
}

Survey read_tasks(const Database& database) {
  Survey survey;
  std::vector<TaskSummary>& tasks = survey.tasks;
  tasks.reserve(*database.run("SELECT count(*) FROM tasks"));
  std::vector<std::int64_t> ids;
  Query rows = database.query(
      fmt::format("SELECT id, coalesce(best_id, 0), coalesce(default_id, 0), copy_gbps, noisy, "
                  "configs, constants, {0}, {1} FROM standings LEFT JOIN {2} ON task_id = id "
                  "ORDER BY (SELECT min(started) FROM runs WHERE task_id = standings.id), {0}",
                  kTaskKeyColumns, kTaskDetailColumns, kSpaceOutlines));
  while (rows.next()) {
    TaskSummary& summary = tasks.emplace_back();
    std::int64_t best_id = 0, default_id = 0;
    rows.read(summary.id, best_id, default_id, summary.copy_gbps, summary.noisy,
              summary.space.configs, summary.space.constants);
    read_task(rows, 7, summary.task);
    survey.places[summary.id] = tasks.size() - 1;
    ids.insert(ids.end(), {best_id, default_id});
  }
  read_best_and_default(database, ids, tasks);
  read_aliases(database, survey);
  return survey;
}

std::int64_t digits_of(std::string_view date) {
  std::uint64_t number = 0;
  for (const char c : date) number = c >= '0' && c <= '9' ? 10 * number + (c - '0') : number;
  return static_cast<std::int64_t>(number);
}

using Counts = std::vector<std::pair<TaskId, decltype(TaskSummary::counts)>>;

Counts visit_trials(const std::filesystem::path& path, const TrialVisitor& visit) {
  const Database database = open_formatted(path, Access::read, log_format());
  // With IN, SQLite sorts only a task's ids, and then reads its rows in the order of the file.
  Query rows = database.query(
      "SELECT tasks.id, ended, config, status, message, time_us FROM tasks CROSS JOIN trials "
      "WHERE trials.id IN (SELECT id FROM trials WHERE task_id = tasks.id) "
      "ORDER BY tasks.id, trials.id");
  Counts counts;
  Trial trial;
  for (std::string ended, status; rows.next();) {
    TaskId id = 0;
    rows.read(id, ended, trial.config, status, trial.outcome.message, trial.outcome.time_us);
    trial.outcome.status = status_named(database, status);
    if (counts.empty() || counts.back().first != id) counts.push_back({id, {}});
    ++counts.back().second[static_cast<std::size_t>(trial.outcome.status)];
    visit(id, digits_of(ended), trial);
  }
  return counts;
}

Survey survey_tasks(const std::filesystem::path& path) {
  const Database database = open_formatted(path, Access::read, log_format());
  const Transaction snapshot(database, Access::read);
  return read_tasks(database);
}

}  // namespace

Survey survey_log(const std::filesystem::path& path, const TrialVisitor& visit) {
  if (!visit) return survey_tasks(path);
  std::future<Survey> tasks = std::async(std::launch::async, survey_tasks, path);
  const Counts counts = visit_trials(path, visit);
  Survey survey = tasks.get();
  for (const auto& [id, own] : counts) {
    if (survey.places.contains(id)) survey.tasks[survey.places[id]].counts = own;
  }
  return survey;
}

std::map<std::string, TaskId> survey_recipes(const std::filesystem::path& path) {
  const Database database = open_formatted(path, Access::read, log_format());
  Query rows = database.query(
      "SELECT meaning, max(id) FROM tasks JOIN recipes ON task_id = id GROUP BY meaning");
  std::map<std::string, TaskId> recipes;
  while (rows.next()) {
    std::string meaning;
    TaskId task = 0;
    rows.read(meaning, task);
    recipes.emplace(meaning, task);
  }
  return recipes;
}

}  // namespace warpfold
