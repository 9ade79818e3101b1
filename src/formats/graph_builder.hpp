#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/csv.hpp"
#include "formats/decimal.hpp"
#include "formats/graph.hpp"

namespace warpfold {

// What the readers of graph files share: from the fields of the present record to an edge. All
// throw InputError, with the record's place.
class GraphBuilder {
 public:
  GraphBuilder(const CsvReader& reader, const GraphOptions& options)
      : reader_(reader), options_(options) {}

  // `what` is for the message: "row".
  std::int64_t integer(std::string_view text, std::int64_t least, std::int64_t most,
                       std::string_view what) const;

  // `value` is read only if the graph has values.
  void add(std::int64_t row, std::int64_t column, std::string_view value);

  // Gives the last edge a twin in the other direction, unless it is a loop.
  void mirror();

  // The twins come after all other edges, with their values times `twin_sign`.
  Graph finish(int twin_sign = 1);

  Graph graph;

 private:
  void count_edge();

  const CsvReader& reader_;
  const GraphOptions& options_;
  DecimalColumn values_;
  std::vector<bool> has_twin_;
  std::int64_t edges_ = 0;  // With the twins.
};

}  // namespace warpfold
