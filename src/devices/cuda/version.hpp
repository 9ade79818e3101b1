#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

// CUDA version numbers, and the versions that warpfold's kernels need.
namespace warpfold::cuda {

// A release of CUDA: a toolkit's, or the latest that a driver supports.
struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;
  std::string text() const;  // "CUDA 12.1"
};

// It came with the driver of release 525.
inline constexpr Version kOldestDriver{12, 0};

// The first version with st.async, by which a cluster's blocks exchange partial results.
inline constexpr Version kOldestForClusters{12, 1};

// Parses the version, such as "12.1", that follows the first `label` in the text.
std::optional<Version> version_after(std::string_view label, std::string_view text);

// The oldest supported driver that compiles this PTX.
Version oldest_driver_for(std::string_view ptx);

}  // namespace warpfold::cuda
