#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/csv.hpp"
#include "formats/decimal.hpp"
#include "formats/graph.hpp"

// The part that all graph readers share: turning the fields of a record into an edge, with checks
// of ranges and limits.
namespace warpfold {

// Errors are InputErrors that give the location of the reader's current record.
class GraphBuilder {
 public:
  GraphBuilder(const CsvReader& reader, const GraphOptions& options)
      : reader_(reader), options_(options) {}

  // Parses an integer and checks its range. `what` names it in the message: "row".
  std::int64_t integer(std::string_view text, std::int64_t least, std::int64_t most,
                       std::string_view what) const;

  // `value` is read only if the graph has values.
  void add(std::int64_t row, std::int64_t column, std::string_view value);

  // Marks the last edge to be added in reverse too, unless it is a self-loop.
  void mirror();

  // Appends the reversed edges, with their values multiplied by `mirror_sign`.
  Graph finish(int mirror_sign = 1);

  Graph graph;

 private:
  void count_edge();

  const CsvReader& reader_;
  const GraphOptions& options_;
  DecimalColumn values_;
  std::vector<bool> is_mirrored_;
  std::int64_t edges_ = 0;  // Including the reversed ones.
};

}  // namespace warpfold
