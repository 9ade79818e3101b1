#pragma once

#include <optional>
#include <string>
#include <string_view>

// Numbers in tables, which some spreadsheets write with a decimal comma.
namespace warpfold {

class CsvReader;

// With a decimal point.
std::optional<double> as_number(std::string_view text);

std::string with_decimal_point(std::string_view text);

// With either mark.
bool is_number(std::string_view text);

// Reads the numbers of one column. A comma in them is taken for the decimal mark, and `finish`
// throws InputError unless the column as a whole shows that it is.
class DecimalColumn {
 public:
  std::optional<double> read(std::string_view text, const CsvReader& from);
  void finish() const;

  bool has_commas() const { return !first_comma_.empty(); }

 private:
  std::string first_comma_;  // Each is a place and a number, for messages.
  std::string first_point_;
  bool is_proven_ = false;  // Some comma cannot be one between thousands.
};

}  // namespace warpfold
