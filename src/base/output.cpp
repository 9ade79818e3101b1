#include "base/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <tuple>

#include "base/error.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in Linux.

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view step = "") {
  const int cause = errno;
  fail("cannot write {}: {}{}", path.string(), std::generic_category().message(cause), step);
}

// An open file. `path` is what errors call it.
class Descriptor {
 public:
  Descriptor(int number, const fs::path& path) : number_(number), path_(path) { check(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(number_, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      check(count);
      bytes.remove_prefix(count);
    }
  }

  // Only root may give a file away, and some file systems have neither owners nor modes.
  void copy_access(const struct stat& from) const {
    std::ignore = fchown(number_, from.st_uid, -1);
    std::ignore = fchown(number_, -1, from.st_gid);
    std::ignore = fchmod(number_, from.st_mode & ACCESSPERMS);
  }

  // A network file system may not report a full disk until now.
  void sync() const { check(fsync(number_)); }

 private:
  void check(ssize_t result) const {
    if (result < 0) fail_to_write(path_);
  }

  int number_;
  const fs::path& path_;
};

// An entry of /proc/PID/fd stands for an open file, whatever path it seems to link to.
bool is_descriptor(const fs::path& resolved) {
  return resolved.string().starts_with("/proc/") && resolved.parent_path().filename() == "fd";
}

// A duplicate shares its offset with the original, so `>>` appends and later prints follow.
int open_stream(const fs::path& target, const struct stat& status) {
  std::error_code error;
  if (target.parent_path() == fs::canonical("/proc/self/fd", error) && !S_ISFIFO(status.st_mode)) {
    return fcntl(std::stoi(target.filename()), F_DUPFD_CLOEXEC, 0);
  }
  return open(target.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
}

}  // namespace

fs::path resolve_output(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::canonical(resolved.parent_path(), error);
    if (error) break;
    resolved = folder / resolved.filename();
    if (is_descriptor(resolved) || !fs::is_symlink(resolved, error)) break;
    resolved = folder / fs::read_symlink(resolved, error);
  }
  return resolved;
}

OutputFiles::~OutputFiles() {
  for (const PendingFile& file : pending_) {
    if (!file.temporary.empty()) unlink(file.temporary.c_str());
  }
}

void OutputFiles::add(const fs::path& path, std::string_view bytes) {
  const fs::path target = resolve_output(path);
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (!exists && (errno != ENOENT || is_descriptor(target))) fail_to_write(path);
  if (exists && (!S_ISREG(earlier.st_mode) || is_descriptor(target))) {
    Descriptor(open_stream(target, earlier), path).write(bytes);
    return;
  }
  if (exists) {
    // A rename would replace even a file that is read-only, or a program that is running.
    const Descriptor writable(open(target.c_str(), O_WRONLY | O_CLOEXEC), path);
  }

  std::random_device random;
  const fs::path temporary =
      target.parent_path() / fmt::format(".warpfold-{:08x}{:08x}.part", random(), random());
  const int number =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
  if (number < 0) fail_to_write(path, exists ? ", for a new file in its folder" : "");
  const Descriptor file(number, path);
  pending_.push_back({path, target, temporary});
  if (exists) file.copy_access(earlier);
  file.write(bytes);
  file.sync();
}

void OutputFiles::commit() {
  for (PendingFile& file : pending_) {
    if (rename(file.temporary.c_str(), file.target.c_str()) != 0) fail_to_write(file.given);
    file.temporary.clear();
  }
  pending_.clear();
}

void write_output(const fs::path& path, std::string_view bytes) {
  OutputFiles files;
  files.add(path, bytes);
  files.commit();
}

}  // namespace warpfold
