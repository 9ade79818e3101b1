#include "schedule/rowwise/definition.hpp"

#include "schedule/rowwise/cost_estimate.hpp"
#include "schedule/rowwise/features.hpp"
#include "schedule/rowwise/rules.hpp"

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

}  // namespace

SpaceDefinition define_rowwise_space(const std::shared_ptr<const StageProfile>& profile) {
  SpaceBuilder<Geometry> list(profile, schedule_knobs());
  set_rowwise_domains(list);
  add_rowwise_rules(list);
  SpaceDefinition& definition = list.definition;
  definition.cost = list.of_geometry(estimate_cost);
  definition.features =
      list.of_geometry([](const Geometry& g) { return find_features(g).named(); });
  // A kernel that holds its row handles only rows up to that length, which defeats a symbolic size.
  definition.is_poor_default = list.of_geometry(
      [](const Geometry& g) { return g.profile.dynamic_length && g.keep() != Keep::reload; });
  if (profile->target.serial_default)
    definition.fixed_default = to_values(serial_schedule(*profile));
  return std::move(definition);
}

}  // namespace warpfold
