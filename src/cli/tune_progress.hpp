#pragma once

#include <fmt/format.h>

#include "cli/output.hpp"
#include "cli/tune_results.hpp"

namespace warpfold::cli {

// Each new best gets a line of its own, except at the many points of a range.
class TuneDisplay {
 public:
  explicit TuneDisplay(bool several) : several_(several) {}

  void step(const tuning::Step& step) {
    using Kind = tuning::Step::Kind;
    const std::string place = fmt::format("{} of {}", step.number, step.count);
    const std::string among =
        step.schedules ? fmt::format(", among {} schedules", *step.schedules) : "";
    if (step.kind == Kind::problem) {
      line(fmt::format("Tuning {}{}{}", step.count > 1 ? place + ": " : "", describe(step.subject),
                       among));
    } else if (step.kind == Kind::search) {
      points_.insert(name_of(step.subject));
      line(fmt::format("  point {}: {}{}", place, name_of(step.subject), among));
    } else {
      progress_.status(fmt::format("Comparing the winners at {}", name_of(step.subject)));
    }
    if (step.schedules) progress_.status("making the inputs and their reference results");
  }

  void trial(const tuning::TuneProgress& now) {
    const std::string count = now.total ? fmt::format("[{:>{}}/{}]", now.done,
                                                      std::to_string(*now.total).size(), *now.total)
                                        : fmt::format("[{:>3}]", now.done);
    const std::string name = name_of(now.subject);
    const bool at_point = points_.contains(name);
    const std::string knobs =
        (several_ || at_point ? name + ": " : "") +
        (now.varying.empty() ? "the only config" : tuning::to_string(now.varying));
    const tuning::Trial& trial = now.trial;
    if (now.improved && !at_point) {
      line(fmt::format("{} {:>13}  {}", count, micros(*now.best_us), knobs));
    } else if (trial.status != tuning::Status::correct && ++failures_ <= kFailuresShown) {
      line(fmt::format("{} {:>13}  {}: {}", count, to_string(trial.status), knobs,
                       trial.message.substr(0, trial.message.find('\n'))));
    }

    ++trials_;
    const auto [default_us, best_us] = now.so_far;
    std::string status =
        fmt::format("{} {}", count, now.best_us ? "best " + micros(*now.best_us) : "none correct");
    if (several_ && best_us > 0) {
      status = fmt::format("total {}, {:.2f}x the default; {} trials", micros(best_us),
                           default_us / best_us, trials_);
    }
    progress_.status(
        fmt::format("{}, {} failed{}", status, failures_,
                    now.seconds_left ? fmt::format(", {:.0f} s left", *now.seconds_left) : ""));
  }

  void line(std::string_view text) { progress_.line(text); }

 private:
  static constexpr int kFailuresShown = 10;  // The log has them all.

  static std::string name_of(const tuning::Subject& subject) {
    return subject.op + " " + subject.problem;
  }

  const bool several_;
  Progress progress_;
  std::set<std::string> points_;
  std::int64_t trials_ = 0;
  int failures_ = 0;
};

}  // namespace warpfold::cli
