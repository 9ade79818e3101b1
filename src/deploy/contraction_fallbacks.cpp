#include "deploy/contraction_fallbacks.hpp"

#include <fmt/format.h>

#include <bit>

#include "deploy/fallback_problems.hpp"
#include "deploy/index_sets.hpp"
#include "deploy/layouts.hpp"

namespace warpfold {
namespace {

// Limits the rows that share the operand to the band, if they are one dim.
std::vector<Guard::Size> limits_of(const Problem& problem, const Contraction& contraction,
                                   const BatchBand& band) {
  const std::vector<int> shared = problem.dims_of(only(contraction.shared));
  if (shared.size() != 1) return {};
  std::vector<Guard::Size> limits;
  for (const Dim& dim : problem.dims) limits.push_back({dim.index, 0, kMaxElements});
  limits[shared.front()] = {contraction.shared, band.least, band.most};
  return limits;
}

std::int64_t usual_inner_size(const Signature& signature, const Contraction& contraction) {
  const Extents sizes = usual_inner_sizes(signature, contraction);
  return sizes.empty() ? 1 : sizes.front();
}

class ContractionFallbacks {
 public:
  ContractionFallbacks(const Signature& signature, const Contraction& contraction,
                       const TensorTypes& types, bool gpu)
      : signature_(signature), contraction_(contraction), types_(types), gpu_(gpu) {}

  std::vector<Fallback> list() && {
    if (!gpu_) add_narrow();
    for (const std::int64_t inner : usual_inner_sizes(signature_, contraction_)) {
      for (const BatchBand& band : bands_) add_band(band, inner, true);
    }
    for (const BatchBand& band : bands_) add_band(band, inner_, false);
    if (gpu_) add_huge_bands();
    return std::move(fallbacks_);
  }

 private:
  Fallback& add(const Problem& problem, const BatchBand& band, std::string_view layout) {
    Problem general = with_any_outer_strides(problem, gpu_);
    general.label = describe(signature_, types_, layout);
    return fallbacks_.emplace_back(std::move(general), static_cast<int>(fallbacks_.size()),
                                   limits_of(problem, contraction_, band));
  }

  ProblemRequest request_at(const Extents& sizes, bool fixes_inner) const {
    ProblemRequest request = request_for(signature_, types_, row_axes(signature_), sizes);
    if (fixes_inner && contraction_.inner)
      request.dynamic.erase(signature_.indices[*contraction_.inner]);
    return request;
  }

  // For many rows and few outputs. The shared operand is then the smaller, and the usual blocks are
  // too large to give each thread one.
  void add_narrow() {
    constexpr std::int64_t kRows = 256, kOutputs = 64, kMostOutputs = 512, kShortening = 32;
    if (!std::has_single_bit(contraction_.own) || !std::has_single_bit(contraction_.looped)) return;
    const int own = std::countr_zero(contraction_.own);
    Extents sizes = usual_sizes(signature_, contraction_, kRows, inner_);
    sizes[own] = kOutputs;
    std::int64_t& length = sizes[std::countr_zero(contraction_.looped)];
    length = std::max<std::int64_t>(length / kShortening, 2);
    const Problem problem = warpfold::bind(signature_, request_at(sizes, true));
    if (limits_of(problem, contraction_, bands_.back()).empty()) return;
    for (Guard::Size& limit : add(problem, bands_.back(), "few outputs").limits) {
      if (limit.index == own) limit.most = kMostOutputs;
    }
  }

  // The other bands have 32-bit offsets on a GPU, which a layer of a language model can outgrow.
  void add_huge_bands() {
    constexpr std::int64_t kGrowth = 512;
    const IndexSet free = ~fixed_indices(signature_);
    const IndexSet grown =
        ((contraction_.own & free) != 0 ? contraction_.own : contraction_.batch) & free;
    if (grown == 0) return;
    for (BatchBand band : {bands_[1], bands_.back()}) {
      band.least = 1;
      Extents sizes = usual_sizes(signature_, contraction_, band.usual, inner_);
      sizes[std::countr_zero(grown)] *= kGrowth;
      add(warpfold::bind(signature_, request_at(sizes, false)), band,
          fmt::format("{}, huge", band.name));
    }
  }

  // Adds a kernel for each usual layout of the operand.
  void add_band(const BatchBand& band, std::int64_t inner, bool fixes_inner) {
    ProblemRequest request =
        request_at(usual_sizes(signature_, contraction_, band.usual, inner), fixes_inner);
    std::string name(band.name);
    if (band.most == 1) request.dynamic.erase(signature_.indices[contraction_.shared]);
    if (fixes_inner) name += fmt::format(" {}={}", signature_.indices[*contraction_.inner], inner);
    const Problem dense = warpfold::bind(signature_, request);
    add(dense, band, name);

    const std::vector<int> fields = interleaved_inputs(signature_, contraction_);
    if (Problem blocks = dense; !fields.empty() && interleave(blocks, fields))
      add(blocks, band, name + " interleaved");
    if (std::vector<int> dims = dims_inner_first(dense, contraction_.operand); dims.size() == 2) {
      Problem transposed = dense;
      for (int t = 1; t < std::ssize(dense.tensors); ++t) {
        if (!dense.tensors[t].output && dims_inner_first(dense, t) == dims)
          pack(transposed, t, {dims[1], dims[0]});
      }
      add(transposed, band, name + " transposed");
    }
  }

  const Signature& signature_;
  const Contraction& contraction_;
  const TensorTypes& types_;
  const bool gpu_;
  const std::vector<BatchBand> bands_ = batch_bands(signature_, contraction_);
  const std::int64_t inner_ = usual_inner_size(signature_, contraction_);
  std::vector<Fallback> fallbacks_;
};

}  // namespace

std::vector<Fallback> contraction_fallbacks(const Signature& signature,
                                            const Contraction& contraction,
                                            const TensorTypes& types, bool gpu) {
  return ContractionFallbacks(signature, contraction, types, gpu).list();
}

Extents usual_sizes(const Signature& signature, const Contraction& contraction) {
  return usual_sizes(signature, contraction, batch_bands(signature, contraction)[1].usual,
                     usual_inner_size(signature, contraction));
}

std::vector<Guard::Size> batch_limits(const Signature& signature, const Problem& problem) {
  const std::optional<Contraction> contraction = find_contraction(signature);
  if (!contraction || problem.batch_invariant) return {};
  const std::int64_t rows = problem.extent(only(contraction->shared));
  return limits_of(problem, *contraction, band_of(signature, *contraction, rows));
}

}  // namespace warpfold
