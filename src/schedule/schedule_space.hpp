#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "space/space.hpp"

namespace warpfold {

// A schedule for each stage.
using Config = std::vector<Schedule>;

// The spaces of all of an operator's stages. The stages run one after another, so their times add
// up, and each can be tuned while the others stay as they are.
class OperatorSpace {
 public:
  // Throws InputError for a bad [space] table.
  OperatorSpace(Operator op, Problem problem, const Target& target);

  const Operator& op() const { return op_; }
  const Problem& problem() const { return problem_; }
  const Target& target() const { return stages_.front().target(); }
  const std::vector<Space>& stages() const { return stages_; }  // In the order they run.

  // What stands before a stage's knobs in a config: "dweight.", or nothing for the main stage,
  // which is that of the first output.
  std::string prefix(std::size_t stage) const;

  // These four are as for one stage's Space.
  Config default_config() const;
  Config complete(std::string_view config) const;
  std::optional<std::string> refusal(const Config& config) const;
  std::string format(const Config& config) const;

  // Reverses format. A knob that the text lacks has its plainest value.
  Config parse(std::string_view config) const;

 private:
  std::vector<std::string> split_by_stage(std::string_view config) const;

  Operator op_;
  Problem problem_;
  std::vector<Space> stages_;
};

}  // namespace warpfold
