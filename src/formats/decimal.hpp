#pragma once

#include <optional>
#include <string>
#include <string_view>

// Parses the numbers in tables, which some spreadsheets write with a decimal comma.
namespace warpfold {

class CsvReader;

// Accepts only a decimal point.
std::optional<double> as_number(std::string_view text);

std::string with_decimal_point(std::string_view text);

// Accepts a decimal point or a decimal comma.
bool is_number(std::string_view text);

// Reads the numbers of one column, taking a comma as the decimal mark. `finish` throws InputError
// if the column mixes commas and points, or if every comma could be a thousands separator.
class DecimalColumn {
 public:
  std::optional<double> read(std::string_view text, const CsvReader& from);
  void finish() const;

  bool has_commas() const { return !first_comma_.empty(); }

 private:
  std::string first_comma_;  // The first number with each mark, and its location, for messages.
  std::string first_point_;
  bool is_proven_ = false;  // Some comma cannot be a thousands separator.
};

}  // namespace warpfold
