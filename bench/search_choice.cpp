// Times the default strategy's choices around its 200th trial, in a space of 100,000 configs.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "base/numbers.hpp"
#include "search/strategy.hpp"

namespace warpfold {
namespace {

constexpr ConfigId kConfigs = 100'000;
constexpr int kFirstTimed = 170;  // Long enough to hold refits, which are the slow choices.
constexpr int kLastTimed = 230;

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
    double penalty = 1;
    for (const TableKnob& knob : table.knobs) {
      penalty += 0.1 * std::abs(table.positions.emplace_back(random.below(knob.values.size())) - 1);
    }
    table.penalties.push_back(penalty);
    table.ranking.push_back(config);
  }
  return table;
}

}  // namespace
}  // namespace warpfold

int main() {
  using namespace warpfold;
  using Clock = std::chrono::steady_clock;
  const ConfigTable table = made_up_table();
  const auto strategy = find_strategy(strategy_names().front())(table, {.trials = 1000});
  std::vector<double> ms;
  for (int trial = 0; trial < kLastTimed; ++trial) {
    const Clock::time_point start = Clock::now();
    const ConfigId config = strategy->propose(1).at(0);
    const double time_us = table.penalties[config] + static_cast<double>(mix(config) % 100) / 200;
    strategy->observe(
        config, mix(config) % 20 == 0 ? Outcome{Status::runtime} : Outcome{.time_us = time_us});
    if (trial >= kFirstTimed)
      ms.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(ms);
  fmt::print(
      "Choosing trials {} to {} among {} configs: mean {:.2f} ms, median {:.2f}, longest {:.1f}\n",
      kFirstTimed + 1, kLastTimed, kConfigs,
      std::reduce(ms.begin(), ms.end()) / static_cast<double>(ms.size()), ms[ms.size() / 2],
      ms.back());
}
