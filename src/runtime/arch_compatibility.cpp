#include "runtime/arch_compatibility.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/models.hpp"

namespace warpfold {
namespace {

// An architecture's position in a sequence in which each one runs the code of those before it.
std::optional<int> generation(Api api, std::string_view arch) {
  if (api == Api::cpu) {
    constexpr std::array<std::string_view, 3> kLevels = {"sse2", "avx2", "avx512"};
    const auto* level = std::ranges::find(kLevels, arch);
    if (level != kLevels.end()) return static_cast<int>(level - kLevels.begin());
  } else if (api == Api::cuda && arch.starts_with("sm_")) {
    // An architecture with a suffix, such as sm_90a, is compatible only with itself.
    int number = 0;
    if (std::from_chars(arch.begin() + 3, arch.end(), number).ptr == arch.end()) return number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ArchCompatibility> compatibility(const BundleContents::Device& made_for,
                                               const DeviceInfo& device) {
  if (made_for.api != device.api) return std::nullopt;
  ArchCompatibility result;
  if (device.api == Api::opencl) {
    // OpenCL names no architecture, and code for one model may rely on its sub-groups and limits.
    const bool is_plain = made_for.arch.empty() && made_for.units == 0;
    if (!is_plain && made_for.model != device.model &&
        !mentions_model(device.model, made_for.model))
      return std::nullopt;
  } else if (made_for.arch != device.arch) {
    const auto theirs = generation(device.api, made_for.arch);
    const auto ours = generation(device.api, device.arch);
    if (!theirs || !ours || *theirs > *ours) return std::nullopt;
    result.generations = *ours - *theirs;
  }
  if (made_for.model == device.model && made_for.units == device.units && result.generations == 0) {
    result.model = ArchCompatibility::Model::timed_here;
  } else if (mentions_model(device.model, made_for.model) ||
             (made_for.units == device.units && may_be_renamed(made_for.model, device.model))) {
    result.model = ArchCompatibility::Model::same;
  }
  return result;
}

bool can_load(BinaryFormat format, const ArchCompatibility& compatibility) {
  return format != BinaryFormat::cubin || compatibility.generations == 0;
}

}  // namespace warpfold
