// What deployment costs: opening a bundle of 1,000 entries, choosing a kernel, and a tiny launch.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <warpfold/runtime.hpp>

#include "backends/backend.hpp"
#include "devices/code.hpp"
#include "kernels/task.hpp"
#include "lowering/lower.hpp"
#include "runtime/contents.hpp"

namespace {

using namespace warpfold;

constexpr int kEntries = 1000;

// Each entry has a kernel and a binary of its own. They are copies of one, padded to differ.
BundleContents make_contents() {
  const Operator op = load_operator("softmax");
  const Problem problem =
      bind(op.signature,
           {.layouts = {{"x", contiguous(DType::f32, {64, 4096})}}, .dynamic = {"m", "n"}});
  const ScheduleSpace space(op, problem, find_target("cpu"));
  const Config config = space.complete("keep=reload");
  const ir::Program program = lower(space, config);
  Binary binary = compile(program, space.target());
  const DeviceInfo host = open_platform(Api::cpu)->info(0);

  BundleContents contents{kGeneratorVersion,
                          {{Api::cpu, host.model, host.arch, host.units}},
                          {{op.signature, op.meaning()}}};
  for (std::int64_t i = 0; i < kEntries; ++i) {
    binary.bytes += '\0';
    contents.kernels.push_back({0, 0, space.format(config), program.plan, {binary}});
    contents.entries.push_back(
        {.kernel = contents.entries.size(), .sizes = {1 << i % 10, 16 + 16 * i}});
  }
  return contents;
}

// The median over some rounds, in nanoseconds for each call.
template <typename Work>
double time_ns(int calls, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::array<double, 11> rounds{};
  for (double& round : rounds) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) work(i);
    round = std::chrono::duration<double, std::nano>(Clock::now() - start).count() / calls;
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

void measure(const std::filesystem::path& path) {
  alignas(WARPFOLD_ALIGNMENT) std::array<float, 64> in{};
  alignas(WARPFOLD_ALIGNMENT) std::array<float, 64> out{};
  std::array<std::int64_t, 2> shape = {1, 64};
  std::array<std::int64_t, 2> strides = {64, 1};
  const DLTensor x{in.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data()};
  DLTensor y = x;
  y.data = out.data();
  const auto show = [](std::string_view what, double value, std::string_view unit) {
    fmt::print("{:<44}{:8.2f} {}\n", what, value, unit);
  };

  show("open and close", time_ns(1, [&](int) { const runtime::Bundle bundle(path); }) / 1e6, "ms");
  show("open, first choice with its load, and close",
       time_ns(1, [&](int) { runtime::Bundle(path).prepare("softmax", {&x, &y}); }) / 1e6, "ms");

  const runtime::Bundle bundle(path);
  const runtime::Operator& softmax = bundle.find("softmax");
  const runtime::Plan plan(softmax, {&x, &y});
  show("launch on 1x64", time_ns(20000, [&](int) { plan.launch({&x, &y}); }), "ns");
  const auto choose = [&](std::int64_t rows) {
    shape[0] = rows;
    const runtime::Plan chosen(softmax, {&x, &y});
  };
  show("choose and release, one shape seen before", time_ns(20000, [&](int) { choose(1); }), "ns");
  show("the same, among 1,000 shapes", time_ns(20000, [&](int i) { choose(1 + i % 1000); }), "ns");
  std::int64_t rows = 1000;
  show("choose for a new shape", time_ns(50, [&](int) { choose(++rows); }) / 1e3, "us");
}

}  // namespace

int main() try {
  const auto path =
      std::filesystem::temp_directory_path() / fmt::format("warpfold-{}.bundle", getpid());
  write_bundle(path, make_contents());
  fmt::print("a bundle of {} entries and {} bytes\n", kEntries, std::filesystem::file_size(path));
  measure(path);
  std::filesystem::remove(path);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
