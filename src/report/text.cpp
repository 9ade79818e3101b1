#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/counted.hpp"
#include "kernels/task.hpp"
#include "problem/text.hpp"
#include "report/append.hpp"
#include "report/figures.hpp"
#include "report/formats.hpp"
#include "report/report.hpp"
#include "report/wrap.hpp"

namespace warpfold {
namespace reports {
namespace {

constexpr std::size_t kShownKnobs = 4;
constexpr std::size_t kShownCauses = 20;
constexpr std::string_view kNoisyLine =
    "noisy    these timings were disturbed; tune again on a quiet machine\n";

// A name with a control character must neither start a line nor steer the terminal.
std::string printable(std::string text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == '\x7f'; };
  if (std::ranges::none_of(text, is_control)) return text;
  std::string shown;
  for (const char c : text)
    shown += is_control(c) ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  return shown;
}

std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

template <typename... Args>
std::string line(fmt::format_string<Args...> format, Args&&... args) {
  constexpr std::size_t kColumns = 120;
  constexpr std::size_t kIndent = 9;
  return wrap(printable(fmt::format(format, std::forward<Args>(args)...)), kIndent, kColumns) +
         '\n';
}

std::string varying_knobs(std::string_view config, const SpaceOutline& space) {
  const std::vector<std::string_view> constants = split(space.constants);
  std::vector<std::string_view> settings = split(config);
  std::erase_if(settings, [&](auto setting) { return std::ranges::count(constants, setting) > 0; });
  return settings.empty() ? "the only config" : fmt::to_string(fmt::join(settings, ","));
}

using Row = std::vector<std::string>;

// `sides` has a '<' or '>' for each column.
std::string table(const std::vector<Row>& rows, std::string_view sides) {
  constexpr std::size_t kWidest = 100;
  std::vector<std::size_t> widths(sides.size());
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      widths[c] = std::clamp(row[c].size(), widths[c], kWidest);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string cells;
    for (std::size_t c = 0; c < row.size(); ++c) {
      const std::string gap(widths[c] - std::min(widths[c], row[c].size()), ' ');
      cells += "  " + (sides[c] == '<' ? row[c] + gap : gap + row[c]);
    }
    text += printable(std::string(trim_end(cells))) + '\n';
  }
  return text;
}

std::string times(std::optional<double> value) {
  return value ? fmt::format("{:.2f}x", *value) : "-";
}

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", 100 * *share) : "-";
}

std::string microseconds(std::optional<double> time) {
  return time ? fmt::format("{:.2f} us", *time) : "-";
}

std::string schedule_line(std::string_view role, const TaskSummary& summary, const Trial& trial) {
  const Outcome& outcome = trial.outcome;
  const std::string config = varying_knobs(trial.config, summary.space);
  if (outcome.status != Status::correct) {
    const std::string cause = outcome.message.substr(0, outcome.message.find('\n'));
    return line("{:<7}  {} failed ({}): {}", role, config, name(outcome.status), cause);
  }
  const auto speed = gbps(summary, trial);
  if (!speed) return line("{:<7}  {} was not timed", role, config);
  const auto share = share_of_copy(summary, trial);
  return line("{:<7} {:>10.2f} us {:>8.1f} GB/s{}  {}", role, *outcome.time_us, *speed,
              share ? fmt::format(" {:>5} of copy", percent(share)) : "", config);
}

std::string heading(const Task& task, std::string_view label) {
  const std::string generator =
      fmt::format(", generator {}{}", task.key.generator, is_current(task) ? "" : ", outdated");
  return line("{} {} on {}", task.op, label, device_of(task, generator));
}

std::string trials_line(const TaskSummary& summary) {
  std::vector<std::string> failures;
  for_each_failure(summary, [&](std::string_view status, std::int64_t count) {
    failures.push_back(fmt::format("{} {}", count, status));
  });
  if (failures.empty()) return line("trials   {}, none failed", trial_count(summary));
  return line("trials   {}, failed: {}", trial_count(summary), fmt::join(failures, ", "));
}

