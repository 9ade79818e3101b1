#pragma once

#include "formats/csv.hpp"
#include "formats/graph.hpp"

// One reader for each format of graph. `comments` are those above the first record, each without
// its marks. All throw InputError.
namespace warpfold {

// These two give nothing, and read nothing, unless a comment announces their format.
std::optional<Graph> read_matrix_market(LineReader& lines, const Fields& comments,
                                        const GraphOptions& options);
std::optional<Graph> read_konect(LineReader& lines, const Fields& comments,
                                 const GraphOptions& options);

Graph read_edge_list(LineReader& lines, const Fields& comments, const GraphOptions& options);

// In lower case. Blanks, commas and semicolons part them.
std::vector<std::string> words_of(std::string_view comment);

}  // namespace warpfold
