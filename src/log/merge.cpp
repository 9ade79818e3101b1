// Each table is merged as a union. Where both logs have a row, a total order on its content picks
// one, and a flag is set if either has it set. Hence the order of merges cannot matter.
//
// Plain table names are the target's. The source is attached as `other`, and each `*_ids` table
// maps its ids to the target's.

#include "log/merge.hpp"

#include <fmt/format.h>

#include <string>

#include "base/error.hpp"
#include "base/outcome.hpp"
#include "log/format.hpp"
#include "log/task_rows.hpp"

namespace warpfold {
namespace {

// Qualifies each column of a comma-separated list with the table's name.
std::string of(std::string_view table, std::string_view columns) {
  std::string list = fmt::format("{}.", table);
  for (const char c : columns) list += c == ' ' ? fmt::format(" {}.", table) : std::string(1, c);
  return list;
}

std::string equal(std::string_view columns) {
  return fmt::format("({}) = ({})", of("ours", columns), of("theirs", columns));
}

// Creates the table `name`, from the source's ids to the target's. `pairs` is a join of the
// source's table, as `theirs`, with the target's, as `ours`.
void map_ids(const Database& log, std::string_view name, std::string_view pairs) {
  log.execute(fmt::format(R"sql(
    DROP TABLE IF EXISTS temp.{0};
    CREATE TEMP TABLE {0} (old INTEGER PRIMARY KEY, new INTEGER);
    INSERT INTO {0} SELECT theirs.id, ours.id FROM {1})sql",
                          name, pairs));
}

// A task keeps its names from the log that ran it first, so tasks must be merged before runs.
void merge_tasks(const Database& log) {
  const auto order = [&](std::string_view schema, std::string_view task) {
    return fmt::format(
        "((SELECT coalesce(min(started), 'never') FROM {}.runs WHERE task_id = {}.id), {})", schema,
        task, of(task, kTaskDetailColumns));
  };
  log.execute(fmt::format(R"sql(
    UPDATE tasks AS ours SET ({1}) = ({2}) FROM other.tasks theirs WHERE {3} AND {4} < {5};
    INSERT INTO tasks ({0}, {1}) SELECT {0}, {1} FROM other.tasks WHERE TRUE ORDER BY id
    ON CONFLICT DO NOTHING)sql",
                          kTaskKeyColumns, kTaskDetailColumns, of("theirs", kTaskDetailColumns),
                          equal(kTaskKeyColumns), order("other", "theirs"), order("main", "ours")));
  map_ids(log, "task_ids", "other.tasks theirs JOIN tasks ours ON " + equal(kTaskKeyColumns));
}

void merge_runs(const Database& log) {
  log.execute(fmt::format(R"sql(
    INSERT INTO runs (task_id, {0}) SELECT task_ids.new, {0}
    FROM other.runs JOIN task_ids ON task_ids.old = task_id WHERE TRUE ORDER BY id
    ON CONFLICT DO UPDATE SET noisy = TRUE WHERE excluded.noisy > noisy)sql",
                          "uid, started, host, driver, strategy, seed, copy_gbps, noisy"));
  map_ids(log, "run_ids", "other.runs theirs JOIN runs ours USING (uid)");
}

// A sort key for two trials of one config; the smaller is kept. A failure at run time beats a
// success, since a kernel that misbehaved once cannot be trusted. A success beats a trial that
// never ran or whose failure is in doubt, which says more about that machine than about the kernel.
// Ties go to the earlier trial.
std::string trial_order(std::string_view trial) {
  return fmt::format(R"sql((
    {0}.in_doubt,
    CASE {0}.status WHEN 'correctness' THEN 0 WHEN 'runtime' THEN 1 WHEN 'timeout' THEN 2
                    WHEN 'correct' THEN 3 ELSE 4 END,
    {0}.ended, (SELECT uid FROM runs WHERE id = {0}.run_id)))sql",
                     trial);
}

