#include "formats/gzip.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"

namespace warpfold {
namespace {

constexpr unsigned kPieceBytes = 1 << 16;

}  // namespace

void GzipReader::Close::operator()(gzFile_s* file) const { gzclose(file); }

GzipReader::GzipReader(std::string path, std::uintmax_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes), file_(gzopen(path_.c_str(), "rbe")) {
  if (!file_) fail("cannot read {}: {}", path_, std::strerror(errno));
  if (std::filesystem::is_regular_file(path_)) admit(std::filesystem::file_size(path_));
}

void GzipReader::admit(std::uintmax_t bytes) const {
  if (bytes > most_bytes_) {
    fail("{} is too large; the limit is {} MiB, unpacked", path_, most_bytes_ >> 20);
  }
}

bool GzipReader::append_to(std::string& text) {
  const std::size_t size = text.size();
  text.resize(size + kPieceBytes);
  const int count = std::max(gzread(file_.get(), &text[size], kPieceBytes), 0);
  text.resize(size + count);
  int code = Z_OK;
  const char* message = gzerror(file_.get(), &code);
  if (code != Z_OK) fail("cannot read {}", message);
  admit(bytes_ += count);
  return count > 0;
}

std::string read_gzip(const std::string& path, std::uintmax_t most_bytes) {
  GzipReader reader(path, most_bytes);
  std::string text;
  // Reserved pages cost nothing until they are written, whereas growing the string would touch
  // twice as many.
  text.reserve(most_bytes + kPieceBytes);
  while (reader.append_to(text)) {
  }
  return text;
}

std::string pack_for(const std::filesystem::path& path, std::string text) {
  if (path.extension() != ".gz") return text;
  const MemoryFile packed;
  gzFile file = gzopen(packed.path().c_str(), "wb");
  const bool whole = gzfwrite(text.data(), 1, text.size(), file) == text.size();
  if (gzclose(file) != Z_OK || !whole)
    fail("cannot write {}: {}", path.string(), std::strerror(errno));
  return packed.read();
}

}  // namespace warpfold
