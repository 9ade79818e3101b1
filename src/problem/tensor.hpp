#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "problem/dtype.hpp"

// Tensor layouts, and tensors in host memory.
namespace warpfold {

using Extents = std::vector<std::int64_t>;

inline constexpr std::size_t kMaxRank = 32;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

// A cache line. No kernel gains from a larger alignment, so alignments are capped here.
inline constexpr int kFullAlignment = 64;

// Where a tensor's elements lie, relative to its origin: the element whose coordinates are all 0.
struct Layout {
  DType dtype = DType::f32;
  Extents shape;
  Extents strides;                 // In elements. Any sign.
  int alignment = kFullAlignment;  // Of the origin, in bytes.

  std::int64_t elements() const;
  std::int64_t bytes_before() const;  // Below the origin, when a stride is negative.
  std::int64_t bytes() const;         // From the lowest element to the end of the highest.
};

// Throws InputError for a negative size or a shape past the limits.
void check_shape(const Extents& shape);
Layout contiguous(DType dtype, const Extents& shape);
std::string format_shape(const Extents& shape);

// The offset from the origin, in elements, of the `position`-th element in C order.
std::int64_t offset_of(const Layout& layout, std::int64_t position);

struct Tensor {
  Layout layout;
  std::vector<std::byte> storage;

  Tensor() = default;
  explicit Tensor(Layout of) : layout(std::move(of)), storage(layout.bytes()) {}

  const std::byte* origin() const { return storage.data() + layout.bytes_before(); }
  std::byte* origin() { return storage.data() + layout.bytes_before(); }

  // By position in C order.
  long double at(std::int64_t position) const;
  void set(std::int64_t position, long double value);
};

// A contiguous copy in another element type.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace warpfold
