#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "cli/options.hpp"
#include "space/operator_space.hpp"

namespace warpfold::cli {

using OrderedJson = nlohmann::ordered_json;

template <typename Value>
OrderedJson or_null(const std::optional<Value>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

// A number for a numeric knob, and a string for the others.
OrderedJson knob_json(const Knob& knob, int value);
OrderedJson config_json(const OperatorSpace& space, const Config& config);

std::string dump(const OrderedJson& json);  // Ends with a newline.
void print_json(const OrderedJson& json);

// To -o, else to stdout.
void write_result(const Options& options, std::string_view bytes);

// On stderr: a choice that was made for the user.
void note(std::string_view text);

// On stderr. A terminal gets a status line that is rewritten; a file gets one every few seconds.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void line(std::string_view text);
  void status(std::string_view text);
  void clear();

 private:
  bool terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point last_line_ = std::chrono::steady_clock::now();
};

}  // namespace warpfold::cli
