#include "lowering/rowwise/tile_loops.hpp"

#include "base/numbers.hpp"
#include "lowering/grid.hpp"
#include "lowering/rowwise/write_combining.hpp"

namespace warpfold::lowering {
namespace {

// The number of elements in the rows of all earlier tiles.
Expr elements_before(const RowContext& c, Expr tile) {
  const int lanes = c.geometry.row_lanes();
  const std::int64_t length = c.geometry.profile.length;
  if (lanes == 1) return tile * length;
  const std::int64_t width = c.stage.problem.dims[c.stage.kept.back()].size;
  const std::int64_t across = warpfold::ceil_div(width, lanes);
  return (tile / across * width + tile % across * lanes) * length;
}

// Whether the last kept dim is worth a loop of its own. That spares each tile the divisions that
// find its coordinates and the mask of a ragged end, and lets LLVM hoist what the outer dims fix.
bool has_inner_loop(const RowContext& c) {
  const std::vector<int> dims = c.geometry.tile_dims();
  const int lanes = c.geometry.row_lanes();
  // The loop's second body would need scratch memory of its own for split rows.
  if (dims.empty() || (dims.size() == 1 && lanes == 1) || c.schedule.splits > 1) return false;
  const Dim& last = c.stage.problem.dims[dims.back()];
  const int batch = c.schedule.rows_per_thread * lanes;
  // Several single rows at once hide one another's latency, which a short inner loop would prevent.
  if (last.dynamic) return lanes > 1 || batch == 1;
  return last.size >= 4 * batch || (last.size >= 2 * batch && last.size % batch == 0);
}

void loop_by_dims(const RowContext& c, Expr first, Expr end, const TilesBody& body) {
  Builder& b = c.b;
  std::vector<int> outer_dims = c.geometry.tile_dims();
  const int last = outer_dims.back();
  outer_dims.pop_back();
  const int lanes = c.geometry.row_lanes();
  const int each = c.schedule.rows_per_thread;
  const Expr size = c.interface.size(b, last);
  const Expr across = ceil_div(size, lanes);

  const auto loop_along_last = [&](Expr outer, Expr from, Expr to) {
    const Point start = locate(c, outer_dims, 1, outer, b.truth(true));
    const auto tile_at = [&](Expr inner, bool is_whole) {
      Coordinate coordinate = make_coordinate(c, last, inner * lanes, lanes, true);
      if (is_whole) coordinate.count = {};
      return RowTile{(outer * across + inner).named("tile"), extended(start, coordinate)};
    };
    const bool all_whole = size.bounds().multiple % lanes == 0 &&
                           (each == 1 || size.bounds().multiple % (each * lanes) == 0);
    const Expr done = all_whole ? to : from + max(min(to, size / lanes) - from, 0) / each * each;
    b.loop(from, done, each, [&](Expr inner) {
      std::vector<RowTile> tiles;
      for (int k = 0; k < each; ++k) tiles.push_back(tile_at(inner + k, true));
      body(tiles);
    });
    if (!all_whole) b.loop(done, to, 1, [&](Expr inner) { body({tile_at(inner, false)}); });
  };
  if (outer_dims.empty()) return loop_along_last(c.index(0), first, end);
  const Expr outer_end = min((end - 1) / across + 1, count_points(c, outer_dims, 1));
  b.loop(first / across, outer_end, 1, [&](Expr outer) {
    const Expr before = outer.named("outer") * across;
    loop_along_last(outer, max(first - before, 0), min(end - before, across));
  });
}

}  // namespace

std::vector<RowTile> consecutive_tiles(const RowContext& c, Expr first, Expr count) {
  const int each = c.schedule.rows_per_thread;
  std::vector<RowTile> tiles;
  for (int k = 0; k < each; ++k) {
    Expr number = first + k;
    // Repeating the last row is cheaper than a branch at each access.
    if (k > 0 && count.bounds().multiple % each != 0) number = min(number, count - 1);
    tiles.push_back({number.named("tile"), locate(c, c.geometry.tile_dims(), c.geometry.row_lanes(),
                                                  number, c.b.truth(true))});
  }
  return tiles;
}

void loop_over_tiles(const RowContext& c, Expr first, Expr end, Expr count, const TilesBody& body) {
  const int each = c.schedule.rows_per_thread;
  const WriteCombining combining = find_write_combining(c.geometry);
  const auto batch = [&](Expr tile) { body(consecutive_tiles(c, tile, count)); };
  if (combining.parts == WriteCombining::Parts::none && has_inner_loop(c))
    return loop_by_dims(c, first, end, body);
  if (combining.parts != WriteCombining::Parts::tiles) return c.b.loop(first, end, each, batch);

  WriteCombiner combiner(c, combining, elements_before(c, first));
  c.b.loop(first, end, each, [&](Expr tile) {
    combiner.fill(elements_before(c, tile), elements_before(c, min(tile + each, count)),
                  [&] { batch(tile); });
  });
  combiner.close(elements_before(c, end));
}

}  // namespace warpfold::lowering
