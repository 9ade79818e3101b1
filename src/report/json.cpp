#include "report/json.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/task.hpp"
#include "report/append.hpp"
#include "report/figures.hpp"
#include "report/formats.hpp"
#include "space/config_text.hpp"

namespace warpfold::reports {
namespace {

Json list(auto&& items, const auto& to_json) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(to_json(item));
  return array;
}

// An item to a line, and few of them in memory as trees.
void append_list(std::string& text, std::string_view key, std::size_t count, const auto& item) {
  text += fmt::format("\"{}\": [", key);
  append_each(text, count, [&](std::size_t i) { return (i > 0 ? ",\n" : "\n") + dump(item(i)); });
  text += count > 0 ? "\n]" : "]";
}

Json real_or_word(std::string_view text) {
  const bool may_be_real = text.find_first_not_of("0123456789.e+-") == text.npos;
  const Json real = may_be_real ? Json::parse(text, nullptr, false) : Json();
  return real.is_number() ? real : Json(text);
}

Json config_json(std::string_view config) {
  Json knobs = Json::object();
  auto& members = knobs.get_ref<Json::object_t&>();
  members.reserve(std::ranges::count(config, '='));
  for_each_setting(config, [&](std::string_view knob, std::string_view value) {
    const auto number = as_integer(value);
    members.emplace_back(knob, number ? Json(*number) : real_or_word(value));
  });
  return knobs;
}

Json identity(const Task& task) {
  return object({{"op", task.op},
                 {"backend", task.key.backend},
                 {"device", task.key.device},
                 {"arch", task.key.arch},
                 {"units", task.key.units},
                 {"cache", task.key.cache},
                 {"meaning", task.key.meaning}});
}

Json trial_json(const TaskSummary& summary, const std::optional<Trial>& trial) {
  if (!trial) return nullptr;
  const Outcome& outcome = trial->outcome;
  return object({{"config", config_json(trial->config)},
                 {"status", name(outcome.status)},
                 {"message", outcome.message},
                 {"time_us", outcome.time_us},
                 {"spread_us", outcome.time_us ? Json(outcome.spread_us) : Json()},
                 {"gbps", gbps(summary, *trial)},
                 {"share_of_copy", share_of_copy(summary, *trial)},
                 {"registers", trial->resources.registers},
                 {"shared_bytes", trial->resources.shared_bytes},
                 {"spill_bytes", trial->resources.spill_bytes}});
}

Json effect_json(const KnobEffect& effect) {
  return object({{"knob", effect.knob},
                 {"share", effect.share},
                 {"best", effect.best},
                 {"worst", effect.worst},
                 {"cost", effect.cost}});
}

Json task_json(const Findings& findings, std::size_t t) {
  const TaskSummary& summary = findings.tasks[t];
  const SearchHistory& history = findings.histories[t];
  const Task& task = summary.task;
  Json failures = Json::object();
  for_each_failure(summary, [&](std::string_view status, std::int64_t count) {
    failures[std::string(status)] = count;
  });
  const auto record = [](const SearchHistory::Point& at) {
    return Json::array({at.trial, at.time_us});
  };
  const auto cause = [&](const auto& failure) {
    const Cause& of = findings.causes[failure.first];
    return object({{"status", name(of.status)}, {"cause", of.pattern}, {"trials", failure.second}});
  };
  return object({{"label", task.label},
                 {"problem", task.key.problem},
                 {"generator", task.key.generator},
                 {"outdated", !is_current(task)},
                 {"noisy", summary.noisy},
                 {"sizes", task.sizes},
                 {"bytes", task.bytes},
                 {"copy_gbps", summary.copy_gbps},
                 {"best", trial_json(summary, summary.best)},
                 {"default", trial_json(summary, summary.default_trial)},
                 {"words", summary.best ? Json(findings.words(t, summary.best->config)) : Json()},
                 {"generated_time_us", findings.generated_us(t)},
                 {"gain", gain(summary)},
                 {"why_no_gain", why_no_gain(summary)},
                 {"trials", trial_count(summary)},
                 {"failures", std::move(failures)},
                 {"causes", list(history.failures, cause)},
                 {"progress", list(history.records, record)},
                 {"near_best_after", history.near_after},
                 {"knobs", list(history.knobs, effect_json)}},
                identity(task));
}

Json side_json(const TaskSummary* side) {
  if (side == nullptr) return nullptr;
  const std::optional<Trial>& best = side->best;
  return object({{"generator", side->task.key.generator},
                 {"time_us", time_of(best)},
                 {"spread_us", best ? Json(best->outcome.spread_us) : Json()},
                 {"default_time_us", time_of(side->default_trial)},
                 {"copy_gbps", side->copy_gbps},
                 {"noisy", side->noisy},
                 {"config", best ? config_json(best->config) : Json()}});
}

Json change_json(const Change& change) {
  return object({{"label", change.task().label},
                 {"verdict", name(change.verdict)},
                 {"ratio", change.ratio},
                 {"threshold", change.threshold},
                 {"old", side_json(change.before)},
                 {"new", side_json(change.after)}},
                identity(change.task()));
}

}  // namespace

