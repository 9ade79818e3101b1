#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "devices/device.hpp"
#include "measure/candidate.hpp"
#include "operator/operator.hpp"

namespace warpfold {

// Looks through a device's buffers after a candidate has run. Large ones are scanned where they
// lie, by kernels that are generated like any other, and only the answer is read back. Each such
// kernel must first find faults that are planted for it. Without one, the host does the work.
class Scanner {
 public:
  // Gives an operator's default schedule for the device.
  using Compile = std::function<Candidate(const Operator&, const Problem&)>;

  // The device must outlive it. Calls throw DeviceError.
  explicit Scanner(Device& device, Compile compile = {});
  ~Scanner();

  Device& device() const { return device_; }

  // The first of `count` elements at `got` that is outside its bounds, which are as in Expected.
  std::optional<std::int64_t> find_outside(DType dtype, Pointer got, Pointer low, Pointer high,
                                           std::int64_t count);

  // It changes with any one word, and with several in all but a vanishing share of cases.
  std::uint64_t checksum(Pointer start, std::int64_t bytes);

 private:
  class Kernel;

  Kernel* comparison(DType dtype);
  Kernel* summation();
  std::unique_ptr<Kernel> make_kernel(std::string_view source, DType dtype,
                                      const std::function<bool(Kernel&, Pointer)>& is_sound);

  Device& device_;
  Compile compile_;
  std::map<DType, std::unique_ptr<Kernel>> comparisons_;  // Null where the host stands in.
  std::optional<std::unique_ptr<Kernel>> summation_;
};

}  // namespace warpfold
