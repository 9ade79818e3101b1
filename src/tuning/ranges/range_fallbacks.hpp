#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "deploy/fallbacks.hpp"
#include "kernels/compiler_pool.hpp"
#include "measure/comparison.hpp"
#include "tuning/ranges/regions.hpp"

// The kernels that an untuned bundle would run in a shape range, which tuned ones must beat.
namespace warpfold {

// The candidate with the problem that a bundle would launch it on, at one shape of the range.
// Absent if it cannot run that shape.
std::optional<Comparison::Entry> fit_to_shape(const Candidate& candidate, const ShapeRange& shapes,
                                              const Extents& shape);

// Compiles each fallback when it is first needed. Thread-safe.
class RangeFallbacks {
 public:
  // `sample` is the space of any sample shape. Both must outlive this object.
  RangeFallbacks(const ShapeRange& shapes, const KernelSpace& sample);

  RegionEnds ends() const;

  // The one that a bundle would choose, if any accepts the shape.
  std::optional<Comparison::Entry> at(const Extents& shape, CompilerPool& compilers);

 private:
  struct Known {
    Fallback fallback;
    std::optional<Compiled> compiled;
  };

  Compiled compile(const Fallback& fallback, CompilerPool& compilers) const;

  const ShapeRange& shapes_;
  const KernelSpace& sample_;
  std::mutex mutex_;
  std::vector<Known> known_;  // By rank.
};

}  // namespace warpfold
