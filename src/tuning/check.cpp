#include "tuning/check.hpp"

#include <tbb/parallel_for.h>

#include <mutex>

namespace warpfold {

CheckResult check_configs(const KernelSpace& space, const GivenInputs& given,
                          std::span<const Config> configs, Runner runner,
                          const Processes& processes, std::uint64_t seed,
                          const CheckProgress& progress) {
  CompilerPool compilers(processes.compiler, processes.jobs);
  // A device gets one worker, which uses all the cores itself. An emulator is single-threaded, so
  // several run at once.
  Pool<Worker> workers(runner == Runner::emulator ? processes.jobs : 1, [&] {
    return std::make_unique<Worker>(make_worker_process(processes.worker), space.provider().file(),
                                    space.problem(),
                                    WorkerSettings{.seed = seed,
                                                   .timeout = processes.timeout,
                                                   .reference = compilers.reference(space, runner)},
                                    given);
  });

  std::vector<Outcome> outcomes(configs.size());
  std::vector<std::string> unproved;
  std::mutex reporting;
  const auto check = [&](std::size_t i) {
    const Compiled compiled = compilers.compile(space, configs[i], runner);
    outcomes[i] = !compiled.candidate ? compiled.failure : workers.with_one([&](Worker& worker) {
      Outcome outcome = worker.measure(*compiled.candidate).outcome;
      const std::scoped_lock lock(reporting);
      unproved = worker.unproved();
      return outcome;
    });
    const std::scoped_lock lock(reporting);
    progress(configs[i], outcomes[i]);
  };
  with_threads(processes.jobs + 1, [&] {
    tbb::parallel_for(std::size_t{0}, configs.size(), check, tbb::simple_partitioner());
  });
  return {std::move(outcomes), std::move(unproved)};
}

}  // namespace warpfold
