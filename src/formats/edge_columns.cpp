#include "formats/edge_columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Places = std::vector<std::size_t>;

// Matching names for the source and target columns, as lists of words in plain_name's form.
struct EndNames {
  std::string_view sources;
  std::string_view targets;
};
constexpr std::array<EndNames, 8> kEndNames = {{
    {"source src from origin", "target tgt destination dest dst to"},
    {"row", "col column"},
    {"sender", "receiver recipient"},
    {"u", "v"},
    {"i", "j"},
    {"node1", "node2"},
    {"id1", "id2"},
    {"startid startnode", "endid endnode"},
}};

constexpr std::string_view kWeightNames = "weight weights value values val wt w";

// Names of columns that are known not to be weights. "time" could be a travel time, but is far more
// often a date.
constexpr std::string_view kOtherNames =
    "id index idx key type kind label name note notes comment description "
    "timestamp time ts unixts date datetime year month day";

bool is_among(std::string_view name, std::string_view list) {
  return std::ranges::count(split(list, " "), name) > 0;
}

std::string_view without_prefix(std::string_view name, std::string_view prefix) {
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

// Also accepts decorated names, such as "src_id", "FromNodeId" and "node_from".
bool names_end(std::string_view field, std::string_view list) {
  const std::string plain = plain_name(field);
  std::string_view stem = plain;
  for (const std::string_view word : {"id", "idx", "index", "node", "vertex"}) {
    if (stem.ends_with(word)) stem.remove_suffix(word.size());
    stem = without_prefix(stem, word);
  }
  return is_among(plain, list) || is_among(stem, list);
}

bool names_weight(std::string_view field) {
  return is_among(without_prefix(plain_name(field), "edge"), kWeightNames);
}

bool names_other(std::string_view field) {
  return is_among(without_prefix(plain_name(field), "edge"), kOtherNames);
}

Places find_all(const Fields& header, const auto& matches) {
  Places places;
  for (std::size_t i = 0; i < header.size(); ++i) {
    if (matches(header[i])) places.push_back(i);
  }
  return places;
}

// Every pair of columns whose names go together.
std::vector<EdgeColumns> named_ends(const Fields& header) {
  std::vector<EdgeColumns> pairs;
  for (const EndNames& names : kEndNames) {
    const Places sources =
        find_all(header, [&](auto name) { return names_end(name, names.sources); });
    const Places targets =
        find_all(header, [&](auto name) { return names_end(name, names.targets); });
    if (sources.empty() || targets.empty()) continue;
    pairs.push_back({sources.front(), targets.front()});
    if (sources.size() + targets.size() > 2) pairs.push_back({sources.back(), targets.back()});
  }
  return pairs;
}

// Two columns, or two and a weight, are taken as source and target, as in a file with no header,
// unless a name contradicts that.
std::optional<EdgeColumns> ends_by_layout(const Fields& header) {
  const std::size_t first = heads_row_numbers(header[0]) ? 1 : 0;
  const std::size_t count = header.size() - first;
  if (count != 2 && (count != 3 || !names_weight(header.back()))) return std::nullopt;
  const std::string_view source = header[first];
  const std::string_view target = header[first + 1];
  if (names_weight(source) || names_weight(target) || names_other(target)) return std::nullopt;
  for (const EndNames& names : kEndNames) {
    if (names_end(source, names.targets) || names_end(target, names.sources)) return std::nullopt;
  }
  return EdgeColumns{first, first + 1};
}

bool is_position(std::string_view asked) {
  return !asked.empty() && asked.find_first_not_of("0123456789") == std::string_view::npos;
}

Places find_asked(const Fields& header, std::string_view asked) {
  Places exact = find_all(header, [&](auto name) { return name == asked; });
  if (!exact.empty()) return exact;
  return find_all(header, [&](auto name) { return plain_name(name) == plain_name(asked); });
}

std::string found(const Fields& header, std::size_t width) {
  return header.empty() ? fmt::format("the file has {} columns, and no header", width)
                        : "the columns are " + list_columns(header);
}

EdgeColumns asked_columns(const Fields& header, std::size_t width,
                          const std::vector<std::string>& asked, const std::string& place) {
  if (asked.size() != 2 && asked.size() != 3) {
    fail("--columns should be SOURCE,TARGET or SOURCE,TARGET,WEIGHT, not '{}'",
         fmt::join(asked, ","));
  }
  Places places;
  for (const std::string& each : asked) {
    const Places matches =
        is_position(each) ? Places{static_cast<std::size_t>(parse_integer(each, "--columns")) - 1}
                          : find_asked(header, each);
    if (matches.size() != 1 || matches[0] >= width) {
      fail("{}: --columns: '{}' is not the name of one column, nor its number from 1; {}", place,
           each, found(header, width));
    }
    if (std::ranges::count(places, matches[0]) > 0) fail("--columns: '{}' is given twice", each);
    places.push_back(matches[0]);
  }
  return {places[0], places[1], places.size() > 2 ? std::optional(places[2]) : std::nullopt};
}

[[noreturn]] void fail_on_ends(const Fields& header, std::size_t width, const std::string& place) {
  fail(
      "{}: it is not clear which columns are the ends of an edge; {}. Head them source, target and "
      "weight, or pass --columns SOURCE,TARGET[,WEIGHT] with their names or numbers from 1",
      place, found(header, width));
}

EdgeColumns named_columns(const Fields& header, bool wants_values, const std::string& place) {
  const std::vector<EdgeColumns> pairs = named_ends(header);
  std::optional<EdgeColumns> ends = pairs.empty() ? ends_by_layout(header) : pairs[0];
  if (!ends || pairs.size() > 1) fail_on_ends(header, header.size(), place);
  EdgeColumns& columns = *ends;
  if (!wants_values) return columns;

  const Places weights = find_all(header, names_weight);
  if (weights.size() > 1) {
    fail_on_doubtful_weight(header, columns, weights[0], "is one of several that may be the weight",
                            place);
  }
  if (!weights.empty()) columns.weight = weights[0];
  for (std::size_t i = heads_row_numbers(header[0]) ? 1 : 0; i < header.size() && !columns.weight;
       ++i) {
    if (i != columns.source && i != columns.target && !names_other(header[i])) {
      columns.unknown.push_back(i);
    }
  }
  return columns;
}

}  // namespace

