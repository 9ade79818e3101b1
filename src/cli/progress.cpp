#include "cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

constexpr std::chrono::milliseconds kRepeatInterval{200};
constexpr std::chrono::seconds kLastingStatus{1};
// A file gets a status each second at first, and then at this interval.
constexpr std::chrono::seconds kPlainStatusInterval{3};
constexpr std::chrono::seconds kFrequentStatusTime{30};
constexpr int kBarWidth = 20;
constexpr std::size_t kProgressIndent = 4;
constexpr std::string_view kEraseLine = "\r\x1b[K";

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

// Asked anew each time, as the window may be resized.
std::size_t terminal_width() {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? std::min<std::size_t>(size.ws_col, kLineWidth) : kLineWidth;
}

// Progress that cannot be shown is no reason to stop.
void write_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

// On a terminal, it takes the place of the status line.
void write_stderr_line(std::string_view text) {
  write_stderr(stderr_is_terminal() ? fmt::format("{}{}\n", kEraseLine, wrap(text, kProgressIndent))
                                    : fmt::format("{}\n", text));
}

std::string describe_time_left(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 3600;
  if (seconds < 2 * kMinute) return fmt::format("{:.0f} s left", std::ceil(seconds));
  if (seconds < 2 * kHour) return fmt::format("{:.0f} min left", seconds / kMinute);
  return fmt::format("{:.1f} h left", seconds / kHour);
}

}  // namespace

void note(std::string_view text) { write_stderr_line(fmt::format("note: {}", text)); }

Progress::Progress() : repeater_([this](const std::stop_token& stop) { repeat_status(stop); }) {}

void Progress::advance(std::optional<double> done, std::optional<double> budget_left) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (!first_) first_ = Sample{now, done.value_or(0)};
  const double elapsed = std::chrono::duration<double>(now - first_->time).count();

  seconds_left_ = budget_left;
  if (budget_left) budget_end_ = now + std::chrono::duration<double>(*budget_left);
  if (budget_left)
    filled_ = std::max(filled_, *budget_left > 0 ? elapsed / (elapsed + *budget_left) : 1);
  if (!done) return;
  filled_ = std::max(filled_, std::min(*done, 1.0));
  if (filled_ <= first_->done) return;
  const double estimate = elapsed * (1 - filled_) / (filled_ - first_->done);
  seconds_left_ = std::min(estimate, budget_left.value_or(estimate));
}

// "[########............]  42%, 12 s left  "
std::string Progress::bar() const {
  if (!first_) return "";
  const std::string hashes(static_cast<std::size_t>(filled_ * kBarWidth), '#');
  return fmt::format("[{:.<{}}] {:3.0f}%{}  ", hashes, kBarWidth, std::floor(100 * filled_),
                     seconds_left_ && filled_ < 1 ? ", " + describe_time_left(*seconds_left_) : "");
}

void Progress::draw(std::string_view text) {
  // A line that the terminal wraps could not be erased.
  const std::string shown = bar().append(text).substr(0, terminal_width() - 1);
  write_stderr(fmt::format("{}{}", kEraseLine, shown));
  status_is_shown_ = true;
}

void Progress::repeat_status(const std::stop_token& stop) {
  using Seconds = std::chrono::duration<double>;
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, kRepeatInterval, [&] { return stop.stop_requested(); })) {
    const Clock::time_point now = Clock::now();
    if (status_.empty() || now - start_ < kLastingStatus) continue;
    const Seconds lasted = now - status_time_;
    const std::string age =
        lasted < kLastingStatus ? "" : fmt::format(" (for {:.0f} s)", lasted.count());
    const double left = budget_end_ ? std::max(Seconds(*budget_end_ - now).count(), 0.0) : 0;
    if (stderr_is_terminal()) {
      if (budget_end_) seconds_left_ = std::min(seconds_left_.value_or(left), left);
      draw(status_ + age);
    } else if (now - last_plain_status_ >=
               (now - start_ < kFrequentStatusTime ? kLastingStatus : kPlainStatusInterval)) {
      write_stderr_line(status_ + (budget_end_ ? fmt::format(", {:.0f} s left", left) : "") + age);
      last_plain_status_ = now;
    }
  }
}

void Progress::phase(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (text != status_) status_time_ = Clock::now();
  status_ = text;
}

void Progress::status(std::string_view text) {
  phase(text);
  const std::scoped_lock lock(mutex_);
  if (stderr_is_terminal()) draw(text);
}

void Progress::count(std::size_t done, std::size_t total, std::string_view verb) {
  if (total > 0) advance(static_cast<double>(done) / static_cast<double>(total));
  status(fmt::format("[{}/{}] {}", done, total, verb));
}

void Progress::line(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  write_stderr_line(text);
  status_is_shown_ = false;
}

void Progress::clear() {
  const std::scoped_lock lock(mutex_);
  status_.clear();
  if (std::exchange(status_is_shown_, false)) write_stderr(kEraseLine);
}

}  // namespace warpfold::cli
