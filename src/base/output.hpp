#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

// Writes the files that users ask for atomically: each is written whole or not at all. Every
// function here throws InputError on failure.
namespace warpfold {

// The path that a write would reach after following every symbolic link. It need not exist.
std::filesystem::path resolve_output(const std::filesystem::path& path);

// Files that replace their earlier versions only once all of them are on the disk. A pipe, a device
// or an open descriptor such as /dev/stdout cannot be replaced, and is written at once.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();  // Deletes what was not committed.

  void add(const std::filesystem::path& path, std::string_view bytes);
  void commit();

 private:
  struct PendingFile {
    std::filesystem::path given;
    std::filesystem::path target;
    std::filesystem::path temporary;  // Beside the target. Empty once it is renamed.
  };
  std::vector<PendingFile> pending_;
};

void write_output(const std::filesystem::path& path, std::string_view bytes);

}  // namespace warpfold
