#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "problem/tensor.hpp"

// Reads and writes tensors in NumPy's .npy format.
namespace warpfold {

// These accept versions 1 to 3, C or Fortran order, and either byte order. A file in Fortran order
// becomes a tensor with those strides. `place` is the prefix of each InputError.
Tensor parse_npy(std::string_view bytes, const std::string& place);
Tensor read_npy(const std::filesystem::path& path);

// The bytes of a file, in C order. NumPy has no bf16, so that becomes f32.
std::string format_npy(const Tensor& tensor);

}  // namespace warpfold
