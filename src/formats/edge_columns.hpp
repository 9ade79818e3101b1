#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/csv.hpp"
#include "formats/graph.hpp"

// Which columns of an edge list hold what. It goes by --columns, else by the usual names, else by
// the layout `row column [value]`; anything else is an InputError that lists the columns.
namespace warpfold {

struct EdgeColumns {
  std::size_t source = 0;
  std::size_t target = 1;
  std::optional<std::size_t> weight;
  std::optional<std::size_t> type;  // Gephi's, which may call an edge undirected.
  // Where a weight is wanted and none is named: the columns that would pass for one if they held
  // numbers.
  std::vector<std::size_t> unknown;
};

// Whether these fields name both ends of an edge, which shows them to be a header.
bool names_both_ends(const Fields& fields, const GraphOptions& options);

// `header` is empty if the file has none. `place` starts each error.
EdgeColumns choose_columns(const Fields& header, std::size_t width, const GraphOptions& options,
                           const std::string& place);

// For a column whose numbers may or may not be weights. `why` follows its name.
[[noreturn]] void fail_on_doubtful_weight(const Fields& header, const EdgeColumns& columns,
                                          std::size_t column, std::string_view why,
                                          const std::string& place);

}  // namespace warpfold
