#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "devices/dispatch.hpp"
#include "measure/host.hpp"
#include "measure/inputs.hpp"
#include "measure/statistics.hpp"
#include "measure/timer.hpp"

namespace warpfold::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

struct Bench {
  explicit Bench(const std::string& name, const Layout& x = contiguous(DType::f32, {20, 37}))
      : op(load_operator(name)), problem(problem_of(op, x)) {}

  Outcome check(const HostKernel& kernel) {
    HostModule module(kernel);
    return checker.check(plan_for(problem), module);
  }
  Outcome check_rows(const RowFunction& of) { return check(reduce_rows(problem, of)); }

  // A right sum, and then `more`.
  std::string fault_of(const HostKernel& more) {
    const Outcome outcome = check([&](const Dispatch& launch) {
      reduce_rows(problem, sum_of)(launch);
      more(launch);
    });
    EXPECT_EQ(outcome.status, Status::correctness);
    return outcome.message;
  }

  Operator op;
  Problem problem;
  Oracle data = make_formula_oracle(op, problem);
  HostDevice device;
  Scanner scanner{device};
  Checker checker{scanner, data};
};

double largest_from(double start, const std::vector<double>& row) {
  for (const double x : row) start = std::isnan(x) || x > start ? x : start;
  return start;
}

TEST(Checker, AcceptsRightKernelsAndRefusesWrongOnesInEveryType) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i32}) {
    Bench bench("max", contiguous(dtype, {20, 37}));
    const Outcome right = bench.check_rows([](auto& row) { return largest_from(row[0], row); });
    EXPECT_EQ(right.status, Status::correct) << name(dtype) << ": " << right.message;
    EXPECT_THAT(bench.check_rows([](auto& row) { return largest_from(0, row); }).message,
                StartsWith("y[2] is 0, but should be -"))
        << name(dtype);
  }
}

TEST(Checker, MeetsEveryKindOfRowEvenWithOneRow) {
  Bench bench("max", contiguous(DType::f32, {1, 37}));
  const auto skips_nan = [](const std::vector<double>& row) {
    return std::accumulate(row.begin(), row.end(), row[0],
                           [](double a, double b) { return std::fmax(a, b); });
  };
  EXPECT_THAT(bench.check_rows(skips_nan).message, HasSubstr("but should be nan (in round 6"));
  EXPECT_THAT(bench
                  .check_rows([](auto& row) {
                    return largest_from(std::numeric_limits<float>::lowest(), row);
                  })
                  .message,
              HasSubstr("but should be -inf"));
}

