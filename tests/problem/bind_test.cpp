#include <algorithm>
#include <array>
#include <set>

#include "base/numbers.hpp"
#include "problem/json.hpp"
#include "problem/support.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr int kM = 0;
constexpr int kN = 1;

// y[m, n] from x[m, n] and an optional weight[n], and a position[m] along n.
Signature norm() {
  return {.name = "norm",
          .indices = {"m", "n"},
          .tensors = {{"x", {kM, kN}},
                      {.name = "weight", .indices = {kN}, .fallback = 1},
                      {"y", {kM, kN}, true},
                      {"position", {kM}, true, DType::i64}},
          .scalars = {{"eps", 1e-5}, {"limit", 3, true}},
          .axis = kN,
          .reduced = only(kN)};
}

// y[i, k] from a[i, j] and b[j, k].
Signature product() {
  return {.name = "product",
          .indices = {"i", "j", "k"},
          .tensors = {{"a", {0, 1}}, {"b", {1, 2}}, {"y", {0, 2}, true}},
          .reduced = only(1)};
}

ProblemRequest request(const Extents& shape, std::optional<Extents> axes = {}) {
  return {.layouts = {{"x", contiguous(DType::f32, shape)}}, .axes = std::move(axes)};
}

template <typename Change>
Problem bound(const Change& change, const Extents& shape = {4, 6}) {
  ProblemRequest changed = request(shape);
  change(changed);
  return warpfold::bind(norm(), changed);
}

Problem plain(const Extents& shape, std::optional<Extents> axes = {}) {
  return warpfold::bind(norm(), request(shape, std::move(axes)));
}

std::string dims(const Problem& problem) {
  std::string text;
  for (const Dim& dim : problem.dims) {
    text += fmt::format("{}{}{} ", "mnk"[dim.index], dim.size, dim.dynamic ? "?" : "");
  }
  return text;
}

TEST(Bind, AMiddleAxisLeavesTwoKeptDims) {
  const Problem problem = plain({32, 1000, 49}, Extents{1});
  EXPECT_EQ(dims(problem), "m32 m49 n1000 ");
  EXPECT_THAT(problem.tensors[0].strides, ElementsAre(49000, 1, 49));
  EXPECT_THAT(problem.tensors[1].strides, ElementsAre(0, 0, 1));
  EXPECT_THAT(problem.tensors[2].layout.shape, ElementsAre(32, 1000, 49));
  EXPECT_THAT(problem.tensors[3].layout.shape, ElementsAre(32, 49));
  EXPECT_EQ(problem.label, "32x1000x49 f32 axis 1");
  EXPECT_EQ(problem.bytes(), 2 * 4 * 32 * 1000 * 49 + 4 * 1000 + 8 * 32 * 49);
}

TEST(Bind, NeighboursMergeAndOnesVanish) {
  EXPECT_EQ(dims(plain({2, 3, 1, 5, 7})), "m30 n7 ");
  EXPECT_EQ(dims(plain({2, 3, 5}, Extents{})), "n30 ");
  EXPECT_EQ(dims(plain({2, 3, 5}, Extents{2, 0})), "m3 n2 n5 ");
  EXPECT_EQ(dims(plain({2, 1, 5}, Extents{0, -1})), "n10 ");
  EXPECT_EQ(dims(plain({7, 1})), "m7 ");
  EXPECT_EQ(dims(plain({})), "");
  EXPECT_EQ(plain({0, 5}).extent(only(kM)), 0);
}

TEST(Bind, IndicesMergeOnlyWhenNothingTellsThemApart) {
  Signature map{
      .name = "map", .indices = {"m", "n"}, .tensors = {{"x", {kM, kN}}, {"y", {kM, kN}, true}}};
  EXPECT_EQ(dims(warpfold::bind(map, request({4, 6}))), "m24 ");
  map.counted = only(kN);
  EXPECT_EQ(dims(warpfold::bind(map, request({4, 6}))), "m4 n6 ");
}

