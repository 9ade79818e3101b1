#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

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

// The first to compile st.async, through which the blocks of a cluster join.
inline constexpr Version kOldestForClusters{12, 1};

// The "12.1" that follows the first `label` in the text.
std::optional<Version> version_after(std::string_view label, std::string_view text);

// The oldest supported driver that compiles this PTX.
Version oldest_driver_for(std::string_view ptx);

}  // namespace warpfold::cuda
