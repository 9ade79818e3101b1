#include "lowering/tiled/staging.hpp"

#include "lowering/lanes.hpp"
#include "lowering/tiled/byte_term.hpp"

namespace warpfold::lowering {

struct StagedOperands::Chunk {
  Expr first;
  const StepRange& steps;
};

StagedOperands::StagedOperands(const TiledContext& c, int side)
    : c_(c), side_(side), own_(c.profile.sides[side]) {
  for (const NodeId id : own_.operands)
    arrays_.push_back(c.b.add_shared(c.geometry.staged_type(id), c.geometry.staged_elements(side)));
}

// The side that vectors lie along is stored with k outermost, and on the CPU a tile after another.
// The other is stored with k innermost.
Expr StagedOperands::offset(Expr tile, Expr element, Expr step, int place) const {
  const TiledGeometry& g = c_.geometry;
  const std::int64_t vector = c_.geometry.k_lanes();
  const std::int64_t steps = g.chunk_steps();
  if (!g.along(side_)) {
    // The pieces that a term joins in one vector lie side by side.
    const int joined = steps_in_byte_term(g);
    const int pitch = g.staged_step_pitch();
    const Expr own = step + place / pitch;
    return (tile + element) * g.staged_row_pitch() + own / joined * (joined * pitch) +
           own % joined * vector + place % pitch * joined;
  }
  const std::int64_t pitch =
      c_.target.is_gpu() ? g.staged_span(side_) + vector : g.tile_span(side_);
  return tile * (steps * g.step_elements()) + element + step * (g.step_elements() * pitch) +
         place * pitch;
}

ir::Access StagedOperands::access(std::size_t operand, Expr offset, int lanes) const {
  const int bytes = size_of(c_.b.kernel().shared[arrays_[operand]].element);
  const auto aligned = static_cast<int>(std::min<std::int64_t>(offset.bounds().multiple, lanes));
  return {.shared = true,
          .array = arrays_[operand],
          .offset = offset.id,
          .alignment = std::min(aligned * bytes, kFullAlignment)};
}

Tuple StagedOperands::read(Expr tile, Expr element, Expr step, const Piece& piece) const {
  const TiledGeometry& g = c_.geometry;
  Expr at = offset(tile, element, step, piece.place);
  if (piece.lane) at = at + piece.lane * (g.along(side_) ? g.tile_span(side_) : 1);
  const int lanes = g.along_k() || g.along(side_) ? c_.geometry.k_lanes() : 1;
  Tuple values;
  for (std::size_t k = 0; k < arrays_.size(); ++k) {
    values.push_back(
        c_.b.load({c_.b.kernel().shared[arrays_[k]].element, lanes}, access(k, at, lanes)));
  }
  return values;
}

void StagedOperands::write(const Tuple& values, Expr element, Expr step, int place,
                           int lanes) const {
  const std::int64_t span = c_.geometry.tile_span(side_);
  const bool by_tile = c_.geometry.along(side_) && !c_.target.is_gpu();
  const Expr at = by_tile ? offset(element / span * span, element % span, step, place)
                          : offset(c_.index(0), element, step, place);
  for (std::size_t k = 0; k < values.size(); ++k)
    c_.b.store(c_.b.broadcast(values[k], lanes), access(k, at, lanes));
}

Tuple StagedOperands::evaluate(const Chunk& chunk, Expr element, int lanes,
                               const Piece& piece) const {
  const TiledGeometry& g = c_.geometry;
  const std::int64_t multiple = c_.target.is_gpu() ? g.block_span(side_) : g.tile_span(side_);
  Values row(c_, extended(c_.batch, c_.coordinate(side_, chunk.first + element, lanes, multiple)));
  Values values(row, piece.point, false);
  Tuple operands;
  for (const NodeId id : own_.operands) {
    // A byte's range is known, so it needs no saturating cast.
    const DType type = g.staged_type(id);
    operands.push_back(is_narrow(type) ? c_.b.reinterpret(values.get(id, DType::i32), type)
                                       : values.get(id, type));
  }
  return operands;
}

// An item is one step of this many of the side's elements.
int StagedOperands::item_elements() const {
  const bool is_vector =
      c_.geometry.along(side_) && (own_.contiguous_along_dim || !c_.target.is_gpu());
  return is_vector ? c_.geometry.k_lanes() : 1;
}

void StagedOperands::fill_item(const Chunk& chunk, Expr element, Expr step, Expr valid) const {
  Builder& b = c_.b;
  const int vector = c_.geometry.k_lanes();
  const bool along_side = c_.geometry.along(side_);
  const bool is_copied = along_side && own_.contiguous_along_dim;
  for (const Piece& piece :
       pieces_of(c_, chunk.steps.begin + step, is_copied ? 1 : vector, valid)) {
    if (is_copied || !along_side) {
      write(evaluate(chunk, element, is_copied ? vector : 1, piece), element, step, piece.place,
            vector);
      continue;
    }
    // The operands are read along k, and stored along the side.
    std::vector<Tuple> rows;
    for (int row = 0; row < item_elements(); ++row)
      rows.push_back(evaluate(chunk, element + row, 1, piece));
    std::vector<Tuple> columns(vector);
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      std::vector<Expr> vectors;
      for (const Tuple& row : rows) vectors.push_back(b.broadcast(row[k], vector));
      vectors = transpose_vectors(std::move(vectors));
      for (int lane = 0; lane < vector; ++lane)
        columns[lane].push_back(rows.size() > 1 ? vectors[lane] : b.extract(vectors[0], lane));
    }
    for (int lane = 0; lane < vector; ++lane)
      write(columns[lane], element, step, piece.place + lane, item_elements());
  }
}

