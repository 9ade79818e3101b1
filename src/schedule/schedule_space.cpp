#include "schedule/schedule_space.hpp"

#include <fmt/core.h>

#include "schedule/family.hpp"
#include "schedule/nested/definition.hpp"
#include "schedule/rowwise/definition.hpp"
#include "schedule/scan/definition.hpp"
#include "schedule/tiled/definition.hpp"
#include "schedule/transpose/definition.hpp"
#include "space/alternatives.hpp"
#include "space/declared.hpp"

namespace warpfold {
namespace {

constexpr const char* kFamilyKnob = "family";

std::map<std::string, double> constants_for_constraints(const Stage& stage, const Target& target) {
  std::map<std::string, double> constants = {{"warp", target.warp}};
  for (int i = 0; const std::string& index : stage.op.signature.indices)
    constants[index] = static_cast<double>(stage.problem.extent(only(i++)));
  return constants;
}

// The knobs that another problem of the operator may have, but that this space lacks.
std::set<std::string> absent_knobs(const SpaceDefinition& definition, const Signature& signature) {
  std::set<std::string> names = {kFamilyKnob};
  for (const auto* knobs : {&tiled_knobs(), &transpose_knobs(), &nested_knobs()}) {
    for (const Knob& knob : *knobs) names.insert(knob.name);
  }
  for (const Knob& knob : definition.knobs) names.erase(knob.name);
  for (const std::string& index : signature.indices) names.erase(index);
  return names;
}

// The families' cost estimates share no unit, so all of the better suited family's configs rank
// before the other's.
void rank_last(SpaceDefinition& definition) {
  constexpr double kHandicap = 100;
  definition.cost = [cost = definition.cost](const KnobValues& values) {
    return kHandicap + cost(values);
  };
}

}  // namespace

// The families that suit one stage on one target.
class ScheduleSpace::Families {
 public:
  Families(Stage of, Target on)
      : subject_(std::make_shared<Subject>(std::move(of), std::move(on))) {
    if (stage().nested) {
      add<NestedGeometry>("nested", NestedProfile(stage(), target()), define_nested_space);
    } else if (stage().rows.scan_depth > 0) {
      add<ScanGeometry>("scan", ScanProfile(stage(), target()), define_scan_space);
    } else {
      add<Geometry>("rowwise", StageProfile(stage(), target()), define_rowwise_space);
      if (auto profile = find_tiling(stage(), target())) {
        add<TiledGeometry>("tiled", *profile, define_tiled_space);
        prefer_last(profile->advantage());
      } else if (auto crossed = find_transpose(stage(), target())) {
        add<TransposeGeometry>("tiled", *crossed, define_transpose_space);
        prefer_last(crossed->advantage());
      }
    }
    if (alternatives_.size() > 1 || alternatives_.front().name != "rowwise")
      joined_.emplace(kFamilyKnob, alternatives_);
  }

  const Stage& stage() const { return subject_->stage; }
  const Target& target() const { return subject_->target; }

  SpaceDefinition definition() const {
    SpaceDefinition definition = joined_ ? joined_->definition() : alternatives_[0].definition;
    const Signature& signature = stage().op.signature;
    definition.subject =
        fmt::format("{} {} on {}", signature.name, stage().problem.label, target().spelling());
    definition.stage = stage().name;
    definition.is_main = stage().main;
    apply_declared_space(without_names(stage().op.space, absent_knobs(definition, signature)),
                         constants_for_constraints(stage(), target()), definition);
    return definition;
  }

  ScheduledStage decode(const KnobValues& values) const {
    return joined_ ? decoders_[values.front()](joined_->own_values(values)) : decoders_[0](values);
  }

 private:
  struct Subject {
    Subject(Stage of, Target on) : stage(std::move(of)), target(std::move(on)) {}
    Stage stage;
    Target target;
  };

  template <typename AnyGeometry, typename Profile>
  void add(const char* name, Profile of,
           SpaceDefinition (*define)(const std::shared_ptr<const Profile>&)) {
    // The profile keeps alive the stage and the target that it refers to.
    const auto owner = std::make_shared<std::pair<std::shared_ptr<const Subject>, Profile>>(
        subject_, std::move(of));
    const std::shared_ptr<const Profile> profile(owner, &owner->second);
    alternatives_.push_back({name, define(profile)});
    decoders_.emplace_back([profile](const KnobValues& values) {
      return AnyGeometry{*profile, decode_schedule<decltype(AnyGeometry::schedule)>(values)};
    });
  }

  void prefer_last(Advantage advantage) {
    rank_last(
        (advantage == Advantage::none ? alternatives_.back() : alternatives_.front()).definition);
    if (advantage != Advantage::certain) return;
    alternatives_.front().definition.rules.push_back(
        {Rule::Kind::wasteful, 0, "family=rowwise would read the same memory many times",
         [](const KnobValues&) { return true; }});
  }

  std::shared_ptr<const Subject> subject_;
  std::vector<Alternative> alternatives_;
  std::vector<std::function<ScheduledStage(const KnobValues&)>> decoders_;
  std::optional<Alternatives> joined_;
};

ScheduleSpace::ScheduleSpace(const Operator& op, const Problem& problem, const Target& target)
    : ScheduleSpace([&] {
        AllFamilies all;
        for (Stage& stage : make_stages(op, problem))
          all.push_back(std::make_shared<Families>(std::move(stage), target));
        return all;
      }()) {}

ScheduleSpace::ScheduleSpace(AllFamilies families)
    : ConfigSpace([&] {
        std::vector<Space> spaces;
        for (const auto& stage : families) spaces.emplace_back(stage->definition());
        return spaces;
      }()),
      families_(std::move(families)) {}

const Stage& ScheduleSpace::stage(std::size_t number) const { return families_[number]->stage(); }

const Target& ScheduleSpace::target() const { return families_.front()->target(); }

ScheduledStage ScheduleSpace::decode(std::size_t stage, const KnobValues& values) const {
  return families_[stage]->decode(values);
}

}  // namespace warpfold
