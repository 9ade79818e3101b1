#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "problem/tensor.hpp"

// Reads graphs and sparse matrices from files, as inputs for operators that gather or reduce over
// segments.
namespace warpfold {

// A list of edges (COO) in the file's order, with ids from 0. Repeated edges and stored zeros are
// kept.
struct Graph {
  Extents rows;
  Extents columns;
  std::optional<std::vector<double>> values;

  std::int64_t row_count = 0;
  std::int64_t column_count = 0;
  // Whether the file gave the counts. If not, they are the smallest that hold its ids.
  bool states_counts = false;

  std::int64_t edges() const { return std::ssize(rows); }
};

struct GraphOptions {
  // An edge list's source, target and optional weight columns, by name or by number from 1.
  std::vector<std::string> columns{};
  bool wants_values = true;  // If not, it does not matter which column is the weight.
  std::int64_t most_bytes = std::numeric_limits<std::int64_t>::max();  // After decompression.
  std::int64_t most_edges = std::numeric_limits<std::int64_t>::max();
};

// Reads Matrix Market, KONECT or a plain edge list, and throws InputError. A file may be
// gzipped. The reversed copies of undirected edges come after all of the file's own edges.
Graph read_graph(const std::filesystem::path& path, const GraphOptions& options = {});

// If most of an edge list's ids are far larger than its number of nodes, they are labels, such as
// the ids of papers. This then returns the graph with its nodes numbered from 0, in increasing
// order of id. Otherwise it returns nothing.
std::optional<Graph> renumbered(const Graph& graph);

// A stable sort into CSR order. Returns whether any edge moved.
bool sort_by_row(Graph& graph);

}  // namespace warpfold
