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

// Checks and times candidates in a child process, since a bad kernel can crash, hang or corrupt the
// device's context. TVM calls this the runner.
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
  std::uint64_t seed = 0;      // For the inputs that candidates are checked on.
  std::optional<Cache> cache;  // Absent: candidates are checked but not timed.
  Seconds timeout{10};         // For one candidate.
};

// Thrown when a device or compiler that worked earlier in the run has stopped working.
class DeviceLost : public NoResult {
 public:
  using NoResult::NoResult;
};

[[noreturn]] void throw_device_lost(std::string_view what, std::string_view why);

// Returns canaries: candidates that are known to be correct. It is called only after a failure.
using GetCanaries = std::function<std::vector<Candidate>()>;

// Measures the candidates of one problem, whose data stays in the process for as long as the Worker
// lives. If a candidate crashes or hangs the process, or leaves the device in a sticky error, that
// is its outcome, and the next candidate gets a fresh process.
//
// Calls throw InputError or NoResult if the first process cannot start. They throw DeviceLost if a
// later one cannot start, or fails the canaries too.
class Worker {
 public:
  Worker(std::shared_ptr<WorkerProcess> process, const OperatorFile& file, const Problem& problem,
         const WorkerSettings& settings, const GivenInputs& given = {});
  ~Worker();

  // Opens the device and generates the data, which otherwise happens at the first candidate.
  // Returns the device's copy bandwidth if candidates are timed.
  std::optional<double> start();
  bool is_started() const;

  // See Checker::unproved. Empty until the worker has started.
  const std::vector<std::string>& unproved() const { return unproved_; }

  // Checks the candidate, and times it if it is right. See Timer::time for `best_us`.
  Measurement measure(const Candidate& candidate, std::optional<double> best_us = {},
                      const GetCanaries& get_canaries = {});

  // Times candidates that have passed the check, interleaved, and then checks them again. If the
  // timing fails and no candidate can be blamed, the outcomes are `correct`, with the cause and no
  // time.
  std::vector<Outcome> time_interleaved(const std::vector<Candidate>& candidates,
                                        const GetCanaries& get_canaries = {});

  const std::string& noise() const { return noise_; }  // A warning about noise, or empty.

 private:
  // A template only so that this header needs no JSON.
  template <typename Message>
  Message call(Message request, Seconds timeout);
  Measurement attempt(const Candidate& candidate, std::optional<double> best_us, Seconds timeout);
  Measurement judge(const Candidate& candidate, std::optional<double> best_us, Seconds timeout,
                    const GetCanaries& get_canaries);
  std::vector<Outcome> attempt_interleaved(const std::vector<Candidate>& candidates);
  bool process_was_healthy(const std::vector<Candidate>& canaries);
  Seconds generous_timeout();
  void set_up(Seconds timeout);

  struct Setup;
  std::shared_ptr<WorkerProcess> process_;
  std::unique_ptr<Setup> setup_;
  RpcClient* client_;
  std::vector<std::string> unproved_;
  Seconds timeout_;
  // Set after the first start. It limits later ones, since a dead device may just hang.
  std::optional<Seconds> restart_timeout_;
  std::string noise_;
};

using MakeOracle =
    std::function<Oracle(const OperatorFile&, const Problem&, std::uint64_t seed, GivenInputs)>;

// Compiles the Scanner's kernels for the device that was opened.
using CompileFor = std::function<Candidate(const DeviceInfo&, const Operator&, const Problem&)>;
// The main loop of a worker process.
[[noreturn]] void serve_worker(const std::function<std::unique_ptr<Device>()>& open, Bounds bounds,
                               const MakeOracle& make_oracle, const CompileFor& compile = {});

}  // namespace warpfold
