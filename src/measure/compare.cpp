#include "measure/compare.hpp"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

// The first i in [0, count) that is `bad`. The common case is that none is, so each piece is first
// swept without a branch, which the compiler turns into vector code.
template <typename Bad>
std::optional<std::int64_t> find_first(std::int64_t count, const Bad& bad) {
  constexpr std::int64_t kPiece = 32768;
  std::atomic<std::int64_t> first = count;
  tbb::parallel_for(std::int64_t{0}, ceil_div(count, kPiece), [&](std::int64_t piece) {
    std::int64_t at = piece * kPiece;
    if (at > first) return;
    const std::int64_t end = std::min(count, at + kPiece);
    std::uint8_t any = 0;
    for (std::int64_t i = at; i < end; ++i) any |= static_cast<std::uint8_t>(bad(i));
    if (any == 0) return;
    while (!bad(at)) ++at;
    for (std::int64_t seen = first; at < seen && !first.compare_exchange_weak(seen, at);) {
    }
  });
  return first < count ? std::optional(first.load()) : std::nullopt;
}

// Compares narrow floats as integers with the same ordering, which avoids converting them. Any
// magnitude above `kLargestBits` is a NaN.
template <typename Bits, Bits kLargestBits>
struct NarrowFloat {
  Bits bits;

  Bits magnitude() const { return static_cast<Bits>(bits & std::numeric_limits<Bits>::max()); }
  Bits key() const { return bits < 0 ? static_cast<Bits>(-magnitude()) : magnitude(); }
  bool is_nan() const { return magnitude() > kLargestBits; }
};

template <typename Number>
struct Plain {
  Number value;

  Number key() const { return value; }
  bool is_nan() const { return value != value; }  // NOLINT(misc-redundant-expression)
};

template <typename Element>
Element element_at(const std::byte* storage, std::int64_t slot) {
  Element element;
  std::memcpy(&element, storage + slot * sizeof element, sizeof element);
  return element;
}

template <typename Element>
bool is_right(Element got, Element low, Element high) {
  const unsigned within = unsigned{got.key() >= low.key()} & unsigned{got.key() <= high.key()};
  const unsigned both_nan = unsigned{got.is_nan()} & unsigned{low.is_nan()};
  return (within | both_nan | unsigned{low.key() > high.key()}) != 0;
}

std::string coordinates(const Extents& shape, std::int64_t position) {
  Extents point(shape.size());
  for (std::size_t i = shape.size(); i-- > 0; position /= shape[i]) point[i] = position % shape[i];
  return fmt::format("[{}]", fmt::join(point, ", "));
}

std::string spell(DType dtype, const std::byte* at) {
  if (dtype == DType::boolean) return fmt::to_string(static_cast<int>(*at));
  if (dtype == DType::f64) return fmt::to_string(read_element<double>(dtype, at));
  if (is_float(dtype)) return fmt::to_string(static_cast<float>(read_element<double>(dtype, at)));
  return fmt::to_string(static_cast<std::int64_t>(read_element<long double>(dtype, at)));
}

template <typename Element>
std::optional<std::int64_t> find_outside(std::span<const std::byte> got,
                                         std::span<const std::byte> low,
                                         std::span<const std::byte> high) {
  return find_first(static_cast<std::int64_t>(got.size() / sizeof(Element)), [=](std::int64_t i) {
    return !is_right(element_at<Element>(got.data(), i), element_at<Element>(low.data(), i),
                     element_at<Element>(high.data(), i));
  });
}

}  // namespace

// It looks only at evenly spread samples, so that it costs little next to the reference.
std::int64_t count_loose(const Expected& expected) {
  constexpr std::int64_t kSamples = 1009;
  const std::int64_t elements = expected.low.layout.elements();
  const std::int64_t samples = std::min(elements, kSamples);
  std::vector<long double> widths;
  long double largest = 0;
  for (std::int64_t k = 0; k < samples; ++k) {
    const long double low = expected.low.at(k * elements / samples);
    const long double high = expected.high.at(k * elements / samples);
    widths.push_back(low > high ? std::numeric_limits<long double>::infinity() : high - low);
    if (low <= high && std::isfinite(low + high))
      largest = std::max(largest, std::abs(low + high) / 2);
  }
  const auto loose = std::ranges::count_if(widths, [&](auto width) { return width > largest; });
  return samples == 0 ? 0 : loose * elements / samples;
}

