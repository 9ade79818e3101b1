#pragma once

#include <warpfold/warpfold.hpp>

// Parses the shapes, dims, types and axes of flags and workload files. A list, such as {768,1024},
// expands to one result for each value. All throw InputError, and `what` tells the user where the
// text came from.
namespace warpfold {

inline constexpr std::size_t kMostCombinations = 256;

using Shape = std::vector<tuning::Size>;
using Dims = std::map<std::string, tuning::Size>;

// "1..4096x{768,1024}", or as parse_extents takes it.
std::vector<Shape> parse_shapes(std::string_view text, std::string_view what);

// Each word is like "e=1000..50000,h={4,8}". Words that name the same indices are a list, since
// that is what a shell makes of braces.
std::vector<Dims> parse_dims(const std::vector<std::string>& words, std::string_view what);

void parse_dtypes(std::string_view text, std::string_view what,
                  tuning::Problem& problem);  // "bf16,weight=f32"
std::vector<std::int64_t> parse_axes(std::string_view text,
                                     std::string_view what);  // "0,2" or "all"

// TYPE:SHAPE[:STRIDES[:ALIGNMENT]], such as "i8:512x2x32:68,34,1:2".
tuning::TensorLayout parse_layout(std::string_view text, std::string_view what);

// The problem with each shape and each choice of dims. Either list may be empty.
std::vector<tuning::Problem> combine(const tuning::Problem& problem, std::vector<Shape> shapes,
                                     std::vector<Dims> dims, std::string_view what);

}  // namespace warpfold
