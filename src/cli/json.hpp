#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <warpfold/problem.hpp>

// Results for programs: what --json prints.
namespace warpfold::cli {

using OrderedJson = nlohmann::ordered_json;

template <typename Value>
OrderedJson or_null(const std::optional<Value>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

inline OrderedJson text_or_null(const std::string& text) {
  return text.empty() ? OrderedJson() : OrderedJson(text);
}

inline OrderedJson value_json(const tuning::KnobValue& value) {
  // A real, or an integer too large for an int, is held as its text.
  OrderedJson number = OrderedJson::parse(tuning::to_string(value), nullptr, false);
  return number.is_number() ? number : OrderedJson(tuning::to_string(value));
}

inline OrderedJson config_json(const tuning::Config& config) {
  OrderedJson json = OrderedJson::object();
  for (const auto& [knob, value] : config) json[knob] = value_json(value);
  return json;
}

inline void print_json(const OrderedJson& json) {
  // Drivers' messages and users' paths need not be UTF-8.
  fmt::print("{}\n", json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
}

}  // namespace warpfold::cli
