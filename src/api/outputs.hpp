#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <warpfold/warpfold.hpp>

// Keeps a command from overwriting the user's input files.
namespace warpfold {

// Refuses, before any work is done, an output that would replace one of the command's inputs or
// another of its outputs. It compares the files themselves, so links and other spellings of a path
// are caught.
class OutputGuard {
 public:
  // `what` is for the message: "the graph".
  void protect(const std::filesystem::path& path, std::string what);
  void protect(const tuning::Problem& problem);
  void protect_log(const std::filesystem::path& path);

  // These throw InputError for a protected file. `admit` also requires the file's folder to exist,
  // and then protects the file from later outputs.
  void admit(std::string_view flag, const std::filesystem::path& path);
  void refuse_protected(std::string_view flag, const std::filesystem::path& path) const;

  // A log is changed in place, but SQLite overwrites and deletes the files that it keeps beside it.
  void admit_log(const std::filesystem::path& path) const;

 private:
  std::map<std::string, std::string> protected_;  // What each file is, by its identity.
};

// For a command that has one output, and no input but the log and perhaps a problem's files.
void check_output(std::string_view flag, const std::filesystem::path& path,
                  const tuning::Setup& setup, const tuning::Problem& problem = {});

}  // namespace warpfold
