#pragma once

#include <cstddef>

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

  // A fill of zero gives whole pages back instead of touching them.
  void fill(std::size_t offset, std::size_t size, std::byte value);

 private:
  std::byte* data_;
  std::size_t size_;
};

}  // namespace warpfold::emulator