TEST(Bind, ADynamicIndexKeepsItsDimAtSizeOne) {
  EXPECT_EQ(dims(bound([](auto& r) { r.dynamic = {"m"}; }, {1, 1, 6})), "m1? n6 ");
  EXPECT_EQ(dims(bound([](auto& r) { r.dynamic = {"m"}; }, {1, 5, 6})), "m5? n6 ");
}

TEST(Bind, EqualWorkHasOneKey) {
  const std::string key = plain({24, 7}).key();
  EXPECT_EQ(plain({2, 3, 4, 7}).key(), key);
  EXPECT_EQ(plain({1, 24, 7, 1}, Extents{-2}).key(), key);
  EXPECT_EQ(bound([](auto& r) { r.scalars["eps"] = 1; }, {24, 7}).key(), key);
  EXPECT_EQ(bound([](auto& r) { r.layouts["x"].alignment = 4096; }, {24, 7}).key(), key);
  EXPECT_EQ(bound([](auto& r) { r.layouts["x"].strides[0] = 999; }, {1, 24, 7}).key(), key);
}

TEST(Bind, OtherWorkHasAnotherKey) {
  const std::set keys = {plain({4, 6}).key(),
                         plain({6, 4}).key(),
                         plain({4, 6}, Extents{0}).key(),
                         bound([](auto& r) { r.dtype = DType::f16; }).key(),
                         bound([](auto& r) { r.dtypes["weight"] = DType::f16; }).key(),
                         bound([](auto& r) { r.omitted = {"weight"}; }).key(),
                         bound([](auto& r) { r.dynamic = {"m"}; }).key(),
                         bound([](auto& r) { r.layouts["x"].strides[0] = 8; }).key(),
                         bound([](auto& r) { r.layouts["x"].alignment = 4; }).key()};
  EXPECT_EQ(keys.size(), 9);
}

// The offset in each tensor of every point, with the points in C order within m, then n.
using Offsets = std::vector<std::array<std::int64_t, 4>>;

Offsets offsets_by_dims(const Problem& problem) {
  Extents sizes;
  for (const Dim& dim : problem.dims) sizes.push_back(dim.size);
  Offsets offsets(problem.extent(only(kM) | only(kN)));
  for (std::size_t point = 0; point < offsets.size(); ++point) {
    for (int t = 0; t < 4; ++t) {
      offsets[point][t] = offset_of({DType::f32, sizes, problem.tensors[t].strides}, point);
    }
  }
  return offsets;
}

Offsets offsets_by_axes(const Layout& x, const Extents& axes) {
  Offsets offsets(x.elements());
  for (std::int64_t position = 0; position < x.elements(); ++position) {
    std::array<std::int64_t, 2> value = {0, 0};
    std::array<std::int64_t, 2> extent = {1, 1};
    for (std::int64_t a = std::ssize(x.shape), rest = position; a-- > 0; rest /= x.shape[a]) {
      const auto index = std::ranges::count(axes, a);
      value[index] += rest % x.shape[a] * extent[index];
      extent[index] *= x.shape[a];
    }
    offsets[value[kM] * extent[kN] + value[kN]] = {offset_of(x, position), value[kN], position,
                                                   value[kM]};
  }
  return offsets;
}

TEST(Bind, DimsReachTheSameElementsAsAxesForAnyRankAxesAndStrides) {
  Random random(1);
  for (int draw = 0; draw < 2000; ++draw) {
    Extents shape(1 + random.below(5));
    Extents axes = {static_cast<std::int64_t>(random.below(shape.size()))};
    for (std::int64_t a = 0; a < std::ssize(shape); ++a) {
      shape[a] = 1 + random.below(3);
      if (a != axes[0] && random.below(3) == 0) axes.push_back(a);
    }
    ProblemRequest drawn = request(shape, axes);
    Layout& x = drawn.layouts["x"];
    if (random.below(4) == 0) random.shuffle(x.strides);
    for (std::int64_t& stride : x.strides) stride *= std::array{1, 1, 1, -1, 2, 0}[random.below(6)];
    const Problem problem = warpfold::bind(norm(), drawn);
    ASSERT_EQ(offsets_by_dims(problem), offsets_by_axes(x, axes)) << problem.label;
  }
}

