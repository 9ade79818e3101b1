#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/csv.hpp"
#include "formats/graph.hpp"

// Decides which columns of an edge list are the source, the target and the weight. It uses
// --columns if given, else the usual column names, else the layout `row column [value]`. Anything
// else is an InputError that lists the columns.
namespace warpfold {

struct EdgeColumns {
  std::size_t source = 0;
  std::size_t target = 1;
  std::optional<std::size_t> weight;
  std::optional<std::size_t> type;  // Gephi's Type column, which may mark an edge as undirected.
  // If a weight is wanted and no column is named as one, the columns that might be it. Numbers in
  // them make the file ambiguous.
  std::vector<std::size_t> unknown;
};

// Whether these fields name both ends of an edge, which shows them to be a header.
bool names_both_ends(const Fields& fields, const GraphOptions& options);

// `header` is empty if the file has none. `place` is the prefix of error messages.
EdgeColumns choose_columns(const Fields& header, std::size_t width, const GraphOptions& options,
                           const std::string& place);

// Reports a column that may or may not hold weights. In the message, `why` follows its name.
[[noreturn]] void fail_on_doubtful_weight(const Fields& header, const EdgeColumns& columns,
                                          std::size_t column, std::string_view why,
                                          const std::string& place);

}  // namespace warpfold
