#include "operator/value_range.hpp"

#include <fmt/format.h>

#include "problem/support.hpp"

namespace warpfold {
namespace {

struct Quantised {
  explicit Quantised(std::string_view formula, std::int64_t length = 64,
                     std::set<std::string> dynamic = {})
      : op(parse_operator(fmt::format("name = 'f'\ninputs = ['x[n]', 'q[n]: u8', 's[n]: i8', "
                                      "'word[n]: i32', 'zero[n]: u8 = 8']\n"
                                      "outputs = 'y[n]'\ncompute = 'y[n] = {}'",
                                      formula),
                          "f.toml")),
        problem(warpfold::bind(op.signature, {.layouts = {{"x", contiguous(DType::f32, {length})}},
                                              .omitted = {"zero"},
                                              .dynamic = std::move(dynamic)})) {}

  std::optional<ValueRange> range() const { return value_range(op, problem, op.outputs[0].value); }

  // Whether any operation is done in i64.
  bool is_wide() const {
    const std::vector<NodeType> types = infer_types(op, problem);
    return std::ranges::any_of(op.nodes, [&](const Node& node) {
      return !node.operands.empty() && types[&node - op.nodes.data()].operands == DType::i64;
    });
  }

  Operator op;
  Problem problem;
};

TEST(ValueRanges, FollowFromTypesAndExtents) {
  const std::pair<const char*, ValueRange> cases[] = {
      {"(q[n] & 15) - 8", {-8, 7}},
      {"q[n] - zero[n]", {-8, 247}},
      {"s[n] >> 4", {-8, 7}},
      {"word[n] >> 4 * (n % 8) & 15", {0, 15}},
      {"s[n] // 3", {-43, 42}},
      {"s[n] % -4", {-3, 0}},
      {"q[n] << 4 | q[n]", {0, 4095}},
      {"s[n] ^ q[n]", {-256, 255}},
      {"abs(s[n])", {0, 128}},
      {"n - size(n)", {-64, -1}},
      {"cast(x[n], i8)", {-128, 127}},
      {"select(x[n] < 0, s[n], 300)", {-128, 300}},
      {"max(n: q[n])", {0, 255}},
      {"sum(n: s[n] * s[n])", {-64 * 127 * 128, 64 * 128 * 128}},
      {"cast(word[n] + 1, i32)", ValueRange::of(DType::i32)}};
  for (const auto& [formula, range] : cases)
    EXPECT_EQ(Quantised(formula).range(), range) << formula;
  EXPECT_EQ(Quantised("q[n] * 0.5").range(), std::nullopt);
  // A row may then be empty.
  EXPECT_EQ(Quantised("max(n: q[n])", 64, {"n"}).range(), ValueRange::of(DType::i32));
}

TEST(ValueRanges, KeepUnpackedWeightsInI32) {
  EXPECT_FALSE(Quantised("sum(n: x[n] * ((q[n] >> 4 & 15) - 8))").is_wide());
  EXPECT_FALSE(Quantised("sum(n: x[n] * ((q[n] & 15) - 8))", 64, {"n"}).is_wide());
  EXPECT_FALSE(Quantised("x[n] * (word[n] >> 4 * (n % 8) & 15)").is_wide());
}

TEST(ValueRanges, KeepASumInI32OnlyWhileItCannotOverflow) {
  constexpr const char* kDot = "x[n] * sum(n: s[n] * s[n])";
  EXPECT_FALSE(Quantised(kDot, 131071).is_wide());
  EXPECT_TRUE(Quantised(kDot, 131072).is_wide());
  EXPECT_TRUE(Quantised(kDot, 64, {"n"}).is_wide());
}

}  // namespace
}  // namespace warpfold
