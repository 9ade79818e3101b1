// What kernels move, which problems their plans accept, and what their code is.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "backends/backend.hpp"
#include "base/files.hpp"
#include "devices/dispatch.hpp"
#include "devices/installed.hpp"
#include "emulator/emulator.hpp"
#include "ir/builder.hpp"
#include "lowering/emulated.hpp"
#include "toolkits/ptxas.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::ThrowsMessage;

TEST(Traffic, AKeptRowIsReadOnceAndAReloadedOneInEachSweep) {
  for (const auto& [config, reads] : {std::pair("keep=registers", 1),
                                      {"keep=shared", 1},
                                      {"keep=reload,unroll=2,passes=online", 2},
                                      {"keep=reload,unroll=2,passes=separate", 3}}) {
    const Emulated softmax("nvptx:sm_90", "softmax", {4096, 1024},
                           fmt::format("reduce=warp,vector=4,{}", config));
    softmax.run();
    EXPECT_EQ(softmax.emulator().traffic(*softmax.buffers[0]).bytes_read, reads * 4096 * 1024 * 4)
        << config;
  }
}

TEST(Traffic, EveryWidthOfF16SoftmaxReadsEachSectorOnceWithNoSpill) {
  const bool assembled = installed::has_ptxas("sm_90");
  for (std::int64_t width = 32; width <= 262144; width *= 2) {
    // As many rows as make 256 MiB, of which the first cluster's are run.
    Emulated softmax("nvptx:sm_90", "softmax", {(128 << 20) / width, width}, "",
                     {.dtype = DType::f16});
    softmax.emulator().choose_blocks({0});
    softmax.run();
    const Traffic read = softmax.emulator().traffic(*softmax.buffers[0]);
    const Traffic written = softmax.emulator().traffic(*softmax.buffers[1]);
    SCOPED_TRACE(softmax.program.title);
    EXPECT_GE(written.bytes_written, 2 * width);
    EXPECT_EQ(read.bytes_read, written.bytes_written);
    EXPECT_EQ(read.sectors_read * 32, read.bytes_read);
    EXPECT_EQ(written.sectors_written * 32, written.bytes_written);
    if (assembled) EXPECT_EQ(compile(softmax.program, softmax.rig.target).resources.spill_bytes, 0);
  }
  if (!assembled) GTEST_SKIP() << "there is no ptxas, so spills were not checked";
}

TEST(Traffic, AMisalignedRowStillMovesInWideLoads) {
  const Emulated softmax("nvptx:sm_90", "softmax", {8, 5003},
                         "reduce=block,vector=4,keep=registers");
  softmax.run();
  const Traffic read = softmax.emulator().traffic(*softmax.buffers[0]);
  EXPECT_EQ(read.bytes_read, 8 * 5003 * 4);
  EXPECT_LT(read.sectors_read * 32, read.bytes_read * 11 / 10);
}

TEST(Huge, TheLastRowOfMoreThan2To32ElementsIsReached) {
  constexpr std::int64_t kRows = (std::int64_t{1} << 27) + 3;
  for (const char* target : {"nvptx:sm_90", "rocm:gfx942"}) {
    Emulated sum(target, "sum", {kRows, 40}, "reduce=warp,rows=1,rows_per_thread=1,waves=0");
    const float seven = 7;
    sum.buffers[0]->write((kRows * 40 - 1) * 4, std::as_bytes(std::span(&seven, 1)));
    // An AMD grid has fewer than 2^32 threads, so there a block takes several rows in turn.
    const std::int64_t blocks = sum.program.plan.launches[0].blocks.evaluate(sum.problem);
    EXPECT_LE(blocks * sum.rig.target.warp, sum.rig.target.max_grid_threads);
    sum.emulator().choose_blocks({(kRows - 1) % blocks});
    sum.run();
    float total = 0;
    sum.buffers[1]->read((kRows - 1) * 4, std::as_writable_bytes(std::span(&total, 1)));
    EXPECT_EQ(total, seven) << target;
  }
}

