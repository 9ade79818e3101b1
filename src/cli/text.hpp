#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include <warpfold/command.hpp>

// Results for people: phrases, wrapped lines and tables.
namespace warpfold::cli {

inline constexpr std::size_t kLineWidth = 120;

// "softmax 4096x1024 f32 axis 1 on NVIDIA H100 (nvptx:sm_90)"
std::string describe(const tuning::Subject& subject);

// "reduce=warp,vector=4", or "the only config" if no knob varies.
std::string describe(const tuning::Config& varying);

std::string count_of(std::int64_t count, std::string_view noun);  // "1 trial", "2 trials"
std::string micros(double time_us);                               // "12.50 us"

inline std::string wrap(std::string_view text, std::size_t indent, std::size_t width = kLineWidth) {
  return tuning::command::wrap(text, indent, width);
}

using Rows = std::vector<std::vector<std::string>>;

// Prints on stdout. `layout` has a character for each column: '<' aligns it left, '>' aligns it
// right, and one column may have 'w', which wraps it so that the table fits kLineWidth.
void print_table(const Rows& rows, std::string_view layout);

}  // namespace warpfold::cli
