#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

// Reads and writes whole files. Files that users ask for are written with base/output.hpp instead.
namespace warpfold {

// Both throw InputError with the path and the cause.
std::string read_file(const std::filesystem::path& path,
                      std::uintmax_t limit = std::numeric_limits<std::uintmax_t>::max());
void write_file(const std::filesystem::path& path, std::string_view bytes);

// A file that lives in memory and has a path, for tools that take only paths. Child processes can
// open the path too, and nothing is left behind when the process is killed.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {});
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  const std::string& path() const { return path_; }
  std::string read() const { return read_file(path_); }

 private:
  int descriptor_;
  std::string path_;
};

}  // namespace warpfold