void expect_poison_in_gaps(Expected& expected) {
  const Layout& layout = expected.low.layout;
  const std::int64_t size = size_of(layout.dtype);
  const std::int64_t elements = layout.elements();
  if (elements * size == layout.bytes()) return;
  for (Tensor* bound : {&expected.low, &expected.high}) {
    std::vector<std::byte> storage(bound->storage.size(), kPoison);
    const std::int64_t origin = layout.bytes_before();
    for (std::int64_t i = 0; i < elements; ++i) {
      const std::int64_t at = origin + offset_of(layout, i) * size;
      std::memcpy(&storage[at], &bound->storage[at], size);
    }
    bound->storage = std::move(storage);
  }
}

std::optional<std::int64_t> find_outside(DType dtype, std::span<const std::byte> got,
                                         std::span<const std::byte> low,
                                         std::span<const std::byte> high) {
  switch (dtype) {
    case DType::f16: return find_outside<NarrowFloat<std::int16_t, 0x7c00>>(got, low, high);
    case DType::bf16: return find_outside<NarrowFloat<std::int16_t, 0x7f80>>(got, low, high);
    case DType::f32: return find_outside<Plain<float>>(got, low, high);
    case DType::f64: return find_outside<Plain<double>>(got, low, high);
    case DType::i32: return find_outside<Plain<std::int32_t>>(got, low, high);
    case DType::i64: return find_outside<Plain<std::int64_t>>(got, low, high);
    case DType::f8e4m3: return find_outside<NarrowFloat<std::int8_t, 0x7e>>(got, low, high);
    case DType::f8e5m2: return find_outside<NarrowFloat<std::int8_t, 0x7c>>(got, low, high);
    case DType::i8: return find_outside<Plain<std::int8_t>>(got, low, high);
    case DType::u8:
    case DType::boolean: break;
  }
  return find_outside<Plain<std::uint8_t>>(got, low, high);
}

bool is_poison(const std::byte* first, std::size_t bytes) {
  return std::all_of(first, first + bytes, [](std::byte byte) { return byte == kPoison; });
}

std::string describe_outside(const std::string& name, const Layout& layout, std::int64_t slot,
                             const std::byte* got, const std::byte* low, const std::byte* high) {
  const DType dtype = layout.dtype;
  const std::int64_t offset = slot - layout.bytes_before() / size_of(dtype);
  const auto position =
      find_first(layout.elements(), [&](std::int64_t i) { return offset_of(layout, i) == offset; });
  if (!position)
    return fmt::format("{} was written between its elements, at offset {}", name, offset);

  const bool unwritten = is_poison(got, size_of(dtype));
  // One byte is too often the poison by chance.
  if (size_of(dtype) > 1 && is_poison(low, size_of(dtype)) && is_poison(high, size_of(dtype))) {
    return fmt::format("{}{} is {}, but the reference leaves it unwritten", name,
                       coordinates(layout.shape, *position), spell(dtype, got));
  }
  const std::string least = spell(dtype, low);
  const std::string most = spell(dtype, high);
  return fmt::format("{}{} {}, but should be {}", name, coordinates(layout.shape, *position),
                     unwritten ? "was not written" : "is " + spell(dtype, got),
                     least == most ? least : fmt::format("from {} to {}", least, most));
}

std::optional<std::int64_t> find_difference(std::span<const std::byte> a,
                                            std::span<const std::byte> b) {
  return find_first(std::ssize(a), [a, b](std::int64_t i) { return a[i] != b[i]; });
}

}  // namespace warpfold
