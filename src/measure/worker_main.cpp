// The main loop of a worker process, which answers the requests of Worker.

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "measure/compare.hpp"
#include "measure/loaded_modules.hpp"
#include "measure/messages.hpp"
#include "measure/noise.hpp"
#include "measure/speed_limit.hpp"

namespace warpfold {
namespace {

Resources resources_of(const Candidate& candidate, Module& module) {
  Resources all = candidate.binary.resources;
  for (const auto field :
       {&Resources::registers, &Resources::shared_bytes, &Resources::spill_bytes}) {
    std::optional<int> largest;
    for (const Launch& launch : candidate.plan.launches) {
      std::optional<int> own = module.resources(launch.kernel).*field;
      if (own && field == &Resources::shared_bytes) *own += launch.shared_bytes;
      largest = std::max(largest, own);
    }
    if (largest) all.*field = largest;
  }
  return all;
}

// Whether it has an element that was written, and is not NaN. A user's tensors are contiguous.
bool has_number(const Tensor& tensor) {
  const int size = size_of(tensor.layout.dtype);
  for (std::int64_t i = 0, count = tensor.layout.elements(); i < count; ++i) {
    if (!is_poison(tensor.origin() + i * size, size) && !std::isnan(tensor.at(i))) return true;
  }
  return false;
}

// The tensors as the default config leaves them. Throws if it cannot run, or gives nothing to check
// against.
std::vector<Tensor> run_reference(Device& device, Bounds bounds, const MakeOracle& make_oracle,
                                  const Json& setup) {
  const auto problem = setup["problem"].get<Problem>();
  require_memory(problem, device.info());
  const Oracle oracle =
      make_oracle(setup["file"], problem, setup["seed"], read_given(setup["given"], problem));
  const auto [plan, binary] = setup["reference"].get<Candidate>();
  std::vector<Tensor> tensors =
      run_plan(device, plan, *device.load(binary), problem, oracle.inputs(0), bounds);
  bool wrote = false, wrote_number = false;
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    if (!problem.tensors[t].output) {
      tensors[t] = {};
      continue;
    }
    wrote = wrote || !is_poison(tensors[t].storage.data(), tensors[t].storage.size());
    wrote_number = wrote_number || has_number(tensors[t]);
  }
  if (!wrote) fail<DeviceError>("it writes no output; one that it adds to must be an input too");
  if (!wrote_number) fail<DeviceError>("all that it writes is NaN");
  return tensors;
}

// After a long compilation, Linux wakes PoCL's threads on one core, and a kernel then takes up to
// twice as long for tens of milliseconds. PoCL pins thread i to core i, so it is asked to only if
// it has all the cores.
void pin_pocl_threads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
      CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_CONF) &&
      std::getenv("POCL_MAX_PTHREAD_COUNT") == nullptr &&
      std::getenv("POCL_CPU_MAX_CU_COUNT") == nullptr) {
    setenv("POCL_AFFINITY", "1", 0);
  }
}

class ProblemSession {
 public:
  ProblemSession(Scanner& scanner, Bounds bounds, const MakeOracle& make_oracle, const Json& setup,
                 std::vector<Tensor> reference)
      : device_(&scanner.device()) {
    const auto problem = setup["problem"].get<Problem>();
    require_memory(problem, device_->info());
    GivenInputs given = read_given(setup["given"], problem);
    const auto cache = setup["cache"].get<std::optional<Cache>>();
    Oracle oracle = make_oracle(setup["file"], problem, setup["seed"], given);
    if (oracle.bounds_around) oracle.bounds = oracle.bounds_around(std::move(reference));
    if (cache && oracle.times_on_inputs) {
      std::vector<Tensor> inputs = oracle.inputs(0);
      for (int t = 0; t < std::ssize(inputs); ++t) {
        if (!problem.tensors[t].output) given[t] = std::move(inputs[t]);
      }
    }
    // First, so that the copy's buffers are freed before the others are allocated.
    if (cache) limit_.emplace(*device_, oracle, *cache);
    const Signature signature = oracle.signature;
    checker_.emplace(scanner, std::move(oracle), bounds);
    if (cache) {
      timer_.emplace(
          *device_, signature, problem, *cache, given,
          [this](double time_us) { return limit_->allows(time_us); }, checker_->outputs());
    }
  }

