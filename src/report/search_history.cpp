#include "report/search_history.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <tuple>

#include "space/config_text.hpp"

namespace warpfold::reports {
namespace {

constexpr std::size_t kMostRecords = 32;
constexpr std::size_t kMostSampled = 300;
constexpr std::size_t kMostCauses = 500;
constexpr std::size_t kLongestCause = 200;

// Far above any space's. They bound the work on a log that was made by other means.
constexpr std::size_t kMostKnobs = 256;
constexpr std::size_t kMostLevels = 64;

// A knob with no effect reaches this F statistic about one time in twenty.
constexpr double kLeastF = 4;
constexpr double kLeastShare = 0.01;
constexpr double kLeastFreedom = 5;
constexpr double kLeastVariance = 1e-8;  // Less is the rounding of the sums.

bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The digits in a name, such as sm_90, stay.
std::string without_numbers(std::string_view line) {
  std::string pattern;
  const auto at = [&](std::size_t i) { return i < line.size() ? line[i] : ' '; };
  for (std::size_t i = 0; i < line.size();) {
    const bool starts = is_digit(at(i)) || (at(i) == '-' && is_digit(at(i + 1)));
    if (!starts || (i > 0 && is_word(at(i - 1)))) {
      pattern += line[i++];
      continue;
    }
    pattern += '#';
    const auto joins = [&](char c) {
      return c == '.' || (at(i - 1) == 'e' && (c == '-' || c == '+'));
    };
    for (++i; is_word(at(i)) || (joins(at(i)) && is_digit(at(i + 1)));) ++i;
  }
  return pattern;
}

}  // namespace

std::vector<SearchHistory::Point> thinned(const std::vector<SearchHistory::Point>& points,
                                          std::size_t most) {
  if (points.size() <= most) return points;
  std::vector<SearchHistory::Point> kept(most);
  for (std::size_t i = 0; i < most; ++i) {
    kept[i] = points[i * (points.size() - 1) / std::max<std::size_t>(most - 1, 1)];
  }
  return kept;
}

void HistoryReader::add(TaskId task, std::int64_t ended, const Trial& trial) {
  if (task != task_) end_task();
  task_ = task;
  endings_.push_back({ended, endings_.size()});
  const Outcome& outcome = trial.outcome;
  if (outcome.status != Status::correct) {
    add_failure(outcome);
  } else if (outcome.time_us > 0 && std::isfinite(*outcome.time_us)) {
    endings_.back().time_us = *outcome.time_us;
    add_time(trial.config, *outcome.time_us);
  }
}

std::map<TaskId, SearchHistory> HistoryReader::finish() {
  end_task();
  return std::move(histories_);
}

void HistoryReader::add_time(std::string_view config, double time_us) {
  const double logarithm = std::log(time_us);
  std::size_t k = 0;
  for_each_setting(config, [&](std::string_view name, std::string_view value) {
    // Knobs come in a fixed order, so the next is nearly always the one.
    if (k >= knobs_.size() || knobs_[k].name != name) {
      k = std::ranges::find(knobs_, name, &Knob::name) - knobs_.begin();
      if (k == kMostKnobs) return;
      if (k == knobs_.size()) knobs_.push_back({std::string(name)});
    }
    std::vector<Level>& levels = knobs_[k++].levels;
    const std::size_t l = std::ranges::find(levels, value, &Level::value) - levels.begin();
    if (l == kMostLevels) return;
    if (l == levels.size()) levels.push_back({.value = std::string(value), .fastest = time_us});
    Level& level = levels[l];
    level.count += 1;
    level.sum += logarithm;
    level.squares += logarithm * logarithm;
    level.fastest = std::min(level.fastest, time_us);
  });
}

void HistoryReader::add_failure(const Outcome& outcome) {
  const std::string_view message = outcome.message;
  std::size_t length = std::min({message.find('\n'), message.size(), kLongestCause});
  while (length > 0 && length < message.size() && (message[length] & 0xc0) == 0x80) --length;
  const std::string_view line = message.substr(0, length);
  std::pair key(outcome.status, without_numbers(line));
  if (causes_.size() >= kMostCauses && !cause_places_.contains(key)) key.second = "other causes";
  const auto [place, added] = cause_places_.try_emplace(key, causes_.size());
  if (added) causes_.push_back({key.first, key.second, std::string(line)});
  if (std::string& example = causes_[place->second].example; line < example) example = line;
  ++failures_[place->second];
}

// A one-way analysis of variance. The share is epsilon squared, which unlike the plain ratio does
// not grow with the number of values.
std::optional<KnobEffect> HistoryReader::effect_of(const Knob& knob) {
  double count = 0, sum = 0, squares = 0, within = 0;
  for (const Level& level : knob.levels) {
    count += level.count;
    sum += level.sum;
    squares += level.squares;
    within += level.squares - level.sum * level.sum / level.count;
  }
  const auto values = static_cast<double>(knob.levels.size());
  const double total = squares - sum * sum / count;
  if (values < 2 || count - values < kLeastFreedom || total < kLeastVariance * count)
    return std::nullopt;
  const double noise = std::max(within, 0.0) / (count - values);
  // Rounded, since the order of the sums follows that in which logs were merged.
  const double share = std::round(1e4 * (1 - noise / (total / (count - 1)))) / 1e4;
  if (share < kLeastShare || (total - within) / (values - 1) < kLeastF * noise) return std::nullopt;
  const auto [best, worst] = std::ranges::minmax_element(
      knob.levels, {}, [](const Level& level) { return std::tie(level.fastest, level.value); });
  return KnobEffect{knob.name, share, best->value, worst->value, worst->fastest / best->fastest};
}

std::vector<SearchHistory::Point> HistoryReader::times_in_order() {
  std::ranges::sort(endings_, {}, [](const Ending& at) { return std::pair(at.ended, at.place); });
  std::vector<SearchHistory::Point> times;
  for (std::int64_t trial = 1; const Ending& ending : endings_) {
    if (ending.time_us > 0) times.push_back({trial, ending.time_us});
    ++trial;
  }
  return times;
}

void HistoryReader::end_task() {
  if (endings_.empty()) return;
  SearchHistory& history = histories_[task_];
  const std::vector<SearchHistory::Point> times = times_in_order();
  std::vector<SearchHistory::Point> records;
  for (const SearchHistory::Point& point : times) {
    if (records.empty() || point.time_us < records.back().time_us) records.push_back(point);
  }
  for (const auto& [trial, time_us] : records) {
    if (!history.near_after && time_us <= (1 + kNear) * records.back().time_us) {
      history.near_after = trial;
    }
  }
  history.records = thinned(records, kMostRecords);
  if (with_samples_) history.sample = thinned(times, kMostSampled);

  for (Knob& knob : knobs_) {
    if (auto effect = effect_of(knob)) history.knobs.push_back(std::move(*effect));
    if (knob.levels.size() > 1 && main_knobs_.contains(knob.name)) {
      std::ranges::sort(knob.levels, {}, &Level::fastest);
      history.leads[knob.name] = knob.levels[1].fastest / knob.levels[0].fastest;
    }
  }
  std::ranges::sort(history.knobs, {},
                    [](auto& each) { return std::pair(-each.share, each.knob); });

  for (const auto& [place, trials] : failures_) {
    history.failures.emplace_back(place, trials);
    causes_[place].trials += trials;
    ++causes_[place].problems;
  }
  std::ranges::sort(history.failures, {},
                    [&](auto& each) { return causes_[each.first].order(each.second); });
  endings_.clear();
  knobs_.clear();
  failures_.clear();
}

}  // namespace warpfold::reports
