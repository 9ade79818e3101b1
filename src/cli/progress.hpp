#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

// What a command shows on stderr while it works.
namespace warpfold::cli {

// Tells of a choice that was made for the user.
void note(std::string_view text);

// A terminal gets one status line, which is redrawn in place, with a bar and the time left. A file
// or a pipe gets the status as a plain line every second or few. A thread of its own repeats the
// status while the command is busy, so no long phase is silent. Thread-safe.
class Progress {
 public:
  Progress();
  explicit Progress(std::string_view first_phase) : Progress() { phase(first_phase); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Sets the bar for the next status. `done` is the share of the work, from 0 to 1, and the time
  // left is estimated from its rate. `budget_left` is in seconds, and caps that estimate.
  void advance(std::optional<double> done, std::optional<double> budget_left = std::nullopt);

  void status(std::string_view text);
  void phase(std::string_view text);  // A status that is shown only if it lasts.
  void count(std::size_t done, std::size_t total, std::string_view verb);  // "[3/40] checked"
  void line(std::string_view text);  // It stays, above the status.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  struct Sample {
    Clock::time_point time;
    double done = 0;
  };

  std::string bar() const;
  void draw(std::string_view text);
  void repeat_status(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::optional<Sample> first_;  // The rate counts from here: a resumed run starts part-way.
  double filled_ = 0;            // The share of the bar. It never falls.
  std::optional<double> seconds_left_;
  std::optional<std::chrono::time_point<Clock, std::chrono::duration<double>>> budget_end_;
  std::string status_;
  Clock::time_point status_time_;
  bool status_is_shown_ = false;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_plain_status_ = start_;
  std::jthread repeater_;  // Last, so that it ends before the other members do.
};

}  // namespace warpfold::cli
