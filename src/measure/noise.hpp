#pragma once

#include <optional>
#include <string>

#include "base/outcome.hpp"

namespace warpfold {

// Tells whether a worker's timings are disturbed.
class Noise {
 public:
  // With fewer outcomes, or on the CPU in less time, there may be noise and yet no warning.
  static constexpr int kLeastOutcomes = 5;
  static constexpr double kLeastSeconds = 1.5;

  // Of the cores that this process may use, in seconds since some moment.
  struct Usage {
    double elapsed = 0;
    double foreign = 0;  // Neither idle nor this process's, as the mean over the cores.
  };
  static std::optional<Usage> read_usage();  // Absent where the system does not count it.

  void add(const Outcome& outcome);
  // A neighbour that takes a core all the time slows every sample alike, so no spread shows it.
  void add(const Usage& before, const Usage& after);

  std::string warning() const;  // Empty if there is none.

 private:
  int outcomes_ = 0;
  int scattered_ = 0;
  Usage open_;  // The part of a span that is counted so far.
  double seconds_ = 0;
  double crowded_seconds_ = 0;
};

}  // namespace warpfold
