#include "formats/graph.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/error.hpp"
#include "formats/graph_readers.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

Fields leading_comments(std::string_view head) {
  Fields comments;
  for (const std::string_view line : split(head, "\r\n")) {
    if (line.empty()) continue;
    if (line.front() != '#' && line.front() != '%') break;
    comments.push_back(line.substr(std::min(line.find_first_not_of("#% "), line.size())));
  }
  return comments;
}

Graph read_any(LineReader& lines, const GraphOptions& options) {
  const Fields comments = leading_comments(lines.head());
  if (auto graph = read_matrix_market(lines, comments, options)) return std::move(*graph);
  if (auto graph = read_konect(lines, comments, options)) return std::move(*graph);
  // Read as an edge list, its line of sizes would be taken for an edge, and its ids would be off by
  // one.
  if (const std::string name = lower_case(lines.name());
      name.ends_with(".mtx") || name.ends_with(".mtx.gz")) {
    fail("{}:1: a Matrix Market file must start with '%%MatrixMarket matrix'", lines.name());
  }
  Graph graph = read_edge_list(lines, comments, options);
  if (graph.edges() == 0 && trim(lines.head()).empty()) fail("{}: the file is empty", lines.name());
  return graph;
}

}  // namespace

std::vector<std::string> words_of(std::string_view comment) {
  std::vector<std::string> words;
  for (const std::string_view word : split(comment, " \t,;")) {
    if (!word.empty()) words.push_back(lower_case(word));
  }
  return words;
}

Graph read_graph(const std::filesystem::path& path, const GraphOptions& options) {
  LineReader lines(GzipReader(path, options.most_bytes), path);
  return read_any(lines, options);
}

std::optional<Graph> renumbered(const Graph& graph) {
  if (graph.states_counts) return std::nullopt;
  Extents ids = graph.rows;
  ids.insert(ids.end(), graph.columns.begin(), graph.columns.end());
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  const std::int64_t nodes = std::ssize(ids);
  // Ids that merely skip some nodes without edges stay as they are.
  constexpr std::int64_t kMostSkipped = 4;
  if (ids.empty() || ids[(nodes - 1) / 2] < kMostSkipped * nodes) return std::nullopt;

  Graph result = graph;
  for (Extents* side : {&result.rows, &result.columns}) {
    for (std::int64_t& id : *side) id = std::ranges::lower_bound(ids, id) - ids.begin();
  }
  result.row_count = result.column_count = nodes;
  return result;
}

bool sort_by_row(Graph& graph) {
  if (std::ranges::is_sorted(graph.rows)) return false;
  Extents order(graph.edges());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t e) { return std::pair(graph.rows[e], e); });
  const auto permute = [&](auto& items) {
    const auto before = items;
    std::ranges::transform(order, items.begin(), [&](std::int64_t e) { return before[e]; });
  };
  permute(graph.rows);
  permute(graph.columns);
  if (graph.values) permute(*graph.values);
  return true;
}

}  // namespace warpfold
