#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "devices/device.hpp"
#include "measure/candidate.hpp"
#include "operator/operator.hpp"

// Compares and checksums device buffers for the Checker, without copying large ones to the host.
namespace warpfold {

// Large buffers are scanned on the device, by kernels that are generated like any other, and only
// the answer is read back. Each such kernel must first pass a self-test with planted faults. If it
// fails or there is none, the host does the work.
class Scanner {
 public:
  // Compiles an operator's default schedule for the device.
  using Compile = std::function<Candidate(const Operator&, const Problem&)>;

  // The device must outlive it. Calls throw DeviceError.
  explicit Scanner(Device& device, Compile compile = {});
  ~Scanner();

  Device& device() const { return device_; }

  // The first of `count` elements at `got` that is outside its bounds, which are as in Expected.
  std::optional<std::int64_t> find_outside(DType dtype, Pointer got, Pointer low, Pointer high,
                                           std::int64_t count);

  // Changing any one word changes the checksum, and changing several almost always does.
  std::uint64_t checksum(Pointer start, std::int64_t bytes);

 private:
  class Kernel;

  Kernel* comparison(DType dtype);
  Kernel* summation();
  std::unique_ptr<Kernel> make_kernel(std::string_view source, DType dtype,
                                      const std::function<bool(Kernel&, Pointer)>& self_test);

  Device& device_;
  Compile compile_;
  std::map<DType, std::unique_ptr<Kernel>> comparisons_;  // Null where the host does the work.
  std::optional<std::unique_ptr<Kernel>> summation_;
};

}  // namespace warpfold
