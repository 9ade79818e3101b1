// Users' kernels in a bundle, and OpenCL kernels on the caller's own context and queue.

#include <gmock/gmock.h>
#include <unistd.h>

#include <warpfold/runtime.hpp>
#include <warpfold/warpfold.hpp>

#include "base/files.hpp"
#include "base/process.hpp"
#include "devices/installed.hpp"
#include "devices/opencl/queue.hpp"

namespace warpfold {
namespace {

auto refused_with(const char* words) {
  return testing::ThrowsMessage<std::exception>(testing::HasSubstr(words));
}

TEST(DeployedKernel, UpdatesItsTensorInPlaceAtItsOwnSize) {
  const auto folder =
      std::filesystem::temp_directory_path() / ("warpfold-deployed-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  write_file(folder / "k.c", "void scale(float* y, double by, long n) { while (n--) y[n] *= by; }");
  write_file(folder / "k.toml", R"(name = "scale"
inputs = ["y[n]"]
outputs = ["y[n]"]
scalars = { by = 3.0 }
kernel = { source = "k.c", entry = "scale", arguments = ["y", "by: f64", "n: i64"] })");
  const tuning::Setup setup{
      .cache = tuning::Cache::warm, .db = folder / "log.db", .command = kOwnProgram};
  EXPECT_EQ(tuning::tune({.op = folder / "k.toml", .shape = {4}}, {}, setup).reference,
            "the default config");
  EXPECT_THAT(tuning::export_bundle({folder / "bundle"}, setup).left_out, testing::IsEmpty());

  const runtime::Bundle bundle(folder / "bundle");
  std::vector<float> y = {1, 2, 3, 4, 5, 6}, other(4);
  std::int64_t size = 4;
  const DLTensor tensor{&y[1], {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size};
  const DLTensor apart{other.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size};
  const runtime::Plan plan = bundle.prepare("scale", {&tensor, &tensor});
  plan.launch({&tensor, &tensor});
  EXPECT_THAT(y, testing::ElementsAre(1, 6, 9, 12, 15, 6));
  const auto launch_apart = [&] { plan.launch({&tensor, &apart}); };
  EXPECT_THAT(launch_apart, refused_with("updates y in place"));
  size = 3;
  const auto prepare_shorter = [&] { bundle.prepare("scale", {&tensor, &tensor}); };
  EXPECT_THAT(prepare_shorter, refused_with("tune this problem"));
  std::filesystem::remove_all(folder);
}

TEST(DeployedKernel, LaunchesOnTheCallersOpenclQueue) {
  if (!installed::has_opencl_device()) GTEST_SKIP() << "no OpenCL device";
  const auto folder =
      std::filesystem::temp_directory_path() / ("warpfold-opencl-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  const tuning::Setup setup{.target = "opencl",
                            .cache = tuning::Cache::warm,
                            .db = folder / "log.db",
                            .command = kOwnProgram};
  tuning::Problem problem{.op = WARPFOLD_EXAMPLES "/row_sum.toml", .shape = {4, 48}};
  tuning::tune(problem, {.trials = 1}, setup);
  problem.generated = true;
  tuning::tune(problem, {.trials = 1}, setup);
  tuning::export_bundle({folder / "bundle"}, setup);

  opencl::CommandQueue queue(0);
  const opencl::Driver& cl = queue.driver;
  const auto buffer = [&](const std::vector<float>& values) {
    auto memory = opencl::own(
        cl.create_buffer(queue.context(), opencl::kReadWrite, 4 * values.size(), nullptr),
        cl.release_buffer);
    cl.write(queue.handle(), memory.get(), opencl::kBlocking, 0, 4 * values.size(), values.data(),
             0, nullptr, nullptr);
    return memory;
  };
  std::vector<float> rows;
  for (const float value : {1, 2, 3, 4, 5}) rows.insert(rows.end(), 48, value);
  const auto x = buffer(rows);
  const runtime::Bundle bundle(folder / "bundle");

  const auto sums = [&](const char* op, std::uint64_t skipped_rows, void* stream) {
    std::vector<float> got(4);
    const auto y = buffer(got);
    std::int64_t shape[] = {4, 48};
    const DLTensor in{x.get(), {kDLOpenCL, 0},       2, {kDLFloat, 32, 1}, shape,
                      nullptr, skipped_rows * 48 * 4};
    const DLTensor out{y.get(), {kDLOpenCL, 0}, 1, {kDLFloat, 32, 1}, shape};
    const runtime::Plan plan = bundle.prepare(op, {&in, &out});
    EXPECT_EQ(plan->match, WARPFOLD_EXACT);
    const auto scratch = buffer(std::vector<float>(plan->scratch_bytes / 4 + 1));
    runtime::LaunchOptions options;
    options.scratch = scratch.get();
    options.scratch_bytes = plan->scratch_bytes;
    options.stream = stream;
    plan.launch({&in, &out}, options);
    cl.read(queue.handle(), y.get(), opencl::kBlocking, 0, 16, got.data(), 0, nullptr, nullptr);
    return got;
  };
  using testing::ElementsAre;
  EXPECT_THAT(sums("row_sum", 0, queue.handle()), ElementsAre(48, 96, 144, 192));
  EXPECT_THAT(sums("row_sum_generated", 1, queue.handle()), ElementsAre(96, 144, 192, 240));
  EXPECT_THAT([&] { sums("row_sum", 1, queue.handle()); }, refused_with("pass a sub-buffer"));
  EXPECT_THAT([&] { sums("row_sum", 0, nullptr); }, refused_with("no default queue"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace warpfold
