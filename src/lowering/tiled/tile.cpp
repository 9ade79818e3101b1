#include "lowering/tiled/tile.hpp"

#include <algorithm>
#include <bit>

#include "lowering/lanes.hpp"

namespace warpfold::lowering {

Point Tile::point(std::size_t row, std::size_t column) const {
  return extended(extended(c_.batch, lines_[0][row].coordinate), lines_[1][column].coordinate);
}

// A GPU thread reduces the lanes along k at each step. The CPU keeps a vector of states to the end.
Partials Tile::identity() const {
  const int lanes = c_.geometry.along_k() && c_.target.is_gpu() ? 1 : c_.schedule.vector;
  Partials state;
  for (std::size_t k = 0; k < lines_[0].size() * lines_[1].size(); ++k) {
    for (const auto& accumulator : accumulators_) state.push_back(identity_of(*accumulator, lanes));
  }
  return state;
}

// The reference allows for a longer chain in a longer sum.
std::int64_t Tile::longest_run(std::int64_t steps) const {
  constexpr std::int64_t kShortSum = 512;
  if (std::ranges::none_of(accumulators_, [](const auto& each) { return each->rounds(); }))
    return 0;
  const TiledGeometry& g = c_.geometry;
  const bool by_lane = g.along_k() && !c_.target.is_gpu();
  const bool is_short =
      c_.stage.size(c_.stage.reduced) < kShortSum || c_.stage.is_dynamic(c_.stage.reduced);
  const std::int64_t additions =
      steps * g.step_elements() /
      (by_lane ? c_.schedule.vector * (g.multiplies_bytes() ? 4 : 1) : 1);
  return std::max<std::int64_t>(std::bit_floor<std::uint64_t>((is_short ? 64 : 128) / additions),
                                1);
}

// The formulas at one point of the tile and one piece of a step.
struct Tile::Formulas {
  Formulas(const Context& c, Point at, const Point& step)
      : row(c, std::move(at)), values(row, step, false) {}
  Values row;
  Values values;
};

// `read` holds the staged operands that earlier points of the tile have read at this piece.
void Tile::supply_staged(Values& values, Place at, const Piece& piece, Expr staged_step,
                         StagedValues& read) const {
  for (const int side : {inner_side(), 1 - inner_side()}) {
    if (!staged_[side]) continue;
    const TileLine& line = lines_[side][at[side]];
    Tuple& operands = read[{side, at[side], piece.place}];
    if (operands.empty())
      operands = staged_[side]->read(line.staged_tile, line.staged_element, staged_step, piece);
    for (std::size_t i = 0; i < operands.size(); ++i)
      values.set(c_.profile.sides[side].operands[i], operands[i]);
  }
}

// Its operands stay in registers while the other side's pass by.
int Tile::inner_side() const {
  if (c_.geometry.along_k()) return lines_[0].size() <= lines_[1].size() ? 0 : 1;
  return c_.geometry.along(0) ? 0 : 1;
}

std::vector<Term> Tile::terms_of(std::size_t accumulator, std::deque<Formulas>& pieces, int steps,
                                 const RowVector& of_row) const {
  const Accumulator& own = *accumulators_[accumulator];
  if (c_.geometry.multiplies_bytes()) {
    std::vector<Values*> values;
    for (Formulas& piece : pieces) values.push_back(&piece.values);
    return {byte_term(c_, own, c_.profile.byte_products[accumulator], values, steps, of_row)};
  }
  Values& values = pieces.front().values;
  const Point& step = *values.where().step;
  const Expr mask = lane_mask(c_, step);
  const Term whole =
      make_term(own, values, mask,
                position(c_, c_.stage.rows.over, values.where(), c_.interface.position_type()));
  return c_.target.is_gpu() && step.lanes > 1 ? split_lanes(whole, step.lanes) : std::vector{whole};
}

Partials Tile::absorb(Partials state, Expr step, Expr staged_step, Expr valid, int steps,
                      const std::function<RowVector(Expr)>& row_vectors) const {
  const TiledGeometry& g = c_.geometry;
  // Masking each lane's terms would take more registers than the tile leaves.
  if (const Expr lanes = valid ? ragged_lanes(c_, step) : Expr{}) {
    return carry_through_loop(c_.b, state, c_.index(0), lanes, 1, [&](Partials so_far, Expr lane) {
      return absorb_pieces(std::move(so_far), pieces_in_lane(c_, step, lane), staged_step, 1, {});
    });
  }
  std::vector<Piece> pieces = pieces_of(c_, step, g.along_k() ? g.k_lanes() : 1, valid);
  for (int later = 1; later < steps; ++later) {
    for (int k = 0; Piece piece : pieces_of(c_, step + later, g.k_lanes())) {
      piece.place += later * g.staged_step_pitch();
      pieces.insert(pieces.begin() + (k++ * (later + 1) + later), piece);
    }
  }
  return absorb_pieces(std::move(state), pieces, staged_step, steps, row_vectors);
}

// The builder finds the loads and the arithmetic that an earlier point of the tile has emitted.
Partials Tile::absorb_pieces(Partials state, std::span<const Piece> pieces, Expr staged_step,
                             int steps, const std::function<RowVector(Expr)>& row_vectors) const {
  const std::size_t at_once = steps > 1 ? pieces.size() : c_.geometry.steps_in_vector();
  const int inner = inner_side();
  StagedValues read;
  for (std::size_t first = 0; first < pieces.size(); first += at_once) {
    for (std::size_t k = 0; k < lines_[0].size() * lines_[1].size(); ++k) {
      Place at{};
      at[inner] = k % lines_[inner].size();
      at[1 - inner] = k / lines_[inner].size();
      std::deque<Formulas> formulas;
      for (const Piece& piece : pieces.subspan(first, at_once))
        supply_staged(formulas.emplace_back(c_, point(at[0], at[1]), piece.point).values, at, piece,
                      staged_step, read);
      const TileLine& row = lines_[0][at[0]];
      RowVector of_row = [](DType, const std::function<Expr()>& compute) { return compute(); };
      if (row_vectors) of_row = row_vectors(row.staged_tile + row.staged_element);
      for (std::size_t a = 0; a < accumulators_.size(); ++a) {
        Partial& partial = state[(at[0] * lines_[1].size() + at[1]) * accumulators_.size() + a];
        for (const Term& term : terms_of(a, formulas, steps, of_row))
          partial.state = partial.of->absorb(partial.state, {term}, false);
      }
    }
  }
  return state;
}

}  // namespace warpfold::lowering
