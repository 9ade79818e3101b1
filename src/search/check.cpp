#include "search/check.hpp"

#include <tbb/parallel_for.h>

#include <mutex>

namespace warpfold {

std::vector<Outcome> check_schedules(const Space& space, std::span<const Schedule> schedules,
                                     Runner runner, const Processes& processes, std::uint64_t seed,
                                     const CheckProgress& progress) {
  Compilers compilers(processes.compiler, space, runner, processes.jobs);
  // A device has one owner, and uses all the cores itself; an emulator runs on one.
  Pool<Worker> workers(runner == Runner::emulator ? processes.jobs : 1, [&] {
    return std::make_unique<Worker>(processes.worker, space.stage().op, space.stage().problem,
                                    WorkerSettings{.seed = seed, .timeout = processes.timeout});
  });

  std::vector<Outcome> outcomes(schedules.size());
  std::mutex reporting;
  const auto check = [&](std::size_t i) {
    const Compiled compiled = compilers.compile(schedules[i]);
    outcomes[i] = !compiled.candidate ? compiled.failure : workers.with_one([&](Worker& worker) {
      return worker.measure(*compiled.candidate).outcome;
    });
    const std::scoped_lock lock(reporting);
    progress(schedules[i], outcomes[i]);
  };
  with_threads(processes.jobs + 1, [&] {
    tbb::parallel_for(std::size_t{0}, schedules.size(), check, tbb::simple_partitioner());
  });
  return outcomes;
}

}  // namespace warpfold
