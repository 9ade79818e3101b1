// The API's space, emit and check, which work on schedules without tuning them.

#include <algorithm>

#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "api/setup.hpp"
#include "api/varying_knobs.hpp"
#include "api/work.hpp"
#include "base/error.hpp"
#include "base/output.hpp"
#include "space/configs.hpp"
#include "tuning/check.hpp"

namespace warpfold::tuning {
namespace {

KernelSpace space_of(const Problem& asked, const Setup& setup) {
  const Work work = read_work(provider_of(asked), asked, setup.on_note);
  return {work.op, work.problem,
          find_machine(target_for(setup, *work.op, false), setup.device).target};
}

// Each config, with its features and its rank by cost estimate.
std::vector<Schedules::Listed> list(const KernelSpace& space) {
  std::vector<Schedules::Listed> all;
  std::vector<std::pair<double, std::size_t>> order;
  for (const auto& config : list_configs(space)) {
    all.push_back({public_config(space, config)});
    double cost = 0;
    for (std::size_t s = 0; s < config.size(); ++s) {
      cost += space.stages()[s].cost(config[s]);
      const auto& features = space.stages()[s].definition().features;
      for (const auto& [name, value] : features ? features(config[s]) : NamedFigures()) {
        all.back().features.emplace_back(space.prefix(s) + std::string(name), value);
      }
    }
    order.emplace_back(cost, order.size());
  }
  std::ranges::sort(order);
  for (std::size_t rank = 0; rank < order.size(); ++rank) all[order[rank].second].rank = rank + 1;
  return all;
}

std::vector<warpfold::Config> configs_to_check(const KernelSpace& space,
                                               const CheckOptions& options) {
  if (options.config && options.sample) fail("--config excludes --sample");
  require_positive("--sample", options.sample);
  if (options.config) return {space.complete(*options.config)};
  return options.sample ? sample_configs(space, *options.sample, options.seed)
                        : covering_configs(space, options.seed);
}

}  // namespace

Schedules space(const Problem& problem, const SpaceOptions& options, const Setup& setup) try {
  const KernelSpace space = space_of(problem, setup);
  Schedules schedules{.subject = {space.signature().name, space.problem().label,
                                  space.target().model, space.target().spelling()},
                      .size = count_configs(space),
                      .default_config = public_config(space, space.default_config()),
                      .estimated = !is_listed(space)};
  for_each_domain(space, [&](std::string knob, auto values) {
    schedules.domains.emplace_back(std::move(knob), std::move(values));
  });
  for (const Space& stage : space.stages()) {
    for (const auto& [reason, count] : stage.rejections()) schedules.rejections[reason] += count;
  }
  if (options.list) schedules.configs = list(space);
  const VaryingKnobs varying(space);
  schedules.default_varying = varying.of(schedules.default_config);
  if (options.list_varying) {
    for (Schedules::Listed& listed : schedules.configs) listed.varying = varying.of(listed.config);
  }
  return schedules;
} catch (...) {
  rethrow_as_public();
}

Emitted emit(const Problem& problem, const EmitOptions& options, const Setup& setup) try {
  if (!options.output.empty()) check_output("-o", options.output, setup, problem);
  const KernelSpace space = space_of(problem, setup);
  const auto config = space.complete(options.config);
  std::optional<warpfold::Form> form;
  if (options.form) form = static_cast<warpfold::Form>(*options.form);
  std::string code = space.provider().emit(space, config, form).text;
  if (!options.output.empty()) write_output(options.output, code);
  return {public_config(space, config), std::move(code)};
} catch (...) {
  rethrow_as_public();
}

Checked check(const Problem& asked, const CheckOptions& options, const Setup& setup) try {
  const auto [op, problem, given] = read_work(provider_of(asked), asked, setup.on_note);
  const Runner runner = options.emulate ? Runner::emulator : Runner::device;
  const Machine machine = machine_to_run_on(setup, runner, op, problem);
  const KernelSpace space(op, problem, machine.target);
  const auto configs = configs_to_check(space, options);

  const VaryingKnobs varying(space);
  const auto trial_of = [&](const warpfold::Config& config, const Outcome& outcome) {
    Trial trial = public_trial(public_config(space, config), outcome);
    if (trial.status != Status::correct) trial.varying = varying.of(trial.config);
    return trial;
  };
  std::size_t done = 0;
  const auto [outcomes, unproved] =
      check_configs(space, given, configs, runner, processes_for(setup, machine, runner, problem),
                    options.seed, [&](const warpfold::Config& config, const Outcome& outcome) {
                      if (!options.on_trial) return;
                      options.on_trial(trial_of(config, outcome), ++done, configs.size());
                    });

  Checked checked{subject_of(op, problem.label, machine), configs.size(), {}, unproved};
  if (const UserKernel* kernel = op->user_kernel()) checked.reference = kernel->reference;
  if (options.emulate) checked.subject.device = "the emulator";
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].status == warpfold::Status::correct) continue;
    checked.failures.push_back(trial_of(configs[i], outcomes[i]));
  }
  return checked;
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning
