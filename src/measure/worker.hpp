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
#include "measure/comparison.hpp"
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
  Resources resources;  // Registers and memory, from the driver or else the compiler.
};

struct WorkerSettings {
  std::uint64_t seed = 0;      // For the inputs that candidates are checked on.
  std::optional<Cache> cache;  // Cold or warm timing. If absent, candidates are only checked.
  Seconds timeout{10};         // For one candidate.
  // Compiles the default config, if its outputs are what candidates are checked against.
  std::function<Candidate()> reference;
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
  // Returns the device's copy bandwidth in GB/s, if candidates are timed.
  std::optional<double> start();
  bool is_started() const;

  // The outputs whose tolerance is so wide that a wrong kernel would pass. Empty until it starts.
  const std::vector<std::string>& unproved() const { return unproved_; }

  // Checks the candidate, and times it if it is right. One that is far slower than `best_us` gets
  // few samples.
  Measurement measure(const Candidate& candidate, std::optional<double> best_us = {},
                      const GetCanaries& get_canaries = {});

  // Times candidates that have passed the check, interleaved, and then checks them again. If the
  // timing fails and no candidate can be blamed, each outcome stays `correct`, but has the error's
  // message in place of a time. `most` limits the sampling, as for a Timer.
  std::vector<Outcome> time_interleaved(const std::vector<Candidate>& candidates,
                                        const GetCanaries& get_canaries = {},
                                        std::optional<Seconds> most = {});

  // Runs a comparison on any problem of this operator, without setting up the worker's own. If it
  // fails, no outcome has a time.
  std::vector<Outcome> compare(const Comparison& comparison);

  const std::string& noise() const { return noise_; }  // A warning about noise, or empty.

 private:
  // A template only so that this header needs no JSON.
  template <typename Message>
  Message call(Message request, Seconds timeout);
  Measurement attempt(const Candidate& candidate, std::optional<double> best_us, Seconds timeout);
  // An attempt, and after a failure the canaries, to tell whether the candidate is to blame.
  Measurement judge(const Candidate& candidate, std::optional<double> best_us, Seconds timeout,
                    const GetCanaries& get_canaries);
  std::vector<Outcome> attempt_interleaved(const std::vector<Candidate>& candidates,
                                           std::optional<Seconds> most);
  bool process_was_healthy(const std::vector<Candidate>& canaries);
  Seconds generous_timeout();  // For candidates that have passed before.
  void set_up(Seconds timeout);
  void run_reference();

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

// Compiles the kernels that compare outputs on the device.
using CompileFor = std::function<Candidate(const DeviceInfo&, const Operator&, const Problem&)>;

// The main loop of a worker process. `bounds` says how stray accesses are caught.
[[noreturn]] void serve_worker(const std::function<std::unique_ptr<Device>()>& open, Bounds bounds,
                               const MakeOracle& make_oracle, const CompileFor& compile = {});

}  // namespace warpfold
