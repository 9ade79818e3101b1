#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "base/error.hpp"
#include "schedule/spaces.hpp"

namespace warpfold {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

StageSpace make_space(const Operator& op, const Extents& shape,
                      std::string_view target = "nvptx:sm_90", ProblemRequest request = {}) {
  request.layouts[op.signature.tensors[0].name] = contiguous(request.dtype, shape);
  return {op, warpfold::bind(op.signature, request), find_target(target)};
}

Operator softmax_with(std::string_view table) {
  return parse_operator(fmt::format("{}[space]\n{}", load_operator("softmax").source, table),
                        "my.toml");
}

TEST(Config, RoundTrips) {
  const StageSpace space = make_space(load_operator("softmax"), {64, 300});
  for (ConfigId id = 0; id < space.configs().size(); id += 7) {
    const std::string text = format_values(space.knobs(), space.configs()[id]);
    EXPECT_EQ(space.find(parse_values(space.knobs(), text)), id);
    EXPECT_EQ(space.complete(text), space.configs()[id]);
  }
}

TEST(Config, EachKnobIsTheFieldOfItsName) {
  EXPECT_EQ(parse_schedule(""), Schedule{});
  EXPECT_EQ(parse_schedule("vector_axis=kept,vector=2,reduce=block,group=4,splits=5,rows=6,"
                           "rows_per_thread=7,combine=tree,passes=online,keep=reload,unroll=8,"
                           "stream=both,waves=9,prefetch=10"),
            (Schedule{.vector_axis = VectorAxis::kept,
                      .vector = 2,
                      .reduce = Reduce::block,
                      .group = 4,
                      .splits = 5,
                      .rows = 6,
                      .rows_per_thread = 7,
                      .combine = Combine::tree,
                      .passes = Passes::online,
                      .keep = Keep::reload,
                      .unroll = 8,
                      .stream = Streaming::both,
                      .waves = 9,
                      .prefetch = 10}));
  EXPECT_EQ(parse_schedule("preload=weights,passes=online"),
            (Schedule{.passes = Passes::online, .preload = Preload::weights}));
  EXPECT_EQ(parse_schedule("order=swapped,passes=online"),
            (Schedule{.passes = Passes::online, .order = Order::swapped}));
  EXPECT_EQ(schedule_knobs().size(), to_values({}).size());
}

TEST(Config, EachFaultIsNamed) {
  const StageSpace space = make_space(load_operator("softmax"), {64, 100000}, "nvptx:sm_80");
  for (const auto& [config, cause] : std::vector<std::pair<std::string, std::string>>{
           {"reduce=cluster", "reduce=cluster needs sm_90 or later; the target is sm_80"},
           {"reduse=warp", "unknown knob 'reduse'"},
           {"reduce=wrap", "it takes thread, subwarp, warp"},
           {"vector=0", "vector must be from 1"},
           {"vector=3", "power of two"},
           {"vector=8", "at most 16 bytes"},
           {"reduce=warp,group=16", "reduce=warp has group=32"},
           {"reduce=subwarp,group=32", "from 2 to 16"},
           {"group=1024,rows=2", "at most 1024 threads"},
           {"group=4,rows=3,combine=shuffle", "whole warps"},
           {"reduce=warp,splits=2", "the rest splits=1"},
           {"reduce=warp,keep=registers", "cannot hold so much"},
           {"reduce=block,keep=shared", "bytes of shared memory"},
           {"reduce=grid,keep=registers", "needs keep=reload"}}) {
    EXPECT_THAT([&] { space.complete(config); }, ThrowsMessage<InputError>(HasSubstr(cause)))
        << config;
  }
}

TEST(Space, ACpuThreadMaySumASlabOfWholeLines) {
  const auto has_slabs = [](const char* op, std::int64_t width) {
    const StageSpace space =
        make_space(load_operator(op), {4096, width}, "cpu:avx512", {.axes = Extents{0}});
    return std::ranges::any_of(space.schedules(), [](const Schedule& s) {
      return s.reduce == Reduce::grid && s.vector * s.rows_per_thread == 1024;
    });
  };
  EXPECT_TRUE(has_slabs("sum", 1024));
  EXPECT_FALSE(has_slabs("softmax", 1024));
  EXPECT_FALSE(has_slabs("sum", 1 << 16));
}

TEST(Config, AWastefulOneIsAllowedButNotTuned) {
  const StageSpace space = make_space(load_operator("sum"), {1000, 4});
  const KnobValues schedule = space.complete("reduce=block,group=1024");
  EXPECT_EQ(space.refusal(schedule), std::nullopt);
  EXPECT_EQ(space.find(schedule), std::nullopt);
}

TEST(Config, IdleThreadsAreNotTakenForLoadsInFlight) {
  EXPECT_EQ(make_space(load_operator("softmax"), {37, 37}).schedule("reduce=grid").splits, 2);
}

TEST(Space, EveryCombinationIsAConfigOrHasAReason) {
  for (const char* target : {"cpu:avx2", "nvptx:sm_90", "rocm:gfx942", "opencl"}) {
    const StageSpace space = make_space(load_operator("layer_norm"), {300, 1000}, target);
    std::int64_t left = 1;
    for (std::size_t k = 0; k < space.knobs().size(); ++k) left *= std::ssize(space.domain(k));
    for (const auto& [reason, count] : space.rejections()) left -= count;
    EXPECT_EQ(left, std::ssize(space.configs())) << target;
    for (const KnobValues& schedule : space.configs())
      ASSERT_EQ(space.refusal(schedule), std::nullopt);
  }
}

TEST(Space, TooLargeToListHasItsSizeEstimated) {
  const auto with_rows = [](int most) {
    std::string source =
        load_operator("sum").source + "\n[space]\nprefetch = [0, 2, 4, 8, 16, 32]\nrows = [";
    for (int rows = 1; rows <= most; ++rows) source += std::to_string(rows) + ",";
    return make_space(parse_operator(source + "]", "f"), {1 << 20, 1024}, "cpu:avx512");
  };
  // With so many rows, no rule tells these values apart.
  const StageSpace one = with_rows(1);
  const StageSpace many = with_rows(4096);
  ASSERT_TRUE(one.is_listed());
  ASSERT_FALSE(many.is_listed());
  EXPECT_NEAR(static_cast<double>(many.size()) / static_cast<double>(one.size()), 4096, 400);
  for (const KnobValues& schedule : many.configs()) ASSERT_EQ(many.refusal(schedule), std::nullopt);
  EXPECT_EQ(many.schedule("rows=4001").rows, 4001);
  EXPECT_EQ(many.configs(), with_rows(4096).configs());
}

TEST(Space, HoldsTheWholeFamily) {
  const StageSpace space = make_space(load_operator("softmax"), {4096, 1024});
  for (const char* name : {"reduce", "combine", "passes", "keep", "stream"}) {
    const std::size_t k = find_knob(space.knobs(), name);
    std::set<int> seen;
    for (const KnobValues& schedule : space.configs()) seen.insert(schedule[k]);
    EXPECT_EQ(seen.size(), space.knobs()[k].words.size()) << name;
  }
}

TEST(Default, ExistsForAnyProblemOnAnyTarget) {
  for (const Target& target : builtin_targets()) {
    for (const Extents& shape :
         {Extents{1, 1}, {0, 5}, {5, 0}, {1, 1 << 28}, {1 << 28, 2}, {37, 1001}}) {
      for (const std::int64_t axis : {0, 1}) {
        const StageSpace space =
            make_space(load_operator("softmax"), shape, target.spelling(), {.axes = Extents{axis}});
        EXPECT_EQ(space.refusal(space.configs().at(space.default_config())), std::nullopt);
        EXPECT_TRUE(space.is_listed());
      }
    }
  }
}

TEST(Default, FollowsTheShape) {
  const auto chosen = [](const char* op, const Extents& shape, const ProblemRequest& request = {}) {
    return make_space(load_operator(op), shape, "nvptx:sm_90", request).schedule("");
  };
  EXPECT_EQ(chosen("softmax", {1 << 20, 32}).reduce, Reduce::subwarp);
  EXPECT_EQ(chosen("softmax", {4096, 1024}).keep, Keep::registers);
  EXPECT_EQ(chosen("softmax", {4096, 1024}).vector, 4);
  EXPECT_EQ(chosen("softmax", {256, 262144}).reduce, Reduce::cluster);
  EXPECT_EQ(chosen("softmax", {4096, 1024}, {.dynamic = {"n"}}).keep, Keep::reload);
  EXPECT_EQ(chosen("sum", {1, 1 << 26}).reduce, Reduce::grid);
  EXPECT_EQ(make_space(load_operator("layer_norm"), {1024, 768}, "cpu:avx512").schedule("").keep,
            Keep::reload);
  EXPECT_EQ(chosen("sum", {4096, 1024}, {.axes = Extents{0}}).vector_axis, VectorAxis::kept);
}

// The figures are those of QuACK's softmax, which is tuned on an H100.
TEST(Default, RanksSchedulesThatWinOnAnH100NearTheTop) {
  for (const DType dtype : {DType::bf16, DType::f32}) {
    for (const auto& [width, group] : {std::pair(64, 8),
                                       {128, 16},
                                       {3072, 32},
                                       {6144, 64},
                                       {16384, 128},
                                       {32768, 256},
                                       {65536, 256},
                                       {262144, 256}}) {
      const int bytes = size_of(dtype);
      const int splits = std::max(1, width / (8192 * bytes));
      const Operator op = load_operator("softmax");
      const Layout x = contiguous(dtype, {(256 << 20) / bytes / width, width});
      const StageSpace space(op,
                             warpfold::bind(op.signature, {.layouts = {{"x", x}}, .dtype = dtype}),
                             find_target("nvptx:sm_90"));
      SCOPED_TRACE(space.stage().problem.label);
      EXPECT_EQ(space.schedule("").reduce == Reduce::cluster, splits > 1);
      const double theirs = space.cost(space.complete(
          fmt::format("group={},splits={},vector={},keep=registers", group, splits, 16 / bytes)));
      const auto ahead = std::ranges::count_if(
          space.configs(), [&](const KnobValues& each) { return space.cost(each) < theirs; });
      EXPECT_LT(ahead, space.size() / 100);
    }
  }
}

TEST(Declared, ListsAndConstraintsHold) {
  const StageSpace space = make_space(softmax_with(R"toml(
reduce = ["warp", "block"]
rows = [3, 1]
constraints = ["group * rows <= min(n, 4 * warp)", "reduce == 'warp' or not (keep != reload)"])toml"),
                                      {99, 1000});
  std::set<int> rows;
  for (const Schedule& s : space.schedules()) {
    EXPECT_TRUE(s.reduce == Reduce::warp || (s.reduce == Reduce::block && s.keep == Keep::reload));
    EXPECT_LE(s.group * s.rows, 128);
    rows.insert(s.rows);
  }
  EXPECT_EQ(rows, (std::set{1, 3}));
  EXPECT_THAT([&] { space.complete("reduce=thread"); },
              ThrowsMessage<InputError>(HasSubstr("limits reduce to warp, block")));
  EXPECT_THAT([&] { space.complete("group=256"); },
              ThrowsMessage<InputError>(HasSubstr("group * rows <= min")));
}

TEST(Declared, ConstraintsHaveTheIntegerOperators) {
  const StageSpace space = make_space(softmax_with(R"toml(
rows = [1, 2, 3, 4, 5, 6, 7, 8]
constraints = ["rows & rows - 1 == 0", "-rows // 3 < -1", "(1 << rows >> 2 | 1) ^ 1 != -6 % 70"])toml"),
                                      {99, 1000});
  std::set<int> rows;
  for (const Schedule& s : space.schedules()) rows.insert(s.rows);
  EXPECT_EQ(rows, std::set{4});
}

TEST(Declared, AListMeantForAGpuStillServesTheCpu) {
  EXPECT_EQ(make_space(softmax_with("reduce = ['subwarp', 'warp', 'block']"), {9, 100}, "cpu")
                .schedule("")
                .reduce,
            Reduce::warp);
}

TEST(Declared, FaultsHaveALineAndColumn) {
  for (const auto& [table, cause] : std::vector<std::pair<std::string, std::string>>{
           {"vectr = [1]", "my.toml:12:1: unknown knob 'vectr'"},
           {"keep = ['register']", "my.toml:12:10: keep cannot be 'register'"},
           {"constraints = ['rows < grp']", "my.toml:12:24: unknown knob 'grp'"},
           {"constraints = ['keep == cache']", "my.toml:12:25: keep cannot be 'cache'"},
           {"constraints = ['reduce < 2']", "my.toml:12:17: reduce is not a number"},
           {"constraints = ['exp(rows) < 2']", "my.toml:12:17: the functions of a constraint"}}) {
    EXPECT_THAT([&] { make_space(softmax_with(table), {9, 100}); },
                ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

TEST(Declared, AnEmptySpaceCountsItsReasons) {
  const StageSpace space = make_space(softmax_with("constraints = ['group > 5000']"), {9, 100});
  EXPECT_THAT([&] { space.default_config(); },
              ThrowsMessage<NoResult>(HasSubstr("constraint 'group > 5000' fails")));
}

TEST(Stages, HaveTheirOwnKnobs) {
  const auto with_table = [](std::string_view table) {
    const Operator op = parse_operator(
        fmt::format("{}[space]\n{}", load_operator("layer_norm_backward").source, table),
        "my.toml");
    return OperatorSpace(
        op, warpfold::bind(op.signature, {{{"x", contiguous(DType::f32, {512, 256})}}}),
        find_target("nvptx:sm_90"));
  };
  const OperatorSpace space = with_table("dweight.vector = [2]");
  ASSERT_EQ(space.stages().size(), 2);
  EXPECT_EQ(space.stage(1).row_outputs.size(), 2);
  const Config config = space.complete("vector=4,dweight.reduce=grid");
  EXPECT_EQ(std::tuple(to_schedule(config[0]).vector, to_schedule(config[1]).vector,
                       to_schedule(config[1]).reduce),
            std::tuple(4, 2, Reduce::grid));
  EXPECT_EQ(space.parse(space.format(config)), config);
  EXPECT_THAT([&] { space.complete("dw.vector=2"); },
              ThrowsMessage<InputError>(HasSubstr("there are dx, dweight")));
  EXPECT_THAT([&] { with_table("dw.vector = [2]"); },
              ThrowsMessage<InputError>(HasSubstr("my.toml:")));
}

TEST(Stage, OnlinePairsAreFoundByForm) {
  for (const auto& [name, separate, online] :
       {std::tuple("softmax", 3, 2), {"layer_norm", 3, 2}, {"rms_norm", 2, 2}, {"argmax", 1, 1}}) {
    const StageSpace space = make_space(load_operator(name), {4, 9});
    EXPECT_EQ(space.stage().separate.size(), separate) << name;
    EXPECT_EQ(space.stage().online.size(), online) << name;
  }
}

}  // namespace
}  // namespace warpfold
