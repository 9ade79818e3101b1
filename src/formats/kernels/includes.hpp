#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Reads a kernel's source together with the user's files that it includes, as one text. That text
// is what the log stores and hashes, and it compiles on a machine that has none of the files.
namespace warpfold {

inline constexpr std::size_t kMostSourceBytes = 16 << 20;

struct WholeSource {
  std::string text;  // With #line directives, so that a compiler names the user's file and line.
  std::vector<std::string> paths;  // The files that were read.
};

// `name` and `include_folders` are from `folder`. An #include that none of the folders has is left
// for the compiler. Throws InputError.
WholeSource read_with_includes(const std::filesystem::path& folder, const std::string& name,
                               const std::vector<std::string>& include_folders);

}  // namespace warpfold
