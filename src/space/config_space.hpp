#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "space/space.hpp"

// The search space of a whole kernel, which is one Space for each of its stages, and the text form
// of its configs.
namespace warpfold {

// The knobs' values for each stage of a kernel.
using Config = std::vector<KnobValues>;

// The spaces of all of a kernel's stages.
class ConfigSpace {
 public:
  explicit ConfigSpace(std::vector<Space> stages) : stages_(std::move(stages)) {}

  const std::vector<Space>& stages() const { return stages_; }  // In the order they run.

  // The prefix of a stage's knobs in a config's text: "dweight.", or nothing for the main stage.
  std::string prefix(std::size_t stage) const;

  // These three apply the Space method of the same name to every stage.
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

// Splits "dweight.reduce" into the position of the stage "dweight", and "reduce". A knob with no
// prefix belongs to the stage at `main`. Throws InputError for an unknown stage.
std::pair<std::size_t, std::string> find_stage(std::span<const std::string> stages,
                                               std::size_t main, const std::string& knob);

}  // namespace warpfold
