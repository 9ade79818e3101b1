#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "log/log.hpp"
#include "space/table.hpp"

// Reads and writes recordings: tables of configs and their measured times, on which `replay` runs a
// search strategy without a device.
namespace warpfold {

// Other tuners give times in milliseconds.
inline constexpr double kUsPerMs = 1000;

// Configs, and the outcome of each. The file is CSV, with a column for each knob, `time_ms` and
// `status`.
struct Recording {
  ConfigTable table;
  std::vector<Outcome> outcomes;

  std::optional<double> best_us() const;
};

// These also accept T4 results and Kernel Tuner caches, and a file may be gzipped. Both throw
// InputError.
Recording read_recording(const std::filesystem::path& path);
Recording parse_recording(std::string_view text, const std::string& name);

Recording record_trials(const std::vector<Trial>& trials);

// These omit the knobs that have only one value, unless all do. A path that ends in .gz is
// compressed.
void write_recording(const std::filesystem::path& path, const Recording& recording);
std::string format_recording(const Recording& recording);

}  // namespace warpfold
