#include "api/tune_events.hpp"

#include "api/boundary.hpp"
#include "space/configs.hpp"

namespace warpfold {

using tuning::Step;
using tuning::Subject;

TuneEvents::TuneEvents(const tuning::TuneOptions& options, const tuning::Setup& setup)
    : options_(options), setup_(setup) {
  if (options.seconds && !options.dry_run)
    watch_.emplace(Seconds(*options.seconds), [this](std::string_view text) { note(text); });
}

void TuneEvents::phase(std::string_view text, bool is_required) {
  if (watch_) watch_->begin(text, is_required);
  const std::scoped_lock lock(mutex_);
  if (options_.on_phase) options_.on_phase(text);
}

void TuneEvents::note(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (setup_.on_note) setup_.on_note(text);
}

TuneListener TuneEvents::listen(const std::vector<Job>& jobs,
                                const std::vector<Subject>& subjects) {
  const auto at = [&subjects](std::size_t job, const KernelSpace& space) {
    Subject subject = subjects[job];
    subject.problem = space.problem().label;
    return subject;
  };
  const auto begin = [this, at, &jobs, &subjects](std::size_t j, std::size_t point,
                                                  bool cross_evaluating) {
    const Job& job = jobs[j];
    const KernelSpace& space = job.points[point].space;
    if (begun_.insert(j).second) {
      step({Step::Kind::problem, subjects[j], j + 1, jobs.size()}, job.range ? nullptr : &space);
    }
    if (!job.range) return;
    step({cross_evaluating ? Step::Kind::race : Step::Kind::search, at(j, space), point + 1,
          job.points.size()},
         cross_evaluating ? nullptr : &space);
  };
  return {begin,
          [this, at](std::size_t job, const KernelSpace& space, const TuneProgress& now) {
            trial(at(job, space), space, now);
          },
          [this](std::string_view text) { note(text); },
          [this](std::string_view text, bool is_required) { phase(text, is_required); },
          [this](std::size_t defaults, Seconds time) {
            if (watch_) watch_->expect_overrun(defaults, time);
          }};
}

void TuneEvents::step(Step step, const KernelSpace* searched) {
  if (searched != nullptr) step.schedules = count_configs(*searched);
  const std::scoped_lock lock(mutex_);
  if (options_.on_step) options_.on_step(step);
}

void TuneEvents::trial(Subject subject, const KernelSpace& space, const TuneProgress& now) {
  if (!options_.on_trial) return;
  const std::scoped_lock lock(mutex_);
  if (!varying_.contains(&space)) {
    for_each_domain(space, [&knobs = varying_[&space]](std::string knob, const auto& values) {
      if (values.size() > 1) knobs.insert(std::move(knob));
    });
  }
  const tuning::Config config = public_config(now.trial.config);
  tuning::Config varying = config;
  std::erase_if(varying, [&](const auto& knob) { return !varying_[&space].contains(knob.first); });
  options_.on_trial({public_trial(config, now.trial.outcome),
                     varying,
                     now.done,
                     now.total,
                     now.best_us,
                     now.improved,
                     std::move(subject),
                     now.left ? std::optional(now.left->count()) : std::nullopt,
                     {now.model_default_us, now.model_best_us}});
}

}  // namespace warpfold
