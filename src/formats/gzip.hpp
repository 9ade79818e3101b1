#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

struct gzFile_s;

// Reads and writes files that may be gzipped, with a limit on the size that is read. Errors are
// InputErrors.
namespace warpfold {

// Reads a file or a pipe in chunks. Uncompressed input passes through unchanged.
class GzipReader {
 public:
  GzipReader(std::string path, std::uintmax_t most_bytes);

  // Appends the next chunk. Returns false at the end.
  bool append_to(std::string& text);

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };
  void admit(std::uintmax_t bytes) const;

  std::string path_;
  std::uintmax_t most_bytes_;
  std::uintmax_t bytes_ = 0;
  std::unique_ptr<gzFile_s, Close> file_;
};

std::string read_gzip(const std::string& path, std::uintmax_t most_bytes);

// The bytes to write to `path`: `text`, compressed if the name ends in .gz.
std::string pack_for(const std::filesystem::path& path, std::string text);

}  // namespace warpfold