Json object(std::initializer_list<Field> fields, Json first) {
  auto& members = first.get_ref<Json::object_t&>();
  members.reserve(members.size() + fields.size());
  for (const Field& field : fields) members.emplace_back(field.key, std::move(field.value));
  return first;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json operator_json(const Findings& findings, const OperatorGain& group) {
  const auto knob = [](auto& each) {
    return object({{"knob", each.first}, {"share", each.second}});
  };
  return object({{"problems", group.tasks.size()},
                 {"outdated", group.outdated},
                 {"noisy", group.noisy},
                 {"barely_searched", group.barely_searched},
                 {"gain", group.gain},
                 {"most_gain", group.most_gain},
                 {"share_of_copy", group.share_of_copy},
                 {"default_time_us", group.gain ? Json(group.default_us) : Json()},
                 {"time_us", group.gain ? Json(group.best_us) : Json()},
                 {"knobs", list(group.knobs, knob)}},
                identity(findings.tasks[group.tasks.front()].task));
}

Json map_json(const Findings& findings, const WinnerMap& map) {
  const auto cell_json = [&](const WinnerMap::Cell& cell) {
    const auto& leads = findings.histories[cell.task].leads;
    return object({{"m", cell.m},
                   {"n", cell.n},
                   {map.knob.c_str(), cell.value},
                   {"wins", cell.wins},
                   {"problems", cell.problems},
                   {"task", cell.task},
                   {"lead", leads.contains(map.knob) ? Json(leads.at(map.knob)) : Json()}});
  };
  return object(
      {{"knob", map.knob}, {"variant", map.variant}, {"cells", list(map.cells, cell_json)}},
      identity(findings.tasks[map.cells.front().task].task));
}

Json range_json(const Findings& findings, const Range& range) {
  const auto kernel_json = [&](const Range::Kernel& kernel) {
    return object({{"config", config_json(kernel.config)},
                   {"words", findings.words(kernel.home, kernel.config)},
                   {"compiled_for", findings.tasks[kernel.home].task.label}});
  };
  const auto point_json = [&](const Range::Point& point) {
    return object({{"label", findings.tasks[point.task].task.label},
                   {"kernel", point.kernel},
                   {"time_us", point.time_us},
                   {"gain", point.gain}});
  };
  const Task& task = findings.tasks[range.kernels.front().home].task;
  return object({{"label", range.label},
                 {"outdated", !is_current(task)},
                 {"noisy", range.noisy},
                 {"kernels", list(range.kernels, kernel_json)},
                 {"points", list(range.points, point_json)}},
                identity(task));
}

Json cause_json(const Cause& cause) {
  return object({{"status", name(cause.status)},
                 {"cause", cause.pattern},
                 {"example", cause.example},
                 {"trials", cause.trials},
                 {"problems", cause.problems}});
}

Json counts_json(const Changes& changes) {
  Json counts;
  for (std::size_t v = 0; v < kVerdictNames.size(); ++v) {
    counts[std::string(kVerdictNames[v])] = changes.count(static_cast<Verdict>(v));
  }
  return counts;
}

std::string render_json(const Findings& findings) {
  std::string text = "{";
  const auto append = [&](std::string_view key, const auto& items, const auto& to_json) {
    text += ",\n";
    append_list(text, key, items.size(), [&](auto i) { return to_json(findings, items[i]); });
  };
  append_list(text, "tasks", findings.tasks.size(), [&](auto t) { return task_json(findings, t); });
  append("operators", findings.operators, operator_json);
  append("maps", findings.maps, map_json);
  append("ranges", findings.ranges, range_json);
  append("causes", findings.commonest_causes(),
         [](auto&, auto* each) { return cause_json(*each); });
  text += "}\n";
  return text;
}

std::string render_json(const Changes& changes) {
  std::string text = fmt::format("{{\"tolerance\": {},\n\"counts\": {},\n", changes.tolerance,
                                 dump(counts_json(changes)));
  append_list(text, "changes", changes.all.size(),
              [&](auto c) { return change_json(changes.all[c]); });
  text += "}\n";
  return text;
}

}  // namespace warpfold::reports
