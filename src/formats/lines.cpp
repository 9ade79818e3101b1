#include "formats/lines.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace warpfold {
namespace {

constexpr std::size_t kHeadBytes = 1 << 16;

}  // namespace

LineReader::LineReader(std::string_view text, std::string name)
    : name_(std::move(name)), rest_(text) {
  require_text();
  start();
}

LineReader::LineReader(GzipReader file, std::string name)
    : name_(std::move(name)), file_(std::move(file)) {
  while (rest_.size() <= kHeadBytes && read_more()) {
  }
  start();
}

void LineReader::start() {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  head_ = rest_.substr(0, kHeadBytes);
  if (rest_.size() > kHeadBytes) head_.resize(head_.find_last_of("\r\n") + 1);
}

void LineReader::require_text() const {
  if (rest_.find('\0') != std::string_view::npos) {
    fail("{}: this is not UTF-8 text; unpack it, or save it as UTF-8", name_);
  }
}

bool LineReader::read_more() {
  if (!file_) return false;
  buffer_.erase(0, buffer_.size() - rest_.size());
  if (!file_->append_to(buffer_)) file_.reset();
  rest_ = buffer_;
  require_text();
  return file_.has_value();
}

std::optional<std::string_view> LineReader::next() {
  std::size_t end = 0;
  do {
    end = std::ranges::find_if(rest_.substr(end).begin(), rest_.end(),
                               [](char c) { return c == '\n' || c == '\r'; }) -
          rest_.begin();
    if (end > kMostLineBytes) {
      fail("{}:{}: this line is too long; the limit is {} MiB", name_, number_ + 1,
           kMostLineBytes >> 20);
    }
    // Read on if a CR ends the buffer, since an LF may follow.
  } while (end + 1 >= rest_.size() && read_more());
  if (rest_.empty()) return std::nullopt;

  const std::string_view line = rest_.substr(0, end);
  rest_.remove_prefix(std::min(end + (rest_.substr(end, 2) == "\r\n" ? 2 : 1), rest_.size()));
  ++number_;
  return line;
}

std::string LineReader::place() const { return fmt::format("{}:{}", name_, number_); }

}  // namespace warpfold
