#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "space/definition.hpp"

// The search space of one stage of a kernel: its configs, their ranking, and the default.
namespace warpfold {

struct Enumeration;

// A position in Space::configs().
using ConfigId = std::uint32_t;

// The configs are enumerated on first use. Copies share that list, and any thread may use them.
class Space {
 public:
  explicit Space(SpaceDefinition definition);

  const SpaceDefinition& definition() const;
  const std::vector<Knob>& knobs() const { return definition().knobs; }
  const std::vector<int>& domain(std::size_t knob) const { return definition().domains[knob]; }

  // The configs that are worth tuning over, in rising order. There may be none. If the space is too
  // large to list, they are a sample, and its size and rejections are estimates.
  const std::vector<KnobValues>& configs() const;
  std::optional<ConfigId> find(const KnobValues& config) const;
  bool is_listed() const;
  std::int64_t size() const;

  // Unlike `find`, these two also know the configs that a sample leaves out.
  bool holds(const KnobValues& config) const;
  std::vector<KnobValues> neighbours(const KnobValues& config) const;

  // How many combinations of the domains' values each reason rejected.
  const std::map<std::string, std::int64_t>& rejections() const;

  // The cost estimate, which ranks configs and guides a search's first trials. Lower is better.
  double cost(const KnobValues& config) const;

  // Throws NoResult, counting the rejections by reason, if there are no configs.
  ConfigId default_config() const;

  // Fills in the knobs that "reduce=warp,vector=4" leaves out. The result is legal, but may be too
  // wasteful to be among configs(). Throws an InputError with the reason if there is none.
  KnobValues complete(std::string_view settings) const;

  // Why the config is illegal, if it is.
  std::optional<std::string> refusal(const KnobValues& config) const;

 private:
  struct State;

  const Enumeration& enumeration() const;
  std::size_t cheapest(const std::vector<KnobValues>& configs) const;

  std::shared_ptr<State> state_;
};

}  // namespace warpfold
