#include "log/format.hpp"

#include <string>
#include <system_error>

#include "base/error.hpp"

namespace warpfold {
namespace {

constexpr std::string_view kMagic("SQLite format 3\0", 16);
constexpr int kApplicationIdOffset = 68;

[[noreturn]] void fail_truncated(const Database& database) {
  fail("{}: it is truncated; restore it from a copy, or use another file",
       database.path().string());
}

// Checks that the file is of this format by reading its raw header. Even a query could change
// another program's database, since SQLite recovers journals, and creates and checkpoints
// write-ahead logs.
void check_owner(const Database& database, const FileFormat& format) {
  if (!database.peek(1)) return;
  const std::string path = database.path().string();
  if (database.peek(kMagic.size()) != kMagic) {
    fail("{}: it is not a warpfold {}, nor any SQLite file; use another file", path, format.noun);
  }
  if (!database.peek(kApplicationIdOffset + 4)) fail_truncated(database);
  if (!claims_format(database, format)) {
    fail("{}: it is an SQLite file, but not a warpfold {}; use another file", path, format.noun);
  }
}

// How many migrations the file has had. Fails for an unknown version. An empty file has version 0.
std::size_t scripts_applied(const Database& database, const FileFormat& format) {
  const std::size_t version = *database.run<std::uint32_t>("PRAGMA user_version");
  if (version > format.newest()) {
    fail(
        "{}: this {} has format version {}, and this warpfold knows up to {}; use a newer warpfold",
        database.path().string(), format.noun, version, format.newest());
  }
  if (version == 0) return 0;
  if (version < format.oldest) {
    fail("{}: this {} has format version {}, which no release wrote; use another file",
         database.path().string(), format.noun, version);
  }
  return version - format.oldest + 1;
}

// As scripts_applied, and also fails for a truncated file. The transaction keeps the file's size
// from changing meanwhile.
std::size_t inspect(const Database& database, const FileFormat& format) {
  const Transaction snapshot(database, Access::read);
  const std::size_t applied = scripts_applied(database, format);
  // SQLite notices missing pages, but pads a partial one with zeros.
  std::error_code error;
  const auto size = std::filesystem::file_size(database.path(), error);
  if (!error && size % *database.run("PRAGMA page_size") != 0) fail_truncated(database);
  return applied;
}

void upgrade(const Database& database, const FileFormat& format) {
  Transaction transaction(database, Access::write);
  // Another process may have upgraded the file while this one waited for the lock.
  for (const auto script : format.migrations.subspan(scripts_applied(database, format))) {
    database.execute(std::string(script));
  }
  database.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                               format.application_id, format.newest()));
  transaction.commit();
}

}  // namespace

bool claims_format(const Database& database, const FileFormat& format) {
  const auto header = database.peek(kApplicationIdOffset + 4);
  if (!header || !header->starts_with(kMagic)) return false;
  std::uint32_t id = 0;
  for (const unsigned char byte : header->substr(kApplicationIdOffset)) id = id << 8 | byte;
  return id == format.application_id;
}

Database open_formatted(const std::filesystem::path& path, Access access, const FileFormat& format,
                        const std::atomic<bool>* stop) {
  Database database(path, access, stop);
  check_owner(database, format);
  if (inspect(database, format) < format.migrations.size()) {
    if (access == Access::read) database = database.private_copy();
    upgrade(database, format);
  }
  // Foreign keys are off until now, so that a migration can rebuild a table.
  database.execute(access == Access::read ? "PRAGMA query_only = ON" : "PRAGMA foreign_keys = ON");
  return database;
}

}  // namespace warpfold
