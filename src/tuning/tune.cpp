#include "tuning/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "kernels/task.hpp"

namespace warpfold {

std::string why_no_best(const TaskSummary& summary, const std::filesystem::path& log) {
  std::map<std::pair<Status, std::string>, std::int64_t> causes;
  for (const Trial& trial : Log::open_for_reading(log).trials(summary.id)) {
    const std::string& message = trial.outcome.message;
    ++causes[{trial.outcome.status, message.substr(0, message.find('\n'))}];
  }
  std::string lines;
  for (std::size_t s = 0; s < kStatusNames.size(); ++s) {
    if (summary.counts[s] == 0) continue;
    const auto commonest = std::ranges::max_element(causes, {}, [&](const auto& cause) {
      return cause.first.first == static_cast<Status>(s) ? cause.second : 0;
    });
    lines += fmt::format("\n  {:>6} {}, such as: {}", summary.counts[s], kStatusNames[s],
                         commonest->first.second);
  }
  return fmt::format("no schedule was correct; the table 'trials' of {} has each cause{}",
                     log.string(), lines);
}

void require_outputs(const Problem& problem) {
  if (std::ranges::none_of(problem.tensors, [](const BoundTensor& tensor) {
        return tensor.output && tensor.layout.elements() > 0;
      })) {
    fail("{} has no output elements, so there is nothing to time", problem.label);
  }
}

TuningTask make_tuning_task(KernelSpace space, GivenInputs given, const Machine& machine,
                            Processes processes, Cache cache) {
  require_outputs(space.problem());
  if (processes.workers.empty()) processes.workers = {processes.worker};
  Task task = make_task(space, given, machine, cache);
  return {std::move(space), std::move(task), machine.device.value(), std::move(processes),
          [given = std::move(given)] { return given; }};
}

}  // namespace warpfold
