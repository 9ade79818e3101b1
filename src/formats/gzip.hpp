#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

struct gzFile_s;

// Files that may be packed by gzip. All throw InputError.
namespace warpfold {

// Reads a file or a pipe piece by piece. One that is not packed passes through as it is.
class GzipReader {
 public:
  GzipReader(std::string path, std::uintmax_t most_bytes);

  // Gives false at the end.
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

// The bytes of a file of this name: packed if it ends in .gz.
std::string pack_for(const std::filesystem::path& path, std::string text);

}  // namespace warpfold
