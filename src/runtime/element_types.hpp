#pragma once

#include <optional>
#include <string>

#include "runtime/reader.hpp"

// Matches the element types of a call with those that a bundle has kernels for.
namespace warpfold {

// Whether the plan has exactly the problem's element types, and the same optional inputs present.
bool has_types_of(const Plan& plan, const Problem& problem);

// Picks the types of the outputs that the caller left out. They keep the types in `problem` if some
// kernel for this device has those. Otherwise this sets `request.dtypes` to the widest output types
// that a kernel writes. Returns an error message if no kernel accepts the types of the tensors that
// were given. If the device has no kernels at all, it leaves that for `choose` to report.
std::optional<std::string> match_types(const BundleReader& reader, Catalogue& catalogue,
                                       const Signature& signature, const Problem& problem,
                                       const DeviceInfo& device, ProblemRequest& request);

}  // namespace warpfold