void merge_trials(const Database& log) {
  constexpr std::string_view kResult =
      "ended, status, message, time_us, spread_us, samples, code, compile_ms, registers, "
      "shared_bytes, spill_bytes, in_doubt";
  log.execute(fmt::format(R"sql(
    INSERT INTO trials AS ours (task_id, run_id, config, is_default, {0})
    SELECT task_ids.new, run_ids.new, config, is_default, {0} FROM other.trials
    CROSS JOIN task_ids ON task_ids.old = task_id CROSS JOIN run_ids ON run_ids.old = run_id
    WHERE TRUE ORDER BY id
    ON CONFLICT DO UPDATE SET (run_id, {0}) = (excluded.run_id, {1}) WHERE {2} < {3})sql",
                          kResult, of("excluded", kResult), trial_order("excluded"),
                          trial_order("ours")));
  map_ids(log, "trial_ids", R"sql(
    other.trials theirs CROSS JOIN task_ids ON task_ids.old = theirs.task_id
    CROSS JOIN trials ours ON (ours.task_id, ours.config) = (task_ids.new, theirs.config))sql");
  log.execute(R"sql(
    UPDATE trials SET is_default = TRUE WHERE NOT is_default AND id IN (
      SELECT new FROM other.trials JOIN trial_ids ON old = id WHERE is_default))sql");
}

void merge_finals(const Database& log) {
  log.execute(R"sql(
    INSERT INTO finals (task_id, run_id, winner_id, ended, trials, superseded)
    SELECT task_ids.new, run_ids.new, trial_ids.new, ended, trials, superseded FROM other.finals
    JOIN task_ids ON task_ids.old = task_id JOIN run_ids ON run_ids.old = run_id
    JOIN trial_ids ON trial_ids.old = winner_id WHERE TRUE ORDER BY id
    ON CONFLICT DO UPDATE SET superseded = TRUE WHERE excluded.superseded > superseded)sql");
  map_ids(log, "final_ids", R"sql(
    other.finals theirs JOIN run_ids ON run_ids.old = theirs.run_id
    JOIN finals ours ON (ours.run_id, ours.ended) = (run_ids.new, theirs.ended))sql");
  log.execute(R"sql(
    INSERT INTO finalists (final_id, trial_id, time_us, spread_us)
    SELECT final_ids.new, trial_ids.new, time_us, spread_us FROM other.finalists
    JOIN final_ids ON final_ids.old = final_id JOIN trial_ids ON trial_ids.old = trial_id WHERE TRUE
    ON CONFLICT DO NOTHING)sql");
}

void merge_recipes(const Database& log) {
  log.execute(R"sql(
    INSERT INTO sources (text) SELECT text FROM other.sources WHERE TRUE ON CONFLICT DO NOTHING)sql");
  map_ids(log, "source_ids", "other.sources theirs JOIN sources ours USING (text)");
  const auto order = [](std::string_view recipe) {
    return fmt::format(
        "({0}.written, {0}.problem, {0}.target, coalesce({0}.configs, 0), {0}.constants, "
        "(SELECT text FROM sources WHERE id = {0}.source_id))",
        recipe);
  };
  constexpr std::string_view kRecipe = "source_id, written, problem, target, configs, constants";
  log.execute(fmt::format(R"sql(
    INSERT INTO recipes AS ours (task_id, {0})
    SELECT task_ids.new, source_ids.new, written, problem, target, configs, constants
    FROM other.recipes
    JOIN task_ids ON task_ids.old = task_id JOIN source_ids ON source_ids.old = source_id WHERE TRUE
    ON CONFLICT DO UPDATE SET ({0}) = ({1}) WHERE {2} > {3})sql",
                          kRecipe, of("excluded", kRecipe), order("excluded"), order("ours")));
}

// Must follow merge_recipes, which merges the sources.
void merge_uses(const Database& log) {
  constexpr std::string_view kUse = "tuned, scalars, op, label";
  log.execute(fmt::format(R"sql(
    INSERT INTO uses (task_id, source_id, {0})
    SELECT task_ids.new, source_ids.new, {0} FROM other.uses
    JOIN task_ids ON task_ids.old = task_id JOIN source_ids ON source_ids.old = source_id WHERE TRUE
    ON CONFLICT DO UPDATE SET ({0}) = ({1}) WHERE ({1}) > ({0}))sql",
                          kUse, of("excluded", kUse)));
}

