#pragma once

#include "formats/csv.hpp"
#include "formats/graph.hpp"

// One reader for each graph format. `comments` are the comment lines before the first record,
// without their leading # or %. All throw InputError.
namespace warpfold {

// These two return nothing, and consume no input, unless a comment announces their format.
std::optional<Graph> read_matrix_market(LineReader& lines, const Fields& comments,
                                        const GraphOptions& options);
std::optional<Graph> read_konect(LineReader& lines, const Fields& comments,
                                 const GraphOptions& options);

Graph read_edge_list(LineReader& lines, const Fields& comments, const GraphOptions& options);

// Splits at blanks, commas and semicolons, and converts to lower case.
std::vector<std::string> words_of(std::string_view comment);

}  // namespace warpfold
