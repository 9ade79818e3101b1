#include "base/files.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.hpp"

namespace warpfold {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_file(const std::filesystem::path& path, std::uintmax_t limit) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  if (size > limit) fail("{} has {} bytes; the limit is {}", path.string(), size, limit);
  std::string bytes(size, '\0');
  std::ifstream in(path, std::ios::binary);
  if (!in.read(bytes.data(), static_cast<std::streamsize>(size))) {
    fail("cannot read {}: {}", path.string(), last_error());
  }
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream out(path, std::ios::binary);
  if (!out.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).flush()) {
    fail("cannot write {}: {}", path.string(), last_error());
  }
}

MemoryFile::MemoryFile(std::string_view bytes)
    : descriptor_(memfd_create("warpfold", MFD_CLOEXEC)),
      path_(fmt::format("/proc/{}/fd/{}", getpid(), descriptor_)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  if (!bytes.empty()) write_file(path_, bytes);
}

MemoryFile::~MemoryFile() { close(descriptor_); }

}  // namespace warpfold
