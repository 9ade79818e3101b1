#include <fmt/format.h>

#include "kernels/task.hpp"
#include "report/append.hpp"
#include "report/figures.hpp"
#include "report/formats.hpp"

namespace warpfold::reports {
namespace {

// The header is a row that gives its columns' names, so that the two cannot disagree.
class CsvRow {
 public:
  explicit CsvRow(bool is_header = false) : is_header_(is_header) {}

  void cell(std::string_view column, const auto& value) {
    if (!text_.empty()) text_ += ',';
    if (is_header_) {
      text_ += column;
    } else {
      write(value);
    }
  }

  std::string line() const { return text_ + '\n'; }

 private:
  // A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe
  // leads.
  void write(std::string_view text) {
    constexpr std::string_view kFormulaStarts("=+-@\t\r\n\0", 8);
    const std::size_t first = text.find_first_not_of(' ');
    text_ += first != text.npos && kFormulaStarts.find(text[first]) != text.npos ? "\"'" : "\"";
    for (const char c : text) {
      text_ += c;
      if (c == '"') text_ += c;
    }
    text_ += '"';
  }
  void write(std::integral auto value) { text_ += fmt::to_string(value); }
  void write(double value) { text_ += fmt::to_string(value); }
  template <typename Value>
  void write(const std::optional<Value>& value) {
    if (value) write(*value);
  }

  bool is_header_;
  std::string text_;
};

void identify(CsvRow& row, const Task& task) {
  row.cell("op", task.op);
  row.cell("label", task.label);
  row.cell("backend", task.key.backend);
  row.cell("device", task.key.device);
  row.cell("arch", task.key.arch);
  row.cell("units", task.key.units);
  row.cell("cache", task.key.cache);
  row.cell("meaning", task.key.meaning);
}

std::string_view config_of(const std::optional<Trial>& trial) {
  return trial ? trial->config : std::string_view();
}

std::optional<double> spread_of(const std::optional<Trial>& trial) {
  return time_of(trial) ? std::optional(trial->outcome.spread_us) : std::nullopt;
}

std::string task_line(CsvRow row, const TaskSummary& summary, const SearchHistory& history,
                      std::string_view words, std::string_view cause) {
  identify(row, summary.task);
  row.cell("generator", summary.task.key.generator);
  row.cell("outdated", !is_current(summary.task));
  row.cell("bytes", summary.task.bytes);
  row.cell("time_us", time_of(summary.best));
  row.cell("spread_us", spread_of(summary.best));
  row.cell("default_time_us", time_of(summary.default_trial));
  row.cell("gain", gain(summary));
  row.cell("gbps", best_gbps(summary));
  row.cell("copy_gbps", summary.copy_gbps);
  row.cell("share_of_copy", best_share(summary));
  row.cell("trials", trial_count(summary));
  row.cell("near_best_after", history.near_after);
  row.cell("failed", failure_count(summary));
  row.cell("main_cause", cause);
  row.cell("main_knob", history.knobs.empty() ? "" : history.knobs.front().knob);
  row.cell("config", config_of(summary.best));
  row.cell("words", words);
  row.cell("noisy", summary.noisy);
  return row.line();
}

void add_side(CsvRow& row, const std::string& prefix, const TaskSummary* side) {
  static const TaskSummary kNone;
  const TaskSummary& summary = side != nullptr ? *side : kNone;
  row.cell(prefix + "generator",
           side != nullptr ? std::optional(side->task.key.generator) : std::nullopt);
  row.cell(prefix + "time_us", time_of(summary.best));
  row.cell(prefix + "spread_us", spread_of(summary.best));
  row.cell(prefix + "default_time_us", time_of(summary.default_trial));
  row.cell(prefix + "copy_gbps", summary.copy_gbps);
  row.cell(prefix + "config", config_of(summary.best));
  row.cell(prefix + "noisy", side != nullptr ? std::optional(side->noisy) : std::nullopt);
}

std::string change_line(CsvRow row, const Change& change) {
  identify(row, change.task());
  row.cell("verdict", name(change.verdict));
  row.cell("ratio", change.ratio);
  row.cell("threshold", change.threshold);
  add_side(row, "old_", change.before);
  add_side(row, "new_", change.after);
  return row.line();
}

}  // namespace

std::string render_csv(const Findings& findings) {
  std::string text = task_line(CsvRow(true), {}, {}, {}, {});
  append_each(text, findings.tasks.size(), [&](std::size_t t) {
    const TaskSummary& summary = findings.tasks[t];
    const SearchHistory& history = findings.histories[t];
    return task_line(
        CsvRow(), summary, history, findings.words(t, config_of(summary.best)),
        history.failures.empty() ? "" : findings.causes[history.failures[0].first].pattern);
  });
  return text;
}

std::string render_csv(const Changes& changes) {
  const TaskSummary blank;
  std::string text = change_line(CsvRow(true), {.after = &blank});
  append_each(text, changes.all.size(),
              [&](std::size_t c) { return change_line(CsvRow(), changes.all[c]); });
  return text;
}

}  // namespace warpfold::reports
