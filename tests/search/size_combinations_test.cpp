#include "search/model/size_combinations.hpp"

#include <gmock/gmock.h>

#include <array>
#include <functional>

namespace warpfold {
namespace {

using Logarithms = std::array<int, 5>;

// The combinations in a space of five sizes from 1 to 8, with a constraint on their logarithms.
std::vector<Logarithms> combinations_in(const std::function<bool(const Logarithms&)>& is_valid) {
  Eigen::MatrixXf all(1024, 5);
  Eigen::Index rows = 0;
  for (int i = 0; i < 1024; ++i) {
    const Logarithms row = {i % 4, i / 4 % 4, i / 16 % 4, i / 64 % 4, i / 256};
    if (is_valid(row)) std::ranges::copy(row, all.row(rows++).begin());
  }
  std::vector<Logarithms> found;
  for (const SizeCombination& each : combine_sizes(all.topRows(rows))) {
    std::ranges::copy(each.exponents, found.emplace_back().begin());
  }
  return found;
}

TEST(SizeCombinations, AreAThreadsTileWhereThreadsDivideABlocksTile) {
  EXPECT_THAT(combinations_in([](const Logarithms& s) { return s[0] >= s[2] && s[3] >= s[1]; }),
              ::testing::UnorderedElementsAreArray<Logarithms>({{1, 0, -1, 0, 0},
                                                                {0, -1, 0, 1, 0},
                                                                {1, -1, -1, 1, 0},
                                                                {1, 0, 0, 1, 0},
                                                                {0, 1, 1, 0, 0}}));
}

TEST(SizeCombinations, AreAProductWhereItIsLimitedOrFixed) {
  const std::vector<Logarithms> product = {{0, 1, 0, 0, 1}};
  EXPECT_EQ(combinations_in([](const Logarithms& s) { return s[1] + s[4] <= 3; }), product);
  EXPECT_EQ(combinations_in([](const Logarithms& s) { return s[1] + s[4] == 3; }), product);
}

TEST(SizeCombinations, AreNoneWithoutConstraints) {
  EXPECT_THAT(combinations_in([](const Logarithms&) { return true; }), ::testing::IsEmpty());
}

}  // namespace
}  // namespace warpfold
