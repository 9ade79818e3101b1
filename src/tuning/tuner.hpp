#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "search/strategy.hpp"
#include "tuning/canaries.hpp"
#include "tuning/device_group.hpp"
#include "tuning/stage_record.hpp"

namespace warpfold {

using Moment = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

inline Moment now() { return std::chrono::steady_clock::now(); }

// The search of one problem, in steps that may each run on another lane. A step that throws can be
// run again.
class Tuner {
 public:
  using Progress = std::function<void(TuneProgress)>;

  struct SearchStatus {
    std::int64_t trials = 0;
    std::optional<double> default_us;
    std::optional<double> best_us;
    std::optional<double> floor_us;  // The device's copy of the same bytes.
    double recent_gain = 0;
    bool can_search = false;
    bool final_is_due = false;
    bool has_new_winner = false;
    std::string noise;                  // A warning, or nothing.
    std::vector<std::string> unproved;  // As Checker's.
    bool is_noisy = false;              // This run is, or the winner is still that of a noisy one.
    // What starting a worker, and a trial, have taken. Until then, these guesses.
    Seconds setup{0.5};
    Seconds per_trial{0.1};
  };

  // Nothing is proposed after `length`, and nothing measured after `deadline`.
  struct Limit {
    Seconds length;
    Moment deadline;
  };

  // Reads what the log has. Throws NoResult if the space is empty.
  Tuner(const TuningTask& tuning_task, TuneSettings settings, Progress progress);

  // For another job with the same operator and task, whose scalars may differ.
  void share_with(const KernelSpace& space);

  void run_default(DeviceGroup& group);
  void search(DeviceGroup& group, std::optional<Limit> limit);
  // Gives a warning, or nothing. The log knows of the final only after `record_final`.
  std::string hold_final(DeviceGroup& group);
  void record_final();
  // Gives up a final that is due only because the log's was noisy.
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
  void share_budget();
  bool is_own(const Config& config) const;
  Log read_log() const;
  Log write_log() const;
  Log begin(DeviceGroup& group);
  void record_operator(Log& log);
  void search_round(DeviceGroup& group, Log& log, std::size_t stage, Moment last_proposal,
                    Moment deadline);
  void with_worker(DeviceGroup& group, const std::function<void(Worker&, const GetCanaries&)>& use);
  Trial measure(DeviceGroup& group, const Entry& entry);
  void record(Log& log, const Config& config, const Trial& trial);
  bool learn(const Config& config, const Trial& trial);
  std::vector<Outcome> time_in_turns(DeviceGroup& group, const std::vector<Candidate>& candidates);
  std::string time_again(DeviceGroup& group, std::vector<Trial>& finalists);

  const TuningTask& tuning_task_;
  const KernelSpace& space_;
  const TuneSettings settings_;
  const Progress progress_;
  const Config default_;

  Use use_;
  std::optional<TaskId> task_id_;
  std::optional<RunId> run_;
  std::optional<std::string> incumbent_;
  // The log's trials that are in doubt, while none is correct. The default decides on them.
  std::vector<Trial> in_doubt_;
  bool was_noisy_ = false;        // The log's winner was chosen in a noisy run,
  bool final_is_redone_ = false;  // and for no other reason is a final due.
  bool default_is_due_ = true;
  std::int64_t total_ = 0;  // The trials that there will be, with those in the log.
  std::int64_t measured_ = 0;
  std::int64_t reused_ = 0;

  std::mutex mutex_;  // Within a search, for the strategy and all that a trial changes.
  std::vector<StageRecord> stages_;
  std::map<std::string, Trial> by_code_;
  Config best_ = default_;
  Canaries canaries_;
  TaskSummary known_{.task = tuning_task_.task};  // For when the log cannot be read.
  std::vector<double> history_;  // The best time after each trial, once there is one.
  SearchStatus status_;
  std::vector<Trial> finalists_;  // Of a final that is not yet recorded, the winner first.
};

}  // namespace warpfold
