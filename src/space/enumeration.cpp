#include "space/enumeration.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

constexpr std::array kAllowances = {0, 1, 2, 3, std::numeric_limits<int>::max()};

constexpr std::size_t kDrawn = 4096;
constexpr std::size_t kMostDraws = 4 * kDrawn;  // Including draws that reach a dead end.
constexpr unsigned kNearest = 8;

// Sets one knob at a time, and applies each rule as soon as the knobs that it reads are set.
class Enumerator {
 public:
  // With `knobs`, rejections do not count the values of a knob that a config lacks.
  Enumerator(const std::vector<Rule>& rules, const Domains& domains,
             std::span<const Knob> knobs = {})
      : knobs_(knobs),
        domains_(domains),
        rules_(rules),
        by_knob_(domains.size()),
        below_(domains.size()),
        values_(domains.size()) {
    for (std::size_t r = 0; r < rules.size(); ++r) {
      // A wasteful rule may assume a legal config.
      auto& stage = by_knob_[rules[r].knob];
      const auto first_soft =
          std::ranges::find_if(stage, [&](auto i) { return rules[i].kind != Rule::Kind::illegal; });
      stage.insert(rules[r].kind == Rule::Kind::illegal ? first_soft : stage.end(), r);
    }
  }

  // Returns nothing if there are too many configs.
  std::optional<Enumeration> list() {
    for (const int allowance : kAllowances) {
      restart(allowance);
      if (!descend(0, allowance)) return std::nullopt;
      if (!found_.configs.empty()) break;
    }
    found_.size = std::ssize(found_.configs);
    return finish();
  }

  std::optional<KnobValues> first() {
    restart(0);
    most_ = 0;
    descend(0, 0);
    return found_.configs.empty() ? std::nullopt : std::optional(found_.configs.front());
  }

  // Knuth's estimate of a tree's size (1975): each random path stands for as many configs as the
  // product of the numbers of choices along it.
  Enumeration sample() {
    Random random(0);
    double size = 0;
    std::size_t draws = 0;
    std::vector<double> rejected;
    for (const int allowance : kAllowances) {
      restart(allowance);
      rejected.assign(rules_.size(), 0);
      for (draws = 0; found_.configs.size() < kDrawn && steps_ < kMostSteps && draws < kMostDraws;
           ++draws) {
        size += draw(random, allowance, rejected);
      }
      if (!found_.configs.empty()) break;
    }
    // An estimate may be above the count of all combinations, and past an integer's range.
    double all = 1;
    for (const std::vector<int>& domain : domains_) all *= static_cast<double>(domain.size());
    const auto mean = [&](double sum) {
      return std::llround(std::min(sum / static_cast<double>(draws), all));
    };
    std::ranges::transform(rejected, counts_.begin(), mean);
    found_.is_whole = false;
    found_.size = mean(size);
    return finish();
  }

  // Resets each knob that has no effect to its first value. Returns false if a rule rejects the
  // config.
  bool settle(KnobValues& config, int allowance) {
    for (std::size_t k = 0; k < domains_.size(); ++k) {
      int left = allowance;
      std::optional<std::size_t> rule = set(k, config[k], left);
      if (rule && rules_[*rule].kind == Rule::Kind::no_effect) {
        left = allowance;
        rule = set(k, domains_[k].front(), left);
      }
      if (rule) return false;
      allowance = left;
    }
    config = values_;
    return true;
  }

 private:
  void restart(int allowance) {
    found_ = {.allowance = allowance};
    counts_.assign(rules_.size(), 0);
    steps_ = 0;
    branches_.clear();
  }

  // The first knob decides which others exist.
  void count_combinations() {
    std::int64_t later = 1;
    for (std::size_t k = domains_.size(); k-- > 0;) {
      // A knob that was given another value than its least is the reason that the user needs.
      const bool exists =
          knobs_.empty() || knobs_[k].exists_in(values_) || domains_[k].front() != knobs_[k].least;
      below_[k] = exists ? later : 0;
      if (exists && k > 0) later *= std::ssize(domains_[k]);
    }
  }

  // Sets knob `k`, and returns the rule that rejects the value, if one does.
  std::optional<std::size_t> set(std::size_t k, int value, int& allowance) {
    ++steps_;
    values_[k] = value;
    if (k == 0) count_combinations();
    for (const std::size_t r : by_knob_[k]) {
      const Rule& rule = rules_[r];
      if (rule.kind == Rule::Kind::no_effect && value == domains_[k].front()) continue;
      if (!rule.applies(values_)) continue;
      if (rule.kind != Rule::Kind::wasteful || allowance-- == 0) return r;
    }
    return std::nullopt;
  }

  // Lists all configs from knob `k` on. Returns false if it stopped at a limit.
  bool descend(std::size_t k, int allowance) {
    if (k == domains_.size()) {
      found_.configs.push_back(values_);
      return std::ssize(found_.configs) <= most_;
    }
    for (const int value : domains_[k]) {
      int left = allowance;
      if (const auto rule = set(k, value, left)) {
        counts_[*rule] += below_[k];
      } else if (steps_ > kMostSteps || !descend(k + 1, left)) {
        return false;
      }
    }
    return true;
  }

