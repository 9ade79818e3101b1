#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/lines.hpp"

struct csv_parser;

// Tables as text. libcsv does the parsing; this adds the choice of delimiter, and comments.
namespace warpfold {

using Fields = std::vector<std::string_view>;

// A comment runs from # or % to the end of a line. It has the line to itself, or follows the last
// column.
enum class Comments { none, skipped };

// Gives the records that are not blank, with their fields trimmed. Commas, semicolons, bars or tabs
// part the fields, or else runs of blanks do. All throw InputError.
class CsvReader {
 public:
  CsvReader(LineReader& lines, Comments comments);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  bool next();
  const Fields& fields() const { return fields_; }  // They last until the next record.

  // Until this is called each record has a delimiter of its own, as a title may. From then on that
  // of the present record holds, for records of so many columns.
  void settle(std::size_t width);

  // For a table whose first column is text, which may itself start with # or %: from now on, a
  // comment that would pass for a row is an error.
  void refuse_comments_like_rows() { refuses_comments_like_rows_ = true; }

  // With runs of blanks, a field that is missing moves all those after it.
  bool has_delimiter() const { return delimiter_ != ' '; }

  std::int64_t line() const { return line_; }  // Where the record starts.
  std::string place() const;

 private:
  struct Free {
    void operator()(csv_parser* parser) const;
  };
  void check_comment(std::string_view line) const;
  void parse_record(std::string_view line);
  void parse_line(std::string_view line);
  void feed(std::string_view text);

  LineReader& lines_;
  Comments comments_;
  std::unique_ptr<csv_parser, Free> parser_;
  std::optional<char> settled_;
  std::size_t width_ = 2;
  bool refuses_comments_like_rows_ = false;

  // Of the present record.
  char delimiter_ = ',';
  std::int64_t line_ = 0;
  bool is_quoted_ = false;
  bool has_ended_ = false;
  std::string spaced_;             // Its line, with spaces for tabs.
  std::string text_;               // Its fields, one after another,
  std::vector<std::size_t> ends_;  // and where each ends.
  Fields fields_;
};

// The line of the first record that is a header. Titles may come before it, but no row of a table.
std::optional<std::int64_t> find_header(std::string_view head, Comments comments,
                                        const std::function<bool(const Fields&)>& is_header);

// In lower case, without spaces or punctuation: "Time (ms)" is "timems".
std::string plain_name(std::string_view name);

// Whether this, as the first column's name, is what pandas and R put above their numbers of rows.
bool heads_row_numbers(std::string_view name);

// "'a', 'b', 'c'", cut short if there are many.
std::string list_columns(const Fields& names);

// In quotes, if it would be misread without them.
std::string csv_field(std::string_view text);

}  // namespace warpfold