  Json findings() const {
    return {{"copy_gbps", limit_ ? limit_->copy_gbps() : std::nullopt},
            {"unproved", checker_->unproved()}};
  }

  Json answer(const Json& request) {
    const auto before = timer_ && device_->info().is_cpu ? Noise::read_usage() : std::nullopt;
    Json reply;
    if (request.contains("finalists")) {
      const std::optional<Seconds> most(request["seconds"].get<std::optional<double>>());
      reply["outcomes"] = time_interleaved(request["finalists"], most);
    } else {
      reply = measure(request["candidate"], request["best_us"].get<std::optional<double>>());
    }
    if (const auto after = before ? Noise::read_usage() : std::nullopt) noise_.add(*before, *after);
    reply["noise"] = noise_.warning();
    return reply;
  }

 private:
  Measurement measure(const Candidate& candidate, std::optional<double> best_us) {
    Measurement result{.resources = candidate.binary.resources};
    // Drivers finish compiling as they load a binary, or first look into it.
    Status stage = Status::compile;
    try {
      const std::shared_ptr<Module> module = loaded_.load(*device_, candidate.binary);
      result.resources = resources_of(candidate, *module);
      stage = Status::runtime;
      result.outcome = checker_->check(candidate.plan, *module);
      if (timer_ && result.outcome.status == Status::correct) {
        result.outcome = timer_->time(candidate.plan, *module, best_us);
        noise_.add(result.outcome);
        if (const auto time_us = result.outcome.time_us)
          loaded_.offer(candidate.binary, module, *time_us);
      }
    } catch (const DeviceError& error) {
      if (error.sticky()) throw;
      result.outcome = {stage, error.what()};
    }
    return result;
  }

  std::vector<Outcome> time_interleaved(const std::vector<Candidate>& candidates,
                                        std::optional<Seconds> most) {
    std::vector<std::shared_ptr<Module>> modules;
    std::vector<Timer::Kernel> kernels;
    for (const Candidate& candidate : candidates) {
      modules.push_back(loaded_.load(*device_, candidate.binary));
      kernels.push_back({&candidate.plan, modules.back().get()});
    }
    std::vector<Outcome> outcomes = timer_.value().time_interleaved(kernels, most);
    // Check again, since a data race may show only now and then, and one of these is about to win.
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      noise_.add(outcomes[i]);
      Outcome verdict = checker_->check(candidates[i].plan, *modules[i]);
      if (verdict.status != Status::correct) outcomes[i] = std::move(verdict);
    }
    return outcomes;
  }

  Device* device_;
  std::optional<SpeedLimit> limit_;
  std::optional<Checker> checker_;
  std::optional<Timer> timer_;
  Noise noise_;
  LoadedModules loaded_;
};

}  // namespace

void serve_worker(const std::function<std::unique_ptr<Device>()>& open, Bounds bounds,
                  const MakeOracle& make_oracle, const CompileFor& compile) {
  std::unique_ptr<Device> device;
  std::optional<Scanner> scanner;
  std::map<int, ProblemSession> sessions;  // By the parent's number for the problem.
  std::vector<Tensor> reference;           // For the next set-up.
  const auto open_device = [&](const Json&) {
    pin_pocl_threads();
    device = open();
    scanner.emplace(*device,
                    compile ? Scanner::Compile(std::bind_front(compile, device->info())) : nullptr);
    return Json();
  };
  serve(open_device, [&](const Json& request) -> Json {
    if (request.contains("comparison")) {
      for (const int ended : request["ended"]) sessions.erase(ended);
      const auto comparison = request["comparison"].get<Comparison>();
      const Problem& problem = comparison.entries.front().fitted;
      return run_comparison(*device, make_oracle(request["file"], problem, 0, {}).signature,
                            comparison);
    }
    const int id = request["id"];
    if (!request.contains("problem")) return sessions.at(id).answer(request);
    for (const int ended : request["ended"]) sessions.erase(ended);
    if (request.contains("reference")) {
      reference = run_reference(*device, bounds, make_oracle, request);
      return Json();
    }
    return sessions
        .try_emplace(id, *scanner, bounds, make_oracle, request, std::exchange(reference, {}))
        .first->second.findings();
  });
}

}  // namespace warpfold
