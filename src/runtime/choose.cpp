#include "runtime/choose.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "problem/axes.hpp"
#include "problem/distance.hpp"
#include "runtime/element_types.hpp"
#include "runtime/fit.hpp"

namespace warpfold {
namespace {

using Entry = BundleContents::Entry;

// A sort key, compared member by member. Smaller is better.
struct Candidate {
  bool varies_with_batch;
  // Outside its limits, a tuned kernel serves only what no fallback accepts.
  bool is_outside_limits;
  bool fallback;
  ArchCompatibility compatibility;
  // Always true of a batch-invariant entry: exactness depends on the batch size, which must not
  // affect the choice among those.
  bool inexact;
  double distance;
  int rank;
  const Entry* entry;
  bool exact;

  auto operator<=>(const Candidate&) const = default;
};

double distance(const Entry& entry, const Signature& signature, const Extents& sizes) {
  if (entry.fallback) return 0;
  if (entry.batch_invariant) {
    return size_distance(entry.sizes, sizes, signature.reduced, ~batch_indices(signature));
  }
  if (!indices_are_alike(signature)) return size_distance(entry.sizes, sizes, signature.reduced);
  // When all indices are alike, dims merge across indices, so only the total size can be compared.
  const auto total = [](const Extents& all) {
    return Extents{std::reduce(all.begin(), all.end(), std::int64_t{1}, std::multiplies())};
  };
  return size_distance(total(entry.sizes), total(sizes), 0);
}

// Binds the request as tuning did: with the plan's symbolic sizes, which change how dims merge.
Problem bind_as_tuned(const Signature& signature, ProblemRequest request, const Plan& plan,
                      const Entry& entry) {
  request.batch_invariant = entry.batch_invariant;
  for (const Parameter& parameter : plan.parameters) {
    if (parameter.kind != Parameter::Kind::size) continue;
    request.dynamic.insert(signature.indices[plan.guard.sizes[parameter.dim].index]);
  }
  return bind(signature, request);
}

// Compares the keys without their first word, the problem's own element type, since a call states
// only the types of its tensors.
bool is_problem_of(const Entry& entry, const Problem& problem) {
  const auto tensors_of = [](const std::string& key) { return key.substr(key.find(' ') + 1); };
  return tensors_of(entry.problem) == tensors_of(problem.key());
}

std::vector<Candidate> list_candidates(const BundleReader& reader, Catalogue& catalogue,
                                       const Signature& signature, const ProblemRequest& request,
                                       const Problem& problem, const DeviceInfo& device) {
  const Extents sizes = index_sizes(signature, problem);
  std::vector<Candidate> candidates;
  for (const Entry& entry : catalogue.entries) {
    StoredKernel& kernel = catalogue.kernels[entry.kernel];
    const std::optional<ArchCompatibility> closeness = compatibility(kernel.device, device);
    if (!closeness) continue;
    const double apart = distance(entry, signature, sizes);
    const bool exact =
        apart == 0 && !entry.fallback && closeness->model == ArchCompatibility::Model::timed_here &&
        (is_problem_of(entry, problem) ||
         is_problem_of(entry, bind_as_tuned(signature, request, reader.plan(kernel), entry)));
    const bool is_outside =
        entry.limits && std::ranges::none_of(*entry.limits, [&](const SizeLimits& limits) {
          return limits.contain(signature, sizes);
        });
    candidates.push_back({!entry.batch_invariant, is_outside, entry.fallback, *closeness,
                          entry.batch_invariant || !exact, apart, entry.rank, &entry, exact});
  }
  return candidates;
}

std::string devices_of(const Catalogue& catalogue) {
  std::set<std::string> names;
  for (const StoredKernel& kernel : catalogue.kernels) {
    names.insert(fmt::format("{} ({})", kernel.device.model, kernel.device.arch));
  }
  return names.empty() ? "no device" : fmt::to_string(fmt::join(names, ", "));
}

bool is_contiguous(const BoundTensor& tensor) {
  return tensor.layout.strides == contiguous(tensor.layout.dtype, tensor.layout.shape).strides;
}

}  // namespace

void choose(const BundleReader& reader, Catalogue& catalogue, const Signature& signature,
            const ProblemRequest& request, const Problem& problem, const DeviceInfo& device,
            const std::function<std::optional<std::string>(const Choice&)>& take) {
  std::vector<Candidate> candidates =
      list_candidates(reader, catalogue, signature, request, problem, device);
  if (candidates.empty()) {
    fail<NoResult>(
        "{} has {} for {}, and none of that runs on this {} ({}); export for this device too",
        reader.path(), signature.name, devices_of(catalogue), device.model, device.arch);
  }

  std::set<std::size_t> tried;
  std::string cause;
  // A heap, not a sort, since one of the first few candidates is nearly always accepted.
  std::ranges::make_heap(candidates, std::greater());
  for (auto end = candidates.end(); end != candidates.begin(); --end) {
    std::pop_heap(candidates.begin(), end, std::greater());
    const Candidate& candidate = end[-1];
    const Entry& entry = *candidate.entry;
    if (!tried.insert(entry.kernel).second) continue;
    StoredKernel& kernel = catalogue.kernels[entry.kernel];
    const Plan& plan = reader.plan(kernel);
    if (!has_types_of(plan, problem)) continue;
    std::string refusal;
    std::optional<Problem> fitted = fit(plan, signature, problem, refusal);
    if (!fitted && indices_are_alike(signature)) {
      fitted = fit(plan, signature, bind_as_tuned(signature, request, plan, entry), refusal);
    }
    if (!fitted) {
      if (cause.empty())
        cause = fmt::format("the nearest, for {}, does not: {}", entry.label, refusal);
      continue;
    }
    // Report an exact match if this kernel has one, even under an entry that ranks lower.
    const auto exact = std::ranges::find_if(candidates, [&](const Candidate& other) {
      return other.exact && other.entry->kernel == entry.kernel &&
             other.entry->batch_invariant == entry.batch_invariant;
    });
    const Candidate& reported = exact != candidates.end() ? *exact : candidate;
    const auto reason = take({*reported.entry, kernel, plan, reported.compatibility, reported.exact,
                              std::move(*fitted)});
    if (!reason) return;
    cause = fmt::format("one for {} would, but this device refuses it: {}", kernel.device.model,
                        *reason);
  }
  if (problem.extent(~IndexSet{0}) == 0) cause = "none was made for a size of 0";
  fail<NoResult>("no kernel in {} runs {} on {}; {}; {}tune this problem and export again",
                 reader.path(), signature.name, problem.label, cause,
                 std::ranges::all_of(problem.tensors, is_contiguous)
                     ? ""
                     : "make the tensors contiguous, or ");
}

}  // namespace warpfold
