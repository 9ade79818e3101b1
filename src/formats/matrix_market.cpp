#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "formats/graph_builder.hpp"
#include "formats/graph_readers.hpp"

namespace warpfold {
namespace {

struct Banner {
  bool dense = false;
  bool has_values = false;
  int mirror = 0;  // The factor for an entry's mirror image; 0 if the matrix has no symmetry.
};

// Also accepts a damaged banner, so that it is reported and not taken for an edge list's comment.
bool is_banner(std::string_view comment) {
  const std::string plain = plain_name(comment);
  const auto has = [&](std::string_view word) { return plain.find(word, 1) != std::string::npos; };
  return plain == "matrixmarket" || (plain.starts_with("matrixmarket") &&
                                     (has("matrix") || has("coordinate") || has("array")));
}

Banner parse_banner(std::string_view comment, const std::string& file) {
  const std::vector<std::string> words = words_of(comment);
  if (words.size() != 5) {
    fail("{}:1: the first line should be like '%%MatrixMarket matrix coordinate real general'",
         file);
  }
  if (words[3] == "complex") {
    fail("{}:1: its values are complex, and no tensor is; save its real part or its pattern", file);
  }
  const auto one_of = [&](std::size_t i, const Fields& known) -> std::string_view {
    if (std::ranges::count(known, words[i]) == 0) {
      fail("{}:1: '{}' should be {}", file, words[i], fmt::join(known, " or "));
    }
    return words[i];
  };
  one_of(1, {"matrix"});
  const bool dense = one_of(2, {"coordinate", "array"}) == "array";
  const auto field = one_of(3, {"real", "double", "integer", "unsigned-integer", "pattern"});
  const auto symmetry = one_of(4, {"general", "symmetric", "skew-symmetric", "hermitian"});
  if (dense && field == "pattern") fail("{}:1: an array cannot be a pattern", file);
  return {dense, field != "pattern",
          symmetry == "general"          ? 0
          : symmetry == "skew-symmetric" ? -1
                                         : 1};
}

class MatrixMarket {
 public:
  MatrixMarket(LineReader& lines, const Banner& banner, const GraphOptions& options)
      : lines_(lines), banner_(banner), builder_(reader_, options) {}

  Graph read() {
    const Fields& sizes = take(banner_.dense ? 2 : 3, "the line of sizes");
    const auto size = [&](std::size_t i) {
      return builder_.integer(sizes[i], 0, kMaxElements, "the size");
    };
    graph_ = {.row_count = size(0), .column_count = size(1), .states_counts = true};
    if (banner_.mirror != 0 && graph_.row_count != graph_.column_count) {
      fail("{}: a symmetric matrix must be square", reader_.place());
    }
    if (banner_.has_values) graph_.values.emplace();
    reader_.settle(1);
    banner_.dense ? read_array() : read_coordinates(size(2));
    if (reader_.next()) {
      fail("{}: the line of sizes promises {} entries, and here is one more", reader_.place(),
           graph_.edges());
    }
    return builder_.finish(banner_.mirror);
  }

 private:
  const Fields& take(std::size_t count, std::string_view what) {
    if (!reader_.next()) {
      fail("{}: the file ends before {}; it may be truncated", lines_.place(), what);
    }
    if (reader_.fields().size() != count) {
      fail("{}: {} should be {} numbers with spaces between, not {}", reader_.place(), what, count,
           reader_.fields().size());
    }
    return reader_.fields();
  }

  void add(std::int64_t row, std::int64_t column, std::string_view value) {
    builder_.add(row, column, value);
    if (banner_.mirror != 0) builder_.mirror();
  }

  // Column by column; of a symmetric matrix, only the lower triangle.
  void read_array() {
    const int mirror = banner_.mirror;
    for (std::int64_t column = 0; column < graph_.column_count && graph_.row_count > 0; ++column) {
      const std::int64_t first = mirror == 0 ? 0 : mirror > 0 ? column : column + 1;
      for (std::int64_t row = first; row < graph_.row_count; ++row) {
        add(row, column, take(1, "an entry")[0]);
      }
    }
  }

  void read_coordinates(std::int64_t count) {
    while (graph_.edges() < count) {
      const Fields& fields = take(banner_.has_values ? 3 : 2, "an entry");
      const std::int64_t row = builder_.integer(fields[0], 1, graph_.row_count, "row");
      const std::int64_t column = builder_.integer(fields[1], 1, graph_.column_count, "column");
      add(row - 1, column - 1, fields.back());
    }
  }

  LineReader& lines_;
  const Banner banner_;
  CsvReader reader_{lines_, Comments::skipped};
  GraphBuilder builder_;
  Graph& graph_ = builder_.graph;
};

}  // namespace

std::optional<Graph> read_matrix_market(LineReader& lines, const Fields& comments,
                                        const GraphOptions& options) {
  const auto banner = std::ranges::find_if(comments, is_banner);
  if (banner == comments.end()) return std::nullopt;
  if (!options.columns.empty()) {
    fail("--columns is for edge lists, and {} is a Matrix Market file", lines.name());
  }
  return MatrixMarket(lines, parse_banner(*banner, lines.name()), options).read();
}

}  // namespace warpfold
