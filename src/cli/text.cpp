#include "cli/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace warpfold::cli {
namespace {

constexpr std::size_t kColumnGap = 2;
constexpr std::size_t kNarrowestWrappedColumn = 30;

// Removes the text's first line, and returns it without its line break.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// How much of a line that is wider than `room` comes before the break. Spaces within the first
// `label` characters do not count, so that a label is never left on a line of its own.
std::size_t find_break(std::string_view line, std::size_t room, std::size_t label) {
  for (const char separator : {' ', ','}) {
    const std::size_t kept = separator == ',' ? 1 : 0;
    const std::size_t place = line.rfind(separator, room - kept);
    if (place != line.npos && place > label) return place + kept;
  }
  return std::min(line.find(' ', room), line.size());
}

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
    const std::string cell = wrap(row[column], 0, width);
    std::string_view rest = cell;
    wrapped.emplace_back(row)[column] = take_line(rest);
    while (!rest.empty()) wrapped.emplace_back(column + 1).back() = take_line(rest);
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

std::string wrap(std::string_view text, std::size_t indent, std::size_t width) {
  std::string wrapped;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_line(rest);
    for (std::size_t margin = 0; margin + line.size() > width; margin = indent) {
      const std::string_view head =
          line.substr(0, find_break(line, width - margin, indent - margin));
      wrapped += head.substr(0, head.find_last_not_of(' ') + 1);
      line.remove_prefix(std::min(line.find_first_not_of(' ', head.size()), line.size()));
      if (!line.empty()) wrapped += '\n' + std::string(indent, ' ');
    }
    wrapped += line;
    if (!rest.empty() || text.ends_with('\n')) wrapped += '\n';
  }
  return wrapped;
}

void print_table(const Rows& rows, std::string_view layout) {
  const std::size_t column = layout.find('w');
  print_aligned(column == layout.npos ? rows : wrap_column(rows, column, layout.size()), layout);
}

}  // namespace warpfold::cli
