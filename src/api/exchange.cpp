// Merges logs, and exports their trials in formats that other tuners read.

#include <algorithm>
#include <numeric>
#include <set>

#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "base/error.hpp"
#include "base/models.hpp"
#include "base/output.hpp"
#include "formats/gzip.hpp"
#include "formats/t4.hpp"
#include "log/format.hpp"
#include "log/merge.hpp"

namespace warpfold::tuning {
namespace {

namespace fs = std::filesystem;

std::int64_t count_trials(const TaskSummary& summary) {
  return std::reduce(summary.counts.begin(), summary.counts.end());
}

std::vector<TaskSummary> choose_tasks(const T4Options& options, const Setup& setup) {
  const Log log = Log::open_for_reading(setup.db);
  std::set<std::pair<TaskId, std::string>> uses;
  for (const Use& use : log.uses()) uses.emplace(use.task, use.op);
  const auto is_of = [&](const TaskSummary& summary, const std::string& op) {
    return summary.task.op == op || uses.contains({summary.id, op});
  };
  std::vector<TaskSummary> tasks = log.summaries();
  std::erase_if(tasks, [&](const TaskSummary& summary) {
    const Task& task = summary.task;
    return count_trials(summary) == 0 ||
           (!options.ops.empty() &&
            std::ranges::none_of(options.ops,
                                 [&](const std::string& op) { return is_of(summary, op); })) ||
           (!setup.device.empty() && !mentions_model(task.key.device, setup.device));
  });
  const std::string where = setup.device.empty() ? "" : " on " + setup.device;
  for (const std::string& op : options.ops) {
    if (std::ranges::none_of(tasks, [&](const TaskSummary& each) { return is_of(each, op); })) {
      fail<NoResult>("{} has no trials of {}{}", setup.db.string(), op, where);
    }
  }
  // A shared task goes out under the name that was asked for.
  for (TaskSummary& summary : tasks) {
    const auto asked = std::ranges::find_if(
        options.ops, [&](const std::string& op) { return is_of(summary, op); });
    if (asked != options.ops.end()) summary.task.op = *asked;
  }
  if (tasks.empty()) fail<NoResult>("{} has no trials{}", setup.db.string(), where);
  return tasks;
}

}  // namespace

Merged merge(const std::vector<fs::path>& logs, const Setup& setup) try {
  if (logs.empty()) fail("there is no log to add to {}", setup.db.string());
  OutputGuard guard;
  for (const fs::path& log : logs) guard.protect(log, "one of the logs to add");
  guard.admit_log(setup.db);
  const auto [new_tasks, new_trials, tasks, trials, unsettled] = merge_logs(setup.db, logs);
  return {new_tasks, new_trials, tasks, trials, unsettled};
} catch (...) {
  rethrow_as_public();
}

std::vector<T4File> export_t4(const T4Options& options, const Setup& setup) try {
  const fs::path& output = options.output;
  if (output.empty()) fail("-o is required, to say where the results go");
  OutputGuard guard;
  guard.protect_log(setup.db);
  guard.refuse_protected("-o", output);
  const std::vector<TaskSummary> tasks = choose_tasks(options, setup);
  const bool one_file = output.extension() == ".json" || output.string().ends_with(".json.gz");
  if (one_file && tasks.size() > 1) {
    fail(
        "a T4 file holds one problem on one device, and {} has {}; give -o a folder, or choose "
        "with --op and --device",
        setup.db.string(), tasks.size());
  }
  std::error_code error;
  if (!one_file) fs::create_directories(output, error);
  if (error) fail("cannot make the folder {}: {}", output.string(), error.message());

  const Database log = open_formatted(setup.db, Access::read, log_format());
  std::vector<T4File> files;
  OutputFiles outputs;
  for (const TaskSummary& summary : tasks) {
    const Task& task = summary.task;
    const std::string target =
        task.key.backend + (task.key.arch.empty() ? "" : ":") + task.key.arch;
    files.push_back({one_file ? output : output / t4_file_name(task),
                     {task.op, task.label, task.key.device, target},
                     count_trials(summary)});
    const fs::path& path = files.back().path;
    guard.admit("-o", path);
    outputs.add(path, pack_for(path, format_t4(log, summary)));
  }
  outputs.commit();
  return files;
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning
