// The main loop of a worker process, which answers the requests of Worker.

#include <algorithm>
#include <map>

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

class ProblemSession {
 public:
  ProblemSession(Scanner& scanner, Bounds bounds, const MakeOracle& make_oracle, const Json& setup)
      : device_(&scanner.device()) {
    const auto problem = setup["problem"].get<Problem>();
    require_memory(problem, device_->info());
    const GivenInputs given = read_given(setup["given"], problem);
    const auto cache = setup["cache"].get<std::optional<Cache>>();
    Oracle oracle = make_oracle(setup["file"], problem, setup["seed"], given);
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
      const std::unique_ptr<Module> module = device_->load(candidate.binary);
      result.resources = resources_of(candidate, *module);
      stage = Status::runtime;
      result.outcome = checker_->check(candidate.plan, *module);
      if (timer_ && result.outcome.status == Status::correct) {
        result.outcome = timer_->time(candidate.plan, *module, best_us);
        noise_.add(result.outcome);
      }
    } catch (const DeviceError& error) {
      if (error.sticky()) throw;
      result.outcome = {stage, error.what()};
    }
    return result;
  }

  std::vector<Outcome> time_interleaved(const std::vector<Candidate>& candidates,
                                        std::optional<Seconds> most) {
    std::vector<std::unique_ptr<Module>> modules;
    std::vector<Timer::Kernel> kernels;
    for (const Candidate& candidate : candidates) {
      modules.push_back(device_->load(candidate.binary));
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
};

}  // namespace

void serve_worker(const std::function<std::unique_ptr<Device>()>& open, Bounds bounds,
                  const MakeOracle& make_oracle, const CompileFor& compile) {
  std::unique_ptr<Device> device;
  std::optional<Scanner> scanner;
  std::map<int, ProblemSession> sessions;  // By the parent's number for the problem.
  const auto open_device = [&](const Json&) {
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
    return sessions.try_emplace(id, *scanner, bounds, make_oracle, request)
        .first->second.findings();
  });
}

}  // namespace warpfold
