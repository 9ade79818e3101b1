#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "problem/tensor.hpp"

// Reads and writes tensors in NumPy's .npy format.
namespace warpfold {

// These accept versions 1 to 3, C or Fortran order, and either byte order. A file in Fortran order
// becomes a tensor with those strides. `place` is the prefix of each InputError.
//
// NumPy saves most of ml_dtypes' types as raw bytes, with no word of the type. Such a file is read
// as `expected`, if that is a bf16 or an 8-bit float of its size.
Tensor parse_npy(std::string_view bytes, const std::string& place,
                 std::optional<DType> expected = {});
Tensor read_npy(const std::filesystem::path& path, std::optional<DType> expected = {});

// The bytes of a file, in C order. NumPy cannot load a bf16 or an 8-bit float, so those become f32.
std::string format_npy(const Tensor& tensor);

}  // namespace warpfold
