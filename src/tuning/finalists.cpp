#include "tuning/finalists.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "measure/statistics.hpp"

namespace warpfold {
namespace {

// In standard errors of the two timings.
constexpr double kErrorsToWin = 2;

double time_or_worst(const Trial& trial) {
  return trial.outcome.time_us.value_or(std::numeric_limits<double>::infinity());
}

}  // namespace

std::vector<Trial> choose_finalists(std::vector<Trial> trials,
                                    const std::optional<std::string>& incumbent,
                                    std::size_t most_challengers) {
  std::erase_if(trials, [](const Trial& trial) { return !trial.outcome.time_us; });
  std::ranges::sort(trials, {}, [&](const Trial& trial) {
    return std::tuple(trial.config != incumbent, !trial.is_default, time_or_worst(trial));
  });
  std::vector<Trial> finalists;
  std::set<std::string> codes;
  std::size_t quiet = 0, noisy = 0;
  for (Trial& trial : trials) {
    const bool seeded = trial.config == incumbent || trial.is_default;
    const bool is_new = codes.insert(trial.code).second;
    if (seeded || (is_new && ++(trial.noisy ? noisy : quiet) <= most_challengers))
      finalists.push_back(std::move(trial));
  }
  return finalists;
}

std::optional<std::size_t> choose_winner(std::span<const Trial> finalists, bool has_incumbent) {
  const auto fastest = std::ranges::min_element(finalists, {}, time_or_worst);
  if (fastest == finalists.end() || !fastest->outcome.time_us) return std::nullopt;
  const auto beats_first = [&](const Trial& trial) {
    return clearly_faster(trial.outcome, finalists.front().outcome,
                          has_incumbent ? kErrorsToUnseat : kErrorsToWin);
  };
  auto winner = beats_first(*fastest) ? fastest : finalists.begin();
  // Among equally fast finalists the fastest is a matter of luck, so the config that sorts first
  // wins.
  for (auto other = finalists.begin(); other != finalists.end() && beats_first(*fastest); ++other) {
    if (beats_first(*other) && !may_matter(fastest->outcome, other->outcome) &&
        other->config < winner->config) {
      winner = other;
    }
  }
  // A tuned schedule never wins if it is slower than the default, by however little.
  const auto untuned = std::ranges::find_if(finalists, &Trial::is_default);
  if (untuned != finalists.end() && time_or_worst(*untuned) < time_or_worst(*winner)) {
    winner = untuned;
  }
  return winner - finalists.begin();
}

}  // namespace warpfold
