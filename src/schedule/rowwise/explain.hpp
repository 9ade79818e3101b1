#pragma once

#include <string>
#include <string_view>

#include "report/recipes.hpp"

namespace warpfold::reports {

// A sentence for each stage of a config. Knobs at their plainest go unsaid, and unknown ones are
// quoted. Without an outline, so goes whatever depends on the operator.
std::string in_words(std::string_view config, bool on_cpu, const Outline* outline);

}  // namespace warpfold::reports