  // Which of a knob's values the rules allow, given the earlier knobs.
  struct Branch {
    std::vector<int> allowed;
    std::map<std::size_t, int> rejected;  // A count for each rule.
  };

  // Cached, since draws share their first choices, and a long list of values takes long to test.
  const Branch& branch_after(const std::vector<int>& path, int allowance) {
    const auto [place, is_new] = branches_.try_emplace(path);
    Branch& branch = place->second;
    if (!is_new) return branch;
    for (const int value : domains_[path.size()]) {
      int left = allowance;
      if (const auto rule = set(path.size(), value, left)) {
        ++branch.rejected[*rule];
      } else {
        branch.allowed.push_back(value);
      }
    }
    return branch;
  }

  // Returns how many configs the draw stands for, which is 0 at a dead end.
  double draw(Random& random, int allowance, std::vector<double>& rejected) {
    double weight = 1;
    std::vector<int> path;
    for (std::size_t k = 0; k < domains_.size(); ++k) {
      const Branch& branch = branch_after(path, allowance);
      for (const auto& [rule, count] : branch.rejected) {
        rejected[rule] += weight * count * static_cast<double>(below_[k]);
      }
      if (branch.allowed.empty()) return 0;
      weight *= static_cast<double>(branch.allowed.size());
      set(k, path.emplace_back(branch.allowed[random.below(branch.allowed.size())]), allowance);
    }
    found_.configs.push_back(values_);
    return weight;
  }

  Enumeration finish() {
    for (const auto& stage : by_knob_) {
      for (const std::size_t r : stage) {
        if (counts_[r] == 0) continue;
        found_.rejections[rules_[r].reason] += counts_[r];
        if (rules_[r].kind == Rule::Kind::illegal) found_.last_obstacle = rules_[r].reason;
      }
    }
    return std::move(found_);
  }

  std::span<const Knob> knobs_;
  const Domains& domains_;
  const std::vector<Rule>& rules_;
  std::map<std::vector<int>, Branch> branches_;
  std::vector<std::vector<std::size_t>> by_knob_;
  std::vector<std::int64_t> below_;  // By knob: the number of combinations of all later knobs.
  KnobValues values_;
  std::vector<std::int64_t> counts_;
  std::int64_t steps_ = 0;
  std::int64_t most_ = kMostListed;  // `descend` stops at one more config.
  Enumeration found_;
};

// Cuts each long domain to its usual values, or else to its first.
Domains usual_values(const Domains& usual, Domains domains) {
  for (std::size_t k = 0; k < domains.size(); ++k) {
    if (domains[k].size() <= usual[k].size()) continue;
    const int first = domains[k].front();
    std::erase_if(domains[k], [&](int value) { return std::ranges::count(usual[k], value) == 0; });
    if (domains[k].empty()) domains[k] = {first};
  }
  return domains;
}

}  // namespace

Enumeration enumerate(const SpaceDefinition& definition, const Domains& domains) {
  Enumerator enumerator(definition.rules, domains, definition.knobs);
  if (std::optional<Enumeration> whole = enumerator.list()) return std::move(*whole);
  Enumeration sample = enumerator.sample();
  std::vector<KnobValues>& configs = sample.configs;
  // Random draws seldom have a power of two in every knob, and those are often the fastest.
  if (!definition.usual.empty()) {
    const Domains usual = usual_values(definition.usual, domains);
    if (auto more = Enumerator(definition.rules, usual).list())
      std::ranges::move(more->configs, std::back_inserter(configs));
  }
  std::ranges::sort(configs);
  configs.erase(std::ranges::unique(configs).begin(), configs.end());
  sample.size = std::max(sample.size, std::ssize(configs));
  return sample;
}

std::optional<KnobValues> first_legal(const std::vector<Rule>& rules, const Domains& domains) {
  return Enumerator(rules, domains).first();
}

std::vector<KnobValues> find_neighbours(const std::vector<Rule>& rules, const Domains& domains,
                                        int allowance, const KnobValues& centre) {
  Enumerator enumerator(rules, domains);
  std::vector<KnobValues> neighbours;
  for (std::size_t k = 0; k < domains.size(); ++k) {
    const std::vector<int>& values = domains[k];
    const auto own = std::ranges::lower_bound(values, centre[k]) - values.begin();
    for (const int direction : {-1, 1}) {
      unsigned valid = 0;
      for (auto i = own + direction; i >= 0 && i < std::ssize(values); i += direction) {
        KnobValues config = centre;
        config[k] = values[i];
        if (!enumerator.settle(config, allowance)) continue;
        ++valid;
        if (std::has_single_bit(valid) || valid < kNearest) neighbours.push_back(config);
      }
    }
  }
  return neighbours;
}

}  // namespace warpfold