std::string task_block(const Findings& findings, std::size_t t) {
  const TaskSummary& summary = findings.tasks[t];
  const SearchHistory& history = findings.histories[t];
  std::string text = heading(summary.task, summary.task.label) + render_comparison(summary);
  if (summary.noisy) text += kNoisyLine;
  if (const OperatorOutline* own = findings.outline(t); own != nullptr && !own->reference.empty()) {
    text += line("checked  against {}", own->reference);
    if (const auto generated = findings.generated_us(t); generated && time_of(summary.best)) {
      text += line("warpfold {} for its own kernel, which is {} as fast", microseconds(generated),
                   times(*time_of(summary.best) / *generated));
    } else if (summary.best && !own->generated_meaning.empty()) {
      text += line("warpfold tune it with --generated, to compare with warpfold's own kernel");
    }
  } else if (summary.best) {
    text += line("in words {}", findings.words(t, summary.best->config));
  }
  text += trials_line(summary);
  if (history.near_after && trial_count(summary) > 1) {
    text += line("search   trial {} was the fastest, and trial {} the first within {} of it",
                 history.records.back().trial, *history.near_after, percent(kNear));
  }
  std::vector<std::string> knobs;
  for (const KnobEffect& effect : history.knobs) {
    if (knobs.size() < kShownKnobs) knobs.push_back(effect.knob + ' ' + percent(effect.share));
  }
  if (!knobs.empty()) text += line("knobs    {} of the variance", fmt::join(knobs, ", "));
  return text;
}

std::string range_block(const Findings& findings, const Range& range) {
  std::vector<Row> rows = {{"point", "kernel", "time", "gain"}};
  for (const auto& [task, kernel, time_us, gain] : range.points) {
    rows.push_back({findings.tasks[task].task.label, std::to_string(kernel), microseconds(time_us),
                    times(gain)});
  }
  std::string text =
      "Kernels kept for " + heading(findings.tasks[range.kernels.front().home].task, range.label);
  if (range.noisy) text += kNoisyLine;
  for (int number = 0; const auto& [home, config] : range.kernels) {
    text += line("  {:>2}  {}", number++, findings.words(home, config)) +
            line("      {}", varying_knobs(config, findings.tasks[home].space));
  }
  return text + table(rows, "<>>>");
}

std::string map_block(const Findings& findings, const WinnerMap& map) {
  std::set<std::int64_t> lengths;
  for (const WinnerMap::Cell& cell : map.cells) lengths.insert(cell.n);
  std::vector<Row> rows = {{"m \\ n"}};
  for (const std::int64_t n : lengths) rows.front().push_back(std::to_string(n));
  for (const WinnerMap::Cell& cell : map.cells) {
    if (const std::string m = std::to_string(cell.m); rows.back().front() != m) {
      rows.emplace_back(lengths.size() + 1, ".").front() = m;
    }
    rows.back()[1 + std::distance(lengths.begin(), lengths.find(cell.n))] = cell.value;
  }
  const Task& task = findings.tasks[map.cells.front().task].task;
  return line("The winning {} for m rows of length n: {} {} on {}", map.knob, task.op, map.variant,
              device_of(task)) +
         table(rows, std::string(lengths.size() + 1, '>'));
}

std::string causes_block(const Findings& findings) {
  std::vector<Row> rows = {{"trials", "problems", "status", "cause"}};
  for (const Cause* cause : findings.commonest_causes()) {
    if (rows.size() > kShownCauses) break;
    rows.push_back({std::to_string(cause->trials), std::to_string(cause->problems),
                    std::string(name(cause->status)),
                    cause->trials == 1 ? cause->example : cause->pattern});
  }
  const std::size_t rest = findings.causes.size() + 1 - rows.size();
  return "Failures by cause\n" + table(rows, ">><<") +
         (rest > 0 ? line("  and {} rarer causes, which --format json lists", rest) : "");
}

std::string operators_blocks(const Findings& findings) {
  std::map<std::string, std::vector<Row>> devices;
  for (const OperatorGain& group : findings.operators) {
    const Task& task = findings.tasks[group.tasks.front()].task;
    std::vector<Row>& rows = devices[device_of(task)];
    if (rows.empty()) {
      rows.push_back({"operator", "problems", "mean gain", "most", "of copy", "main knob"});
    }
    std::vector<std::string> marks;
    if (group.outdated > 0) marks.push_back(fmt::format("{} outdated", group.outdated));
    if (group.barely_searched > 0)
      marks.push_back(fmt::format("{} barely searched", group.barely_searched));
    if (group.noisy > 0) marks.push_back(fmt::format("{} noisy", group.noisy));
    rows.push_back({task.op, std::to_string(group.tasks.size()), times(group.gain),
                    times(group.most_gain), percent(group.share_of_copy),
                    group.knobs.empty() ? "-" : group.knobs.front().first,
                    fmt::to_string(fmt::join(marks, ", "))});
  }
  std::string text;
  for (const auto& [device, rows] : devices) {
    text += '\n' + line("Gain by operator on {}", device) + table(rows, "<>>>><<");
  }
  return text;
}

