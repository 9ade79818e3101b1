#include "measure/memory_check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "measure/host_memory.hpp"
#include "measure/inputs.hpp"

namespace warpfold {
namespace {

// With strides of 0 or a gather, a problem can need little memory and yet keep the reference busy
// for hours.
constexpr std::int64_t kMostVisits = std::int64_t{1} << 37;

constexpr int kCopiesOfFile = 3;  // Its bytes, its tensor, and that converted or sorted.

std::int64_t count_bytes(const Problem& problem, int copies_of_inputs, int copies_of_outputs) {
  std::int64_t bytes = 0;
  for (const BoundTensor& tensor : problem.tensors) {
    if (tensor.present)
      bytes += (tensor.output ? copies_of_outputs : copies_of_inputs) * tensor.layout.bytes();
  }
  return bytes;
}

void require(std::string_view what, double bytes, std::string_view where, std::int64_t memory) {
  if (memory == 0 || bytes <= static_cast<double>(memory)) return;
  fail("{} is too large: it needs {:.1f} GB of memory on {}, which has {:.1f} GB", what,
       bytes / 1e9, where, static_cast<double>(memory) / 1e9);
}

}  // namespace

// Each input twice, for checking and for timing, and each output with its two bounds.
std::int64_t device_bytes(const Problem& problem) { return count_bytes(problem, 2, 3); }

// Inputs are made on the host, and `run` reads its outputs back.
std::int64_t host_bytes(const Problem& problem, const DeviceInfo& device) {
  return device.is_cpu ? device_bytes(problem) + count_bytes(problem, 1, 0)
                       : count_bytes(problem, 1, 1);
}

void require_memory(const Problem& problem, const DeviceInfo& device) {
  if (!device.is_cpu) {
    require("the problem", static_cast<double>(device_bytes(problem)), device.model,
            device.memory_bytes);
  }
  require("the problem", static_cast<double>(host_bytes(problem, device)), "the host",
          host_memory());
  if (const std::int64_t visits = count_visits(problem); visits > kMostVisits) {
    fail("the problem is too large: it loops over {} elements; the limit is 2^37", visits);
  }
}

void require_memory(const std::filesystem::path& file) {
  std::error_code error;  // Reading the file reports it.
  const auto size = static_cast<double>(std::filesystem::file_size(file, error));
  if (!error) require(file.string(), kCopiesOfFile * size, "the host", host_memory());
}

}  // namespace warpfold
