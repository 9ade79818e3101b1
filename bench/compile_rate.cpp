// compile_rate TARGET OUTPUT JOBS COUNT: times the compiling of COUNT distinct schedules of a
// softmax, drawn at random from its whole space. OUTPUT is code_object, cubin or ptx. scripts/bench
// runs it.

#include <fmt/core.h>
#include <tbb/parallel_for.h>
#include <tbb/partitioner.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "problem/text.hpp"
#include "tuning/processes.hpp"

namespace warpfold {
namespace {

double seconds_to_compile(const std::string& target, const std::string& output, int jobs,
                          int count) {
  const Provider op = load_provider("softmax");
  ProblemRequest request;
  request.layouts["x"] = contiguous(DType::f32, parse_extents("4096x1024", "the shape"));
  const Machine machine = find_machine(target, "");
  const KernelSpace space(op, warpfold::bind(op->signature(), request), machine.target);
  std::vector<KnobValues> schedules = space.stages().front().configs();
  const int warm_up = 4 * jobs;
  if (jobs < 1 || count < 1 || warm_up + count > std::ssize(schedules)) {
    fail("JOBS and COUNT must be above 0, and the space has {} schedules", schedules.size());
  }
  std::mt19937 random(0);  // Each run times the same ones.
  std::ranges::shuffle(schedules, random);

  CompilerPool compilers(own_processes(machine, Runner::emulator, space.problem()).compiler, jobs);
  const auto compile_one = [&](int i) {
    const Config config = {schedules[i]};
    // A compiler process goes on to a cubin wherever it finds ptxas, so PTX is made on this thread.
    if (output == "ptx") {
      op->emit(space, config, Form::assembly);
      return;
    }
    const Compiled compiled = compilers.compile(space, config);
    const BinaryFormat wanted = output == "cubin" ? BinaryFormat::cubin : BinaryFormat::code_object;
    if (!compiled.candidate || compiled.candidate->binary.format != wanted) {
      fail("{} gave no {}. {}", space.format(config), output, compiled.failure.message);
    }
  };
  Seconds taken{};
  with_threads(jobs, [&] {
    tbb::parallel_for(count, count + warm_up, compile_one, tbb::simple_partitioner());
    const auto start = std::chrono::steady_clock::now();
    tbb::parallel_for(0, count, compile_one, tbb::simple_partitioner());
    taken = std::chrono::steady_clock::now() - start;
  });
  return taken.count();
}

}  // namespace
}  // namespace warpfold

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  warpfold::serve_if_asked(arguments);
  if (arguments.size() != 4) warpfold::fail("usage: compile_rate TARGET OUTPUT JOBS COUNT");
  const double seconds = warpfold::seconds_to_compile(
      arguments[0], arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]));
  fmt::print("{{\"seconds\": {}}}\n", seconds);
} catch (const std::exception& error) {
  fmt::print(stderr, "compile_rate: {}\n", error.what());
  return 2;
}
