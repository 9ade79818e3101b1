#pragma once

#include <map>
#include <mutex>
#include <set>
#include <warpfold/warpfold.hpp>

#include "tuning/tune.hpp"

// Translates the tuner's progress into the public API's callbacks.
namespace warpfold {

// Only one callback runs at a time.
class TuneEvents {
 public:
  TuneEvents(const tuning::TuneOptions& options, const tuning::Setup& setup)
      : options_(options), setup_(setup) {}

  void note(std::string_view text);

  // There is a subject for each job. Both must outlive the listener.
  TuneListener listen(const std::vector<Job>& jobs, const std::vector<tuning::Subject>& subjects);

 private:
  void step(tuning::Step step, const KernelSpace* searched);
  void trial(tuning::Subject subject, const KernelSpace& space, const TuneProgress& now);

  const tuning::TuneOptions& options_;
  const tuning::Setup& setup_;
  std::mutex mutex_;
  std::set<std::size_t> begun_;
  std::map<const KernelSpace*, std::set<std::string>> varying_;
};

}  // namespace warpfold
