#include "formats/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// In the order of DType. Of ml_dtypes' types, only float8_e5m2 is saved with a code of its own.
constexpr std::array<std::string_view, kDTypeCount> kCodes = {"f2", "",   "f4", "f8", "i4", "i8",
                                                              "b1", "i1", "u1", "",   "f1"};

bool is_foreign_to_numpy(DType type) { return type == DType::bf16 || is_float8(type); }

DType parse_descr(std::string_view descr, std::optional<DType> expected) {
  const std::string_view code = descr.size() == 3 ? descr.substr(1) : "?";
  if (code == "V1" || code == "V2") {
    if (expected && is_foreign_to_numpy(*expected) && size_of(*expected) == code[1] - '0')
      return *expected;
    fail("its dtype '{}' is raw bytes; if ml_dtypes saved it, give its type with --dtype NAME={}",
         descr, code == "V1" ? "f8e4m3" : "bf16");
  }
  const auto* found = std::ranges::find(kCodes, code);
  if (found == kCodes.end()) {
    fail(
        "its dtype '{}' is not supported; save it as float16, float32, float64, int8, uint8, "
        "int32, int64 or bool",
        descr);
  }
  return static_cast<DType>(found - kCodes.begin());
}

// What follows `'key':` in the header, which is a Python dictionary.
std::string_view after_key(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail("the header has no '{}'", key);
  return trim(header.substr(colon + 1));
}

Layout parse_layout(std::string_view header, std::optional<DType> expected, bool& big_endian) {
  std::string_view descr = after_key(header, "descr");
  if (descr.empty() || descr.front() == '[') fail("structured arrays are not supported");
  descr = descr.substr(1, descr.find(descr.front(), 1) - 1);
  const DType dtype = parse_descr(descr, expected);
  big_endian = descr.front() == '>';

  const std::string_view tuple = after_key(header, "shape");
  const std::size_t close = tuple.find(')');
  if (close == std::string_view::npos) fail("the header's shape is not a tuple");
  Extents shape = parse_extents(tuple.substr(0, close + 1), "shape");
  const std::string_view order = after_key(header, "fortran_order");
  const bool fortran = order.starts_with("True");
  if (!fortran && !order.starts_with("False")) fail("fortran_order is neither True nor False");

  if (fortran) std::ranges::reverse(shape);
  Layout layout = contiguous(dtype, shape);
  if (fortran) {
    std::ranges::reverse(layout.shape);
    std::ranges::reverse(layout.strides);
  }
  return layout;
}

Tensor parse(std::string_view bytes, std::optional<DType> expected) {
  if (bytes.starts_with("PK")) fail("it is an .npz archive; save one array with numpy.save");
  if (!bytes.starts_with(kMagic)) fail("it is not a .npy file");
  if (bytes.size() < 12) fail("it is truncated inside its header");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) fail("its .npy version is {}; 1 to 3 are supported", version);

  std::uint32_t length = 0;
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &bytes[8], length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  if (length > bytes.size()) fail("it is truncated inside its header");

  bool big_endian = false;
  const Layout layout = parse_layout(bytes.substr(0, length), expected, big_endian);
  bytes.remove_prefix(length);
  if (const auto held = static_cast<std::int64_t>(bytes.size()); held != layout.bytes()) {
    fail("it is {}: {} {} takes {} bytes, and the file holds {}",
         held < layout.bytes() ? "truncated" : "too long", format_shape(layout.shape),
         name(layout.dtype), layout.bytes(), held);
  }
  Tensor tensor(layout);
  std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.storage.data()));
  const int size = size_of(layout.dtype);
  for (auto at = tensor.storage.begin(); big_endian && at != tensor.storage.end(); at += size) {
    std::reverse(at, at + size);
  }
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view bytes, const std::string& place, std::optional<DType> expected) {
  try {
    return parse(bytes, expected);
  } catch (const InputError& error) {
    fail("{}: {}", place, error.what());
  }
}

Tensor read_npy(const std::filesystem::path& path, std::optional<DType> expected) {
  return parse_npy(read_file(path), path.string(), expected);
}

std::string format_npy(const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  const DType dtype = is_foreign_to_numpy(layout.dtype) ? DType::f32 : layout.dtype;
  if (dtype != layout.dtype || layout.strides != contiguous(dtype, layout.shape).strides) {
    return format_npy(convert(tensor, dtype));
  }
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(dtype) == 1 ? '|' : '<', kCodes[static_cast<std::size_t>(dtype)],
                  fmt::join(layout.shape, ", "), layout.shape.size() == 1 ? "," : "");
  constexpr std::int64_t kPreamble = 10;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes.append(reinterpret_cast<const char*>(tensor.storage.data()), tensor.storage.size());
  return bytes;
}

}  // namespace warpfold
