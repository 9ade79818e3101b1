#pragma once

#include <optional>
#include <string>

#include "kernels/provider.hpp"
#include "log/log.hpp"

// What a report asks the provider in a task's recipe.
namespace warpfold::reports {

struct OperatorOutline {
  Signature signature;
  std::string main_knob;  // Empty if there is nothing to map.
  Explain explain;
  // Of a user's own kernel: what it is checked against, and the meaning of its formulas, if any.
  std::string reference;
  std::string generated_meaning;
};

std::optional<OperatorOutline> outline_of(const Recipe& recipe);  // Absent if it is damaged.

struct Code {
  std::string language;  // "CUDA C", "PTX"
  std::string text;
  bool was_timed = false;  // It is the very code that the trial ran.
  std::string failure;     // Why there is none.
};

// In the form that `emit` gives by default. It needs no device and no vendor's toolchain.
Code code_of(const Recipe& recipe, const Trial& trial);

}  // namespace warpfold::reports
