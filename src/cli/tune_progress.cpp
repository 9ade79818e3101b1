#include "cli/tune_progress.hpp"

#include <fmt/core.h>

#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

constexpr int kFailuresShown = 10;  // The log has them all.

// Roughly how much of a range's time goes to its searches. The rest is cross-evaluation.
constexpr double kSearchShare = 0.8;

std::string search_name(const tuning::Subject& subject) {
  return subject.op + " " + subject.problem;
}

// "[ 12/200]", or "[ 12]" if only time limits the search.
std::string trial_counter(const tuning::TuneProgress& now) {
  if (!now.total) return fmt::format("[{:>3}]", now.done);
  return fmt::format("[{:>{}}/{}]", now.done, std::to_string(*now.total).size(), *now.total);
}

}  // namespace

TuneDisplay::Span TuneDisplay::Span::part(std::size_t number, std::size_t count) const {
  const double each = length / static_cast<double>(count);
  return {start + each * static_cast<double>(number - 1), each};
}

void TuneDisplay::step(const tuning::Step& step) {
  using Kind = tuning::Step::Kind;
  const std::string name = search_name(step.subject);
  const std::string place = fmt::format("{} of {}", step.number, step.count);
  const std::string among =
      step.schedules ? fmt::format(", among {} schedules", *step.schedules) : "";
  const Span searching{problem_.start, problem_.length * kSearchShare};
  if (step.kind == Kind::problem) {
    problem_ = Span{}.part(step.number, step.count);
    searches_[name].span = problem_;
    line(fmt::format("Tuning {}{}{}", step.count > 1 ? place + ": " : "", describe(step.subject),
                     among));
  } else if (step.kind == Kind::search) {
    searches_[name] = {searching.part(step.number, step.count), true};
    line(fmt::format("  point {}: {}{}", place, name, among));
  } else {
    const Span evaluating{searching.start + searching.length, problem_.length - searching.length};
    if (!has_time_budget_) progress_.advance(evaluating.part(step.number, step.count).start);
    progress_.status(fmt::format("comparing the winners at {}", name));
  }
  if (step.schedules) progress_.status("making the inputs and their reference results");
}

void TuneDisplay::trial(const tuning::TuneProgress& now) {
  const auto [span, at_sample_shape] = searches_[search_name(now.subject)];
  const std::string counter = trial_counter(now);
  print_if_notable(now, counter, at_sample_shape);
  ++trials_;

  // Under a time budget, several searches take turns, so their order says nothing of the progress.
  has_time_budget_ = now.seconds_left.has_value();
  std::optional<double> done;
  if (now.total && !(has_time_budget_ && span.length < 1)) {
    done =
        span.start + span.length * static_cast<double>(now.done) / static_cast<double>(*now.total);
  }
  progress_.advance(done, now.seconds_left);

  const auto [default_us, best_us] = now.so_far;
  const std::string summary =
      several_problems_ && best_us > 0
          ? fmt::format("total {}, {:.2f}x the default; {} trials", micros(best_us),
                        default_us / best_us, trials_)
          : fmt::format("{} {}", counter,
                        now.best_us ? "best " + micros(*now.best_us) : "none correct");
  progress_.status(fmt::format("{}, {} failed", summary, failures_));
}

void TuneDisplay::print_if_notable(const tuning::TuneProgress& now, const std::string& counter,
                                   bool at_sample_shape) {
  const std::string knobs =
      (several_problems_ || at_sample_shape ? search_name(now.subject) + ": " : "") +
      describe(now.varying);
  const tuning::Trial& trial = now.trial;
  if (now.improved && !at_sample_shape) {
    line(fmt::format("{} {:>13}  {}", counter, micros(*now.best_us), knobs));
  } else if (trial.status != tuning::Status::correct && ++failures_ <= kFailuresShown) {
    line(fmt::format("{} {:>13}  {}: {}", counter, to_string(trial.status), knobs,
                     trial.message.substr(0, trial.message.find('\n'))));
  }
}

}  // namespace warpfold::cli
