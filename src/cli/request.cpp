#include "cli/request.hpp"

namespace warpfold::cli {

Cache cache_of(const Options& options) {
  return options.cache == name(Cache::warm) ? Cache::warm : Cache::cold;
}

Runner runner_of(const Options& options) {
  return options.emulate ? Runner::emulator : Runner::device;
}

Machine machine_to_run_on(const Options& options, const Problem& problem) {
  Machine machine = options.emulate ? find_machine(options.target, options.device)
                                    : require_machine(options.target, options.device);
  if (options.emulate) emulator_limits(machine.target);
  require_room(problem, options.emulate ? list_devices(Api::cpu).front() : *machine.device);
  return machine;
}

Processes processes_for(const Options& options, const Machine& machine, const Problem& problem,
                        const std::atomic<bool>* stop) {
  Processes processes = own_processes(machine, runner_of(options), problem, stop);
  if (options.jobs) processes.jobs = *options.jobs;
  if (options.timeout) processes.timeout = Seconds(*options.timeout);
  return processes;
}

}  // namespace warpfold::cli
