#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <vector>

#include "devices/checks.hpp"
#include "devices/device.hpp"
#include "devices/driver/stream.hpp"

// Device buffers, and copies between them, for CUDA and HIP.
namespace warpfold {

template <typename Context>
class StreamBuffer final : public Buffer {
 public:
  using Address = typename Context::Address;
  using Scope = typename Context::Scope;

  StreamBuffer(Stream<Context>& stream, std::size_t size) : stream_(stream), size_(size) {
    const Scope scope(stream_.context());
    // Drivers refuse to allocate 0 bytes.
    const int code = stream_.driver().allocate.unchecked(&address_, std::max<std::size_t>(size, 1));
    stream_.driver().check(fmt::format("allocating {} bytes on the device", size), code);
  }
  StreamBuffer(const StreamBuffer&) = delete;
  StreamBuffer& operator=(const StreamBuffer&) = delete;
  ~StreamBuffer() override {
    const Scope scope(stream_.context(), std::nothrow);
    stream_.driver().free.unchecked(address_);
  }

  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    check_range(offset, bytes.size(), size_);
    if (bytes.empty()) return;
    const Scope scope(stream_.context());
    stream_.upload(address_ + offset, bytes);
  }

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    check_range(offset, bytes.size(), size_);
    if (bytes.empty()) return;
    const Scope scope(stream_.context());
    stream_.download(bytes, address_ + offset);
  }

  void fill(std::size_t offset, std::size_t size, std::byte value) override {
    check_range(offset, size, size_);
    if (size == 0) return;
    const Scope scope(stream_.context());
    stream_.finish([&] {
      stream_.driver().fill(address_ + offset, static_cast<unsigned char>(value), size,
                            stream_.handle());
    });
  }

  std::size_t size() const { return size_; }

  static Address address(const Pointer& pointer, std::size_t bytes) {
    return buffer_at<StreamBuffer>(pointer, bytes).address_ + pointer.offset;
  }

 private:
  Stream<Context>& stream_;
  std::size_t size_;
  Address address_{};
};

template <typename Context>
void enqueue_copies(Stream<Context>& stream, std::span<const Copy> copies) {
  for (const Copy& copy : copies) {
    const auto to = StreamBuffer<Context>::address(copy.to, copy.bytes);
    const auto from = StreamBuffer<Context>::address(copy.from, copy.bytes);
    if (copy.bytes > 0) stream.driver().copy_on_device(to, from, copy.bytes, stream.handle());
  }
}

}  // namespace warpfold
