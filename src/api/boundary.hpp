#pragma once

#include <warpfold/warpfold.hpp>

#include "base/outcome.hpp"
#include "kernels/provider.hpp"

// Converts the library's internal values and errors to the public API's. Within namespace `tuning`,
// a plain name such as Problem is the public type, and warpfold::Problem is the internal one. A
// public enum has the same values, in the same order, as the internal enum that it mirrors.
namespace warpfold {

// For the `catch (...)` that ends each public function.
[[noreturn]] void rethrow_as_public();

tuning::Config public_config(const ConfigSpace& space, const Config& config);
tuning::Config public_config(std::string_view formatted);
tuning::Trial public_trial(tuning::Config config, const Outcome& outcome);

// Calls `visit(name, values)` for each knob of each stage, with the values that some schedule has.
void for_each_domain(const KernelSpace& space,
                     const std::function<void(std::string, std::vector<tuning::KnobValue>)>& visit);

}  // namespace warpfold
