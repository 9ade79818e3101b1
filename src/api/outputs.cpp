#include "api/outputs.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/output.hpp"
#include "kernels/provider.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

// The same for every name of a file, even before it exists. A pipe or a device has none, since
// writing to it replaces nothing.
std::optional<std::string> identity(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    return fmt::format("{}:{}", status.st_dev, status.st_ino);
  }
  const fs::path resolved = resolve_output(path);
  if (stat(resolved.parent_path().c_str(), &status) != 0) return resolved.string();
  return fmt::format("{}:{}/{}", status.st_dev, status.st_ino, resolved.filename().string());
}

// A file that cannot be read is reported when it is loaded for its use.
std::vector<std::string> files_named_by(const std::string& op) try {
  if (std::error_code error; !fs::is_regular_file(op, error)) return {};
  const Provider provider = load_provider(op);
  return provider->user_kernel() != nullptr ? provider->user_kernel()->paths
                                            : std::vector<std::string>();
} catch (const InputError&) {
  return {};
}

std::vector<fs::path> journals_of(const fs::path& log) {
  const std::string resolved = resolve_output(log);
  return {resolved + "-journal", resolved + "-wal", resolved + "-shm"};
}

}  // namespace

void OutputGuard::protect(const fs::path& path, std::string what) {
  if (path.empty()) return;
  if (const auto file = identity(path)) protected_.emplace(*file, std::move(what));
}

void OutputGuard::protect(const tuning::Problem& problem) {
  // A built-in name never means a file.
  if (std::ranges::count(builtin_operators(), problem.op) == 0) {
    protect(problem.op, "the operator's file");
    for (const std::string& path : files_named_by(problem.op))
      protect(path, "a file of the kernel");
  }
  for (const auto& [name, file] : problem.inputs) protect(file, "the input " + name);
  protect(problem.graph, "the graph");
  protect(problem.workload, "the workload");
}

void OutputGuard::protect_log(const fs::path& path) {
  protect(path, "the log itself");
  for (const fs::path& journal : journals_of(path)) protect(journal, "the log's journal");
}

void OutputGuard::refuse_protected(std::string_view flag, const fs::path& path) const {
  if (const auto file = identity(path); file && protected_.contains(*file)) {
    fail("{} {} is {}; choose another file", flag, path.string(), protected_.at(*file));
  }
}

void OutputGuard::admit(std::string_view flag, const fs::path& path) {
  if (path.empty()) fail("{} is empty", flag);
  refuse_protected(flag, path);
  std::error_code error;
  if (const fs::path folder = resolve_output(path).parent_path();
      !fs::is_directory(folder, error)) {
    fail("cannot write {}: there is no folder {}", path.string(), folder.string());
  }
  if (fs::is_directory(path, error)) fail("cannot write {}: it is a folder", path.string());
  protect(path, "also the output " + path.string());
}

void OutputGuard::admit_log(const fs::path& path) const {
  for (const fs::path& journal : journals_of(path)) refuse_protected("--db: its journal", journal);
}

void check_output(std::string_view flag, const fs::path& path, const tuning::Setup& setup,
                  const tuning::Problem& problem) {
  OutputGuard guard;
  guard.protect_log(setup.db);
  guard.protect(problem);
  guard.admit(flag, path);
}

}  // namespace warpfold
