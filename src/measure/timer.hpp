#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "devices/device.hpp"
#include "measure/given.hpp"
#include "problem/plan.hpp"

// Times kernels on a device. For a cold cache, launches rotate through several copies of the
// tensors ("buffer sets").
namespace warpfold {

enum class Cache { cold, warm };

constexpr std::string_view name(Cache cache) { return cache == Cache::cold ? "cold" : "warm"; }

// How many buffer sets are needed for each to have left the cache before it is used again, as far
// as memory allows. A set takes `allocated` bytes, of which a launch touches `touched`.
std::int64_t count_buffer_sets(const DeviceInfo& device, Cache cache, std::int64_t touched,
                               std::int64_t allocated);

// The bandwidth of a plain copy that moves `bytes` in all: half read and half written.
std::optional<double> measure_copy_gbps(Device& device, std::int64_t bytes, Cache cache);

// Times candidates for one problem, on random data where none is given. The device must outlive it.
// Calls throw DeviceError if the device fails, or if a candidate is twice timed at an impossible
// speed.
class Timer {
 public:
  struct Kernel {
    const Plan* plan;
    Module* module;
    const Problem* fitted = nullptr;  // The problem with the plan's own dims, if those differ.
  };

  using IsPossible = std::function<bool(double time_us)>;  // Asked only of times above 0.

  // `outputs` has existing output buffers, by tensor, which it may reuse to save memory.
  Timer(Device& device, const Signature& signature, Problem problem, Cache cache,
        const GivenInputs& given = {}, IsPossible is_possible = {},
        std::span<const Pointer> outputs = {});

  // A candidate far behind `best_us` gets few samples.
  Outcome time(const Plan& plan, Module& module, std::optional<double> best_us);

  // Alternates between the kernels, so that clock drift or a busy machine affects all alike.
  // Each gets three turns, and more only if they end within `most`.
  std::vector<Outcome> time_interleaved(std::span<const Kernel> kernels,
                                        std::optional<std::chrono::duration<double>> most = {});

 private:
  class Sampler;

  Device& device_;
  Problem problem_;
  IsPossible is_possible_;
  std::int64_t sets_ = 1;
  std::vector<std::unique_ptr<Buffer>> buffers_;  // Each has a tensor's copies, end to end.
  std::vector<Pointer> origins_;                  // By tensor, of the first set.
};

}  // namespace warpfold
