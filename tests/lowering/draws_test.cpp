#include "lowering/draws.hpp"

#include "lowering/fixture.hpp"

namespace warpfold::testing {
namespace {

using Draws = OnTarget;

TEST_P(Draws, AreRight) {
  const std::uint64_t first = std::stoull(fingerprint(GetParam()), nullptr, 16) % 1000 * 1000;
  for (std::uint64_t seed = first; seed < first + (is_slow() ? 20 : 120); ++seed) {
    EXPECT_EQ(check_draw(*rig, seed), "") << "seed " << seed;
  }
}

TEST_P(Draws, OfTheTiledAndNestedFamiliesAreRight) {
  const std::uint64_t first = std::stoull(fingerprint(GetParam()), nullptr, 16) % 1000 * 1000;
  for (std::uint64_t seed = first; seed < first + (is_slow() ? 5 : 40); ++seed) {
    EXPECT_EQ(check_family_draw(*rig, seed), "") << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(On, Draws, every_target(), target_name);

}  // namespace
}  // namespace warpfold::testing
