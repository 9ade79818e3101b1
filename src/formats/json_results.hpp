#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"

// Reads other tuners' results from JSON, so that searches can be replayed on them.
namespace warpfold {

struct JsonResults {
  std::vector<std::string> knobs;
  std::vector<std::vector<std::string>> values;  // By config, then by knob. Configs may repeat.
  std::vector<Outcome> outcomes;
};

// Reads T4 results or a Kernel Tuner cache. Throws InputError if it is malformed or has no configs.
JsonResults parse_json_results(std::string_view text, const std::string& name);

}  // namespace warpfold
