#include "problem/text.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.hpp"
#include "problem/suggest_dtype.hpp"

namespace warpfold {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

template <typename Number>
Number parse(std::string_view text, std::string_view what, std::string_view expected) {
  text = trim(text);
  const std::string_view digits =
      text.substr(text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc::result_out_of_range) fail("{}: '{}' is out of range", what, text);
  if (error != std::errc{} || end != digits.end()) fail("{}: '{}' is not {}", what, text, expected);
  return value;
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (const std::size_t padding = text.size() - (text.find_last_not_of(kSpaces) + 1);
       text.size() > padding;) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    parts.push_back(trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::int64_t parse_integer(std::string_view text, std::string_view what) {
  return parse<std::int64_t>(text, what, "a whole number");
}

double parse_number(std::string_view text, std::string_view what) {
  return parse<double>(text, what, "a number");
}

DType parse_dtype(std::string_view text) {
  if (const auto type = find_dtype(trim(text))) return *type;
  fail("unknown element type '{}'; the dtypes are {}{}", text, kDTypeList, suggest_dtype(text));
}

Extents parse_extents(std::string_view text, std::string_view what) {
  const std::string place = fmt::format("{} '{}'", what, text);
  const auto missing = [&] { fail("{}: a number is missing; write it as 4096x1024", place); };
  text = trim(text);
  if (text.empty()) missing();
  if ((text.starts_with('(') && text.ends_with(')')) ||
      (text.starts_with('[') && text.ends_with(']'))) {
    text = trim(text.substr(1, text.size() - 2));
  }
  if (text.ends_with('x') || text.ends_with('X')) missing();
  Extents extents;
  for (const std::string_view part : split(text, "xX,")) {
    if (part.empty()) missing();
    extents.push_back(parse_integer(part, place));
  }
  return extents;
}

std::vector<std::pair<std::string, std::string>> parse_assignments(std::string_view text,
                                                                   std::string_view what) {
  std::vector<std::pair<std::string, std::string>> pairs;
  std::set<std::string> keys;
  for (const std::string_view part : split(text)) {
    const std::size_t equals = part.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
      fail("{}: '{}' should be name=value", what, part);
    }
    const std::string key(trim(part.substr(0, equals)));
    if (!keys.insert(key).second) fail("{}: '{}' is given twice", what, key);
    pairs.emplace_back(key, trim(part.substr(equals + 1)));
  }
  return pairs;
}

}  // namespace warpfold
