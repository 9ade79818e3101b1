#pragma once

#include <functional>
#include <optional>

#include "runtime/arch_compatibility.hpp"
#include "runtime/reader.hpp"

namespace warpfold {

// A kernel whose plan accepts a problem.
struct Choice {
  const BundleContents::Entry& entry;
  const StoredKernel& kernel;
  const Plan& plan;
  ArchCompatibility compatibility;
  bool exact = false;
  Problem problem;  // With the plan's dims.
};

// Offers the kernels that fit to `take`, the best first, until it takes one by giving no reason
// against it. The order is that told at BundleContents::Entry. Throws NoResult if none is taken.
// `problem` is the request, bound.
void choose(const BundleReader& reader, Catalogue& catalogue, const Signature& signature,
            const ProblemRequest& request, const Problem& problem, const DeviceInfo& device,
            const std::function<std::optional<std::string>(const Choice&)>& take);

}  // namespace warpfold
