#pragma once

#include <cstddef>

// The host memory behind emulated buffers and fiber stacks. It is mapped lazily, so a huge buffer
// is cheap if little of it is written.
namespace warpfold::emulator {

// Zeroed, page-aligned address space. Only the pages that are written take memory.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  // Filling with zero releases whole pages instead of writing to them.
  void fill(std::size_t offset, std::size_t size, std::byte value);

 private:
  std::byte* data_;
  std::size_t size_;
};

}  // namespace warpfold::emulator