bool names_both_ends(const Fields& fields, const GraphOptions& options) {
  if (std::ranges::all_of(options.columns, is_position)) return !named_ends(fields).empty();
  return std::ranges::all_of(options.columns, [&](const std::string& asked) {
    return is_position(asked) || !find_asked(fields, asked).empty();
  });
}

EdgeColumns choose_columns(const Fields& header, std::size_t width, const GraphOptions& options,
                           const std::string& place) {
  EdgeColumns columns;
  if (!options.columns.empty()) {
    columns = asked_columns(header, width, options.columns, place);
  } else if (!header.empty()) {
    columns = named_columns(header, options.wants_values, place);
  } else if (width == 3) {
    columns.weight = 2;
  } else if (width != 2) {
    fail_on_ends(header, width, place);
  }
  const Places types = find_all(header, [](auto name) { return plain_name(name) == "type"; });
  if (!types.empty()) columns.type = types[0];
  return columns;
}

void fail_on_doubtful_weight(const Fields& header, const EdgeColumns& columns, std::size_t column,
                             std::string_view why, const std::string& place) {
  // A column as the user can type it in --columns.
  const auto as_argument = [&](std::size_t i) {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const bool by_name = !header.empty() && !header[i].empty() && !is_position(header[i]) &&
                         std::ranges::all_of(header[i], is_plain) &&
                         std::ranges::count(header, header[i]) == 1;
    return by_name ? std::string(header[i]) : std::to_string(i + 1);
  };
  fail(
      "{0}: column {1} {2}; {3}. Pass --columns {4},{5},{1} if it is the weight, or --columns "
      "{4},{5} for no weight",
      place, as_argument(column), why, found(header, column + 1), as_argument(columns.source),
      as_argument(columns.target));
}

}  // namespace warpfold
