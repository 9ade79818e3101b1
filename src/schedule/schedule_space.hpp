#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "schedule/nested/geometry.hpp"
#include "schedule/rowwise/geometry.hpp"
#include "schedule/scan/geometry.hpp"
#include "schedule/tiled/geometry.hpp"
#include "schedule/transpose/geometry.hpp"
#include "space/config_space.hpp"

// The entry point of this folder: the search space of an operator's generated kernels.
namespace warpfold {

// A stage with its schedule, in whichever family that belongs to.
using ScheduledStage =
    std::variant<Geometry, TiledGeometry, TransposeGeometry, NestedGeometry, ScanGeometry>;

// An operator cut into stages, and the schedules of each on one target. A stage that a family other
// than the row-wise one suits has a first knob, `family`, that chooses among them.
class ScheduleSpace : public ConfigSpace {
 public:
  // Throws InputError for a bad [space] table.
  ScheduleSpace(const Operator& op, const Problem& problem, const Target& target);

  const Stage& stage(std::size_t number) const;
  const Target& target() const;

  // The result refers to this space.
  ScheduledStage decode(std::size_t stage, const KnobValues& values) const;

 private:
  class Families;
  using AllFamilies = std::vector<std::shared_ptr<const Families>>;

  explicit ScheduleSpace(AllFamilies families);

  AllFamilies families_;
};

}  // namespace warpfold
