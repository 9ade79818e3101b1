#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "log/log.hpp"

// What a task's trials show as a whole. All times here are first timings.
namespace warpfold::reports {

// Failures whose messages differ only in their numbers.
struct Cause {
  Status status = Status::runtime;
  std::string pattern;  // The first line, with # for each number.
  std::string example;
  std::int64_t trials = 0;
  std::int64_t problems = 0;

  // For sorting, the commonest first.
  auto order(std::int64_t count) const {
    return std::tuple(-count, status, std::string_view(pattern));
  }
};

struct KnobEffect {
  std::string knob;
  double share = 0;  // Of the variance of log time, what its value alone explains.
  std::string best;  // The values whose fastest trials are the fastest and the slowest,
  std::string worst;
  double cost = 1;  // and the one's time over the other's.
};

struct SearchHistory {
  struct Point {
    std::int64_t trial = 0;  // From 1.
    double time_us = 0;
  };
  std::vector<Point> records;  // Trials that beat all before them. Many are thinned out.
  std::vector<Point> sample;   // Evenly spaced.
  std::optional<std::int64_t> near_after;  // The first trial within kNear of the fastest.
  std::vector<KnobEffect> knobs;           // Those that matter, the most first.
  // For each main knob that varied, the best time with its runner-up over that with its winner.
  std::map<std::string, double> leads;
  std::vector<std::pair<std::size_t, std::int64_t>> failures;  // A cause's place, and its trials.
};

inline constexpr double kNear = 0.05;

// Keeps at most `most` points, the first and the last among them.
std::vector<SearchHistory::Point> thinned(const std::vector<SearchHistory::Point>& points,
                                          std::size_t most);

// Takes trials task by task, and holds only one task's times at once.
class HistoryReader {
 public:
  // Only `main_knobs` get leads, since one for every knob takes much memory in a large log.
  HistoryReader(bool with_samples, std::set<std::string> main_knobs)
      : with_samples_(with_samples), main_knobs_(std::move(main_knobs)) {}

  void add(TaskId task, std::int64_t ended, const Trial& trial);
  std::map<TaskId, SearchHistory> finish();
  const std::vector<Cause>& causes() const { return causes_; }

 private:
  struct Ending {
    std::int64_t ended = 0;
    std::size_t place = 0;
    double time_us = 0;  // 0 if it has none.
  };
  struct Level {
    std::string value;
    double count = 0, sum = 0, squares = 0;  // Of log time.
    double fastest = 0;
  };
  struct Knob {
    std::string name;
    std::vector<Level> levels;
  };

  void add_time(std::string_view config, double time_us);
  void add_failure(const Outcome& outcome);
  std::vector<SearchHistory::Point> times_in_order();
  void end_task();
  static std::optional<KnobEffect> effect_of(const Knob& knob);

  bool with_samples_;
  std::set<std::string> main_knobs_;
  std::map<TaskId, SearchHistory> histories_;
  std::vector<Cause> causes_;
  std::map<std::pair<Status, std::string>, std::size_t> cause_places_;

  TaskId task_ = 0;  // The rest is of this task.
  std::vector<Ending> endings_;
  std::vector<Knob> knobs_;
  std::map<std::size_t, std::int64_t> failures_;
};

}  // namespace warpfold::reports
