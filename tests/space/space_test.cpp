// Spaces over knobs that no schedule family has.

#include <gmock/gmock.h>

#include "base/error.hpp"
#include "space/configs.hpp"
#include "space/declared.hpp"

namespace warpfold {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

SpaceDefinition tiles() {
  return {
      .subject = "the tiles",
      .knobs = {{.name = "width", .least = 1}, {"layout", {"rows", "columns"}}},
      .domains = {{1, 2, 4, 8}, {0, 1}},
      .rules = {{Rule::Kind::illegal, 0, "too wide", [](const auto& v) { return v[0] > 4; }},
                {Rule::Kind::no_effect, 1, "one column", [](const auto& v) { return v[0] == 1; }}}};
}

TEST(Space, ListsWhatTheRulesLeaveAndCountsTheRest) {
  const Space space(tiles());
  EXPECT_EQ(space.configs(), (std::vector<KnobValues>{{1, 0}, {2, 0}, {2, 1}, {4, 0}, {4, 1}}));
  EXPECT_THAT(space.rejections(),
              ElementsAre(std::pair("one column", 1), std::pair("too wide", 2)));
  EXPECT_EQ(space.refusal({8, 0}), "too wide");
  EXPECT_EQ(space.refusal({1, 1}), std::nullopt);
}

TEST(Space, DefaultsToTheFirstConfigOrTheCheapest) {
  SpaceDefinition definition = tiles();
  EXPECT_THAT(Space(definition).complete(""), ElementsAre(1, 0));
  definition.cost = [](const KnobValues& values) { return 10.0 - values[0] - values[1]; };
  EXPECT_THAT(Space(definition).complete(""), ElementsAre(4, 1));
  EXPECT_THAT(Space(definition).complete("width=3"), ElementsAre(3, 1));
  definition.fixed_default = {3, 0};
  EXPECT_THAT(Space(definition).complete(""), ElementsAre(3, 0));
  definition.fixed_default = {5, 0};
  EXPECT_THAT(Space(definition).complete(""), ElementsAre(4, 1));
}

TEST(Space, TakesConstraintsOverItsKnobsAndConstants) {
  SpaceDefinition definition = tiles();
  apply_declared_space({.constraints = {{.text = "n % width == 0 and layout == 'rows'"}}},
                       {{"n", 6}}, definition);
  EXPECT_EQ(Space(definition).configs(), (std::vector<KnobValues>{{1, 0}, {2, 0}}));
}

TEST(ConfigSpace, PrefixesTheKnobsOfAllStagesButTheMain) {
  SpaceDefinition second = tiles();
  second.stage = "sums";
  second.is_main = false;
  const ConfigSpace space({Space(tiles()), Space(second)});
  const Config config = space.complete("sums.width=4,layout=columns,width=2");
  EXPECT_EQ(space.format(config), "width=2,layout=columns,sums.width=4,sums.layout=rows");
  EXPECT_EQ(space.parse(space.format(config)), config);
  EXPECT_EQ(count_configs(space), 9);
  EXPECT_THAT([&] { space.complete("widht=2"); },
              ThrowsMessage<InputError>(HasSubstr("did you mean 'width'?")));
}

}  // namespace
}  // namespace warpfold
