// Times the default strategy's choices in a space of 100,000 configs. It counts the processor's
// time, so that other programs disturb it less.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <numeric>

#include "base/numbers.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

constexpr ConfigId kConfigs = 100'000;
constexpr int kTrials = 400;  // By then the model has stopped growing.

// As many knobs as a GPU's space has, with a guess at each config's time.
ConfigTable made_up_table() {
  ConfigTable table;
  for (const int count : {5, 8, 5, 6, 4, 4, 3}) {
    TableKnob& knob = table.knobs.emplace_back();
    for (int i = 0; i < count; ++i)
      knob.values.push_back(fmt::to_string(knob.numbers.emplace_back(1 << i)));
  }
  for (const int count : {2, 6, 2, 2, 3, 4, 2, 2}) table.knobs.emplace_back().values.resize(count);
  Random random(0);
  for (ConfigId config = 0; config < kConfigs; ++config) {
    double cost = 1;
    for (const TableKnob& knob : table.knobs) {
      cost += 0.1 * std::abs(table.positions.emplace_back(random.below(knob.values.size())) - 1);
    }
    table.costs.push_back(cost);
    table.ranking.push_back(config);
  }
  return table;
}

std::vector<double> ms_of_choices(const ConfigTable& table) {
  const auto strategy = find_strategy(strategy_names().front())(table, {.trials = 1000});
  std::vector<double> ms;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::clock_t start = std::clock();
    const ConfigId config = strategy->propose(1).at(0);
    const double time_us = table.costs[config] + static_cast<double>(mix(config) % 100) / 200;
    strategy->observe(
        config, mix(config) % 20 == 0 ? Outcome{Status::runtime} : Outcome{.time_us = time_us});
    ms.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return ms;
}

}  // namespace
}  // namespace warpfold

int main() {
  using namespace warpfold;
  const ConfigTable table = made_up_table();
  // Each run makes the same choices, so a choice's median time leaves out the machine's stalls.
  const std::array runs = {ms_of_choices(table), ms_of_choices(table), ms_of_choices(table)};
  std::vector<double> ms;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::array times = {runs[0][trial], runs[1][trial], runs[2][trial]};
    std::ranges::sort(times);
    ms.push_back(times[1]);
  }
  for (const auto& [first, last] : {std::pair(170, 230), std::pair(0, kTrials)}) {
    const auto part = std::span(ms).subspan(first, last - first);
    fmt::print("Choosing trials {} to {} among {} configs: mean {:.2f} ms, worst {:.2f} ms\n",
               first + 1, last, kConfigs, std::reduce(part.begin(), part.end()) / (last - first),
               std::ranges::max(part));
  }
}
