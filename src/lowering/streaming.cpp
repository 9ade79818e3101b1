#include "lowering/streaming.hpp"

#include "schedule/streaming.hpp"

namespace warpfold::lowering {
namespace {

Expr gains_from_streaming(const Context& c, int tensor, int vector_dim) {
  const BoundTensor& output = c.stage.problem.tensors[tensor];
  std::vector<int> dims;
  for (int d = 0; d < std::ssize(output.strides); ++d) {
    if (output.strides[d] != 0) dims.push_back(d);
  }
  if (!c.stage.is_dynamic(dims)) return c.b.truth(true);
  const auto bytes_of = [&](const std::vector<int>& some) {
    return c.b.cast(count_points(c, some, 1), DType::i64) * size_of(output.layout.dtype);
  };
  const auto address_of = [&](int each) {
    return c.b.special(ir::Op::parameter, DType::i64, c.interface.pointer(each));
  };
  Expr gains = ~(bytes_of(dims) <= most_cached_output_bytes(c.target));
  // In place, each line has just been read, so streaming saves nothing.
  for (const Alias& alias : c.interface.aliases()) {
    if (alias.output == tensor) gains = gains & ~equal(address_of(tensor), address_of(alias.input));
  }
  if (dims.size() == 1 || !c.stage.is_dynamic({vector_dim})) return gains;
  const Expr run = bytes_of({vector_dim});
  return gains & (equal(run % kFullAlignment, 0) | ~(run < kLeastStreamedRaggedRun));
}

}  // namespace

void stream_where_it_pays(const Context& c, const std::vector<int>& dims,
                          const std::function<void(CacheHints)>& emit) {
  if (c.target.is_gpu() || !c.hints.stores || dims.empty()) return emit(c.hints);
  Expr gains = c.b.truth(true);
  for (int t = 0; t < std::ssize(c.stage.problem.tensors); ++t) {
    if (c.stage.writes(t) && (c.stage.streamed[t] || c.hints.row_stores))
      gains = gains & gains_from_streaming(c, t, dims.back());
  }
  c.b.when(gains, [&] { emit(c.hints); }, [&] { emit({.loads = c.hints.loads}); });
}

}  // namespace warpfold::lowering
