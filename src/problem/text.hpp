#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "problem/tensor.hpp"

// Parses the numbers, shapes and name=value lists that users type in flags. `what` is the flag's
// name, for the InputError.
namespace warpfold {

std::string_view trim(std::string_view text);

// Trims each part. A trailing separator adds none.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = ",");

std::int64_t parse_integer(std::string_view text, std::string_view what);
double parse_number(std::string_view text, std::string_view what);
DType parse_dtype(std::string_view text);

// "4096x1024", "4096X1024", "4096,1024" or "(4096, 1024)".
Extents parse_extents(std::string_view text, std::string_view what);

// "a=1,b=2". A name given twice is an error.
std::vector<std::pair<std::string, std::string>> parse_assignments(std::string_view text,
                                                                   std::string_view what);

}  // namespace warpfold
