// against_copy OP SHAPE CONFIG: times one CPU schedule and a plain copy of as many bytes, in turns.

#include <fmt/core.h>

#include <vector>

#include "backends/backend.hpp"
#include "lowering/lower.hpp"
#include "measure/statistics.hpp"
#include "measure/timer.hpp"
#include "problem/text.hpp"

int main(int argc, char** argv) {
  using namespace warpfold;
  constexpr int kRounds = 15;
  if (argc != 4) {
    fmt::print(stderr, "usage: against_copy OP SHAPE CONFIG\n");
    return 2;
  }
  const Operator op = load_operator(argv[1]);
  ProblemRequest request;
  request.layouts[op.signature.tensors.front().name] =
      contiguous(DType::f32, parse_extents(argv[2], "SHAPE"));
  const Problem problem = warpfold::bind(op.signature, request);
  const ScheduleSpace space(op, problem, find_target("cpu"));
  const ir::Program program = lower(space, space.complete(argv[3]));
  const auto device = open_device(Api::cpu);
  const auto module = device->load(compile(program, space.target()));
  Timer timer(*device, op.signature, problem, Cache::cold);

  const std::int64_t bytes = problem.bytes();
  std::vector<double> kernel_us;
  std::vector<double> copy_us;
  for (int round = 0; round < kRounds; ++round) {
    kernel_us.push_back(timer.time(program.plan, *module, {}).time_us.value());
    copy_us.push_back(static_cast<double>(bytes) / 1e3 /
                      measure_copy_gbps(*device, bytes, Cache::cold).value());
  }
  const Outcome kernel = summarize(kernel_us);
  const Outcome copy = summarize(copy_us);
  fmt::print(
      "kernel {:.0f} +- {:.0f} us, copy {:.0f} +- {:.0f} us, on {} threads: {:.2f} times the "
      "copy\n",
      *kernel.time_us, kernel.spread_us, *copy.time_us, copy.spread_us, device->info().units,
      *kernel.time_us / *copy.time_us);
}
