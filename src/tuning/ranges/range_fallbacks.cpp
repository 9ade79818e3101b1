#include "tuning/ranges/range_fallbacks.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "runtime/fit.hpp"

namespace warpfold {
namespace {

// Tests the fallback's limits, and the fixed sizes that its plan would refuse, without compiling.
bool suits_sizes(const Fallback& fallback, const Problem& problem) {
  const auto size = [&](int index) { return problem.extent(only(index)); };
  return std::ranges::all_of(fallback.limits,
                             [&](const Guard::Size& limit) {
                               return limit.least <= size(limit.index) &&
                                      size(limit.index) <= limit.most;
                             }) &&
         std::ranges::all_of(fallback.problem.dims, [&](const Dim& dim) {
           return dim.dynamic || dim.size == 0 || size(dim.index) % dim.size == 0;
         });
}

}  // namespace

std::optional<Comparison::Entry> fit_to_shape(const Candidate& candidate, const ShapeRange& shapes,
                                              const Extents& shape) {
  const Signature& signature = shapes.op->signature();
  std::string refusal;
  std::optional<Problem> fitted =
      fit(candidate.plan, signature, warpfold::bind(signature, shapes.request(shape)), refusal);
  if (!fitted && indices_are_alike(signature))
    fitted = fit(candidate.plan, signature, bind_shape(shapes, shape), refusal);
  if (!fitted) return std::nullopt;
  return Comparison::Entry{candidate, std::move(*fitted)};
}

RangeFallbacks::RangeFallbacks(const ShapeRange& shapes, const KernelSpace& sample)
    : shapes_(shapes), sample_(sample) {
  try {
    for (Fallback& fallback : list_fallbacks(sample.signature(), tensor_types(sample.problem()),
                                             sample.target().is_gpu())) {
      known_.push_back({std::move(fallback)});
    }
  } catch (const InputError&) {
    known_.clear();  // A bundle has none either.
  }
  std::ranges::sort(known_, {}, [](const Known& known) { return known.fallback.rank; });
}

RegionEnds RangeFallbacks::ends() const {
  RegionEnds ends(sample_.signature().indices.size());
  for (const Known& known : known_) {
    for (const Guard::Size& limit : known.fallback.limits)
      ends[limit.index].insert({limit.least - 1, limit.most});
  }
  return ends;
}

std::optional<Comparison::Entry> RangeFallbacks::at(const Extents& shape, CompilerPool& compilers) {
  const Problem problem = warpfold::bind(sample_.signature(), shapes_.request(shape));
  const std::scoped_lock lock(mutex_);
  for (auto& [fallback, compiled] : known_) {
    if (!suits_sizes(fallback, problem)) continue;
    if (!compiled) compiled = compile(fallback, compilers);
    if (!compiled->candidate) continue;
    if (auto entry = fit_to_shape(*compiled->candidate, shapes_, shape)) return entry;
  }
  return std::nullopt;
}

// As `export` compiles it. One that the operator's file rules out is left out there too.
Compiled RangeFallbacks::compile(const Fallback& fallback, CompilerPool& compilers) const {
  Target target = sample_.target();
  target.max_cluster = std::min(target.max_cluster, kPortableCluster);
  std::optional<std::pair<KernelSpace, Config>> prepared;
  try {
    const KernelSpace space(shapes_.op, fallback.problem, target);
    space.provider().validate(fallback.problem);
    const Config config = fallback_config(space, shapes_.op, fallback.model);
    if (space.refusal(config)) return {};
    prepared.emplace(space, config);
  } catch (const InputError&) {
    return {};
  } catch (const NoResult&) {
    return {};
  }
  return compilers.compile(prepared->first, prepared->second);
}

}  // namespace warpfold
