// The Tuner's final: times the fastest trials again, and picks and logs the winner.

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <utility>

#include "measure/noise.hpp"
#include "space/configs.hpp"
#include "tuning/finalists.hpp"
#include "tuning/tuner.hpp"

namespace warpfold {

std::string Tuner::run_final(DeviceGroup& group, std::optional<Moment> deadline) {
  if (!status().final_is_due) return {};
  // Times from several GPUs or from a noisy run are less comparable, so twice as many challengers
  // enter.
  std::size_t challengers =
      (tuning_task_.processes.workers.size() > 1 || was_noisy_ ? 2 : 1) * kChallengers;
  if (deadline) {
    // With the fewest samples, a finalist costs about as much as a trial. The default is one.
    const Seconds setup = group.has_worker(tuning_task_) ? Seconds(0) : status_.setup;
    const double affordable = (*deadline - now() - setup) / status_.per_trial - 1;
    challengers =
        static_cast<std::size_t>(std::clamp(affordable, 1.0, static_cast<double>(challengers)));
  }
  std::vector<std::string> warnings;
  bool is_settled = true;
  // If a finalist fails, the final is repeated with the next fastest trial in its place.
  for (bool again = true; std::exchange(again, false);) {
    std::vector<Trial> finalists =
        choose_finalists(open_log_to_read().trials(*task_id_), incumbent_, challengers);
    if (finalists.size() < (was_noisy_ ? 1U : 2U)) break;
    const std::string fault = retime_finalists(group, finalists, deadline);
    is_settled = false;
    for (const Trial& finalist : finalists) {
      if (finalist.outcome.status == Status::correct) continue;
      open_log_to_write().overturn(*task_id_, finalist.code, finalist.outcome);
      canaries_.drop(finalist.code);
      if (known_.best && known_.best->code == finalist.code) known_.best.reset();
      warnings.push_back(fmt::format("{} is dropped, as it failed when it ran again: {}",
                                     finalist.config, finalist.outcome.message));
      again = true;
    }
    if (again) continue;
    if (!fault.empty()) {
      warnings.push_back("the fastest schedules could not be timed again: " + fault);
      break;
    }
    if (final_only_for_noise_ && !status_.noise.empty() && warnings.empty()) {
      is_settled = true;  // These times are as noisy as the logged ones.
      break;
    }
    const std::size_t winner =
        choose_winner(finalists, finalists[0].config == incumbent_ && !was_noisy_).value();
    std::swap(finalists.front(), finalists[winner]);
    finalists_ = std::move(finalists);
    is_settled = incumbent_ ? finalists_[0].config == *incumbent_ : finalists_[0].is_default;
  }
  status_.final_is_due = false;
  status_.has_new_winner = !is_settled;
  return fmt::to_string(fmt::join(warnings, "\n"));
}

bool Tuner::skip_final() {
  if (!status().final_is_due) return false;
  status_.final_is_due = false;
  status_.has_new_winner = !final_only_for_noise_;
  return true;
}

// A final that replaces a noisy one is repeated for long enough to detect noise, in case the
// machine is still busy.
std::vector<Outcome> Tuner::time_interleaved(DeviceGroup& group,
                                             const std::vector<Candidate>& candidates,
                                             std::optional<Moment> deadline) {
  std::vector<Outcome> outcomes;
  with_worker(group, [&](Worker& worker, const GetCanaries& get_canaries) {
    const Moment end = now() + Seconds(tuning_task_.device.is_cpu ? Noise::kLeastSeconds : 0);
    const auto is_timed = [](const Outcome& outcome) { return outcome.time_us.has_value(); };
    std::int64_t seen = 0;
    do {
      constexpr double kSamplingShare = 0.7;  // The rest is for the checks that follow.
      outcomes = worker.time_interleaved(
          candidates, get_canaries,
          deadline ? std::optional(kSamplingShare * (*deadline - now())) : std::nullopt);
      seen += std::ssize(outcomes);
    } while (was_noisy_ && worker.noise().empty() && std::ranges::all_of(outcomes, is_timed) &&
             (seen < Noise::kLeastOutcomes || now() < end) && (!deadline || now() < *deadline));
  });
  return outcomes;
}

// Stores each finalist's new outcome. Returns why some could not be timed, or an empty string.
std::string Tuner::retime_finalists(DeviceGroup& group, std::vector<Trial>& finalists,
                                    std::optional<Moment> deadline) {
  std::vector<Compiled> compiled(finalists.size());
  CompilerPool& compilers = group.compilers();
  with_threads(group.jobs(), [&] {
    tbb::parallel_for(std::size_t{0}, finalists.size(), [&](std::size_t i) {
      compiled[i] = compilers.compile(space_, parse_logged(space_, finalists[i].config));
    });
  });
  std::vector<Candidate> candidates;
  for (Compiled& each : compiled) {
    if (!each.candidate) return each.failure.message;
    candidates.push_back(std::move(*each.candidate));
  }

  begin(group);
  const std::vector<Outcome> outcomes = time_interleaved(group, candidates, deadline);
  std::string fault;
  for (std::size_t i = 0; i < finalists.size(); ++i) {
    finalists[i].outcome = outcomes[i];
    if (outcomes[i].status == Status::correct && !outcomes[i].time_us) fault = outcomes[i].message;
  }
  return fault;
}

void Tuner::record_final() {
  if (finalists_.empty()) return;
  std::vector<Retiming> retimings;
  for (const Trial& finalist : finalists_) {
    const Outcome& outcome = finalist.outcome;
    retimings.push_back({finalist.config, outcome.time_us.value(), outcome.spread_us});
  }
  open_log_to_write().add_final(*run_, retimings, finalists_.front().config);
  finalists_.clear();
}

void Tuner::keep_noisy_final() {
  if (final_only_for_noise_) status_.final_is_due = false;
}

}  // namespace warpfold
