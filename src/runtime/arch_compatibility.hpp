#pragma once

#include <compare>
#include <optional>

#include "runtime/contents.hpp"

// Decides whether a kernel that was compiled for one device can run on another, and how similar the
// two are.
namespace warpfold {

// How close a kernel's own device is to the present one. A smaller value is a closer match.
struct ArchCompatibility {
  // `timed_here` is the same model, with the same architecture and number of units.
  enum class Model { timed_here, same, other };
  Model model = Model::other;
  // How much older the kernel's architecture is. Only the order is meaningful.
  int generations = 0;

  auto operator<=>(const ArchCompatibility&) const = default;
};

// Nothing if `device` cannot run code for that architecture in any binary format.
std::optional<ArchCompatibility> compatibility(const BundleContents::Device& made_for,
                                               const DeviceInfo& device);

// A cubin loads only on its own architecture, while PTX loads on later ones too.
bool can_load(BinaryFormat format, const ArchCompatibility& compatibility);

}  // namespace warpfold
