#include "api/setup.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.hpp"
#include "deploy/logged_devices.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

fs::path find_installed_command() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_installed_command), &library);
  std::error_code error;
  return (fs::canonical(library.dli_fname, error).parent_path() / WARPFOLD_COMMAND_FROM_LIBRARY)
      .lexically_normal();
}

// Found as the library is loaded, since its path may be relative to a folder that the program
// leaves.
const fs::path kInstalledCommand = find_installed_command();

}  // namespace

Machine machine_to_run_on(const tuning::Setup& setup, Runner runner, const Provider& op,
                          const Problem& problem) {
  op->validate(problem);
  const bool emulated = runner == Runner::emulator;
  const std::string target = target_for(setup, *op, !emulated);
  Machine machine =
      emulated ? find_machine(target, setup.device) : require_machine(target, setup.device);
  if (emulated) emulator_limits(machine.target);
  require_memory(problem, emulated ? list_devices(Api::cpu).front() : *machine.device);
  return machine;
}

std::string command_of(const tuning::Setup& setup) {
  const fs::path& command = setup.command.empty() ? kInstalledCommand : setup.command;
  if (access(command.c_str(), X_OK) != 0) {
    fail(
        "cannot run the warpfold command at {}; install it there, or give its path as "
        "Setup::command",
        command.string());
  }
  return command;
}

Processes processes_for(const tuning::Setup& setup, const Machine& machine, Runner runner,
                        const Problem& problem) {
  require_positive("--jobs", setup.jobs);
  require_positive("--timeout", setup.timeout);
  Processes processes = own_processes(machine, runner, problem, setup.stop);
  processes.compiler.command.front() = processes.worker.command.front() = command_of(setup);
  for (Launcher& worker : processes.workers) worker.command.front() = command_of(setup);
  if (setup.jobs) processes.jobs = *setup.jobs;
  if (setup.timeout) processes.timeout = Seconds(*setup.timeout);
  return processes;
}

tuning::Subject subject_of(const Provider& op, std::string label, const Machine& machine) {
  return {op->signature().name, std::move(label),
          machine.device ? machine.name : machine.target.model, machine.target.spelling()};
}

Provider provider_of(const tuning::Problem& asked) {
  Provider op = load_provider(asked.op);
  if (!asked.generated || op->user_kernel() == nullptr) return op;
  Provider generated = op->generated();
  if (!generated) fail("--generated needs formulas, and {} has no `compute`", asked.op);
  return generated;
}

std::string target_for(const tuning::Setup& setup, const KernelProvider& op, bool needs_device) {
  if (!op.default_backend() || !setup.target.empty()) return setup.target;
  const Backend backend = *op.default_backend();
  // A model's name says which back end it has, unless that is OpenCL.
  if (!setup.device.empty() && backend != Backend::opencl) return {};
  std::string own(name(backend));
  if (needs_device || backend == Backend::cpu || backend == Backend::opencl ||
      try_find_machine(own, {}))
    return own;
  return own + (backend == Backend::rocm ? ":gfx90a" : ":sm_80");
}

void require_positive(std::string_view flag, std::optional<double> value) {
  if (value && !(*value > 0)) fail("{} must be more than 0, not {}", flag, *value);
}

}  // namespace warpfold
