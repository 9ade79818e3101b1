#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <warpfold/warpfold.hpp>

#include "tuning/tune.hpp"
#include "tuning/workload/budget_watch.hpp"

// Translates the tuner's progress into the public API's callbacks.
namespace warpfold {

// Only one callback runs at a time.
class TuneEvents {
 public:
  TuneEvents(const tuning::TuneOptions& options, const tuning::Setup& setup);

  void note(std::string_view text);
  void phase(std::string_view text, bool is_required);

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
  std::optional<BudgetWatch> watch_;  // Last, since its thread calls `note`.
};

}  // namespace warpfold