// Neighbouring threads take the items that are neighbours in memory. Steps past the end are filled
// too, since masked terms still read them.
void StagedOperands::fill_together(const Chunk& chunk, bool guarded, Expr thread) const {
  constexpr std::int64_t kMostUnrolledItems = 8;
  const TiledGeometry& g = c_.geometry;
  const std::int64_t across = g.staged_span(side_) / item_elements();
  const std::int64_t steps = g.chunk_steps();
  const auto fill_round = [&](Expr first) {
    const Expr item = first + thread;
    c_.b.when(item < across * steps, [&] {
      const bool by_step = own_.contiguous_along_k;
      const Expr step = by_step ? item % steps : item / across;
      fill_item(chunk, (by_step ? item / steps : item % across) * item_elements(), step,
                guarded ? chunk.steps.begin + step < chunk.steps.end : Expr{});
    });
  };
  if (across * steps > kMostUnrolledItems * g.threads())
    return c_.b.loop(c_.index(0), c_.index(across * steps), g.threads(), fill_round);
  for (std::int64_t first = 0; first < across * steps; first += g.threads())
    fill_round(c_.index(first));
}

void StagedOperands::fill_alone(const Chunk& chunk) const {
  const TiledGeometry& g = c_.geometry;
  const StepRange& steps = chunk.steps;
  // Tiles along m end where m does, unless they are vectors.
  const std::int64_t padded = side_ == 0 && !g.along(0) ? 1 : g.tile_span(side_);
  const Expr elements =
      min(ceil_div(c_.size(side_) - chunk.first, padded) * padded, g.staged_span(side_));
  const auto each_element = [&](const std::function<void(Expr)>& body) {
    c_.b.loop(c_.index(0), elements, item_elements(), body);
  };
  const auto each_step = [&](const std::function<void(Expr, Expr)>& body) {
    reduce_steps(c_.b, {}, steps, {}, [&](const Partials& none, Expr step, bool guarded) {
      body(step - steps.begin, guarded ? c_.b.truth(true) : Expr{});
      return none;
    });
  };
  if (own_.contiguous_along_dim) {
    each_step([&](Expr step, Expr valid) {
      each_element([&](Expr element) { fill_item(chunk, element, step, valid); });
    });
  } else {
    each_element([&](Expr element) {
      each_step([&](Expr step, Expr valid) { fill_item(chunk, element, step, valid); });
    });
  }
}

void StagedOperands::fill(Expr first, const StepRange& chunk, bool guarded, Expr thread) {
  if (c_.target.is_gpu()) return fill_together({first, chunk}, guarded, thread);
  fill_alone({first, chunk});
}

}  // namespace warpfold::lowering
