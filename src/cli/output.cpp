#include "cli/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/files.hpp"

namespace warpfold::cli {
namespace {

constexpr std::chrono::seconds kStatusInterval{3};

// Progress that cannot be shown is no reason to stop.
void show(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

OrderedJson knob_json(const Knob& knob, int value) {
  return knob.words.empty() ? OrderedJson(value) : OrderedJson(knob.spell(value));
}

OrderedJson config_json(const OperatorSpace& space, const Config& config) {
  OrderedJson json = OrderedJson::object();
  for (std::size_t s = 0; s < config.size(); ++s) {
    for (const Knob& knob : knobs()) {
      json[space.prefix(s) + std::string(knob.name)] = knob_json(knob, knob.get(config[s]));
    }
  }
  return json;
}

std::string dump(const OrderedJson& json) {
  // Drivers' messages and users' paths need not be UTF-8.
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
}

void print_json(const OrderedJson& json) { fmt::print("{}", dump(json)); }

void write_result(const Options& options, std::string_view bytes) {
  if (options.output_file) {
    write_file(*options.output_file, bytes);
  } else {
    fmt::print("{}", bytes);
  }
}

void note(std::string_view text) { show(fmt::format("note: {}\n", text)); }

Progress::Progress() : terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::line(std::string_view text) {
  clear();
  show(fmt::format("{}\n", text));
  last_line_ = std::chrono::steady_clock::now();
}

void Progress::status(std::string_view text) {
  if (terminal_) {
    show(fmt::format("\r{}\x1b[K", text));
    shown_ = true;
  } else if (std::chrono::steady_clock::now() - last_line_ > kStatusInterval) {
    line(text);
  }
}

void Progress::clear() {
  if (std::exchange(shown_, false)) show("\r\x1b[K");
}

}  // namespace warpfold::cli
