#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"
#include "formats/edge_columns.hpp"
#include "formats/graph_builder.hpp"
#include "formats/graph_readers.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Names = std::vector<std::string>;

constexpr std::int64_t kMostId = std::numeric_limits<std::int64_t>::max() - 1;

// From 1985 to 2039, in seconds, milliseconds, microseconds or nanoseconds.
bool is_unix_time(double number) {
  return std::ranges::any_of(std::array{1.0, 1e3, 1e6, 1e9}, [&](double unit) {
    return number >= 5e8 * unit && number <= 2.2e9 * unit;
  });
}

class EdgeList {
 public:
  EdgeList(LineReader& lines, const GraphOptions& options)
      : lines_(lines), options_(options), builder_(reader_, options) {}

  Graph read(const Fields& comments) {
    if (!read_header(comments)) return {};
    const std::size_t width = header_.empty() ? fields_.size() : header_.size();
    columns_ = choose_columns(header(), width, options_, reader_.place());
    if (columns_.weight) graph_.values.emplace();
    if (reader_.has_delimiter() && columns_.source != 0 && columns_.target != 0 &&
        columns_.weight != 0) {
      reader_.refuse_comments_like_rows();
    }
    for (bool more = !fields_.empty() || next(); more; more = next()) {
      check_width(width);
      add_edge();
    }
    if (header_.empty() && options_.columns.empty() && options_.wants_values && graph_.values &&
        std::ranges::all_of(*graph_.values, is_unix_time)) {
      fail_on_doubtful_weight({}, columns_, 2, "looks like Unix times", lines_.name());
    }
    return builder_.finish();
  }

 private:
  Fields header() const { return {header_.begin(), header_.end()}; }

  // Reads a record into `fields_`, dropping the empty fields at its end.
  bool next() {
    fields_.clear();
    if (!reader_.next()) return false;
    fields_ = reader_.fields();
    if (fields_.size() > 2 && fields_[2].starts_with('{') && header_.size() <= 3)
      unpack_attributes();
    while (fields_.back().empty()) fields_.pop_back();
    return true;
  }

  // NetworkX writes an edge as "0 1 {}" or "0 1 {'weight': 0.5, 'kind': 'road'}".
  void unpack_attributes() {
    constexpr std::string_view kKey = "'weight':";
    attributes_ = fmt::to_string(fmt::join(fields_.begin() + 2, fields_.end(), ","));
    const std::size_t key = attributes_.find(kKey);
    std::string_view weight = attributes_;
    weight.remove_prefix(key == std::string::npos ? weight.size() : key + kKey.size());
    if (weight.starts_with(',')) weight.remove_prefix(1);
    fields_.resize(3);
    fields_[2] = trim(weight.substr(0, weight.find_first_of(",}")));
    if (fields_[0].empty()) fail("{}: this edge has no source", reader_.place());
  }

  // Returns false if the file has no records. If the first is not a header, it stays in `fields_`.
  bool read_header(const Fields& comments) {
    const std::optional<std::int64_t> named =
        find_header(lines_.head(), Comments::skipped,
                    [&](const Fields& fields) { return names_both_ends(fields, options_); });
    while (named && lines_.number() + 1 < *named) lines_.next();
    if (!next()) return false;
    reader_.settle(fields_.size());
    // pandas writes an array with the header ",0,1", where the first column has its row numbers.
    is_numbered_ =
        fields_.size() > 2 && fields_[0].empty() && fields_[1] == "0" && fields_[2] == "1";
    if (named || is_numbered_ || std::ranges::none_of(fields_, is_number)) {
      header_.assign(fields_.begin(), fields_.end());
      fields_.clear();
    } else {
      find_header_among(comments);
    }
    return true;
  }

  // SNAP and NumPy's savetxt write the header as a comment.
  void find_header_among(const Fields& comments) {
    for (const std::string_view comment : comments) {
      const auto is_header = [&](const Fields& fields) {
        if (fields.size() != reader_.fields().size() || !names_both_ends(fields, options_))
          return false;
        header_.assign(fields.begin(), fields.end());
        return true;
      };
      find_header(comment, Comments::none, is_header);
    }
  }

  void check_width(std::size_t width) const {
    // If the columns are known, a row may omit its last fields, unless only blanks separate them.
    const std::size_t least =
        reader_.has_delimiter() && (!header_.empty() || !options_.columns.empty())
            ? std::max(columns_.source, columns_.target) + 1
            : width;
    if (fields_.size() >= least && fields_.size() <= width) return;
    fail("{}: this line should have {} fields like the {}, not {}", reader_.place(), width,
         header_.empty() ? "first edge" : "header", fields_.size());
  }

  std::string_view field(std::optional<std::size_t> i) const {
    return i && *i < fields_.size() ? fields_[*i] : "";
  }

  void add_edge() {
    if (is_numbered_ && fields_[0].empty()) {
      fail("{}: the first line may be a header or an edge; delete the empty first column",
           lines_.name());
    }
    const std::int64_t row = builder_.integer(fields_[columns_.source], 0, kMostId, "node");
    const std::int64_t column = builder_.integer(fields_[columns_.target], 0, kMostId, "node");
    for (const std::size_t i : columns_.unknown) {
      if (!holds_number(field(i))) continue;
      fail_on_doubtful_weight(header(), columns_, i, "has numbers, but not a weight's usual name",
                              reader_.place());
    }
    builder_.add(row, column, field(columns_.weight));
    if (columns_.type && plain_name(field(columns_.type)) == "undirected") builder_.mirror();
    graph_.row_count = graph_.column_count = std::max({graph_.row_count, row + 1, column + 1});
  }

  // Also accepts a spreadsheet's formats, such as "$1,200.50" and "5%".
  static bool holds_number(std::string_view field) {
    std::string bare(field);
    std::erase_if(bare, [](unsigned char c) {
      return c > 127 || c == '$' || c == '%' || c == ',' || c == ' ';
    });
    return as_number(bare).has_value();
  }

  LineReader& lines_;
  const GraphOptions& options_;
  CsvReader reader_{lines_, Comments::skipped};
  GraphBuilder builder_;
  Graph& graph_ = builder_.graph;
  Names header_;
  bool is_numbered_ = false;
  EdgeColumns columns_;
  Fields fields_;
  std::string attributes_;
};

}  // namespace

Graph read_edge_list(LineReader& lines, const Fields& comments, const GraphOptions& options) {
  return EdgeList(lines, options).read(comments);
}

}  // namespace warpfold
