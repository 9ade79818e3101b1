#include "deploy/contraction.hpp"

#include <algorithm>
#include <bit>

#include "deploy/index_sets.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kUsualLength = 4096;  // Of a layer's rows and columns, and of a context.
constexpr std::int64_t kUsualBatch = 8;

// The indices that its loads vary with.
IndexSet span_of(const TensorDeclaration& tensor) {
  IndexSet span = tensor.gathers.empty() ? tensor.index_set() : 0;
  for (const IndexSet gather : tensor.gathers) span |= gather;
  return span;
}

bool is_required_data(const TensorDeclaration& tensor) {
  return !tensor.output && !tensor.fallback && tensor.role == TensorDeclaration::Role::data;
}

// Whether the first input has the index as an inner part of a split axis, like c in (g c).
bool is_split_off(const Signature& signature, int index) {
  return contains(signature.tensors.front().joined, index);
}

}  // namespace

std::optional<Contraction> find_contraction(const Signature& signature) {
  const std::vector<TensorDeclaration>& tensors = signature.tensors;
  if (signature.nests.empty() || !is_required_data(tensors.front()) ||
      std::ranges::count(tensors, TensorDeclaration::Role::offsets, &TensorDeclaration::role) > 0) {
    return std::nullopt;
  }
  const IndexSet fixed = fixed_indices(signature);
  const IndexSet nest = ~fixed & std::ranges::max(signature.nests, {}, [&](IndexSet each) {
    return std::pair(std::popcount(each & ~fixed), (each & signature.reduced) != 0);
  });
  const IndexSet first = span_of(tensors.front()) & nest;
  const IndexSet reduced = signature.reduced & nest;

  Contraction found;
  const auto rank = [&](int t) {
    return std::pair(std::popcount(span_of(tensors[t]) & nest), tensors[t].indices.size());
  };
  for (int t = 1; t < std::ssize(tensors); ++t) {
    const IndexSet span = span_of(tensors[t]);
    if (!is_required_data(tensors[t]) || (span & nest & ~first) == 0 || (span & reduced) == 0)
      continue;
    if (found.operand == 0 || rank(t) > rank(found.operand)) found.operand = t;
  }
  const IndexSet shared = first & ~reduced & ~span_of(tensors[found.operand]);
  if (found.operand == 0 || shared == 0) return std::nullopt;

  found.shared = std::bit_width(shared) - 1;
  found.batch = first & ~reduced & ~only(found.shared);
  found.own = nest & ~reduced & ~first;
  found.looped = reduced;
  const int last = tensors[found.operand].indices.back();
  if (contains(reduced, last) && !std::has_single_bit(reduced) &&
      !contains(signature.dynamic, last)) {
    found.inner = last;
    found.looped &= ~only(last);
  }
  return found;
}

std::vector<BatchBand> batch_bands(const Signature& signature, const Contraction& contraction) {
  std::vector<BatchBand> bands = {{"one row", 1, 1, 1}, {"few rows", 4, 2, 4}};
  // A group, such as the heads that share their keys, is never large.
  if (is_split_off(signature, contraction.shared)) {
    bands.push_back({"many rows", 8, 5});
  } else {
    bands.insert(bands.end(), {{"some rows", 8, 5, 23}, {"many rows", 128, 24}});
  }
  return bands;
}

BatchBand band_of(const Signature& signature, const Contraction& contraction, std::int64_t rows) {
  const std::vector<BatchBand> bands = batch_bands(signature, contraction);
  return *std::ranges::find_if(bands, [&](const BatchBand& band) { return rows <= band.most; });
}

Extents usual_inner_sizes(const Signature& signature, const Contraction& contraction) {
  if (!contraction.inner) return {};
  // Blocks of 32, 64 and 128 weights of 4 bits, or heads.
  return is_split_off(signature, *contraction.inner) ? Extents{16, 32, 64} : Extents{64, 128};
}

Extents usual_sizes(const Signature& signature, const Contraction& contraction, std::int64_t rows,
                    std::int64_t inner) {
  // An index that is in none of the sets is like the width of attention's values.
  Extents sizes(signature.indices.size(), 128);
  std::int64_t blocks = kUsualLength;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (i == contraction.inner) sizes[i] = inner;
    if (signature.fixed_size(i) > 0) sizes[i] = signature.fixed_size(i);
    if (is_split_off(signature, i) && contains(signature.reduced & ~contraction.looped, i))
      blocks = std::max<std::int64_t>(blocks / sizes[i], 1);
  }
  for (const auto& [set, product] : {std::pair(contraction.batch, kUsualBatch),
                                     {contraction.own, kUsualLength},
                                     {contraction.looped, blocks}}) {
    for (int i = 0; i < std::ssize(sizes); ++i) {
      if (contains(set, i)) sizes[i] = share_of(product, std::popcount(set));
    }
  }
  sizes[contraction.shared] = rows;
  return sizes;
}

std::vector<int> interleaved_inputs(const Signature& signature, const Contraction& contraction) {
  const IndexSet fixed = fixed_indices(signature);
  const IndexSet operand = signature.tensors[contraction.operand].index_set();
  std::vector<int> inputs;
  for (int t = 1; t < std::ssize(signature.tensors) && (operand & fixed) != 0; ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (is_required_data(tensor) && (tensor.index_set() & ~fixed) == (operand & ~fixed))
      inputs.push_back(t);
  }
  return inputs.size() > 1 ? inputs : std::vector<int>();
}

}  // namespace warpfold