TEST(Bind, AnOpenIndexIsSizedByDimsOrByATensor) {
  ProblemRequest open{.layouts = {{"a", contiguous(DType::f32, {2, 3})}}};
  EXPECT_REFUSED(warpfold::bind(product(), open), "index 'k' is unknown; pass --dims k=N");
  open.dims["k"] = 5;
  const Problem by_dims = warpfold::bind(product(), open);
  EXPECT_THAT(by_dims.tensors[2].layout.shape, ElementsAre(2, 5));
  open.layouts["b"] = contiguous(DType::f32, {3, 4});
  EXPECT_REFUSED(warpfold::bind(product(), open), "b has shape 3x4, but the other tensors need");
  open.dims.clear();
  open.layouts["b"] = contiguous(DType::f32, {3});
  EXPECT_REFUSED(warpfold::bind(product(), open), "b has shape 3, but product needs it to have 2");
  open.layouts["b"] = contiguous(DType::f32, {3, 5});
  EXPECT_EQ(warpfold::bind(product(), open).key(), by_dims.key());
}

TEST(Bind, ScalarsAndTypesFollowTheRequest) {
  const Problem problem = bound([](auto& r) {
    r.scalars["limit"] = -7;
    r.dtypes = {{"weight", DType::bf16}, {"position", DType::i32}};
  });
  EXPECT_THAT(problem.scalars, ElementsAre(1e-5, -7));
  EXPECT_EQ(problem.tensors[1].layout.dtype, DType::bf16);
  EXPECT_EQ(problem.tensors[3].layout.dtype, DType::i32);
}

TEST(Bind, BadShapesAndAxes) {
  EXPECT_REFUSED(plain({4, -6}), "shape 4x-6 has a negative size");
  EXPECT_REFUSED(plain({1 << 21, 1 << 20}), "too many elements");
  EXPECT_REFUSED(plain(Extents(33, 1)), "33 axes; the limit is 32");
  EXPECT_REFUSED(plain({4, 6}, Extents{2}), "axis 2 is out of range for shape 4x6");
  EXPECT_REFUSED(plain({4, 6}, Extents{-3}), "axis -3 is out of range");
  EXPECT_REFUSED(plain({4, 6}, Extents{1, -1}), "axis 1 is named twice");

  Signature other = norm();
  other.searched = only(kN);
  EXPECT_REFUSED(warpfold::bind(other, request({4, 0})), "along an axis of size 0");
  other.axis.reset();
  EXPECT_REFUSED(warpfold::bind(other, request({4, 6}, Extents{0})), "norm declares no axis");
  EXPECT_REFUSED(warpfold::bind(other, request({2, 4, 6})), "takes x with 2 axes, and shape 2x4x6");
  other = {.name = "total", .indices = {"n"}, .tensors = {{"x", {0}}, {"y", {}, true}}, .axis = 0};
  EXPECT_REFUSED(warpfold::bind(other, request({4, 6})), "pass --axis all");
}

#define EXPECT_REQUEST_REFUSED(change, text) \
  EXPECT_REFUSED(bound([](ProblemRequest& r) { change; }), text)

TEST(Bind, BadRequests) {
  EXPECT_REQUEST_REFUSED(r.layouts.clear(), "norm needs the input 'x'");
  EXPECT_REQUEST_REFUSED(r.omitted.insert("x"), "norm needs the input 'x'");
  EXPECT_REQUEST_REFUSED(r.omitted.insert("z"), "unknown tensor 'z'");
  EXPECT_REQUEST_REFUSED(r.layouts["z"] = {},
                         "unknown tensor 'z'; norm has x, weight, y, position");
  EXPECT_REQUEST_REFUSED(r.dtypes["z"] = DType::f16, "unknown tensor 'z'");
  EXPECT_REQUEST_REFUSED(r.dtypes["position"] = DType::f32, "is f32, but norm declares it i64");
  EXPECT_REQUEST_REFUSED(r.layouts["weight"] = contiguous(DType::f32, {5}), "need it to be 6");
  EXPECT_REQUEST_REFUSED(r.layouts["x"].strides.pop_back(), "x has 2 axes but 1 strides");
  EXPECT_REQUEST_REFUSED(r.layouts["x"].strides[0] = INT64_MIN, "strides of x reach too far");
  EXPECT_REQUEST_REFUSED(r.layouts["x"].alignment = 2, "the alignment of x is 2");
  EXPECT_REQUEST_REFUSED(r.layouts["x"].alignment = 12, "a power of two");
  EXPECT_REQUEST_REFUSED(r.dynamic.insert("k"), "unknown index 'k'; norm has m, n");
  EXPECT_REQUEST_REFUSED(r.dims["m"] = -1, "m has a negative size");
  EXPECT_REQUEST_REFUSED(r.dims["m"] = 5, "--dims gives m=5, but the shape makes it 4");
  EXPECT_REQUEST_REFUSED(r.scalars["epsilon"] = 1, "unknown scalar 'epsilon'; norm has eps, limit");
  EXPECT_REQUEST_REFUSED(r.scalars["limit"] = 0.5, "limit is an integer in norm");
  EXPECT_REQUEST_REFUSED(r.scalars["limit"] = 0x1p53, "its magnitude must be below 2^53");
}