TEST(Checker, SeesOneElementDroppedFromALongRow) {
  Bench bench("sum", contiguous(DType::f32, {1, 700'000}));
  EXPECT_THAT(bench.check_rows([](auto& row) { return sum_of(row) - row[345'678]; }).message,
              HasSubstr("in round 2"));
}

TEST(Checker, SaysWhereItProvesNothing) {
  EXPECT_THAT(Bench("layer_norm").checker.unproved(), ElementsAre());
  const Operator op = load_operator("layer_norm");
  const Problem problem = problem_of(op, contiguous(DType::f32, {1, 4096}));
  GivenInputs given = {{0, Tensor(problem.tensors[0].layout)}};
  for (int i = 0; i < 4096; ++i) given[0].set(i, 7777.7 + 0.001 * (i % 2));
  HostDevice device;
  Scanner scanner(device);
  EXPECT_THAT(Checker(scanner, make_formula_oracle(op, problem, 0, given)).unproved(),
              ElementsAre("y"));
}

TEST(Checker, WantsTheFirstOfATie) {
  Bench bench("argmax");
  const auto position = [](bool last) {
    return [last](const std::vector<double>& row) {
      std::size_t best = 0;
      for (std::size_t i = 1; i < row.size() && !std::isnan(row[best]); ++i) {
        if (!(row[i] <= row[best]) || (last && row[i] == row[best])) best = i;
      }
      return static_cast<double>(best);
    };
  };
  EXPECT_EQ(bench.check_rows(position(false)).status, Status::correct);
  EXPECT_EQ(bench.check_rows(position(true)).status, Status::correctness);
}

TEST(Checker, NamesTheFirstWrongElement) {
  EXPECT_THAT(Bench("sum").fault_of([](const Dispatch& launch) {
    view(launch, 1).set(17, 1e6);
    view(launch, 1).set(14, 1e6);
  }),
              StartsWith("y[14] is 1000000, but should be from "));
}

TEST(Checker, DoesNotLeaveTheLastRightAnswerInPlace) {
  Bench bench("sum");
  ASSERT_EQ(bench.check_rows(sum_of).status, Status::correct);
  EXPECT_THAT(bench.check([](const Dispatch&) {}).message, StartsWith("y[0] was not written"));
}

TEST(Checker, SeesStrayWritesAndForgetsThemAfterwards) {
  Bench bench("sum");
  const auto writing = [&](int argument, std::int64_t offset) {
    return bench.fault_of([=](const Dispatch& launch) { view(launch, argument).set(offset, 77); });
  };
  EXPECT_EQ(writing(1, 21), "y was written 4 bytes past its end");
  EXPECT_EQ(writing(1, -1), "y was written 4 bytes before its start");
  EXPECT_EQ(writing(0, 20 * 37), "x was written 0 bytes past its end");
  EXPECT_EQ(writing(2, 16), "the scratch memory was written 0 bytes past its end");
  EXPECT_EQ(writing(0, 40), "the input x was changed, at offset 40");
  EXPECT_EQ(bench.check_rows(sum_of).status, Status::correct);
}

TEST(Checker, SpoilsResultsThatRestOnStrayOrUnwrittenMemory) {
  Bench bench("sum", {DType::f32, {20, 37}, {40, 1}});
  for (const auto& [argument, offset] : {std::pair(0, 37), {0, -1}, {2, 0}}) {
    EXPECT_THAT(bench.fault_of([&](const Dispatch& launch) {
      view(launch, 1).set(0, view(launch, 1).get(0) + view(launch, argument).get(offset));
    }),
                StartsWith("y[0] "));
  }
}

TEST(Checker, SeesWritesBetweenTheElementsOfAnOutput) {
  const Operator op = load_operator("sum");
  const Problem problem = warpfold::bind(
      op.signature,
      {.layouts = {{"x", contiguous(DType::f32, {20, 37})}, {"y", {DType::f32, {20}, {-2}}}}});
  const Oracle data = make_formula_oracle(op, problem);
  HostDevice device;
  Scanner scanner(device);
  Checker checker(scanner, data);
  HostModule right(reduce_rows(problem, sum_of));
  EXPECT_EQ(checker.check(plan_for(problem), right).message, "");
  HostModule wrong([&](const Dispatch& launch) {
    right.run({&launch, 1});
    view(launch, 1).set(-3, 0);
  });
  EXPECT_EQ(checker.check(plan_for(problem), wrong).message,
            "y was written between its elements, at offset -3");
}

TEST(Checker, PlacesViewsAtExactlyTheirAlignment) {
  for (const Extents& strides : {Extents{37, 1}, {-37, 1}, {1, -21}, {0, 1}, {1, 1}}) {
    for (const int alignment : {4, 8, 16, 32}) {
      Bench bench("sum", {DType::f32, {20, 37}, strides, alignment});
      const Outcome outcome = bench.check([&](const Dispatch& launch) {
        EXPECT_EQ(view(launch, 0).origin.offset % (2 * alignment), alignment);
        reduce_rows(bench.problem, sum_of)(launch);
      });
      EXPECT_EQ(outcome.message, "");
    }
  }
}

TEST(Checker, TurnsRefusalsAndDeviceErrorsIntoOutcomes) {
  Bench bench("sum");
  HostModule unused([](const Dispatch&) { FAIL(); });
  const Plan other = plan_for(problem_of(bench.op, contiguous(DType::f32, {20, 38})));
  EXPECT_EQ(bench.checker.check(other, unused).status, Status::constraints);
  EXPECT_EQ(bench.check([](const Dispatch&) { throw DeviceError("no"); }).status, Status::runtime);
  EXPECT_THROW(bench.check([](const Dispatch&) { throw DeviceError("no", true); }), DeviceError);
}

TEST(RunPlan, GivesTheOutputsAndHasExactBuffersOnRequest) {
  const Problem problem = problem_of(load_operator("sum"), contiguous(DType::f32, {2, 3}));
  std::vector<Tensor> tensors = {Tensor(problem.tensors[0].layout), {}};
  for (int i = 0; i < 6; ++i) tensors[0].set(i, i);
  HostDevice device;
  HostModule module([&](const Dispatch& launch) {
    EXPECT_THROW(view(launch, 0).get(6), DeviceError);
    reduce_rows(problem, sum_of)(launch);
  });
  tensors = run_plan(device, plan_for(problem), module, problem, tensors, Bounds::exact);
  EXPECT_EQ(tensors[1].at(0), 3);
  EXPECT_EQ(tensors[1].at(1), 12);
}

TEST(Dispatches, TypeTheirArgumentsAndSkipEmptyLaunches) {
  const Problem problem{
      .dims = {{0, 7}, {1, 0}}, .tensors = {{.strides = {-3, 1}}}, .scalars = {.5}};
  using enum Parameter::Kind;
  const Plan plan{.parameters = {{size, 0, 0, DType::i32},
                                 {stride, 0, 0, DType::i64},
                                 {scalar, 0, 0, DType::f32},
                                 {scratch, 1}},
                  .scratch = {{.multiplier = 10}, {}},
                  .launches = {{"empty", {{{1, 1}}}}, {"rows", {{{0, 2}}}}}};
  const std::vector<Dispatch> launches = make_dispatches(plan, problem, {}, {nullptr, 256});
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(launches[0].blocks, 4);
  EXPECT_EQ(std::get<std::int32_t>(launches[0].arguments[0]), 7);
  EXPECT_EQ(std::get<std::int64_t>(launches[0].arguments[1]), -3);
  EXPECT_EQ(std::get<float>(launches[0].arguments[2]), 0.5F);
  EXPECT_EQ(std::get<Pointer>(launches[0].arguments[3]).offset, 256 + 64);
}

TEST(Inputs, FollowTheSeedAndAreFiniteForTiming) {
  const Operator op = load_operator("layer_norm");
  const Problem problem = problem_of(op, contiguous(DType::f16, {40, 999}));
  const auto edges = [&](int seed) { return edge_inputs(op, problem, seed, 0); };
  EXPECT_EQ(edges(1)[0].storage, edges(1)[0].storage);
  EXPECT_NE(edges(1)[0].storage, edges(2)[0].storage);
  for (const Tensor& plain : {random_inputs(op.signature, problem, 1)[0], edges(1)[1]}) {
    for (std::int64_t i = 0; i < plain.layout.elements(); ++i) ASSERT_LE(std::abs(plain.at(i)), 4);
  }
}

Extents values_of(const Tensor& tensor) {
  Extents values;
  for (std::int64_t i = 0; i < tensor.layout.elements(); ++i) {
    values.push_back(static_cast<std::int64_t>(tensor.at(i)));
  }
  return values;
}

Problem sparse_problem(const Operator& op, std::int64_t rows, std::int64_t edges) {
  return warpfold::bind(op.signature, {.layouts = {{"offsets", contiguous(DType::i32, {rows + 1})}},
                                       .dims = {{"e", edges}, {"j", 9}, {"k", 2}}});
}

TEST(Inputs, OffsetsRiseToTheExtentAndTimedIndicesAreInRange) {
  const Operator op = load_operator("spmm");
  for (const auto [rows, edges] : {std::pair(0, 0), {1, 5}, {2, 1}, {4, 0}, {40, 400}}) {
    const Problem problem = sparse_problem(op, rows, edges);
    const std::vector<Tensor> timed = random_inputs(op.signature, problem, 1);
    EXPECT_THAT(values_of(timed[1]),
                ::testing::Each(::testing::AllOf(::testing::Ge(0), ::testing::Lt(9))));
    for (const Tensor& tensor : {timed[0], edge_inputs(op, problem, 1, 0)[0]}) {
      const Extents offsets = values_of(tensor);
      EXPECT_TRUE(std::ranges::is_sorted(offsets));
      EXPECT_EQ(offsets.front(), 0);
      EXPECT_EQ(offsets.back(), edges);
    }
  }
  Extents lengths = values_of(edge_inputs(op, sparse_problem(op, 40, 400), 1, 0)[0]);
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  EXPECT_GT(std::ranges::count(lengths, 0), 10);
  EXPECT_GT(std::ranges::max(lengths), 80);
}

TEST(Inputs, CheckedIndicesHoldTheIgnoredLabelAndSomeOutOfRange) {
  const Operator op = load_operator("cross_entropy");
  const Problem problem = warpfold::bind(
      op.signature,
      {.layouts = {{"x", contiguous(DType::f32, {20, 7})}}, .scalars = {{"ignore_index", 255}}});
  EXPECT_THAT(values_of(edge_inputs(op, problem, 1, 0)[1]),
              ::testing::IsSupersetOf({255, -1, 0, 6, 7}));
}

TEST(Timer, TimesOnTheGivenData) {
  Bench bench("sum");
  GivenInputs given = {{0, Tensor(bench.problem.tensors[0].layout)}};
  given[0].set(0, 77);
  std::set<double> seen;
  HostModule module([&](const Dispatch& launch) { seen.insert(view(launch, 0).get(0)); });
  Timer(bench.device, bench.op.signature, bench.problem, Cache::cold, given)
      .time(plan_for(bench.problem), module, {});
  EXPECT_EQ(seen, std::set{77.0});
}

TEST(Timer, RotatesBuffersPastTheCacheOnlyWhenCold) {
  Bench bench("sum");
  for (const Cache cache : {Cache::cold, Cache::warm}) {
    std::set<std::size_t> places;
    HostModule module([&](const Dispatch& launch) { places.insert(view(launch, 0).origin.offset); },
                      2);
    Timer timer(bench.device, bench.op.signature, bench.problem, cache);
    EXPECT_EQ(timer.time(plan_for(bench.problem), module, {}).time_us, 2);
    // 3 x 65536 bytes of cache, over 3040 to a run.
    EXPECT_EQ(places.size(), cache == Cache::cold ? 65 : 1);
  }
}

TEST(Timer, CapsTheRotationOnTheCpu) {
  constexpr std::int64_t kMiB = 1 << 20;
  DeviceInfo device{.units = 2, .cache_bytes = 480 * kMiB};
  EXPECT_EQ(count_buffer_sets(device, Cache::cold, 32 * kMiB, 32 * kMiB), 45);
  device.is_cpu = true;
  EXPECT_EQ(count_buffer_sets(device, Cache::cold, 32 * kMiB, 32 * kMiB), 3);
  EXPECT_EQ(count_buffer_sets(device, Cache::cold, 512 * kMiB, 512 * kMiB), 1);
  device.units = 64;
  EXPECT_EQ(count_buffer_sets(device, Cache::cold, 32 * kMiB, 32 * kMiB), 32);
}

TEST(Timer, SpendsLittleOnLosers) {
  Bench bench("sum");
  Timer timer(bench.device, bench.op.signature, bench.problem, Cache::warm);
  std::vector<int> samples;
  for (const double time_us : {210, 400, 2000}) {
    HostModule module([](const Dispatch&) {}, time_us);
    const Outcome outcome = timer.time(plan_for(bench.problem), module, 200);
    EXPECT_EQ(outcome.time_us, time_us);
    samples.push_back(outcome.samples);
  }
  EXPECT_THAT(samples, ElementsAre(17, 2, 1));
}

TEST(Timer, CountsACopysReadsAndWrites) {
  HostDevice device;
  EXPECT_DOUBLE_EQ(measure_copy_gbps(device, 6000, Cache::cold).value(), 2);
}

TEST(Statistics, GiveTheMedianAndDoNotBelieveImpossibleTimes) {
  const Outcome outcome = summarize({9, 1, 100, 5, 3});
  EXPECT_EQ(outcome.time_us, 5);
  EXPECT_EQ(outcome.spread_us, 3);
  for (const double time : {0.0, -1.0, std::nan("")}) {
    EXPECT_EQ(summarize({1, time, 1}).status, Status::runtime);
  }
}

}  // namespace
}  // namespace warpfold::testing
