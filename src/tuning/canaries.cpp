#include "tuning/canaries.hpp"

#include <algorithm>

#include "measure/worker.hpp"

namespace warpfold {

void Canaries::add(const Config& config, const Trial& trial) {
  constexpr std::size_t kMost = 3;
  const std::scoped_lock lock(mutex_);
  if (!trial.outcome.time_us || std::ranges::count(known_, trial.code, &Known::code) > 0) return;
  if (known_.size() == kMost) {
    known_.erase(std::ranges::max_element(known_.begin() + 1, known_.end(), {}, &Known::time_us));
  }
  known_.push_back({config, trial.code, *trial.outcome.time_us});
}

void Canaries::drop(const std::string& code) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(known_, [&](const Known& known) { return known.code == code; });
}

bool Canaries::empty() const {
  const std::scoped_lock lock(mutex_);
  return known_.empty();
}

std::vector<Candidate> Canaries::compile(CompilerPool& compilers, const KernelSpace& space) const {
  std::unique_lock lock(mutex_);
  const std::vector<Known> all = known_;
  lock.unlock();
  std::vector<Candidate> candidates;
  std::string failure;
  for (const Known& known : all) {
    Compiled compiled = compilers.compile(space, known.config);
    if (compiled.candidate) candidates.push_back(std::move(*compiled.candidate));
    failure = compiled.failure.message;
  }
  if (!all.empty() && candidates.empty()) {
    throw_device_lost("the compiler", "schedules that were right no longer compile: " + failure);
  }
  return candidates;
}

}  // namespace warpfold