// The kernels of a kernel set were chosen together, so the later set replaces the earlier one
// whole.
void merge_kernel_sets(const Database& log) {
  constexpr std::string_view kKey =
      "meaning, label, cache, backend, device, arch, units, generator";
  const auto order = [](std::string_view schema, std::string_view kernel_set) {
    return fmt::format(
        R"sql(({1}.ended, {1}.noisy, (SELECT coalesce(group_concat(timing), '') FROM (
      SELECT json_array(point.problem, home.problem, t.config, k.rank, quote(k.time_us)) AS timing
      FROM {0}.cover_timings k JOIN {0}.tasks point ON point.id = k.point_id
      JOIN {0}.trials t ON t.id = k.trial_id JOIN {0}.tasks home ON home.id = t.task_id
      WHERE k.cover_id = {1}.id ORDER BY 1))))sql",
        schema, kernel_set);
  };
  const std::string pairs = "other.covers theirs JOIN covers ours ON " + equal(kKey);
  const std::int64_t last = *log.run("SELECT coalesce(max(id), 0) FROM covers");
  log.execute(fmt::format(R"sql(
    DELETE FROM covers WHERE id IN (SELECT ours.id FROM {1} WHERE {2} > {3});
    INSERT INTO covers (id, ended, noisy, {0})
    SELECT {4} + row_number() OVER (ORDER BY id), ended, noisy, {0}
    FROM other.covers WHERE ({0}) NOT IN (SELECT {0} FROM covers))sql",
                          kKey, pairs, order("other", "theirs"), order("main", "ours"), last));
  map_ids(log, "cover_ids", fmt::format("{} WHERE ours.id > {}", pairs, last));
  log.execute(R"sql(
    INSERT INTO cover_timings (cover_id, point_id, trial_id, rank, time_us, fallback_us)
    SELECT cover_ids.new, task_ids.new, trial_ids.new, rank, time_us, fallback_us
    FROM other.cover_timings
    JOIN cover_ids ON cover_ids.old = cover_id JOIN task_ids ON task_ids.old = point_id
    JOIN trial_ids ON trial_ids.old = trial_id;
    INSERT INTO cover_regions (cover_id, least, most, point_id, trial_id, speedup)
    SELECT cover_ids.new, least, most, task_ids.new, trial_ids.new, speedup FROM other.cover_regions
    JOIN cover_ids ON cover_ids.old = cover_id JOIN task_ids ON task_ids.old = point_id
    LEFT JOIN trial_ids ON trial_ids.old = trial_id)sql");
}

void merge_attached(const Database& log) {
  for (const auto merge : {merge_tasks, merge_runs, merge_trials, merge_finals, merge_recipes,
                           merge_uses, merge_kernel_sets}) {
    merge(log);
  }
}

// Checks a source first, so that its damage neither spreads to the target nor is blamed on it.
Database open_source(const std::filesystem::path& path) {
  Database source = open_formatted(path, Access::read, log_format());
  if (source.run<std::string>("PRAGMA quick_check(1)") != "ok") {
    fail("{}: it is damaged; restore it from a copy, or leave it out", path.string());
  }
  if (const auto status = source.run<std::string>(
          fmt::format("SELECT status FROM trials WHERE status NOT IN ('{}') LIMIT 1",
                      fmt::join(kStatusNames, "', '")))) {
    fail("{}: a trial has the unknown status '{}'", path.string(), *status);
  }
  return source;
}

std::int64_t count(const Database& log, std::string_view table) {
  return *log.run(fmt::format("SELECT count(*) FROM {}", table));
}

}  // namespace

// The sources are first merged into a temporary log. No two of the user's files are ever locked at
// once, so merges cannot deadlock, and the target may be one of its own sources.
MergeResult merge_logs(const std::filesystem::path& target,
                       std::span<const std::filesystem::path> sources) {
  const Database gathered = open_source(sources.front()).private_copy();
  gathered.execute("PRAGMA foreign_keys = ON");
  for (const std::filesystem::path& source : sources.subspan(1)) {
    gathered.attach_copy(open_source(source), "other");
    merge_attached(gathered);
    gathered.execute("DETACH other");
  }

  const Database log = open_formatted(target, Access::write, log_format());
  log.attach_copy(gathered, "other");
  Transaction transaction(log, Access::write);
  MergeResult result{-count(log, "tasks"), -count(log, "trials")};
  merge_attached(log);
  result.new_tasks += result.tasks = count(log, "tasks");
  result.new_trials += result.trials = count(log, "trials");
  result.unsettled = count(log, R"sql(
    task_ids
    WHERE (SELECT count(*) FROM trials WHERE task_id = new) >
          (SELECT coalesce(max(trials), 0) FROM finals WHERE task_id = new)
    AND (SELECT min(code) < max(code) FROM trials WHERE task_id = new AND status = 'correct'))sql");
  transaction.commit();
  return result;
}

}  // namespace warpfold
