#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/outcome.hpp"
#include "devices/device.hpp"
#include "measure/given.hpp"
#include "operator/reference.hpp"
#include "problem/plan.hpp"

namespace warpfold {

// Inputs, and the bounds on their results. It is costly, so make it once for a problem.
struct CheckData {
  struct Round {
    std::vector<Tensor> inputs;      // An entry for each of the problem's tensors.
    std::vector<Expected> expected;  // Likewise, and filled for the outputs.
  };
  Signature signature;
  Problem problem;
  std::vector<Round> rounds;
};

CheckData make_check_data(const Operator& op, const Problem& problem, std::uint64_t seed = 0,
                          const GivenInputs& given = {});

// How stray accesses are caught.
enum class Bounds {
  guard_bands,  // Known bytes around each tensor must stay as they were.
  exact,        // Buffers end where their tensors do, for a device that checks each access itself.
};

// A tensor's place on a device, with the bands around it.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, const Layout& layout, Bounds bounds, std::byte filler);

  Pointer origin() const { return {buffer_.get(), start_ + before_origin_}; }
  void fill();  // The bands too.
  void write(std::span<const std::byte> storage) { buffer_->write(start_, storage); }
  void read(std::span<std::byte> storage) const { buffer_->read(start_, storage); }

  // Where the bands were written, if they were: "4 bytes past its end".
  std::optional<std::string> find_stray_write() const;

 private:
  std::size_t band_;
  std::size_t start_;
  std::size_t before_origin_;
  std::size_t end_;
  std::byte filler_;
  std::unique_ptr<Buffer> buffer_;
};

// Checks any number of candidates for one problem. The device and the data must outlive it.
class Checker {
 public:
  Checker(Device& device, const CheckData& data, Bounds bounds = Bounds::guard_bands);

  // The outcome has no time. Only a sticky DeviceError is thrown.
  Outcome check(const Plan& plan, Module& module);

 private:
  std::optional<std::string> find_fault(const Plan& plan, Module& module, std::size_t round);
  std::optional<std::string> inspect(std::size_t tensor, const CheckData::Round& round);

  Device& device_;
  const CheckData& data_;
  Bounds bounds_;
  std::vector<std::optional<GuardedBuffer>> buffers_;
  std::optional<std::size_t> loaded_round_;  // Whose inputs were last seen whole on the device.
  std::vector<std::byte> staging_;
};

// Runs a plan once. `tensors` has an entry for each of the problem's, and comes back with its
// outputs filled. Throws DeviceError, or InputError if the plan refuses the problem.
std::vector<Tensor> run_plan(Device& device, const Plan& plan, Module& module,
                             const Problem& problem, std::vector<Tensor> tensors,
                             Bounds bounds = Bounds::guard_bands);

}  // namespace warpfold
