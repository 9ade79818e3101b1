#include "backends/source/names.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpfold::source {
namespace {

// Starts with a letter, and has no two underscores together: C++ reserves those.
std::string stem_of(std::string_view text) {
  std::string stem;
  for (const char c : text) {
    if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9' && !stem.empty())) {
      stem += c;
    } else if (c >= 'A' && c <= 'Z') {
      stem += static_cast<char>(c - 'A' + 'a');
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  return stem.empty() ? "v" : stem;
}

}  // namespace

std::vector<std::string> parameter_names(const ir::Program& program) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    const std::string stem = stem_of(program.parameters[i].name);
    const std::string_view ending = program.plan.parameters[i].is_pointer() ? "ptr" : "arg";
    std::string name = fmt::format("{}_{}", stem, ending);
    for (int number = 2; std::ranges::count(names, name) > 0; ++number) {
      name = fmt::format("{}{}_{}", stem, number, ending);
    }
    names.push_back(name);
  }
  return names;
}

std::string LocalNames::fresh(std::string_view hint) {
  const std::string stem = stem_of(hint);
  return fmt::format("{}_{}", stem, taken_[stem]++);
}

}  // namespace warpfold::source
