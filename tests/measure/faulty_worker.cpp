// A worker for `sum` of 3x5, whose binaries are words that say how to misbehave. It cannot open its
// device once the file named by its argument exists.

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "measure/host.hpp"
#include "measure/worker.hpp"

using namespace warpfold;
using namespace warpfold::testing;

int main(int /*argc*/, char** argv) {
  const std::filesystem::path marker = argv[1];
  const Problem problem = problem_of(load_operator("sum"), contiguous(DType::f32, {3, 5}));
  bool poisoned = false;
  const auto kernel = [&](const std::string& word, const Dispatch& launch) {
    if (word == "crash") std::raise(SIGKILL);
    if (word == "exit") _exit(7);
    if (word == "hang") write_file(marker.string() + ".pid", std::to_string(getpid()) + "\n");
    while (word == "hang") pause();
    if (word == "fatal") write_file(marker, "");
    poisoned = poisoned || word == "sticky" || word == "fatal";
    if (poisoned) throw DeviceError("an illegal address", true);
    if (word != "idle") reduce_rows(problem, sum_of)(launch);
  };
  const auto open = [&] {
    if (exists(marker)) fail("the device has fallen off the bus");
    auto device = std::make_unique<HostDevice>();
    device->loader = [&](const Binary& binary) {
      if (binary.bytes == "unloadable") throw DeviceError("a bad image");
      return std::make_unique<HostModule>(std::bind_front(kernel, binary.bytes),
                                          binary.bytes == "slow" ? 30 : 20);
    };
    return device;
  };
  serve_worker(open, Bounds::guard_bands);
}
