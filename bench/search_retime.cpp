// search_retime OP SHAPE DTYPE AXIS CONFIG...: times CPU schedules in turns, and prints each one's
// median in microseconds.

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
  constexpr int kFirstConfig = 5;
  if (argc <= kFirstConfig) {
    fmt::print(stderr, "usage: search_retime OP SHAPE DTYPE AXIS CONFIG...\n");
    return 2;
  }
  const Operator op = load_operator(argv[1]);
  ProblemRequest request{.dtype = parse_dtype(argv[3]),
                         .axes = Extents{parse_integer(argv[4], "AXIS")}};
  request.layouts[op.signature.tensors.front().name] =
      contiguous(request.dtype, parse_extents(argv[2], "SHAPE"));
  const Problem problem = warpfold::bind(op.signature, request);
  const ScheduleSpace space(op, problem, find_target("cpu"));
  const auto device = open_device(Api::cpu);
  Timer timer(*device, op.signature, problem, Cache::cold);

  struct Entry {
    Plan plan;
    std::unique_ptr<Module> module;
    std::vector<double> times_us;
  };
  std::vector<Entry> entries;
  for (int i = kFirstConfig; i < argc; ++i) {
    const ir::Program program = lower(space, space.complete(argv[i]));
    entries.push_back({program.plan, device->load(compile(program, space.target()))});
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Entry& entry : entries) {
      entry.times_us.push_back(timer.time(entry.plan, *entry.module, {}).time_us.value());
    }
  }
  for (const Entry& entry : entries) fmt::print("{}\n", summarize(entry.times_us).time_us.value());
}
