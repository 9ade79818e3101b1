#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "search/strategy.hpp"
#include "tuning/canaries.hpp"
#include "tuning/device_group.hpp"
#include "tuning/stage_record.hpp"

// The search of one problem: measure the default schedule, search, and run the final, in which the
// fastest configs are timed again. A task is the problem as the log knows it, and a job is an entry
// of a workload, which has a task for each of its shapes.
namespace warpfold {

// The caller drives the steps, so that a workload can interleave many searches. Each step may run
// on a different device group, and one that throws can be run again.
class Tuner {
 public:
  using Progress = std::function<void(TuneProgress)>;

  struct SearchStatus {
    std::int64_t trials = 0;
    std::optional<double> default_us;
    std::optional<double> best_us;
    std::optional<double> floor_us;  // The time that the device takes to copy the same bytes.
    // The share of the best time that the latest trials took off.
    double recent_gain = 0;
    bool can_search = false;
    bool final_is_due = false;
    bool has_new_winner = false;        // The final changed the logged winner.
    std::string noise;                  // A warning about noisy timings, or empty.
    std::vector<std::string> unproved;  // Outputs whose tolerance is too wide to catch a fault.
    bool is_noisy = false;  // This run is noisy, or the winner still comes from a noisy run.
    // How long it takes to start a worker, and to run a trial. The initial values stand in until
    // these are measured.
    Seconds setup{0.5};
    Seconds per_trial{0.1};
  };

  // Nothing is proposed after `length`, and nothing measured after `deadline`.
  struct Limit {
    Seconds length;
    Moment deadline;
  };

  // Resumes from the log's trials. Throws NoResult if the space is empty.
  Tuner(const TuningTask& tuning_task, TuneSettings settings, Progress progress);

  // Lets a second job with the same operator and task use this search. The log keeps one set of
  // scalar arguments for the task: that of the first job which departs from their defaults.
  void share_with(const KernelSpace& space);

  void run_default(DeviceGroup& group);
  void search(DeviceGroup& group, std::optional<Limit> limit);
  // Re-times the finalists and picks the winner. Returns a warning, or an empty string. The final
  // is not logged until `record_final`. A near deadline gives it fewer finalists and samples.
  std::string run_final(DeviceGroup& group, std::optional<Moment> deadline = {});
  // Leaves a final that is due to a later run. Returns whether one was due.
  bool skip_final();
  void record_final();
  // Cancels the final if it is due only because the logged one was noisy.
  void keep_noisy_final();

  SearchStatus status() const;
  TaskSummary summary() const;
  std::int64_t measured() const { return measured_; }
  std::int64_t reused() const { return reused_; }

 private:
  struct Entry {
    Config config;
    Compiled compiled;
  };

  void resume();
  void adopt(const std::vector<Trial>& trials);
  void divide_budget();  // Among the stages.
  bool is_in_shard(const Config& config) const;
  Log open_log_to_read() const;
  Log open_log_to_write() const;
  Log begin(DeviceGroup& group);  // Starts the worker, and the log's run.
  void record_operator(Log& log);
  void search_round(DeviceGroup& group, Log& log, std::size_t stage, Moment last_proposal,
                    Moment deadline);
  void with_worker(DeviceGroup& group, const std::function<void(Worker&, const GetCanaries&)>& use);
  Trial measure(DeviceGroup& group, const Entry& entry);
  void record(Log& log, const Config& config, const Trial& trial);
  bool learn(const Config& config, const Trial& trial);  // Returns whether it is the fastest yet.
  std::vector<Outcome> time_interleaved(DeviceGroup& group,
                                        const std::vector<Candidate>& candidates,
                                        std::optional<Moment> deadline);
  std::string retime_finalists(DeviceGroup& group, std::vector<Trial>& finalists,
                               std::optional<Moment> deadline);

  const TuningTask& tuning_task_;
  const KernelSpace& space_;
  const TuneSettings settings_;
  const Progress progress_;
  const Config default_;

  Use use_;  // The operator's name, file and scalars, for the log.
  std::optional<TaskId> task_id_;
  std::optional<RunId> run_;
  // The winning config of an earlier run.
  std::optional<std::string> incumbent_;
  // Logged failures that may have been the machine's fault, held back while the task has no correct
  // trial. If the default now works they are forgotten, and otherwise they count.
  std::vector<Trial> in_doubt_;
  bool was_noisy_ = false;             // The logged winner was chosen in a noisy run.
  bool final_only_for_noise_ = false;  // A final is due only to replace a noisy one.
  bool default_is_due_ = true;
  std::int64_t total_ = 0;  // The planned number of trials, logged ones included.
  std::int64_t measured_ = 0;
  std::int64_t reused_ = 0;  // Trials found in the log.

  std::mutex mutex_;  // During a search, guards the strategy and all that a trial changes.
  std::vector<StageRecord> stages_;
  std::map<std::string, Trial> by_code_;
  Config best_ = default_;
  Canaries canaries_;  // Configs that are known to be right.
  // Stands in for the log's summary if that cannot be read.
  TaskSummary known_{.task = tuning_task_.task};
  std::vector<double> history_;  // The best time after each trial, once there is one.
  SearchStatus status_;
  std::vector<Trial> finalists_;  // Of a final that is not yet logged, the winner first.
};

}  // namespace warpfold