TEST(Bind, AnOutputWhoseElementsOverlapIsRefused) {
  const auto with_strides = [](const Extents& strides) {
    return bound([&](auto& r) { r.layouts["y"] = {DType::f32, {4, 6}, strides}; });
  };
  EXPECT_REFUSED(with_strides({0, 1}), "the output y has strides 0,1, so its elements may overlap");
  EXPECT_REFUSED(with_strides({5, 1}), "may overlap");
  EXPECT_THAT(with_strides({-1, 4}).tensors[2].strides, ElementsAre(-1, 4));
}

// For `plain({m, 6})` with m up to 100, on any row stride that x and y share.
Plan plan() {
  const Guard::Stride row{.parameter = 0};
  return {.parameters = {{Parameter::Kind::stride, 0, 0, DType::i32}},
          .scratch = {{.factors = {{0, 1}}, .multiplier = 4}, {.multiplier = 100}},
          .guard = {.sizes = {{kM, 1, 100}, {kN, 6, 6}},
                    .tensors = {{true, DType::f32, 16, {row, {1}}},
                                {true, DType::f32},
                                {true, DType::f32, 4, {row, {1}}},
                                {true, DType::i64}},
                    .most_elements = 500}};
}

TEST(Plan, CountsFollowTheProblem) {
  const Problem problem = plain({33, 6});
  CountFormula count{.factors = {{0, 4}, {1, 4}}, .per_block = 4, .multiplier = 3};
  EXPECT_EQ(count.evaluate(problem), 15);
  count.cap = 10;
  EXPECT_EQ(count.evaluate(problem), 10);
  EXPECT_EQ(plan().scratch_offset(problem, 1), 192);
  EXPECT_EQ(plan().scratch_bytes(problem), 320);
}

TEST(Plan, TheGuardRefusesEachKindOfMismatchAfterATripThroughJson) {
  const auto sent = Json::parse(Json(plan()).dump()).get<Plan>();
  const auto refusal = [&](const Problem& p) { return sent.refusal(Json(p).get<Problem>()); };
  const auto says = [](const char* text) { return Optional(HasSubstr(text)); };
  EXPECT_EQ(refusal(plain({83, 6})), std::nullopt);
  EXPECT_THAT(refusal(plain({84, 6})), says("offsets are too narrow"));
  EXPECT_THAT(refusal(plain({101, 6})), says("size 101 is outside the plan's 1..100"));
  EXPECT_THAT(refusal(plain({4, 6, 2}, Extents{1})), says("do not merge"));
  EXPECT_THAT(refusal(bound([](auto& r) { r.omitted = {"weight"}; })), says("1 must be given"));
  EXPECT_THAT(refusal(bound([](auto& r) { r.dtype = DType::f16; })), says("1 must be f32"));
  EXPECT_THAT(refusal(bound([](auto& r) { r.layouts["x"].alignment = 8; })), says("to 16 bytes"));
  EXPECT_THAT(refusal(bound([](auto& r) { r.layouts["x"].strides[0] = 8; })),
              says("tensor 2 has stride 6 where the plan needs 8"));
}

}  // namespace
}  // namespace warpfold
