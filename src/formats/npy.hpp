#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "problem/tensor.hpp"

namespace warpfold {

// NumPy's format, versions 1 to 3, in either order and either byte order. A file in Fortran order
// becomes a tensor with those strides. `place` starts each InputError.
Tensor parse_npy(std::string_view bytes, const std::string& place);
Tensor read_npy(const std::filesystem::path& path);

// The bytes of a file, in C order. NumPy has no bf16, so that becomes f32.
std::string format_npy(const Tensor& tensor);

}  // namespace warpfold
