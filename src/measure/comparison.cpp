#include "measure/comparison.hpp"

#include <chrono>
#include <memory>

namespace warpfold {

std::vector<Outcome> run_comparison(Device& device, const Signature& signature,
                                    const Comparison& comparison) {
  Timer timer(device, signature, comparison.entries.front().fitted, comparison.cache);
  std::vector<std::unique_ptr<Module>> modules;
  std::vector<Timer::Kernel> kernels;
  for (const auto& [candidate, fitted] : comparison.entries) {
    modules.push_back(device.load(candidate.binary));
    kernels.push_back({&candidate.plan, modules.back().get(), &fitted});
  }
  // A kernel's first run is slow, and sets the length of its samples. So if there is time, the
  // first round only warms them up.
  const Seconds most(comparison.seconds);
  const auto start = std::chrono::steady_clock::now();
  std::vector<Outcome> first = timer.time_interleaved(kernels, Seconds(0));
  if (std::chrono::steady_clock::now() - start > most) return first;
  return timer.time_interleaved(kernels, most);
}

}  // namespace warpfold
