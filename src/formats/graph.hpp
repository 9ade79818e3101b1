#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/tensor.hpp"

namespace warpfold {

// Edges in the file's order, counted from 0. Repeated edges and stored zeros stay.
struct Graph {
  Extents rows;
  Extents columns;
  std::optional<std::vector<double>> values;

  std::int64_t row_count = 0;
  std::int64_t column_count = 0;
  bool states_counts = false;  // An edge list does not: its counts are the least that hold its ids.

  std::int64_t edges() const { return std::ssize(rows); }
};

struct GraphOptions {
  // An edge list's source, target and perhaps weight, by their names or their numbers from 1.
  std::vector<std::string> columns{};
  bool wants_values = true;  // If not, it does not matter which column is the weight.
  std::int64_t most_bytes = std::numeric_limits<std::int64_t>::max();  // Unpacked.
  std::int64_t most_edges = std::numeric_limits<std::int64_t>::max();
};

// Matrix Market, KONECT or else an edge list; a file may be packed by gzip. The mirror images of
// undirected edges come after all the edges of the file. Both throw InputError.
Graph parse_graph(std::string_view text, const std::string& name, const GraphOptions& options = {});
Graph read_graph(const std::filesystem::path& path, const GraphOptions& options = {});

// If most of an edge list's ids are too large to be positions among its nodes, they are names, such
// as those of papers. Gives the graph with them numbered from 0 in rising order.
std::optional<Graph> renumbered(const Graph& graph);

// Into CSR order. The edges of a row keep their order. Gives whether any edge moved.
bool sort_by_row(Graph& graph);

}  // namespace warpfold
