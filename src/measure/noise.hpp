#pragma once

#include <optional>
#include <string>

#include "base/outcome.hpp"

// Detects disturbed timings, from the spread of the samples and from other programs' use of the
// CPU.
namespace warpfold {

// Collects the evidence over one problem's measurements.
class Noise {
 public:
  // Noise may go undetected until there are this many outcomes and, on a CPU, this many seconds.
  static constexpr int kLeastOutcomes = 5;
  static constexpr double kLeastSeconds = 1.5;

  // Cumulative use of the cores that this process may run on, in seconds. Only differences are
  // meaningful.
  struct Usage {
    double elapsed = 0;
    double foreign = 0;  // Time spent on other processes, averaged over the cores.
  };
  static std::optional<Usage> read_usage();  // Absent where the system does not count it.

  void add(const Outcome& outcome);
  // A process that hogs a core slows every sample alike, so it shows only here and not in the
  // spread.
  void add(const Usage& before, const Usage& after);

  std::string warning() const;  // Empty if there is none.

 private:
  int outcomes_ = 0;
  int scattered_ = 0;
  Usage open_;  // Usage is judged in spans of a minimum length. This is the unfinished one.
  double seconds_ = 0;
  double crowded_seconds_ = 0;
};

}  // namespace warpfold
