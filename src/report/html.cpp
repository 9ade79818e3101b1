// The page is page/index.html with one JSON value in it, from which its script builds all else.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "base/embedded.hpp"
#include "kernels/task.hpp"
#include "report/figures.hpp"
#include "report/formats.hpp"
#include "report/json.hpp"

namespace warpfold {

std::span<const EmbeddedFile> embedded_page();

namespace reports {
namespace {

constexpr std::string_view kDataMark = "PAGE_DATA";

// In bytes. Tasks get what the lists before them leave, less the code's part.
constexpr std::size_t kPageRoom = 9'500'000;
constexpr std::size_t kListRoom = 500'000;
constexpr std::size_t kCodeRoom = 1'500'000;
constexpr std::size_t kLongestCode = 100'000;
constexpr std::size_t kSampledTrials = 50'000;

void shorten_numbers(Json& json) {
  if (json.is_structured()) {
    for (Json& each : json) shorten_numbers(each);
  } else if (json.is_number_float() && std::isnormal(json.get<double>())) {
    const double value = json;
    const double scale = std::pow(10, std::max(3 - std::floor(std::log10(std::abs(value))), 0.0));
    json = std::round(value * scale) / scale;
  }
}

// With no '<', no text can end the script element or open a comment in it.
std::string inert(Json json) {
  shorten_numbers(json);
  std::string text;
  for (const char c : dump(json)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

// Appends `"key": {"total": count, "items": [...]}`, with the first items that fit in `room`. An
// item that is null ends the list, and one that could never fit is passed over.
void append_list(std::string& text, std::string_view key, std::size_t count, std::size_t room,
                 const std::function<Json(std::size_t)>& item) {
  text += fmt::format(",\n\"{}\":{{\"total\":{},\"items\":[", key, count);
  const std::size_t end = text.size() + room;
  for (std::size_t i = 0; i < count; ++i) {
    Json json = item(i);
    if (json.is_null()) break;
    const std::string next = inert(std::move(json));
    if (next.size() > room / 2) continue;
    if (text.size() + next.size() + 2 > end) break;
    text += (text.ends_with('[') ? "\n" : ",\n") + next;
  }
  text += "]}";
}

// For a page that cannot hold all: each operator's longest problem, then each one's second, and so
// on. Superseded tasks come last.
std::vector<std::size_t> by_importance(const Findings& findings) {
  std::vector<std::size_t> order(findings.tasks.size()), ranks(order.size(), order.size());
  for (const OperatorGain& group : findings.operators) {
    std::vector<std::size_t> own = group.tasks;
    std::ranges::sort(own, {}, [&](std::size_t t) {
      return std::pair(-time_of(findings.tasks[t].best).value_or(0), t);
    });
    for (std::size_t rank = 0; rank < own.size(); ++rank) ranks[own[rank]] = rank;
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t t) { return std::pair(ranks[t], t); });
  return order;
}

Json points_json(const std::vector<SearchHistory::Point>& points) {
  Json array = Json::array();
  for (const auto& [trial, time_us] : points) array.push_back(Json::array({trial, time_us}));
  return array;
}

Json page_task(const Findings& findings, std::size_t t) {
  const TaskSummary& summary = findings.tasks[t];
  const SearchHistory& history = findings.histories[t];
  Json knobs = Json::array(), causes = Json::array();
  for (const auto& [knob, share, best, worst, cost] : history.knobs) {
    knobs.push_back(Json::array({knob, share, best, worst, cost}));
  }
  for (const auto& [place, trials] : history.failures)
    causes.push_back(Json::array({place, trials}));
  const std::string config = summary.best ? summary.best->config : "";
  return object(
      {{"id", t},
       {"op", summary.task.op},
       {"label", summary.task.label},
       {"on", device_of(summary.task)},
       {"outdated", !is_current(summary.task)},
       {"noisy", summary.noisy},
       {"config", config},
       {"words", findings.words(t, config)},
       {"generated", findings.generated_us(t)},
       {"time", time_of(summary.best)},
       {"untuned", time_of(summary.default_trial)},
       {"gain", gain(summary)},
       {"why_no_gain", why_no_gain(summary)},
       {"gbps", best_gbps(summary)},
       {"share", best_share(summary)},
       {"trials", trial_count(summary)},
       {"failed", failure_count(summary)},
       {"near", history.near_after},
       {"records", points_json(history.records)},
       {"sample", points_json(thinned(history.sample, kSampledTrials / findings.tasks.size()))},
       {"knobs", std::move(knobs)},
       {"causes", std::move(causes)}});
}

Json page_change(const Change& change) {
  const auto time = [](const TaskSummary* side) {
    return side != nullptr ? time_of(side->best) : std::nullopt;
  };
  const auto is_noisy = [](const TaskSummary* side) { return side != nullptr && side->noisy; };
  return object({{"op", change.task().op},
                 {"label", change.task().label},
                 {"on", device_of(change.task())},
                 {"verdict", name(change.verdict)},
                 {"noisy", is_noisy(change.before) || is_noisy(change.after)},
                 {"before", time(change.before)},
                 {"after", time(change.after)},
                 {"ratio", change.ratio},
                 {"threshold", change.threshold}});
}

Json code_json(std::size_t task, const std::optional<Code>& code) {
  if (!code) return nullptr;
  const bool cut = code->text.size() > kLongestCode;
  return object(
      {{"id", task},
       {"language", code->language},
       {"text", code->text.substr(0, cut ? code->text.rfind('\n', kLongestCode) : kLongestCode)},
       {"cut", cut},
       {"timed", code->was_timed},
       {"failure", code->failure}});
}

Json summary_json(const Findings& findings, const Page& page) {
  std::int64_t trials = 0, failed = 0, outdated = 0, noisy = 0;
  std::set<std::tuple<std::string_view, std::string_view, int>> devices;
  TaskId last = 0;
  for (const TaskSummary& summary : findings.tasks) {
    outdated += is_current(summary.task) ? 0 : 1;
    noisy += summary.noisy ? 1 : 0;
    if (std::exchange(last, summary.id) == summary.id) continue;  // Under another name.
    trials += trial_count(summary);
    failed += failure_count(summary);
    devices.emplace(summary.task.key.device, summary.task.key.arch, summary.task.key.units);
  }
  GeometricMean gains, shares;
  for (const OperatorGain& group : findings.operators) {
    for (const std::size_t t : group.tasks) {
      gains.add(gain(findings.tasks[t]));
      shares.add(best_share(findings.tasks[t]));
    }
  }
  const Changes* changes = page.changes;
  return object({{"log", page.log},
                 {"devices", devices.size()},
                 {"trials", trials},
                 {"failed", failed},
                 {"outdated", outdated},
                 {"noisy", noisy},
                 {"gain", gains.mean()},
                 {"share", shares.mean()},
                 {"near", kNear},
                 {"faster_than_copy", kFasterThanCopy},
                 {"against", changes == nullptr ? Json()
                                                : object({{"log", page.old_log},
                                                          {"tolerance", changes->tolerance},
                                                          {"counts", counts_json(*changes)}})}});
}

void append_overview(std::string& text, const Findings& findings, const Page& page) {
  const auto on = [&](std::size_t task, Json json) {
    return object({{"on", device_of(findings.tasks[task].task)}}, std::move(json));
  };
  if (const Changes* changes = page.changes) {
    append_list(text, "changes", changes->all.size(), kListRoom,
                [&](std::size_t i) { return page_change(changes->all[i]); });
  }
  append_list(text, "operators", findings.operators.size(), kListRoom, [&](std::size_t i) {
    return on(findings.operators[i].tasks.front(), operator_json(findings, findings.operators[i]));
  });
  std::vector<const WinnerMap*> maps;
  for (const WinnerMap& map : findings.maps) {
    if (map.has_several_winners()) maps.push_back(&map);
  }
  append_list(text, "maps", maps.size(), kListRoom, [&](std::size_t i) {
    return on(maps[i]->cells.front().task, map_json(findings, *maps[i]));
  });
  append_list(text, "ranges", findings.ranges.size(), kListRoom, [&](std::size_t i) {
    return on(findings.ranges[i].kernels.front().home, range_json(findings, findings.ranges[i]));
  });
  const std::vector<const Cause*> causes = findings.commonest_causes();
  append_list(text, "causes", causes.size(), kListRoom, [&](std::size_t i) {
    return object({{"id", causes[i] - findings.causes.data()}}, cause_json(*causes[i]));
  });
}

}  // namespace

std::string render_html(const Findings& findings, const Page& page) {
  const std::string_view frame = embedded_page().front().text;
  const std::size_t mark = frame.find(kDataMark);
  std::string text(frame.substr(0, mark));
  text += "{\"summary\":" + inert(summary_json(findings, page));
  append_overview(text, findings, page);

  std::vector<std::size_t> order = by_importance(findings);
  append_list(text, "tasks", order.size(), kPageRoom - kCodeRoom - frame.size() - text.size(),
              [&](std::size_t i) { return page_task(findings, order[i]); });
  std::erase_if(order, [&](std::size_t t) { return !findings.tasks[t].best; });
  append_list(
      text, "code", order.size(), kPageRoom - frame.size() - text.size(),
      [&](std::size_t i) { return code_json(order[i], page.code(findings.tasks[order[i]])); });
  text += '}';
  text += frame.substr(mark + kDataMark.size());
  return text;
}

}  // namespace reports
}  // namespace warpfold
