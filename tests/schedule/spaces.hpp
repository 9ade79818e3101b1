#pragma once

#include <algorithm>

#include "schedule/schedule_space.hpp"

// Views of a ScheduleSpace that make tests shorter.
namespace warpfold {

inline Schedule parse_schedule(std::string_view text) {
  return to_schedule(parse_values(schedule_knobs(), text));
}

inline std::string format_schedule(const Schedule& schedule) {
  return format_values(schedule_knobs(), to_values(schedule));
}

// It remembers what it was made from.
class OperatorSpace : public ScheduleSpace {
 public:
  OperatorSpace(const Operator& op, const Problem& problem, const Target& target)
      : ScheduleSpace(op, problem, target), op_(op), problem_(problem) {}

  const Operator& op() const { return op_; }
  const Problem& problem() const { return problem_; }

 private:
  Operator op_;
  Problem problem_;
};

// For an operator of one stage, with its configs decoded.
class StageSpace : public Space {
 public:
  StageSpace(const Operator& op, const Problem& problem, const Target& target)
      : StageSpace(ScheduleSpace(op, problem, target)) {}

  const Stage& stage() const { return whole_.stage(0); }

  std::vector<Schedule> schedules() const {
    std::vector<Schedule> all(configs().size());
    std::ranges::transform(configs(), all.begin(), to_schedule);
    return all;
  }
  Schedule schedule(std::string_view settings) const { return to_schedule(complete(settings)); }

 private:
  explicit StageSpace(ScheduleSpace whole)
      : Space(whole.stages().at(0)), whole_(std::move(whole)) {}

  ScheduleSpace whole_;
};

}  // namespace warpfold
