#include <thread>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "runtime/cache.hpp"
#include "runtime/rig.hpp"

namespace {
thread_local std::int64_t allocations = 0;
}

// The runtime takes all its memory this way.
#if __has_feature(thread_sanitizer)
// TSan has its own operator new, and calls this.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __sanitizer_malloc_hook(const volatile void*, std::size_t) { ++allocations; }
#else
void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(size, 1));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace warpfold::rig {
namespace {

using ::testing::ElementsAre;

class Launching : public BundleTest {
 protected:
  void add_generic(const std::string& op) {
    add(op, request_of({64, 5000}, {"m", "n"}), {.config = "keep=reload"});
  }
};

TEST_F(Launching, AGenericKernelServesEverySizeAndRank) {
  add_generic("softmax");
  const Bundle bundle = open();
  for (const Extents& shape :
       std::vector<Extents>{{1, 37}, {37, 1}, {1, 1}, {}, {9}, {3, 5, 130}, {300, 257}}) {
    EXPECT_EQ(Call("softmax", request_of(shape)).run(bundle), "") << format_shape(shape);
  }
}

// Axes in any order, with gaps, reversed, and at any address.
Layout scrambled(const Extents& shape, Random& random) {
  Layout layout = contiguous(DType::f32, shape);
  std::vector<std::size_t> order;
  for (std::size_t a = 0; a < shape.size(); ++a) order.push_back(a);
  random.shuffle(order);
  std::int64_t step = 1;
  for (const std::size_t a : order) {
    layout.strides[a] = random.below(4) == 0 ? -step : step;
    step *= shape[a] + static_cast<std::int64_t>(random.below(2));
  }
  layout.alignment = 4 << random.below(5);
  return layout;
}

TEST_F(Launching, AFallbackServesAnyLayoutOfFewerDims) {
  ProblemRequest any{.layouts = {{"x", {DType::f32, {5, 5, 5, 5, 5}, {2592, 432, 72, 12, 2}, 4}}},
                     .axes = Extents{3, 4},
                     .dynamic = {"m", "n"}};
  add("argmax", any, {.any_layout = true});
  any.layouts["y"] = any.layouts["x"];
  add("softmax", any, {.any_layout = true});
  const Bundle bundle = open();
  Random random(1);
  for (int draw = 0; draw < 60; ++draw) {
    Extents shape(1 + random.below(4));
    for (std::int64_t& size : shape) size = 1 + static_cast<std::int64_t>(random.below(5));
    const auto axis = static_cast<std::int64_t>(random.below(shape.size()));
    ProblemRequest request{.layouts = {{"x", scrambled(shape, random)}},
                           .axes = axis > 0 && draw % 3 == 0 ? Extents{0, axis} : Extents{axis}};
    if (draw % 2 == 0) request.layouts["y"] = scrambled(shape, random);
    Call call(draw % 2 == 0 ? "softmax" : "argmax", request);
    EXPECT_EQ(call.run(bundle), "") << draw;
    EXPECT_EQ(call.prepare(bundle)->match, WARPFOLD_DEFAULT);
  }
}

TEST_F(Launching, ElementwiseDimsMergeAcrossIndices) {
  const std::string file = folder / "twice.toml";
  write_file(file,
             "name = 'twice'\ninputs = ['x[m, n]']\noutputs = ['y[m, n]']\ncompute = ['y[m, n] = 2 "
             "* x[m, n]']");
  add(file, request_of({8, 48}, {"m"}));
  EXPECT_EQ(Call(file, request_of({5, 48})).run(open()), "");
  EXPECT_EQ(Call(file, request_of({1, 48})).run(open()), "");
  add(file, request_of({8, 100}, {"m", "n"}));
  EXPECT_EQ(Call(file, request_of({1, 77})).run(open()), "");
}

TEST_F(Launching, TakesOptionalInputsScalarsDimsMasksAndGraphs) {
  ProblemRequest bare = request_of({6, 40});
  bare.omitted = {"weight"};
  bare.scalars = {{"eps", 0.5}};
  ProblemRequest grouped = request_of({2, 12, 5, 3});
  grouped.dims = {{"g", 4}};
  const ProblemRequest graph{.layouts = {{"offsets", contiguous(DType::i32, {10})},
                                         {"x", contiguous(DType::bf16, {7, 16})}},
                             .dtype = DType::bf16,
                             .dtypes = {{"weight", DType::f32}},
                             .dims = {{"e", 30}}};
  ProblemRequest all = request_of({6, 40});
  all.axes.emplace();
  const std::vector<std::pair<std::string, ProblemRequest>> cases = {
      {"layer_norm", request_of({6, 40})},
      {"layer_norm", bare},
      {"group_norm", grouped},
      {"spmm", graph},
      {"masked_softmax", request_of({6, 40})},
      {"layer_norm_backward", request_of({6, 40})},
      {"sum", all}};
  for (const auto& [op, request] : cases) add(op, request);
  const Bundle bundle = open();
  for (const auto& [op, request] : cases) {
    Call call(op, request);
    EXPECT_EQ(call.run(bundle), "") << op;
    EXPECT_EQ(call.prepare(bundle)->match, WARPFOLD_EXACT) << op;
  }

  Call masked("masked_softmax", request_of({6, 40}));
  masked.tensors[1].dtype.code = kDLUInt;
  EXPECT_EQ(masked.run(bundle), "");
  Call sparse("spmm", graph);
  sparse.list.pop_back();
  EXPECT_EQ(sparse.prepare(bundle)->tensors[4]->dtype.code, kDLBfloat);
  Call ungrouped("group_norm", grouped);
  EXPECT_THAT([&] { bundle.prepare("group_norm", ungrouped.list); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "pass dims g=N"));
}

TEST_F(Launching, DescribesOperatorsAndOutputs) {
  add("rms_norm", request_of({6, 40}));
  add("argmax", request_of({6, 40}));
  const Bundle bundle = open();
  ASSERT_EQ(bundle.operators().size(), 2);
  const runtime::Operator& norm = *bundle.operators()[1];
  EXPECT_STREQ(norm.name, "rms_norm");
  ASSERT_EQ(norm.tensor_count, 3);
  EXPECT_THAT(*norm.tensors[1], ::testing::FieldsAre(::testing::StrEq("weight"), 0, 1));
  EXPECT_THAT(*norm.tensors[2], ::testing::FieldsAre(::testing::StrEq("y"), 1, 0));
  EXPECT_STREQ(norm.scalars[0]->name, "eps");
  EXPECT_THAT([&] { bundle.find("softmax"); },
              fails_as(WARPFOLD_NO_KERNEL, "it has argmax, rms_norm"));

  Call call("argmax", request_of({2, 3, 40}));
  const runtime::Plan plan = bundle.prepare("argmax", {call.list[0]});
  const DLTensor& y = *plan->tensors[1];
  EXPECT_THAT(Extents(y.shape, y.shape + y.ndim), ElementsAre(2, 3));
  EXPECT_THAT(y.dtype, ::testing::FieldsAre(kDLInt, 64, 1));
  call.launch(plan);
  EXPECT_EQ(call.mistake(), "");
}

TEST_F(Launching, EmptyTensorsNeedNoKernelButAnEmptyReductionDoes) {
  add_generic("sum");
  Call no_rows("sum", request_of({0, 8}));
  no_rows.tensors[0].data = no_rows.tensors[1].data = nullptr;
  EXPECT_NO_THROW(no_rows.launch(no_rows.prepare(open())));
  Call empty_rows("sum", request_of({8, 0}));
  EXPECT_THAT([&] { empty_rows.run(open()); }, fails_as(WARPFOLD_NO_KERNEL, "a size of 0"));
  add("sum", request_of({8, 0}));
  EXPECT_EQ(empty_rows.run(open()), "");
}

TEST_F(Launching, RefusesTensorsThatDoNotFitThePlan) {
  add("softmax", request_of({4, 64}));
  contents.kernels[0].plan.guard.tensors[0].alignment = 16;
  const Bundle bundle = open();
  Call call("softmax", request_of({4, 64}));
  const runtime::Plan plan = call.prepare(bundle);
  Extents other = {4, 63};
  Extents columns = {1, 4};
  const std::vector<std::pair<std::string, std::function<void(DLTensor&)>>> faults = {
      {"x has shape 4x63, but the plan is for 4x64", [&](DLTensor& x) { x.shape = other.data(); }},
      {"x has 1 axes", [](DLTensor& x) { x.ndim = 1; }},
      {"x has strides 1,4, but the plan is for 64,1",
       [&](DLTensor& x) { x.strides = columns.data(); }},
      {"x is i32, but the plan is for f32", [](DLTensor& x) { x.dtype.code = kDLInt; }},
      {"x has DLPack type code 5", [](DLTensor& x) { x.dtype.code = kDLComplex; }},
      {"x is not on the plan's device", [](DLTensor& x) { x.device.device_type = kDLCUDA; }},
      {"x is aligned to 4 bytes, but the plan needs 16", [](DLTensor& x) { x.byte_offset += 4; }},
      {"x has no data", [](DLTensor& x) { x.data = nullptr; }}};
  for (const auto& [message, spoil] : faults) {
    DLTensor x = call.tensors[0];
    spoil(x);
    EXPECT_THAT([&] { plan.launch({&x, call.list[1]}); }, fails_as(WARPFOLD_BAD_ARGUMENT, message));
  }
  EXPECT_THAT([&] { plan.launch({call.list[0]}); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "has 2 tensors, not 1"));
  EXPECT_THAT([&] { plan.launch({call.list[0], nullptr}); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "y is left out"));
  call.tensors[0].strides = nullptr;
  EXPECT_EQ(call.run(bundle), "");
}

TEST_F(Launching, RefusesCallsThatCannotBeRead) {
  add("cross_entropy", request_of({4, 64}));
  const Bundle bundle = open();
  Call call("cross_entropy", request_of({4, 64}));
  const auto refused = [](const std::string& text) {
    return fails_as(WARPFOLD_BAD_ARGUMENT, text);
  };
  EXPECT_THAT([&] { bundle.prepare("cross_entropy", {call.list[0]}); },
              refused("needs the input 'label'"));
  EXPECT_THAT([&] { bundle.prepare("cross_entropy", {nullptr, call.list[1]}); },
              refused("needs the input 'x'"));
  const runtime::Plan plan = call.prepare(bundle);
  EXPECT_EQ(warpfold_launch(nullptr, call.list.data(), 3, nullptr), WARPFOLD_BAD_ARGUMENT);
  EXPECT_STREQ(warpfold_last_error(), "plan is null");

  const std::array scalars = {0.5, 1.0};
  call.options.scalars = scalars.data();
  call.options.scalar_count = 1;
  EXPECT_THAT([&] { call.launch(plan); }, refused("ignore_index is an integer"));
  call.options.scalar_count = 2;
  EXPECT_THAT([&] { call.launch(plan); }, refused("has 1 scalars, not 2"));

  struct {
    runtime::LaunchOptions known;
    std::int64_t later = 0;
  } grown;
  grown.known.size = sizeof grown;
  EXPECT_NO_THROW(plan.launch(call.list, grown.known));
  grown.later = 1;
  EXPECT_THAT([&] { plan.launch(call.list, grown.known); }, refused("use a newer"));
  grown.known.size = 0;
  EXPECT_THAT([&] { plan.launch(call.list, grown.known); }, refused("set it to their sizeof"));

  call.tensors[1].device.device_type = kDLCUDA;
  EXPECT_THAT([&] { call.prepare(bundle); }, refused("x and label are on different devices"));
  call.tensors[0].device.device_type = kDLVulkan;
  EXPECT_THAT([&] { call.prepare(bundle); }, refused("device type 7"));
  call.tensors[0].device.device_type = kDLOpenCL;
  call.tensors[0].data = nullptr;
  EXPECT_THAT([&] { call.prepare(bundle); }, refused("must have its cl_mem"));
  call.tensors[0].ndim = -1;
  EXPECT_THAT([&] { call.prepare(bundle); }, refused("x has -1 axes"));
}

TEST_F(Launching, AnOutputMayBeItsInputOnlyWhereThePlanSaysSo) {
  add("softmax", request_of({4, 64}));
  Call call("softmax", request_of({4, 64}));
  const runtime::Plan plan = call.prepare(open());
  ASSERT_TRUE(plan.may_alias(1, 0));
  EXPECT_FALSE(plan.may_alias(0, 1));
  call.tensors[1].data = call.tensors[0].data;
  call.launch(plan);
  EXPECT_EQ(call.mistake(), "");
  call.tensors[1].byte_offset += 64;
  EXPECT_THAT([&] { call.launch(plan); }, fails_as(WARPFOLD_BAD_ARGUMENT, "but not a part of it"));

  call.tensors[1].byte_offset -= 64;
  contents.kernels[0].plan.aliases.clear();
  EXPECT_THAT([&] { call.run(open()); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "y overlaps x; this plan needs them apart"));
}

TEST_F(Launching, ScratchMemoryIsTheCallers) {
  add("sum", request_of({2, 50000}), {.config = "reduce=grid,splits=4"});
  Call call("sum", request_of({2, 50000}));
  const runtime::Plan plan = call.prepare(open());
  ASSERT_GT(plan->scratch_bytes, 0);
  call.launch(plan);
  EXPECT_EQ(call.mistake(), "");
  --call.options.scratch_bytes;
  EXPECT_THAT([&] { plan.launch(call.list, call.options); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "bytes of scratch memory"));
  ++call.options.scratch_bytes;
  call.options.scratch = call.tensors[0].data;
  EXPECT_THAT([&] { plan.launch(call.list, call.options); },
              fails_as(WARPFOLD_BAD_ARGUMENT, "x overlaps the scratch"));
}

TEST_F(Launching, UsesTheCallersPoolForLargeProblemsOnly) {
  add_generic("softmax");
  const Bundle bundle = open();
  for (const std::int64_t rows : {4, 4096}) {
    Call call("softmax", request_of({rows, 64}));
    int uses = 0;
    call.options.pool = &uses;
    call.options.parallel_for = [](void* pool, std::int64_t count,
                                   void (*body)(void*, std::int64_t, std::int64_t), void* work) {
      ++*static_cast<int*>(pool);
      body(work, count / 2, count);
      body(work, 0, count / 2);
    };
    EXPECT_EQ(call.run(bundle), "");
    EXPECT_EQ(uses, rows == 4 ? 0 : 1);
  }
}

TEST_F(Launching, AKnownCallAllocatesNothing) {
  add_generic("layer_norm");
  const Bundle bundle = open();
  const Call call("layer_norm", request_of({4, 64}));
  const std::int64_t at_first = allocations;
  const runtime::Plan first = bundle.prepare("layer_norm", call.list);
  const std::int64_t before = allocations;
  const runtime::Plan again = bundle.prepare("layer_norm", call.list);
  again.launch(call.list);
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, at_first);
  EXPECT_EQ(again.get(), first.get());
  EXPECT_EQ(call.mistake(), "");
}

TEST_F(Launching, CheckingIgnoredLabelsAllocatesNothing) {
  add("cross_entropy", request_of({4, 64}));
  const Call call("cross_entropy", request_of({4, 64}));
  const runtime::Plan plan = call.prepare(open());
  static_cast<std::int64_t*>(call.tensors[1].data)[call.tensors[1].byte_offset / 8] = -100;
  const std::int64_t before = allocations;
  plan.launch(call.list);
  EXPECT_EQ(allocations, before);
}

TEST_F(Launching, TheCacheForgetsStalePlansButNotThoseHeldOrInUse) {
  add_generic("sum");
  const Bundle bundle = open();
  Call stale("sum", request_of({3, 5}));
  const Call busy("sum", request_of({3, 7}));
  const runtime::Plan held = stale.prepare(bundle);
  const runtime::Plan kept = busy.prepare(bundle);
  Extents shape = {2, 2};
  const DLTensor x{nullptr, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()};
  for (std::size_t i = 0; i < 4 * PlanCache::kSets * PlanCache::kWays; ++i, ++shape[1]) {
    ASSERT_EQ(bundle.prepare("sum", {&x})->tensors[0]->shape[1], shape[1]);
    ASSERT_EQ(busy.prepare(bundle).get(), kept.get());
  }
  EXPECT_NE(stale.prepare(bundle).get(), held.get());
  stale.launch(held);
  EXPECT_EQ(stale.mistake(), "");
}

TEST_F(Launching, ThreadsShareABundle) {
  add_generic("softmax");
  add_generic("sum");
  const Bundle bundle = open();
  std::vector<std::jthread> threads;
  for (const char* op : {"softmax", "sum", "softmax", "sum"}) {
    threads.emplace_back([&, op] {
      for (std::int64_t n = 1; n < 400; n += 13)
        EXPECT_EQ(Call(op, request_of({30, n})).run(bundle), "");
    });
  }
}

}  // namespace
}  // namespace warpfold::rig
