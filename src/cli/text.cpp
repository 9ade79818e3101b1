#include "cli/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <sstream>

namespace warpfold::cli {
namespace {

constexpr std::size_t kColumnGap = 2;
constexpr std::size_t kNarrowestWrappedColumn = 30;

std::vector<std::size_t> column_widths(const Rows& rows, std::size_t columns) {
  std::vector<std::size_t> widths(columns);
  for (const auto& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], row[c].size());
  }
  return widths;
}

// What does not fit in a cell of the column goes into new rows below it.
Rows wrap_column(const Rows& rows, std::size_t column, std::size_t columns) {
  const std::vector<std::size_t> widths = column_widths(rows, columns);
  const std::size_t others =
      std::reduce(widths.begin(), widths.end()) - widths[column] + kColumnGap * (columns - 1);
  const std::size_t width = kLineWidth - std::min(others, kLineWidth - kNarrowestWrappedColumn);
  Rows wrapped;
  for (const auto& row : rows) {
    std::istringstream lines(wrap(row[column], 0, width));
    std::getline(lines, wrapped.emplace_back(row)[column]);
    for (std::string line; std::getline(lines, line);)
      wrapped.emplace_back(column + 1).back() = line;
  }
  return wrapped;
}

void print_aligned(const Rows& rows, std::string_view layout) {
  const std::vector<std::size_t> widths = column_widths(rows, layout.size());
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t c = 0; c < row.size(); ++c) {
      const std::string padding(widths[c] - row[c].size(), ' ');
      line += layout[c] == '>' ? padding + row[c] : row[c] + padding;
      line.append(kColumnGap, ' ');
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace

std::string describe(const tuning::Subject& subject) {
  return fmt::format("{} {} on {} ({})", subject.op, subject.problem, subject.device,
                     subject.target);
}

std::string describe(const tuning::Config& varying) {
  return varying.empty() ? "the only config" : tuning::to_string(varying);
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string micros(double time_us) { return fmt::format("{:.2f} us", time_us); }

void print_table(const Rows& rows, std::string_view layout) {
  const std::size_t column = layout.find('w');
  print_aligned(column == layout.npos ? rows : wrap_column(rows, column, layout.size()), layout);
}

}  // namespace warpfold::cli
