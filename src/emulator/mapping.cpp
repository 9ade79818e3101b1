#include "emulator/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "devices/device.hpp"

namespace warpfold::emulator {
namespace {

// mmap refuses a length of 0.
std::size_t length(std::size_t bytes) { return std::max<std::size_t>(bytes, 1); }

}  // namespace

Mapping::Mapping(std::size_t bytes) : size_(bytes) {
  void* address = mmap(nullptr, length(bytes), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) {
    fail<DeviceError>("the emulator cannot map {} bytes: {}", bytes,
                      std::generic_category().message(errno));
  }
  // With huge pages, each scattered write would cost 2 MiB.
  madvise(address, length(bytes), MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(address);
}

Mapping::~Mapping() { munmap(data_, length(size_)); }

void Mapping::fill(std::size_t offset, std::size_t size, std::byte value) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t first = (offset + page - 1) / page * page;
  const std::size_t last = (offset + size) / page * page;
  if (value == std::byte{0} && first < last &&
      madvise(data_ + first, last - first, MADV_DONTNEED) == 0) {
    std::fill(data_ + offset, data_ + first, value);
    std::fill(data_ + last, data_ + offset + size, value);
  } else {
    std::fill_n(data_ + offset, size, value);
  }
}

}  // namespace warpfold::emulator
