#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

// Reads a config's text without its space. A logged config may come from another version, so any
// knob and any value is accepted.
namespace warpfold {

// Calls `visit(knob, value)` for each setting in text such as "reduce=warp,dweight.vector=4".
void for_each_setting(std::string_view config, const auto& visit) {
  while (!config.empty()) {
    const std::string_view setting = config.substr(0, config.find(','));
    const std::size_t equals = setting.find('=');
    if (equals != setting.npos) visit(setting.substr(0, equals), setting.substr(equals + 1));
    config.remove_prefix(std::min(setting.size() + 1, config.size()));
  }
}

// Empty if the config lacks the knob.
inline std::string_view value_of(std::string_view config, std::string_view wanted) {
  std::string_view found;
  for_each_setting(config, [&](std::string_view knob, std::string_view value) {
    if (knob == wanted) found = value;
  });
  return found;
}

inline std::optional<std::int64_t> as_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace warpfold
