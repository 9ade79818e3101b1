#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/outcome.hpp"
#include "devices/device.hpp"
#include "measure/oracle.hpp"
#include "measure/scanner.hpp"
#include "problem/plan.hpp"

// Checks a candidate for correctness: its outputs must lie within the oracle's bounds, and it must
// write nothing else.
namespace warpfold {

// How stray accesses are caught.
enum class Bounds {
  guard_bands,  // Known bytes around each tensor must stay as they were.
  exact,        // Buffers end where their tensors do, for a device that checks each access itself.
};

// A tensor's device buffer, with a guard band of `filler` bytes on each side.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, const Layout& layout, Bounds bounds, std::byte filler);

  Pointer origin() const { return {buffer_.get(), start_ + before_origin_}; }
  Pointer whole() const { return {buffer_.get(), 0}; }
  std::int64_t whole_bytes() const { return static_cast<std::int64_t>(end_ + band_); }
  std::int64_t bytes_before_storage() const { return static_cast<std::int64_t>(start_); }

  void fill();  // Fills the tensor and the bands with `filler`.
  // `at` counts from the start of the tensor's storage.
  void write(std::span<const std::byte> bytes, std::size_t at = 0) {
    buffer_->write(start_ + at, bytes);
  }
  void read(std::span<std::byte> bytes, std::size_t at = 0) const {
    buffer_->read(start_ + at, bytes);
  }

  // Describes a write into a guard band, if there was one: "4 bytes past its end".
  std::optional<std::string> find_stray_write() const;

 private:
  std::size_t band_;
  std::size_t start_;
  std::size_t before_origin_;
  std::size_t end_;
  std::byte filler_;
  std::unique_ptr<Buffer> buffer_;
};

// Checks any number of candidates for one problem. It is costly to make, as it evaluates the
// reference. The scanner must outlive it.
class Checker {
 public:
  Checker(Scanner& scanner, Oracle oracle, Bounds bounds = Bounds::guard_bands);

  // The outcome has no time. Throws only a sticky DeviceError, which leaves the device unusable.
  Outcome check(const Plan& plan, Module& module);

  // The names of the outputs that the check proves nothing about: in every round, most of their
  // elements have bounds so loose that a wrong kernel would pass.
  std::vector<std::string> unproved() const;

  // The origin of each output buffer, by tensor. The timer may reuse these between checks.
  std::vector<Pointer> outputs() const;

 private:
  using Buffers = std::vector<std::optional<GuardedBuffer>>;  // By tensor.

  // One set of inputs, with the bounds on its outputs. The bounds also cover the guard bands and
  // the gaps between elements, which must still hold kPoison.
  struct Round {
    Buffers inputs;
    std::vector<std::uint64_t> checksums;  // Of the inputs, with their bands.
    Buffers low;
    Buffers high;
    std::map<int, std::map<std::int64_t, std::int64_t>> loose;  // count_loose, by output and piece.
    bool may_be_corrupt = false;  // A failed candidate may have overwritten the inputs.
  };

  void set_up(int round);
  std::optional<std::size_t> find_changed_input(const Round& round);
  std::optional<std::string> find_fault(const Plan& plan, Module& module, int round);
  std::string describe_change(std::size_t input, int round) const;
  std::optional<std::string> inspect_output(std::size_t output, const Round& round);

  Scanner& scanner_;
  Oracle oracle_;
  Bounds bounds_;
  Buffers outputs_;
  std::vector<Round> rounds_;
};

// Runs a plan once. `tensors` has an entry for each of the problem's, and comes back with its
// outputs filled. Throws DeviceError, or InputError if the plan refuses the problem.
std::vector<Tensor> run_plan(Device& device, const Plan& plan, Module& module,
                             const Problem& problem, std::vector<Tensor> tensors,
                             Bounds bounds = Bounds::guard_bands);

}  // namespace warpfold
