#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// The result of compiling, checking and timing one candidate.
namespace warpfold {

// The statuses of the T4 results format.
enum class Status { correct, constraints, compile, runtime, correctness, timeout };

inline constexpr std::array<std::string_view, 6> kStatusNames = {
    "correct", "constraints", "compile", "runtime", "correctness", "timeout"};

constexpr std::string_view name(Status status) {
  return kStatusNames[static_cast<std::size_t>(status)];
}

// A failed candidate is reported as a value, never as an exception.
struct Outcome {
  Status status = Status::correct;
  std::string message;            // The cause, unless correct.
  std::optional<double> time_us;  // The median. Absent unless correct and timed on hardware.
  double spread_us = 0;           // Half the distance between the quartiles.
  int samples = 0;
};

// The hardware resources that a binary uses, as the maximum over its kernels. A field is absent if
// the toolchain does not report it.
struct Resources {
  std::optional<int> registers;
  std::optional<int> shared_bytes;
  std::optional<int> spill_bytes;
};

}  // namespace warpfold
