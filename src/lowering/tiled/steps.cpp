#include "lowering/tiled/steps.hpp"

namespace warpfold::lowering {

Expr TiledContext::size(int side) const {
  const std::optional<int> dim = profile.sides[side].dim;
  return dim ? interface.size(b, *dim) : index(1);
}

Coordinate TiledContext::coordinate(int side, Expr at, int lanes, std::int64_t multiple) const {
  const std::optional<std::int64_t> fixed = size(side).constant();
  const bool is_inside = multiple == lanes || (fixed && *fixed % multiple == 0);
  return make_coordinate(*this, profile.sides[side].dim, at, lanes, is_inside);
}

StepRange all_steps(const TiledContext& c) {
  return steps_over(c, c.profile.looped, c.profile.unrolls_vector_dim() ? 1 : c.geometry.k_lanes());
}

std::vector<Piece> pieces_of(const TiledContext& c, Expr step, int lanes, Expr valid) {
  const TiledProfile& p = c.profile;
  const int vector = c.geometry.k_lanes();
  const int unrolled_lanes = p.unrolls_vector_dim() ? vector : 1;
  const Expr always = c.b.truth(true);
  Point looped = locate(c, p.looped, vector / unrolled_lanes, step, valid ? valid : always);
  if (!valid) looped.count = {};

  std::vector<Piece> pieces;
  for (int place = 0; place < c.geometry.step_elements(); place += vector) {
    Point whole =
        extended(looped, locate(c, p.unrolled, unrolled_lanes, c.index(place / vector), always));
    if (whole.count && whole.count.constant() == vector) whole.count = {};
    if (lanes == vector) {
      pieces.push_back({whole, place});
      continue;
    }
    for (int lane = 0; lane < vector; ++lane) {
      Point one = lane_of(whole, c.index(lane));
      if (whole.count && lane > 0) one.valid = one.valid & (whole.count.like(lane) < whole.count);
      // Only padding is left out. A step past the end keeps its pieces, so that staging fills them.
      const bool is_padding =
          p.unrolls_vector_dim() && whole.count && whole.count.constant() <= lane;
      if (!is_padding) pieces.push_back({one, place + lane});
    }
  }
  return pieces;
}

Expr ragged_lanes(const TiledContext& c, Expr step) {
  if (c.target.is_gpu() || c.geometry.along_k() || c.profile.unrolls_vector_dim()) return {};
  const Expr count = locate(c, c.profile.looped, c.geometry.k_lanes(), step, c.b.truth(true)).count;
  return count ? c.b.cast(count, c.interface.index_type()) : count;
}

std::vector<Piece> pieces_in_lane(const TiledContext& c, Expr step, Expr lane) {
  std::vector<Piece> pieces = pieces_of(c, step, c.geometry.k_lanes());
  for (Piece& piece : pieces) piece = {lane_of(piece.point, lane), piece.place, lane};
  return pieces;
}

}  // namespace warpfold::lowering