TEST(Guard, RefusesWhatTheKernelDidNotAllowFor) {
  const ProblemRequest dynamic{.dynamic = {"m", "n"}};
  const Emulated kept("nvptx:sm_90", "softmax", {8, 100}, "reduce=warp,vector=4,keep=registers",
                      dynamic);
  const auto refusal = [&](const Extents& shape, const ProblemRequest& request) {
    return kept.program.plan.refusal(make_problem(kept.op, shape, request));
  };
  EXPECT_EQ(refusal({5000, 128}, dynamic), std::nullopt);
  EXPECT_THAT(refusal({8, 129}, dynamic), Optional(HasSubstr("outside the plan's 1..128")));
  EXPECT_THAT(refusal({1 << 25, 100}, dynamic), Optional(HasSubstr("too narrow")));
  ProblemRequest shifted = dynamic;
  shifted.layouts["x"] = {DType::f32, {8, 100}, {100, 1}, 4};
  EXPECT_THAT(refusal({8, 100}, shifted), Optional(HasSubstr("aligned to 16")));
  shifted.layouts["x"] = {DType::f32, {8, 100}, {104, 1}};
  EXPECT_THAT(refusal({8, 100}, shifted), Optional(HasSubstr("stride")));
}

TEST(Plan, NoRowsMeansNoLaunch) {
  const Emulated none("nvptx:sm_90", "softmax", {0, 100}, "");
  EXPECT_EQ(none.program.plan.launches[0].blocks.evaluate(none.problem), 0);
}

TEST(Verifier, NamesThePassAndTheFault) {
  const auto verify = [](const std::function<void(ir::Builder&)>& build) {
    return [build] {
      ir::Kernel kernel{.name = "k"};
      ir::Builder b(kernel);
      build(b);
      ir::verify(kernel, {}, "some_pass");
    };
  };
  const auto thread = [](ir::Builder& b) { return b.special(ir::Op::thread_id, DType::i32); };
  EXPECT_NO_THROW(verify([&](ir::Builder& b) { thread(b) + 1; })());
  EXPECT_THAT(verify([&](ir::Builder& b) { thread(b) + b.number(DType::f32, 1); }),
              ThrowsMessage<std::logic_error>("after some_pass, in k: wrong types for add"));
  EXPECT_THAT(verify([&](ir::Builder& b) {
                ir::Expr inner;
                b.when(thread(b) < 3, [&] { inner = thread(b) + 1; });
                inner + 2;
              }),
              ThrowsMessage<std::logic_error>(HasSubstr("out of scope")));
  EXPECT_THAT(verify([&](ir::Builder& b) {
                b.store(thread(b), {.shared = true,
                                    .array = b.add_shared(DType::f32, 4),
                                    .offset = thread(b).id,
                                    .alignment = 4});
              }),
              ThrowsMessage<std::logic_error>(HasSubstr("another type than its array")));
}

// After a deliberate change, raise kGeneratorVersion, run with WARPFOLD_ACCEPT=1, and read the
// diff.
TEST(Snapshots, AreAsReviewed) {
  struct Snapshot {
    const char* file;
    const char* target;
    const char* op;
    Extents shape;
    const char* config;
    Form form;
    ProblemRequest request;
  };
  const std::vector<Snapshot> snapshots = {
      {"softmax_subwarp.ir",
       "nvptx:sm_90",
       "softmax",
       {10, 7},
       "reduce=subwarp,group=4,rows=8,vector=1,keep=registers",
       Form::ir},
      {"max_cluster.ir",
       "nvptx:sm_90",
       "max",
       {2, 512},
       "reduce=cluster,group=64,splits=2,vector=4",
       Form::ir},
      {"column_sum_grid.ir",
       "rocm:gfx942",
       "sum",
       {64, 64},
       "vector_axis=kept,reduce=grid,group=2,splits=2,rows=32,vector=2",
       Form::ir,
       {.axes = Extents{0}}},
      {"rms_norm_cpu.ir",
       "cpu:avx2",
       "rms_norm",
       {4, 37},
       "vector=8,unroll=2,keep=reload",
       Form::ir},
      {"sum_warp.cu",
       "cuda:sm_90",
       "sum",
       {10, 256},
       "reduce=warp,group=32,rows=4,vector=4",
       Form::source},
      {"argmax_tree.cl",
       "opencl",
       "argmax",
       {8, 20},
       "reduce=subwarp,group=4,rows=8,combine=tree",
       Form::source}};
  for (const Snapshot& snapshot : snapshots) {
    const Operator op = make_operator(snapshot.op);
    const ScheduleSpace space(op, make_problem(op, snapshot.shape, snapshot.request),
                              find_target(snapshot.target));
    const Config config = space.parse(snapshot.config);
    ASSERT_EQ(space.refusal(config), std::nullopt);
    const std::string text = emit(lower(space, config), space.target(), snapshot.form);
    const auto path = std::filesystem::path(WARPFOLD_SNAPSHOTS) / snapshot.file;
    if (std::getenv("WARPFOLD_ACCEPT") != nullptr) write_file(path, text);
    EXPECT_EQ(text, read_file(path)) << snapshot.file;
  }
}

}  // namespace
}  // namespace warpfold::testing
