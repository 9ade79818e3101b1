#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gzip.hpp"

// Reads UTF-8 text line by line, from memory or from a file that may be gzipped.
namespace warpfold {

inline constexpr std::size_t kMostLineBytes = std::size_t{4} << 20;

// Accepts LF, CRLF and CR, and skips a byte-order mark. Only a chunk of a file is in memory at a
// time. Errors are InputErrors.
class LineReader {
 public:
  LineReader(std::string_view text, std::string name);
  LineReader(GzipReader file, std::string name);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  // The line is valid until the next call.
  std::optional<std::string_view> next();

  // The complete lines in the first 64 KiB, for detecting the format.
  std::string_view head() const { return head_; }

  const std::string& name() const { return name_; }
  std::int64_t number() const { return number_; }  // Of the last line read, from 1.
  std::string place() const;                       // "name:number"

 private:
  void start();
  bool read_more();
  void require_text() const;

  std::string name_;
  std::optional<GzipReader> file_;  // Absent once it has ended.
  std::string buffer_;
  std::string_view rest_;
  std::string head_;
  std::int64_t number_ = 0;
};

}  // namespace warpfold
