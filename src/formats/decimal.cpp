#include "formats/decimal.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "formats/csv.hpp"

namespace warpfold {
namespace {

bool may_group_thousands(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t comma = text.find(',');
  return comma >= 1 && comma <= 3 && text.size() == comma + 4 && !text.starts_with('0');
}

// Removes the thousands separators from "1,234.5", "1.234,5" or "1 234".
std::string without_thousands(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t lead = std::min(text.find_first_not_of(kDigits, 1), text.size());
  for (const std::string_view mark : {",", ".", " ", "\u00A0", "\u202F"}) {
    std::string plain(text.substr(0, lead));
    std::string_view rest = text.substr(lead);
    while (rest.starts_with(mark) &&
           std::min(rest.find_first_not_of(kDigits, mark.size()), rest.size()) == mark.size() + 3) {
      plain += rest.substr(mark.size(), 3);
      rest.remove_prefix(mark.size() + 3);
    }
    const bool may_be_decimal = mark == "," || mark == ".";
    const bool has_decimals =
        (rest.starts_with(',') || rest.starts_with('.')) && !rest.starts_with(mark);
    if (plain.size() > lead && (has_decimals || (rest.empty() && !may_be_decimal)))
      return plain.append(rest);
  }
  return std::string(text);
}

}  // namespace

std::optional<double> as_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string with_decimal_point(std::string_view text) {
  std::string pointed(text);
  std::ranges::replace(pointed, ',', '.');
  return pointed;
}

bool is_number(std::string_view text) { return as_number(with_decimal_point(text)).has_value(); }

std::optional<double> DecimalColumn::read(std::string_view text, const CsvReader& from) {
  const auto remember = [&](std::string& first) {
    if (first.empty()) first = fmt::format("{}: '{}'", from.place(), text);
  };
  std::optional<double> number = as_number(text);
  const std::string plain = number ? std::string() : without_thousands(text);
  if (!number) number = as_number(with_decimal_point(plain));
  if (!number) return std::nullopt;
  if (plain.find(',') != std::string::npos) {
    remember(first_comma_);
    is_proven_ = is_proven_ || !may_group_thousands(text);
  } else if (first_point_.empty() && text.find('.') != std::string_view::npos) {
    remember(first_point_);
  }
  return number;
}

void DecimalColumn::finish() const {
  if (!has_commas()) return;
  if (!first_point_.empty()) {
    fail("{} has a comma, and {} a point; write one decimal mark, and none between thousands",
         first_comma_, first_point_);
  }
  if (!is_proven_) {
    fail("{} may have a decimal comma or one between thousands; write a decimal point, or no mark",
         first_comma_);
  }
}

}  // namespace warpfold
