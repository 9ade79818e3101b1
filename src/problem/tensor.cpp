#include "problem/tensor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace warpfold {

std::int64_t Layout::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

std::int64_t Layout::bytes_before() const {
  if (elements() == 0) return 0;
  std::int64_t reach = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    reach += (shape[i] - 1) * std::max<std::int64_t>(0, -strides[i]);
  }
  return reach * size_of(dtype);
}

std::int64_t Layout::bytes() const {
  if (elements() == 0) return 0;
  std::int64_t reach = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) reach += (shape[i] - 1) * std::abs(strides[i]);
  return reach * size_of(dtype);
}

void check_shape(const Extents& shape) {
  if (shape.size() > kMaxRank) fail("a shape has {} axes; the limit is {}", shape.size(), kMaxRank);
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", format_shape(shape));
    if (size > kMaxElements / count) {
      fail("shape {} has too many elements; the limit is 2^40", format_shape(shape));
    }
    count *= std::max<std::int64_t>(size, 1);
  }
}

Layout contiguous(DType dtype, const Extents& shape) {
  check_shape(shape);
  Layout layout{dtype, shape, Extents(shape.size())};
  std::int64_t stride = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    layout.strides[i] = stride;
    stride *= std::max<std::int64_t>(shape[i], 1);
  }
  return layout;
}

std::string format_shape(const Extents& shape) {
  return shape.empty() ? "()" : fmt::to_string(fmt::join(shape, "x"));
}

std::int64_t offset_of(const Layout& layout, std::int64_t position) {
  std::int64_t offset = 0;
  for (std::size_t i = layout.shape.size(); i-- > 0;) {
    offset += position % layout.shape[i] * layout.strides[i];
    position /= layout.shape[i];
  }
  return offset;
}

long double Tensor::at(std::int64_t position) const {
  return read_element<long double>(layout.dtype,
                                   origin() + offset_of(layout, position) * size_of(layout.dtype));
}

void Tensor::set(std::int64_t position, long double value) {
  write_element(layout.dtype, origin() + offset_of(layout, position) * size_of(layout.dtype),
                value);
}

Tensor convert(const Tensor& tensor, DType dtype) {
  Tensor result(contiguous(dtype, tensor.layout.shape));
  for (std::int64_t i = 0, count = tensor.layout.elements(); i < count; ++i) {
    result.set(i, tensor.at(i));
  }
  return result;
}

}  // namespace warpfold
