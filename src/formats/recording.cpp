#include "formats/recording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/output.hpp"
#include "formats/csv.hpp"
#include "formats/decimal.hpp"
#include "formats/gzip.hpp"
#include "formats/json_results.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Cells = std::vector<std::string>;

constexpr std::uintmax_t kMostBytes = std::uintmax_t{256} << 20;

// The accepted names of the time column, in plain_name's form, with their units in microseconds.
constexpr std::array<std::pair<std::string_view, double>, 5> kTimeNames = {
    {{"timems", kUsPerMs}, {"timeus", 1}, {"timeµs", 1}, {"timeμs", 1}, {"timens", 1e-3}}};

// A knob is numeric if all its values are. Then "4" and "4.0" are one value.
ConfigTable tabulate(const Cells& names, const std::vector<Cells>& rows) {
  ConfigTable table;
  table.ranking.resize(rows.size());
  std::iota(table.ranking.begin(), table.ranking.end(), 0);
  table.positions.resize(rows.size() * names.size());
  for (std::size_t k = 0; k < names.size(); ++k) {
    const bool numeric = std::ranges::all_of(
        rows, [&](const Cells& row) { return std::isfinite(as_number(row[k]).value_or(NAN)); });
    std::map<std::pair<double, std::string_view>, std::vector<std::size_t>> rows_by_value;
    for (std::size_t r = 0; r < rows.size(); ++r) {
      const std::string_view cell = rows[r][k];
      rows_by_value[{numeric ? as_number(cell).value() : 0, numeric ? "" : cell}].push_back(r);
    }
    if (rows_by_value.size() > std::numeric_limits<ConfigTable::Position>::max()) {
      fail("the column '{}' has {} values, too many for a knob", names[k], rows_by_value.size());
    }
    TableKnob& knob = table.knobs.emplace_back(names[k]);
    for (const auto& [value, places] : rows_by_value) {
      for (const std::size_t r : places) table.positions[r * names.size() + k] = knob.values.size();
      knob.values.push_back(numeric ? fmt::to_string(value.first) : std::string(value.second));
      if (numeric) knob.numbers.push_back(value.first);
    }
  }
  return table;
}

std::optional<std::size_t> find_column(const Fields& fields, std::string_view plain) {
  const auto found = std::ranges::find(fields, plain, plain_name);
  return found != fields.end() ? std::optional(found - fields.begin()) : std::nullopt;
}

const auto* find_time_name(const Fields& fields) {
  return std::ranges::find_if(
      kTimeNames, [&](const auto& each) { return find_column(fields, each.first).has_value(); });
}

bool is_header(const Fields& fields) {
  return find_time_name(fields) != kTimeNames.end() && find_column(fields, "status");
}

struct Header {
  Header(const Fields& fields, const std::string& place) : width(fields.size()) {
    if (!is_header(fields)) {
      fail(
          "{}: no column '{}'; the columns are {}. The header names the knobs, the status, and the "
          "time as time_ms, time_us or time_ns",
          place, find_time_name(fields) == kTimeNames.end() ? "time_ms" : "status",
          list_columns(fields));
    }
    const auto& [time_name, unit] = *find_time_name(fields);
    time = find_column(fields, time_name).value();
    time_unit_us = unit;
    status = find_column(fields, "status").value();
    std::set<std::string_view> seen;
    for (std::size_t i = 0; i < width; ++i) {
      const std::string plain = plain_name(fields[i]);
      if (fields[i].empty() || (i == 0 && heads_row_numbers(fields[i]))) continue;
      if (i == time || i == status) continue;
      if (!seen.insert(fields[i]).second || plain == time_name || plain == "status") {
        fail("{}: two columns are named '{}'", place, fields[i]);
      }
      knobs.push_back(i);
      names.emplace_back(fields[i]);
    }
    if (names.empty()) fail("{}: there is no column for a knob", place);
    for (std::size_t i = 0; i < width; ++i) is_named.push_back(i == 0 || !fields[i].empty());
  }

  // A spreadsheet may add empty columns.
  void check_row(const Fields& fields, const std::string& place) const {
    if (fields.size() <= std::max({time, status, knobs.back()})) {
      fail("{}: {} fields, where the header has {}", place, fields.size(), width);
    }
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (fields[i].empty() || (i < width && is_named[i])) continue;
      if (i >= width) fail("{}: {} fields, where the header has {}", place, fields.size(), width);
      fail("{}: column {} has no name; name or remove it", place, i + 1);
    }
  }

  std::size_t width;
  std::size_t time = 0;
  double time_unit_us = 0;
  std::size_t status = 0;
  std::vector<std::size_t> knobs;
  Cells names;  // Of the knobs.
  std::vector<bool> is_named;
};

Outcome parse_outcome(const CsvReader& reader, const Header& header, DecimalColumn& times) {
  const std::string_view status = reader.fields()[header.status];
  const auto* known = std::ranges::find(kStatusNames, plain_name(status));
  if (known == kStatusNames.end()) {
    fail("{}: unknown status '{}'; choose from {}", reader.place(), status,
         fmt::join(kStatusNames, ", "));
  }
  Outcome outcome{static_cast<Status>(known - kStatusNames.begin())};
  if (outcome.status != Status::correct) return outcome;
  const std::string_view time = reader.fields()[header.time];
  const double time_us = times.read(time, reader).value_or(0) * header.time_unit_us;
  if (time_us <= 0 || !std::isfinite(time_us)) {
    fail("{}: a correct config needs a time above 0, not '{}'", reader.place(), time);
  }
  outcome.time_us = time_us;
  return outcome;
}

