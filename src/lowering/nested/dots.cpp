// Emits the inner reductions of a nested stage, for a tile of rows and positions.

#include <algorithm>

#include "lowering/lanes.hpp"
#include "lowering/nested/context.hpp"

namespace warpfold::lowering {

Partials emit_dots(const NestedContext& c, const Accumulators& dots,
                   const std::vector<Point>& positions, const StepRange& range, Expr member,
                   const std::function<void(Expr)>& visit) {
  constexpr std::int64_t kMostUnrolledVectors = 8;
  const bool gpu = c.target.is_gpu();
  const int vector = positions[0].lanes > 1 ? 1 : c.schedule.vector;
  const int group = c.schedule.group;
  Partials identity;
  for (std::size_t k = 0; k < c.rows.size() * positions.size(); ++k) {
    for (const auto& dot : dots) identity.push_back(identity_of(*dot, gpu ? 1 : c.schedule.vector));
  }

  const auto absorb = [&](Partials state, Expr number, bool guarded) {
    Point inner = locate(c, c.profile.inner, vector, number,
                         guarded && gpu ? number < range.end : c.b.truth(true));
    if (!guarded) inner.count = {};
    const Expr mask = lane_mask(c, inner);
    for (std::size_t k = 0; k < state.size() / dots.size(); ++k) {
      // The side with fewer values stays in registers.
      const bool rows_fastest = c.rows.size() <= positions.size();
      const std::size_t row = rows_fastest ? k % c.rows.size() : k / positions.size();
      const std::size_t position = rows_fastest ? k / c.rows.size() : k % positions.size();
      Values values(c, extended(extended(c.rows[row], positions[position]), inner));
      for (std::size_t d = 0; d < dots.size(); ++d) {
        Partial& partial = state[(row * positions.size() + position) * dots.size() + d];
        const Term whole = make_term(*partial.of, values, mask, {});
        for (const Term& term : gpu ? split_lanes(whole, vector) : std::vector{whole})
          partial.state = partial.of->absorb(partial.state, {term}, false);
      }
    }
    return state;
  };

  // Without a loop, what the rows load stays in a GPU's registers for the whole sweep.
  if (gpu && range.most <= kMostUnrolledVectors * group) {
    Partials state = identity;
    for (std::int64_t first = 0; first < range.most; first += group)
      state =
          absorb(std::move(state), member + first, !(range.ragged.bounds().least >= first + group));
    return state;
  }
  const int unroll =
      gpu ? 1 : std::clamp(kFullAlignment / (vector * c.profile.element_bytes), 1, 4);
  const int run = std::max(kLongestDotChain / (gpu ? vector : unroll), 1);
  return reduce_steps(c.b, identity, range, {std::int64_t{unroll} * group, group, run},
                      [&](Partials state, Expr first, bool guarded) {
                        for (int k = 0; k < (guarded ? 1 : unroll); ++k) {
                          if (visit && (k == 0 || positions[0].lanes > 1)) visit(first + k);
                          state = absorb(std::move(state), first + member + k, guarded);
                        }
                        return state;
                      });
}

}  // namespace warpfold::lowering
