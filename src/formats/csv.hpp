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

// Reads and writes delimited text. libcsv does the parsing; this adds delimiter detection,
// comments, and finding the header.
namespace warpfold {

using Fields = std::vector<std::string_view>;

// A comment runs from # or % to the end of the line. It is either alone on its line, or follows the
// last column.
enum class Comments { none, skipped };

// Reads the records that are not blank, and trims their fields. The delimiter is a comma,
// semicolon, bar or tab, or else a run of blanks. Errors are InputErrors.
class CsvReader {
 public:
  CsvReader(LineReader& lines, Comments comments);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  bool next();
  const Fields& fields() const { return fields_; }  // Valid until the next record.

  // Fixes the delimiter to that of the current record, and the number of columns to `width`. Until
  // then, it is detected anew for each record, since a title may use another.
  void settle(std::size_t width);

  // From now on, a comment that looks like a row is an error. This is for a table whose first
  // column is text, which may itself start with # or %.
  void refuse_comments_like_rows() { refuses_comments_like_rows_ = true; }

  // False if blanks separate the fields, in which case a missing field shifts the later ones.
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

  // The state of the current record.
  char delimiter_ = ',';
  std::int64_t line_ = 0;
  bool is_quoted_ = false;
  bool has_ended_ = false;
  std::string spaced_;             // Its line, with spaces for tabs.
  std::string text_;               // Its fields, one after another,
  std::vector<std::size_t> ends_;  // and where each ends.
  Fields fields_;
};

// The line number of the first record that `is_header` accepts. Titles may come before it, but the
// search stops at a row of numbers.
std::optional<std::int64_t> find_header(std::string_view head, Comments comments,
                                        const std::function<bool(const Fields&)>& is_header);

// In lower case, without spaces or punctuation: "Time (ms)" is "timems".
std::string plain_name(std::string_view name);

// Whether a first column with this name holds the row numbers that pandas and R write.
bool heads_row_numbers(std::string_view name);

// "'a', 'b', 'c'", cut short if there are many.
std::string list_columns(const Fields& names);

// The text as a CSV field, quoted if necessary.
std::string csv_field(std::string_view text);

}  // namespace warpfold
