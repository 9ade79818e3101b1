// A worker for `sum` of 3x5, whose binaries start with a word that says how to misbehave. All but
// "right" and "slow" seem the fastest. It is a compiler too, which gives the word to some configs.
//
//     faulty_worker MARKER
//     faulty_worker MARKER WORD KNOB=VALUE
//
// While the file MARKER exists, the device is dead in the way that the file says. While
// MARKER.compiler does, the compiler is. While MARKER.noisy does, all times are long and scattered.
// A worker that finds MARKER.kill as it runs a kernel removes it and is killed.

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "kernels/messages.hpp"
#include "measure/host.hpp"
#include "measure/worker.hpp"

using namespace warpfold;
using namespace warpfold::testing;

namespace {

class FaultyModule final : public Module {
 public:
  FaultyModule(const Problem& problem, std::string marker, const std::string& binary)
      : problem_(problem), marker_(std::move(marker)), word_(binary.substr(0, binary.find(' '))) {
    if (word_ == "unloadable") throw DeviceError("a bad image");
    // "late-crash" passes its trial, and is "crash" whenever it is loaded again.
    const std::string seen = marker_ + "." + fingerprint(binary);
    if (word_.starts_with("late-") && std::filesystem::exists(seen)) word_ = word_.substr(5);
    if (word_.starts_with("late-")) write_file(seen, "");
  }

  void run(std::span<const Dispatch> launches) override {
    for (const Dispatch& launch : launches) run(launch);
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    run(launches.front());
    std::vector<double> times(samples);
    for (double& time : times) time = launch_us() * static_cast<double>(launches.size());
    return times;
  }

  Resources resources(const std::string& /*kernel*/) override { return {.registers = 40}; }

 private:
  void run(const Dispatch& launch) const {
    static bool poisoned = false;
    static bool spoilt = false;
    if (word_ == "crash" || std::filesystem::remove(marker_ + ".kill")) std::raise(SIGKILL);
    if (word_ == "exit") _exit(7);
    if (word_ == "hang") write_file(marker_ + ".pid", std::to_string(getpid()) + "\n");
    while (word_ == "hang") pause();
    if (word_.starts_with("dead-")) write_file(marker_, word_);
    poisoned = poisoned || word_ == "sticky" || word_ == "dead-gone" || word_ == "dead-frozen";
    if (poisoned) throw DeviceError("an illegal address", true);
    spoilt = spoilt || word_ == "spoils";
    if (spoilt || is_dead("dead-refusing")) throw DeviceError("out of resources");
    if (word_ != "idle" && !is_dead("dead-idle")) reduce_rows(problem_, sum_of)(launch);
    if (word_ == "overrun") view(launch, 1).set(3, 1);
    if (word_ == "scribble") view(launch, 0).set(2, 1234);
  }

  double launch_us() {
    static std::mt19937 random(
        std::filesystem::exists(marker_ + ".seed") ? std::stoi(read_file(marker_ + ".seed")) : 0);
    if (word_ == "zero" || is_dead("dead-clock")) return 0;
    if (word_ == "slips" && ++samples_ == 2) return 0;
    if (word_ == "negative") return -10;
    if (word_ == "instant") return 1e-9;
    if (word_ == "jitter") return std::normal_distribution(10.0, 0.3)(random);
    if (std::filesystem::exists(marker_ + ".noisy"))
      return std::lognormal_distribution(5.0, 0.5)(random);
    if (word_ == "wild") return std::lognormal_distribution(2.0, 0.5)(random);
    return word_ == "slow" ? 30 : word_ == "right" ? 20 : 10;
  }

  bool is_dead(std::string_view how) const {
    return std::filesystem::exists(marker_) && read_file(marker_) == how;
  }

  const Problem& problem_;
  const std::string marker_;
  std::string word_;
  int samples_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string& marker = arguments[0];
  const Problem problem = problem_of(load_operator("sum"), contiguous(DType::f32, {3, 5}));
  if (arguments.size() == 3) {
    serve([](const Json&) { return Json(); },
          [&](const Json& request) -> Json {
            const std::string config = request["config"];
            if (std::filesystem::exists(marker + ".compiler")) std::raise(SIGKILL);
            const bool is_chosen = config.find(arguments[2]) != std::string::npos;
            const Binary binary{.bytes = (is_chosen ? arguments[1] : "right") + " " + config};
            return Compiled{.candidate = Candidate{plan_for(problem), binary}, .code = config};
          });
  }
  const auto open = [&] {
    const std::string death = std::filesystem::exists(marker) ? read_file(marker) : "";
    if (death == "dead-gone") fail("the device has fallen off the bus");
    while (death == "dead-frozen") pause();
    auto device = std::make_unique<HostDevice>();
    device->figures.units = 1;
    device->loader = [&](const Binary& binary) {
      return std::make_unique<FaultyModule>(problem, marker, binary.bytes);
    };
    return device;
  };
  serve_worker(
      open, Bounds::guard_bands,
      [](const OperatorFile& file, const Problem& bound, std::uint64_t seed, GivenInputs given) {
        return make_formula_oracle(parse_operator(file.source, file.name), bound, seed,
                                   std::move(given));
      });
}
