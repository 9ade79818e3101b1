#pragma once

#include <compare>
#include <optional>

#include "runtime/contents.hpp"

namespace warpfold {

// How near the device that a kernel was made for is to the one at hand. Less is nearer.
struct ArchCompatibility {
  enum class Model { timed_here, same, other };  // The first has the same architecture and units.
  Model model = Model::other;
  int generations = 0;  // By which its architecture is older.

  auto operator<=>(const ArchCompatibility&) const = default;
};

// None if the device cannot run code of that architecture in any format.
std::optional<ArchCompatibility> compatibility(const BundleContents::Device& made_for,
                                               const DeviceInfo& device);

// A cubin is for its own architecture, while PTX is for later ones too.
bool can_load(BinaryFormat format, const ArchCompatibility& compatibility);

}  // namespace warpfold
