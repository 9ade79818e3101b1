#include "schedule/rowwise/definition.hpp"

#include <fmt/core.h>

#include "schedule/rowwise/cost_estimate.hpp"
#include "schedule/rowwise/features.hpp"
#include "schedule/rowwise/rules.hpp"
#include "space/declared.hpp"

namespace warpfold {
namespace {

// The fixed default of some targets: one thread per output, in the largest work-groups that divide
// the work.
Schedule serial_schedule(const StageProfile& profile) {
  constexpr int kLanes = 4;
  constexpr int kLargestGroup = 128;
  const Stage& stage = profile.stage;
  Schedule schedule{.vector_axis = VectorAxis::kept, .combine = Combine::tree};
  if (stage.has_row_vectors() && stage.problem.dims[stage.kept.back()].size % kLanes == 0 &&
      kLanes * profile.element_bytes <= profile.target.vector_bytes) {
    schedule.vector = kLanes;
  }
  if (stage.separate.size() > 1) schedule.keep = Keep::reload;
  const std::int64_t threads = Geometry{profile, schedule}.tiles();
  for (schedule.rows = kLargestGroup; threads % schedule.rows != 0;) --schedule.rows;
  return schedule;
}

std::map<std::string, double> constants_for_constraints(const StageProfile& profile) {
  const Stage& stage = profile.stage;
  std::map<std::string, double> constants = {{"warp", profile.target.warp}};
  for (int i = 0; const std::string& index : stage.op.signature.indices)
    constants[index] = static_cast<double>(stage.problem.extent(only(i++)));
  return constants;
}

}  // namespace

SpaceDefinition define_rowwise_space(const std::shared_ptr<const StageProfile>& profile) {
  const Stage& stage = profile->stage;
  const auto of_geometry = [&](auto function) {
    return [profile, function](const KnobValues& values) {
      return function(Geometry{*profile, to_schedule(values)});
    };
  };
  SpaceDefinition definition{
      .subject = fmt::format("{} {} on {}", stage.op.signature.name, stage.problem.label,
                             profile->target.spelling()),
      .knobs = schedule_knobs(),
      .domains = full_domains(*profile),
      .rules = family_rules(profile),
      .stage = stage.name,
      .is_main = stage.main,
      .cost = of_geometry(estimate_cost),
      .features = of_geometry([](const Geometry& g) { return find_features(g).named(); }),
      // A kernel that holds its row handles only rows up to that length, which defeats a symbolic
      // size.
      .is_poor_default = of_geometry(
          [](const Geometry& g) { return g.profile.dynamic_length && g.keep() != Keep::reload; })};
  if (profile->target.serial_default)
    definition.fixed_default = to_values(serial_schedule(*profile));
  apply_declared_space(stage.op.space, constants_for_constraints(*profile), definition);
  return definition;
}

}  // namespace warpfold
