#pragma once

#include <functional>
#include <optional>

#include "runtime/arch_compatibility.hpp"
#include "runtime/reader.hpp"

// Kernel selection: ranks a bundle's kernels for a call, and finds the best one that can run it.
namespace warpfold {

// A kernel whose plan accepts a problem.
struct Choice {
  const BundleContents::Entry& entry;
  const StoredKernel& kernel;
  const Plan& plan;
  ArchCompatibility compatibility;
  bool exact = false;
  Problem problem;  // Padded to the plan's dims, by `fit`.
};

// Calls `take` with each kernel that accepts the problem, best first, in the order described at
// BundleContents::Entry. `take` returns nothing to accept a kernel, or its reason for rejecting it.
// Throws NoResult if none is accepted. `problem` is the result of binding `request`.
void choose(const BundleReader& reader, Catalogue& catalogue, const Signature& signature,
            const ProblemRequest& request, const Problem& problem, const DeviceInfo& device,
            const std::function<std::optional<std::string>(const Choice&)>& take);

}  // namespace warpfold
