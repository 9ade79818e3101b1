#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "space/space.hpp"

namespace warpfold {

// The knobs' values for each stage of a kernel.
using Config = std::vector<KnobValues>;

// The spaces of all of a kernel's stages.
class ConfigSpace {
 public:
  explicit ConfigSpace(std::vector<Space> stages) : stages_(std::move(stages)) {}

  const std::vector<Space>& stages() const { return stages_; }  // In the order they run.

  // What stands before a stage's knobs in a config: "dweight.", or nothing for the main stage.
  std::string prefix(std::size_t stage) const;

  // These three are as for one stage's Space.
  Config default_config() const;
  Config complete(std::string_view settings) const;
  std::optional<std::string> refusal(const Config& config) const;

  // `parse` reverses `format`. A knob that the text lacks gets its least value.
  std::string format(const Config& config) const;
  Config parse(std::string_view text) const;

 private:
  std::vector<std::string> split_by_stage(std::string_view settings) const;

  std::vector<Space> stages_;
};

// Splits "dweight.reduce" into the position of the stage "dweight", and "reduce". A name with no
// prefix is of the stage at `main`. Throws InputError.
std::pair<std::size_t, std::string> find_stage(std::span<const std::string> stages,
                                               std::size_t main, const std::string& knob);

}  // namespace warpfold
