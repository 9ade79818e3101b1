#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/process.hpp"
#include "measure/candidate.hpp"
#include "measure/checker.hpp"
#include "measure/memory_check.hpp"
#include "measure/timer.hpp"

namespace warpfold {

// The process that owns a device. The Workers of several problems may share it, one at a time.
struct WorkerProcess;
class RpcClient;
std::shared_ptr<WorkerProcess> make_worker_process(Launcher launcher);

struct Measurement {
  Outcome outcome;
  Resources resources;  // The driver's figures where it has them, else the compiler's.
};

struct WorkerSettings {
  std::uint64_t seed = 0;      // Of the check data.
  std::optional<Cache> cache;  // Absent: candidates are checked but not timed.
  Seconds timeout{10};         // For one candidate.
};

// The device, or its compiler, worked and no longer does.
class DeviceLost : public NoResult {
 public:
  using NoResult::NoResult;
};

[[noreturn]] void lose(std::string_view what, std::string_view why);

// Gives some candidates that have been right before. It is asked only after a failure.
using GetCanaries = std::function<std::vector<Candidate>()>;

// Measures the candidates of one problem, whose data stays in the process for as long as the Worker
// lives. A candidate that crashes or hangs the process, or leaves the device in
// a sticky error, gets that as its outcome, and the next one gets a fresh process. If the first
// process cannot start, calls throw InputError or NoResult; if a later one cannot, or fails the
// canaries too, DeviceLost.
class Worker {
 public:
  Worker(std::shared_ptr<WorkerProcess> process, const OperatorFile& file, const Problem& problem,
         const WorkerSettings& settings, const GivenInputs& given = {});
  ~Worker();

  // Opens the device and makes the data, which otherwise waits for the first candidate. Gives the
  // device's copy bandwidth if candidates are timed.
  std::optional<double> start();
  bool is_started() const;

  // As Checker's, once it has started.
  const std::vector<std::string>& unproved() const { return unproved_; }

  // Checks the candidate, and times it if it is right. See Timer::time for `best_us`.
  Measurement measure(const Candidate& candidate, std::optional<double> best_us = {},
                      const GetCanaries& canary = {});

  // Times candidates already seen to be right, and checks them again. If the turns fail and no
  // candidate can be blamed, the outcomes are `correct`, with the cause and no time.
  std::vector<Outcome> time_in_turns(const std::vector<Candidate>& candidates,
                                     const GetCanaries& canary = {});

  const std::string& noise() const { return noise_; }  // A warning, or nothing.

 private:
  // A template only so that this header needs no JSON.
  template <typename Message>
  Message call(Message request, Seconds timeout);
  Measurement attempt(const Candidate& candidate, std::optional<double> best_us, Seconds timeout);
  Measurement judge(const Candidate& candidate, std::optional<double> best_us, Seconds timeout,
                    const GetCanaries& canary);
  std::vector<Outcome> attempt_turns(const std::vector<Candidate>& candidates);
  bool was_sound(const std::vector<Candidate>& canaries);
  Seconds patience();
  void set_up(Seconds timeout);

  struct Setup;
  std::shared_ptr<WorkerProcess> process_;
  std::unique_ptr<Setup> setup_;
  RpcClient* client_;
  std::vector<std::string> unproved_;
  Seconds timeout_;
  std::optional<Seconds> restart_timeout_;  // Once it has started. A dead device may just hang.
  std::string noise_;
};

using MakeOracle =
    std::function<Oracle(const OperatorFile&, const Problem&, std::uint64_t seed, GivenInputs)>;

// The worker's side. `compile` gives what a Scanner needs, for the device that was opened.
using CompileFor = std::function<Candidate(const DeviceInfo&, const Operator&, const Problem&)>;
[[noreturn]] void serve_worker(const std::function<std::unique_ptr<Device>()>& open, Bounds bounds,
                               const MakeOracle& make_oracle, const CompileFor& compile = {});

}  // namespace warpfold
