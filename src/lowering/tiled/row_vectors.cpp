#include "lowering/tiled/row_vectors.hpp"

#include "base/numbers.hpp"

namespace warpfold::lowering {

std::int64_t RowVectors::terms_in_row() const {
  return warpfold::ceil_div(c_.geometry.chunk_steps(), c_.geometry.steps_in_vector());
}

ir::Access RowVectors::access(std::size_t number, DType type, Expr row, Expr step) const {
  const int lanes = c_.schedule.vector;
  const Expr offset =
      row * (terms_in_row() * lanes) + step * (lanes / c_.geometry.steps_in_vector());
  return {.shared = true,
          .array = arrays_[number],
          .offset = offset.id,
          .alignment = std::min(lanes * size_of(type), kFullAlignment)};
}

RowVector RowVectors::storing(Expr row, Expr step) {
  return [=, this, next = std::size_t{0}](DType type,
                                          const std::function<Expr()>& compute) mutable {
    const int lanes = c_.schedule.vector;
    if (next == arrays_.size())
      arrays_.push_back(c_.b.add_shared(type, c_.geometry.block_span(0) * terms_in_row() * lanes));
    const Expr value = c_.b.broadcast(compute(), lanes);
    c_.b.store(value, access(next++, type, row, step));
    return value;
  };
}

RowVector RowVectors::loading(Expr row, Expr step) const {
  return [=, this, next = std::size_t{0}](DType type, const std::function<Expr()>&) mutable {
    return c_.b.load({type, c_.schedule.vector}, access(next++, type, row, step));
  };
}

}  // namespace warpfold::lowering
