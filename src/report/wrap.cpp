#include "report/wrap.hpp"

#include <algorithm>

namespace warpfold {
namespace {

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

}  // namespace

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

}  // namespace warpfold