// Beside the best times, what tells a slower machine from a worse kernel or a shorter search.
Row change_row(const Change& change) {
  const Task& task = change.task();
  const auto best = [](const TaskSummary* side) {
    if (side == nullptr) return microseconds(std::nullopt);
    return (side->noisy ? "noisy " : "") + microseconds(time_of(side->best));
  };
  const auto moved = [](std::optional<double> value) {
    return value ? fmt::format("{:+.1f}%", 100 * (*value - 1)) : "-";
  };
  Row row = {task.op + ' ' + task.label, device_of(task), best(change.before), best(change.after)};
  if (!change.ratio) return row;
  const TaskSummary &before = *change.before, &after = *change.after;
  row.insert(row.end(), {moved(change.ratio), percent(change.threshold),
                         moved(ratio(time_of(after.default_trial), time_of(before.default_trial))),
                         moved(ratio(before.copy_gbps, after.copy_gbps)),
                         before.best->config == after.best->config ? "same" : "other"});
  return row;
}

}  // namespace

std::string device_of(const Task& task, std::string_view more) {
  const TaskKey& key = task.key;
  return fmt::format("{} ({}{}{}, {} units, {} cache{})", key.device, key.backend,
                     key.arch.empty() ? "" : ":", key.arch, key.units, key.cache, more);
}

std::string render_text(const Findings& findings) {
  if (findings.tasks.empty()) return "The log has no tuned problems.\n";
  std::string text;
  append_each(text, findings.tasks.size(),
              [&](std::size_t t) { return (t > 0 ? "\n" : "") + task_block(findings, t); });
  for (const Range& range : findings.ranges) text += '\n' + range_block(findings, range);
  for (const WinnerMap& map : findings.maps) {
    if (map.has_several_winners()) text += '\n' + map_block(findings, map);
  }
  if (!findings.causes.empty()) text += '\n' + causes_block(findings);
  text += operators_blocks(findings);
  return text;
}

std::string render_text(const Changes& changes) {
  std::string text;
  const auto list = [&](Verdict verdict, std::string_view title) {
    std::vector<Row> rows = {{"problem", "device", "old", "new"}};
    for (const Change& change : changes.all) {
      if (change.verdict == verdict) rows.push_back(change_row(change));
    }
    if (rows.size() == 1) return;
    if (rows[1].size() > rows[0].size()) {
      rows[0].insert(rows[0].end(), {"time", "allowed", "default", "copy", "schedule"});
    }
    text += line("{}", title) + table(rows, "<<>>>>>><") + '\n';
  };
  list(Verdict::faster, "Faster");
  list(Verdict::only_new, "Only in the new log");
  list(Verdict::only_old, "Only in the old log");
  list(Verdict::slower, "Slower");
  list(Verdict::failing, "Failing: no schedule is correct now");
  text += line(
      "{} slower, {} failing, {} faster, {} within noise or {:g}%; {} only in the old log, "
      "{} only in the new",
      changes.count(Verdict::slower), changes.count(Verdict::failing),
      changes.count(Verdict::faster), changes.count(Verdict::same), 100 * changes.tolerance,
      changes.count(Verdict::only_old), changes.count(Verdict::only_new));
  return text;
}

}  // namespace reports

std::string render_comparison(const TaskSummary& task) {
  std::string text;
  if (task.default_trial) text += reports::schedule_line("default", task, *task.default_trial);
  text += task.best ? reports::schedule_line("best", task, *task.best)
                    : "best     none: no schedule was correct and timed\n";
  if (const auto times = gain(task)) {
    const std::optional<std::string_view> why = why_no_gain(task);
    text += fmt::format(
        "gain     {:.2f}x{}\n", *times,
        why ? fmt::format(": {}, with {}", *why, counted(trial_count(task), "trial")) : "");
  }
  if (task.copy_gbps) text += fmt::format("copy     {:.1f} GB/s, measured\n", *task.copy_gbps);
  if (best_share(task) > 1) text += fmt::format("         {}\n", kFasterThanCopy);
  return text;
}

}  // namespace warpfold
