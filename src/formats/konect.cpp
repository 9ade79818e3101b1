// The edge lists of the KONECT collection. They open with "% sym unweighted" or the like, and most
// go on with "% EDGES ROWS COLUMNS". Each edge has two ids from 1, then perhaps a weight or a
// multiplicity, then perhaps a time.

#include <algorithm>

#include "base/error.hpp"
#include "formats/graph_builder.hpp"
#include "formats/graph_readers.hpp"

namespace warpfold {
namespace {

bool is_konect_banner(std::string_view comment) {
  const Fields formats = {"sym", "asym", "bip"};
  const Fields weights = {"unweighted",    "positive", "posweighted",
                          "signed",        "weighted", "multisigned",
                          "multiweighted", "dynamic",  "multiposweighted"};
  const std::vector<std::string> words = words_of(comment);
  return !words.empty() && std::ranges::count(formats, words[0]) > 0 &&
         (words.size() == 1 || std::ranges::count(weights, words[1]) > 0);
}

struct Counts {
  std::int64_t edges;
  std::int64_t rows;
  std::int64_t columns;
};

std::optional<Counts> parse_counts(std::string_view comment) {
  Extents numbers;
  for (const std::string& word : words_of(comment)) {
    const double number = as_number(word).value_or(-1);
    if (!(number >= 0 && number <= static_cast<double>(kMaxElements))) return std::nullopt;
    numbers.push_back(static_cast<std::int64_t>(number));
  }
  if (numbers.size() != 2 && numbers.size() != 3) return std::nullopt;
  return Counts{numbers[0], numbers[1], numbers.back()};
}

}  // namespace

std::optional<Graph> read_konect(LineReader& lines, const Fields& comments,
                                 const GraphOptions& options) {
  const auto banner = std::ranges::find_if(comments, is_konect_banner);
  if (banner == comments.end()) return std::nullopt;
  const std::vector<std::string> words = words_of(*banner);
  const std::string& file = lines.name();
  if (!options.columns.empty()) fail("--columns does not apply to {}, a KONECT file", file);
  if (words.size() > 1 && words[1] == "dynamic") {
    fail("{} adds and removes edges over time; save the graph of one moment", file);
  }
  const bool is_unweighted = words.size() > 1 && words[1] == "unweighted";
  const bool is_bipartite = words[0] == "bip";
  const bool is_symmetric = words[0] == "sym";
  std::optional<Counts> counts;
  if (banner + 1 != comments.end()) counts = parse_counts(banner[1]);
  // Some directed graphs count their sources and their targets apart.
  if (counts && !is_bipartite)
    counts->rows = counts->columns = std::max(counts->rows, counts->columns);
  const Counts most = counts.value_or(Counts{0, kMaxElements, kMaxElements});

  CsvReader reader(lines, Comments::skipped);
  GraphBuilder builder(reader, options);
  Graph& graph = builder.graph;
  while (reader.next()) {
    const Fields& fields = reader.fields();
    if (graph.edges() == 0) {
      reader.settle(2);
      if (fields.size() > 2 && !is_unweighted) graph.values.emplace();
    }
    const std::size_t least = graph.values ? 3 : 2;
    const std::size_t most_fields = graph.values || is_unweighted ? 4 : 2;
    if (fields.size() < least || fields.size() > most_fields) {
      fail("{}: this line should have {} fields{}, not {}", reader.place(), least,
           most_fields > least ? ", and at most 4" : "", fields.size());
    }
    const std::int64_t row = builder.integer(fields[0], 1, most.rows, "node");
    const std::int64_t column = builder.integer(fields[1], 1, most.columns, "node");
    builder.add(row - 1, column - 1, graph.values ? fields[2] : "");
    if (is_symmetric) builder.mirror();
    graph.row_count = std::max(graph.row_count, row);
    graph.column_count = std::max(graph.column_count, column);
  }
  // A line with a multiplicity may count as several edges.
  if (counts && !graph.values && graph.edges() < counts->edges) {
    fail("{} promises {} edges, and has {}; it may be truncated", file, counts->edges,
         graph.edges());
  }

  if (counts) {
    graph.row_count = counts->rows;
    graph.column_count = counts->columns;
  } else if (!is_bipartite) {
    graph.row_count = graph.column_count = std::max(graph.row_count, graph.column_count);
  }
  graph.states_counts = counts || is_bipartite;
  return builder.finish();
}

}  // namespace warpfold
