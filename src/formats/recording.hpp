#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "log/log.hpp"
#include "space/table.hpp"

namespace warpfold {

// Other tuners give times in milliseconds.
inline constexpr double kUsPerMs = 1000;

// Configs with what became of each. As a file, it is CSV: a column for each knob, `time_ms` and
// `status`.
struct Recording {
  ConfigTable table;
  std::vector<Outcome> outcomes;

  std::optional<double> best_us() const;
};

// Also T4 results or a Kernel Tuner cache; a file may be packed by gzip. Both throw InputError.
Recording read_recording(const std::filesystem::path& path);
Recording parse_recording(std::string_view text, const std::string& name);

Recording record_trials(const std::vector<Trial>& trials);

// Leaves out the knobs that have one value, unless all do. A name that ends in .gz is packed.
void write_recording(const std::filesystem::path& path, const Recording& recording);
std::string format_recording(const Recording& recording);

}  // namespace warpfold
