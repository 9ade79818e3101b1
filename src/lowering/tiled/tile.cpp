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
  const std::int64_t additions = steps * g.step_elements() / (by_lane ? c_.schedule.vector : 1);
  return std::max<std::int64_t>(std::bit_floor<std::uint64_t>((is_short ? 64 : 128) / additions),
                                1);
}

Partials Tile::absorb(Partials state, Expr step, Expr staged_step, Expr valid) const {
  const TiledGeometry& g = c_.geometry;
  const int lanes = g.along_k() ? c_.schedule.vector : 1;
  // The inner side's operands stay in registers while the outer side's pass by. The builder finds
  // the loads and the arithmetic that an earlier point of the tile has already emitted.
  const int inner = g.along_k()  ? (lines_[0].size() <= lines_[1].size() ? 0 : 1)
                    : g.along(0) ? 0
                                 : 1;
  for (const Piece& piece : pieces_of(c_, step, lanes, valid)) {
    const Expr mask = lane_mask(c_, piece.point);
    std::array staged = {std::vector<Tuple>(lines_[0].size()),
                         std::vector<Tuple>(lines_[1].size())};
    for (std::size_t k = 0; k < lines_[0].size() * lines_[1].size(); ++k) {
      std::array<std::size_t, 2> at{};
      at[inner] = k % lines_[inner].size();
      at[1 - inner] = k / lines_[inner].size();
      Values row(c_, point(at[0], at[1]));
      Values values(row, piece.point, false);
      for (const int side : {inner, 1 - inner}) {
        if (!staged_[side]) continue;
        const TileLine& line = lines_[side][at[side]];
        Tuple& operands = staged[side][at[side]];
        if (operands.empty())
          operands =
              staged_[side]->read(line.staged_tile, line.staged_element, staged_step, piece.place);
        for (std::size_t i = 0; i < operands.size(); ++i)
          values.set(c_.profile.sides[side].operands[i], operands[i]);
      }
      const Expr place =
          position(c_, c_.stage.rows.over, values.where(), c_.interface.position_type());
      for (std::size_t a = 0; a < accumulators_.size(); ++a) {
        Partial& partial = state[(at[0] * lines_[1].size() + at[1]) * accumulators_.size() + a];
        const Term whole = make_term(*partial.of, values, mask, place);
        for (const Term& term :
             c_.target.is_gpu() && lanes > 1 ? split_lanes(whole, lanes) : std::vector{whole})
          partial.state = partial.of->absorb(partial.state, {term}, false);
      }
    }
  }
  return state;
}

}  // namespace warpfold::lowering
