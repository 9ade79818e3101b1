#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "devices/device.hpp"

// The checks that every device makes before it calls a driver, so that all give the same errors.
// Unless noted, each throws a DeviceError that is not sticky.
namespace warpfold {

void check_range(std::size_t offset, std::size_t size, std::size_t buffer_size);
void check_format(const Binary& binary, std::initializer_list<BinaryFormat> accepted,
                  std::string_view device);

// The limits on the launches of one loaded kernel.
struct LaunchLimits {
  std::int64_t blocks = 0;
  int threads = 0;  // Per block. A kernel's registers and launch bounds may lower it.
  std::optional<int> registers;
  std::int64_t static_shared_bytes = 0;
  std::int64_t shared_bytes = 0;  // Static and dynamic together.
  bool clusters = false;
};

void check_launch(const Dispatch& launch, const LaunchLimits& limits);

// The pointer's buffer, after checking that it is this device's and has `bytes` bytes at that
// offset.
template <typename OwnBuffer>
OwnBuffer& buffer_at(const Pointer& pointer, std::size_t bytes) {
  auto* buffer = dynamic_cast<OwnBuffer*>(pointer.buffer);
  if (buffer == nullptr) throw DeviceError("a pointer is not into a buffer of this device");
  check_range(pointer.offset, bytes, buffer->size());
  return *buffer;
}

// This one throws an InputError, since the user chose the ordinal.
void check_ordinal(int ordinal, int count, std::string_view api);

}  // namespace warpfold