// The configs in the order of their values.
std::vector<ConfigId> sorted_configs(const ConfigTable& table) {
  std::vector<ConfigId> order = table.ranking;
  std::ranges::sort(order, [&](ConfigId a, ConfigId b) {
    return std::ranges::lexicographical_compare(table.row(a), table.row(b));
  });
  return order;
}

// Sorts the configs and drops constant knobs, as `format_recording` does, so that a seed gives the
// same search whatever the file's format and order. If a config is repeated, the first is kept.
Recording as_if_recorded(const JsonResults& results) {
  const ConfigTable all = tabulate(results.knobs, results.values);
  std::map<std::vector<ConfigTable::Position>, ConfigId> firsts;
  for (const ConfigId config : all.ranking) {
    firsts.try_emplace({all.row(config).begin(), all.row(config).end()}, config);
  }
  const auto varying = [&](const Cells& cells) {
    Cells kept;
    for (std::size_t k = 0; k < cells.size(); ++k) {
      if (all.knobs[k].values.size() > 1 || firsts.size() == 1) kept.push_back(cells[k]);
    }
    return kept;
  };
  Recording recording;
  std::vector<Cells> rows;
  for (const auto& [positions, config] : firsts) {
    rows.push_back(varying(results.values[config]));
    recording.outcomes.push_back(results.outcomes[config]);
  }
  recording.table = tabulate(varying(results.knobs), rows);
  return recording;
}

}  // namespace

std::optional<double> Recording::best_us() const {
  std::optional<double> best;
  for (const Outcome& outcome : outcomes) {
    if (outcome.time_us && (!best || *outcome.time_us < *best)) best = outcome.time_us;
  }
  return best;
}

Recording read_recording(const std::filesystem::path& path) {
  return parse_recording(read_gzip(path, kMostBytes), path);
}

Recording parse_recording(std::string_view text, const std::string& name) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  LineReader text_lines(text, name);
  if (trim(text).starts_with('{')) return as_if_recorded(parse_json_results(text, name));

  const std::int64_t first = find_header(text_lines.head(), Comments::none, is_header).value_or(1);
  while (text_lines.number() + 1 < first) text_lines.next();
  CsvReader reader(text_lines, Comments::none);
  if (!reader.next()) fail("{} has no configs", name);
  const Header header(reader.fields(), reader.place());
  reader.settle(header.width);

  Recording recording;
  DecimalColumn times;
  std::vector<Cells> rows;
  std::vector<std::int64_t> lines;
  while (reader.next()) {
    header.check_row(reader.fields(), reader.place());
    recording.outcomes.push_back(parse_outcome(reader, header, times));
    Cells& row = rows.emplace_back();
    for (const std::size_t k : header.knobs) row.emplace_back(reader.fields()[k]);
    if (const auto gap = std::ranges::find(row, ""); gap != row.end()) {
      fail("{}: the knob '{}' has no value", reader.place(), header.names[gap - row.begin()]);
    }
    lines.push_back(reader.line());
  }
  if (rows.empty()) fail("{} has no configs", name);
  times.finish();
  for (Cells& row : rows) {
    for (std::string& cell : row) {
      if (times.has_commas() && is_number(cell)) cell = with_decimal_point(cell);
    }
  }

  const ConfigTable& table = recording.table = tabulate(header.names, rows);
  const std::vector<ConfigId> order = sorted_configs(table);
  const auto duplicate = std::ranges::adjacent_find(
      order, [&](ConfigId a, ConfigId b) { return knobs_apart(table.row(a), table.row(b)) == 0; });
  if (duplicate != order.end()) {
    const auto [earlier, later] = std::minmax(lines[duplicate[0]], lines[duplicate[1]]);
    fail("{}:{}: the same config as on line {}; keep one", name, later, earlier);
  }
  return recording;
}

Recording record_trials(const std::vector<Trial>& trials) {
  Recording recording;
  Cells names;
  std::vector<Cells> rows;
  for (const Trial& trial : trials) {
    // Match knobs by position: the runs of one task have the same knobs, but may name its stages
    // differently.
    Cells& row = rows.emplace_back();
    for (auto& [knob, value] : parse_assignments(trial.config, "the log")) {
      if (rows.size() == 1) names.push_back(knob);
      row.push_back(std::move(value));
    }
    if (row.size() != names.size()) fail("the log's config {} has other knobs", trial.config);
    recording.outcomes.push_back(trial.outcome);
  }
  recording.table = tabulate(names, rows);
  return recording;
}

void write_recording(const std::filesystem::path& path, const Recording& recording) {
  write_output(path, pack_for(path, format_recording(recording)));
}

std::string format_recording(const Recording& recording) {
  const ConfigTable& table = recording.table;
  const auto shown = [&](std::size_t k) {
    return table.knobs[k].values.size() > 1 || table.size() == 1;
  };
  std::string text;
  for (std::size_t k = 0; k < table.knobs.size(); ++k) {
    if (shown(k)) text += csv_field(table.knobs[k].name) + ',';
  }
  text += "time_ms,status\n";
  for (const ConfigId config : sorted_configs(table)) {
    for (std::size_t k = 0; k < table.knobs.size(); ++k) {
      if (shown(k)) text += csv_field(table.knobs[k].values[table.row(config)[k]]) + ',';
    }
    const Outcome& outcome = recording.outcomes[config];
    if (outcome.time_us) text += fmt::format("{:.7g}", *outcome.time_us / kUsPerMs);
    text += fmt::format(",{}\n", name(outcome.status));
  }
  return text;
}

}  // namespace warpfold
