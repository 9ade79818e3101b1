#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>

#include "formats/graph.hpp"
#include "fuzz/target.hpp"

namespace warpfold::fuzz {

void take(std::string_view input) {
  static const std::string file = fmt::format("/proc/self/fd/{}", memfd_create("graph", 0));
  std::ofstream(file, std::ios::binary) << input;
  const Graph read = read_graph(file, {.most_bytes = 1 << 20});
  for (Graph graph : {read, renumbered(read).value_or(read)}) {
    sort_by_row(graph);
    require(std::ranges::is_sorted(graph.rows) && std::ssize(graph.columns) == read.edges());
    require(!graph.values || std::ssize(*graph.values) == read.edges());
    for (std::int64_t e = 0; e < read.edges(); ++e) {
      require(graph.rows[e] >= 0 && graph.rows[e] < graph.row_count);
      require(graph.columns[e] >= 0 && graph.columns[e] < graph.column_count);
    }
  }
}

}  // namespace warpfold::fuzz
