#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "log/database.hpp"

// Versioning for warpfold's SQLite files: recognises a file's format, and migrates it to the newest
// version.
namespace warpfold {

// A kind of SQLite file, with the scripts that create and upgrade it.
struct FileFormat {
  std::string_view noun;  // For messages: "log"
  std::uint32_t application_id = 0;
  // The first script takes an empty file to the oldest version, and each later one to the next
  // version.
  std::span<const std::string_view> migrations;
  std::size_t oldest = 1;

  std::size_t newest() const { return oldest + migrations.size() - 1; }
};

// Opens a file at the format's newest version. An older one is upgraded in place for writing, and
// in a private copy for reading. A foreign, truncated or newer one is refused and left as it is.
Database open_formatted(const std::filesystem::path& path, Access access, const FileFormat& format,
                        const std::atomic<bool>* stop = nullptr);

// Whether the file's header has the format's application id. It may still be damaged, or too new.
bool claims_format(const Database& database, const FileFormat& format);

const FileFormat& log_format();

}  // namespace warpfold
