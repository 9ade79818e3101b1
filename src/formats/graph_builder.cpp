#include "formats/graph_builder.hpp"

#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

// NumPy's savetxt writes even whole numbers as 3.0e+00.
std::optional<std::int64_t> as_integer(std::string_view text) {
  std::int64_t integer = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), integer);
  if (error == std::errc() && end == text.end()) return integer;
  const std::optional<double> number = as_number(text);
  if (!number || *number != std::trunc(*number) || std::abs(*number) >= 0x1p53) return std::nullopt;
  return std::llround(*number);
}

}  // namespace

std::int64_t GraphBuilder::integer(std::string_view text, std::int64_t least, std::int64_t most,
                                   std::string_view what) const {
  // Try a quick parse first, since parse_integer needs the location, which is too slow to format
  // for every line.
  const std::optional<std::int64_t> quick = as_integer(text);
  const std::int64_t number = quick ? *quick : parse_integer(text, reader_.place());
  if (number < least || number > most) {
    fail("{}: {} {} is out of range; it must be from {} to {}", reader_.place(), what, number,
         least, most);
  }
  return number;
}

void GraphBuilder::count_edge() {
  if (++edges_ > options_.most_edges) {
    fail("{}: the graph is too large; the limit is {} edges, for the host's memory",
         reader_.place(), options_.most_edges);
  }
}

void GraphBuilder::add(std::int64_t row, std::int64_t column, std::string_view value) {
  count_edge();
  graph.rows.push_back(row);
  graph.columns.push_back(column);
  if (!graph.values) return;
  if (value.empty()) fail("{}: this edge has no weight", reader_.place());
  const std::optional<double> number = values_.read(value, reader_);
  graph.values->push_back(number ? *number : parse_number(value, reader_.place()));
}

void GraphBuilder::mirror() {
  if (graph.rows.back() == graph.columns.back()) return;
  count_edge();
  is_mirrored_.resize(graph.edges() - 1);
  is_mirrored_.push_back(true);
}

Graph GraphBuilder::finish(int mirror_sign) {
  values_.finish();
  for (std::size_t e = 0; e < is_mirrored_.size(); ++e) {
    if (!is_mirrored_[e]) continue;
    graph.rows.push_back(graph.columns[e]);
    graph.columns.push_back(graph.rows[e]);
    if (graph.values) graph.values->push_back(mirror_sign * (*graph.values)[e]);
  }
  return std::move(graph);
}

}  // namespace warpfold
