#pragma once

#include <map>
#include <string>
#include <warpfold/problem.hpp>

#include "kernels/provider.hpp"

namespace warpfold {

// Shortens configs for people, by leaving out the knobs that have only one value in a space.
class VaryingKnobs {
 public:
  explicit VaryingKnobs(const KernelSpace& space);  // The space must outlive this.

  // Given as --config, the result names the same schedule. It is the whole config if it has to be.
  tuning::Config of(const tuning::Config& config) const;

 private:
  const KernelSpace& space_;
  std::map<std::string, tuning::KnobValue> constants_;
};

}  // namespace warpfold
