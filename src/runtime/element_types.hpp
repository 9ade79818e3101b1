#pragma once

#include <optional>
#include <string>

#include "runtime/reader.hpp"

// Matches the element types of a call with those that a bundle has kernels for.
namespace warpfold {

// Whether the plan is for these very types, and the same optional inputs.
bool has_types_of(const Plan& plan, const Problem& problem);

// An output that the caller left out has the type that binding gave it in `problem`, if a kernel
// for this device writes that. If none does, this asks in `request` for the widest types that one
// writes. It gives a message if no kernel takes the caller's own tensors. A device with no kernel
// at all is left for `choose` to tell of.
std::optional<std::string> match_types(const BundleReader& reader, Catalogue& catalogue,
                                       const Signature& signature, const Problem& problem,
                                       const DeviceInfo& device, ProblemRequest& request);

}  // namespace warpfold
