#include "devices/cuda/version.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace warpfold::cuda {

std::string Version::text() const { return fmt::format("CUDA {}.{}", major, minor); }

std::optional<Version> version_after(std::string_view label, std::string_view text) {
  const std::size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  const char* end = text.data() + text.size();
  Version version;
  const auto [dot, error] = std::from_chars(text.data() + at + label.size(), end, version.major);
  if (error != std::errc() || dot == end || *dot != '.') return std::nullopt;
  if (std::from_chars(dot + 1, end, version.minor).ec != std::errc()) return std::nullopt;
  return version;
}

Version oldest_driver_for(std::string_view ptx) {
  // PTX 8.0 came with CUDA 12.0 and 9.0 with 13.0. The minor numbers run in step, except that CUDA
  // 12.6 brought no new PTX.
  const Version isa = version_after(".version ", ptx).value_or(Version());
  const int skipped = isa.major == 8 && isa.minor > 5 ? 1 : 0;
  return std::max(kOldestDriver, Version{isa.major + 4, isa.minor + skipped});
}

}  // namespace warpfold::cuda
