#include "formats/csv.hpp"

#include <csv.h>

#include <algorithm>
#include <cctype>
#include <new>

#include "base/error.hpp"
#include "formats/decimal.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_mark(char c) { return c == ',' || c == ';' || c == '|'; }
constexpr bool starts_comment(char c) { return c == '#' || c == '%'; }

std::string_view trim_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Returns the first delimiter outside quotes, so that a decimal comma later in the line does not
// split a field. ' ' means runs of blanks, as in aligned numbers; in a line that starts with text
// it is the last resort, since names may contain spaces.
char find_delimiter(std::string_view line) {
  const std::string_view content = trim_blanks(line);
  const std::string_view first = content.substr(0, content.find_first_of(" \t"));
  if (as_number(first)) {
    const std::string_view after = trim_blanks(content.substr(first.size()));
    return !after.empty() && is_mark(after.front()) ? after.front() : ' ';
  }
  bool quoted = false;
  std::optional<char> tab;  // Ignored if a comma, semicolon or bar comes next.
  for (const char c : line.substr(0, content.end() - line.begin())) {
    quoted ^= c == '"';
    if (!quoted && is_mark(c)) return c;
    if (tab && !is_blank(c)) break;
    if (!quoted && c == '\t') tab = c;
  }
  return tab.value_or(' ');
}

// Whether the record that starts with this line may contain the delimiter. A quoted field may
// continue on the next line.
bool may_have(std::string_view line, char delimiter) {
  if (line.find('"') != std::string_view::npos) return true;
  return delimiter == ' ' ? std::ranges::any_of(trim_blanks(line), is_blank)
                          : line.find(delimiter) != std::string_view::npos;
}

}  // namespace

void CsvReader::Free::operator()(csv_parser* parser) const {
  csv_free(parser);
  delete parser;
}

CsvReader::CsvReader(LineReader& lines, Comments comments)
    : lines_(lines), comments_(comments), parser_(new csv_parser) {
  // Without CSV_STRICT, a stray quote would join all the lines up to the next quote into one field.
  csv_init(parser_.get(), CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  csv_set_blk_size(parser_.get(), 1 << 16);
}

bool CsvReader::next() {
  while (const std::optional<std::string_view> line = lines_.next()) {
    const std::string_view content = trim_blanks(*line);
    if (content.empty()) continue;
    if (comments_ == Comments::skipped && starts_comment(content.front())) {
      if (refuses_comments_like_rows_) check_comment(content);
      continue;
    }
    parse_record(*line);
    // A spreadsheet writes an empty row as its delimiters.
    if (!std::ranges::all_of(fields_, &std::string_view::empty)) return true;
  }
  return false;
}

void CsvReader::check_comment(std::string_view line) const {
  const std::string separators = {settled_.value(), '"'};
  if (std::ranges::count_if(split(line, separators), is_number) < 2) return;
  fail("{}: this may be a comment or a row; delete it, or put its first field in quotes",
       lines_.place());
}

void CsvReader::settle(std::size_t width) {
  settled_ = delimiter_;
  width_ = width;
}

void CsvReader::parse_record(std::string_view line) {
  // A header that was added by hand may have another delimiter than the rows.
  delimiter_ = settled_ && may_have(line, *settled_) ? *settled_ : find_delimiter(line);
  csv_set_delim(parser_.get(), delimiter_);
  line_ = lines_.number();
  is_quoted_ = has_ended_ = false;
  text_.clear();
  ends_.clear();
  parse_line(line);
  for (std::size_t bytes = line.size(); !has_ended_;) {
    const std::optional<std::string_view> more = lines_.next();
    bytes += more.value_or("").size() + 1;
    if (!more || bytes > kMostLineBytes) fail("{}: a quote is not closed", place());
    parse_line(*more);
  }
  fields_.clear();
  for (std::size_t start = 0; const std::size_t end : ends_) {
    fields_.push_back(trim_blanks(std::string_view(text_).substr(start, end - start)));
    start = end;
  }
}

void CsvReader::parse_line(std::string_view line) {
  if (delimiter_ == ' ') {
    spaced_ = line;
    std::ranges::replace(spaced_, '\t', ' ');
    line = spaced_;
  }
  std::size_t fed = 0;
  std::size_t end = comments_ == Comments::skipped ? 0 : line.size();
  for (; end < line.size(); ++end) {
    is_quoted_ ^= line[end] == '"';
    if (!starts_comment(line[end]) || is_quoted_ || end == 0) continue;
    // "50%" and "C#" do not start a comment.
    if (!is_blank(line[end - 1]) && !(line[end] == '#' && is_digit(line[end - 1]))) continue;
    feed(line.substr(fed, end - fed));
    fed = end;
    if (ends_.size() + 1 >= width_) break;
  }
  feed(line.substr(fed, end - fed));
  feed("\n");
}

void CsvReader::feed(std::string_view text) {
  const auto end_field = [](void* field, std::size_t size, void* data) {
    CsvReader& self = *static_cast<CsvReader*>(data);
    if (field != nullptr) {
      self.text_.append(static_cast<const char*>(field), size);
    } else if (!self.has_delimiter()) {
      return;
    }
    self.ends_.push_back(self.text_.size());
  };
  const auto end_record = [](int, void* data) { static_cast<CsvReader*>(data)->has_ended_ = true; };
  if (csv_parse(parser_.get(), text.data(), text.size(), end_field, end_record, this) ==
      text.size()) {
    return;
  }
  if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
  fail(
      "{}: a quote is not closed, or is out of place; put a field that has quotes within quotes, "
      "and double its own",
      place());
}

std::string CsvReader::place() const { return fmt::format("{}:{}", lines_.name(), line_); }

std::optional<std::int64_t> find_header(std::string_view head, Comments comments,
                                        const std::function<bool(const Fields&)>& is_header) {
  LineReader lines(head, "");
  while (true) {
    try {
      CsvReader reader(lines, comments);
      if (!reader.next()) return std::nullopt;
      const Fields& fields = reader.fields();
      if (is_header(fields)) return reader.line();
      const auto numbers = std::ranges::count_if(fields, is_number);
      if (numbers > 1 && (reader.has_delimiter() || is_number(fields[0]))) return std::nullopt;
    } catch (const InputError&) {
      continue;  // A title need not be valid CSV. A bad row is reported later, when it is read.
    }
  }
}

std::string plain_name(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (c > 127 || std::isalnum(c) != 0) plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

bool heads_row_numbers(std::string_view name) {
  return name.empty() || name == "#" || name == "Unnamed: 0";
}

std::string list_columns(const Fields& names) {
  constexpr std::size_t kMostListed = 24;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    list += fmt::format("{}'{:.40}'", i > 0 ? ", " : "", names[i]);
  }
  return names.size() > kMostListed ? list + ", ..." : list;
}

std::string csv_field(std::string_view text) {
  if (text.find_first_of(",;|\t\"\r\n") == std::string_view::npos) return std::string(text);
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

}  // namespace warpfold
