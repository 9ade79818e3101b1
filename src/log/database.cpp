#include "log/database.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "base/interrupted.hpp"

namespace warpfold {
namespace {

constexpr int kBusySeconds = 60;
constexpr int kBusyMilliseconds = 4;
// Long enough for another process to commit, so that a finished trial is still saved.
constexpr int kWaitsAfterStop = 50;

int wait_for_lock(void* stop, int waits) {
  const bool stopped = stop != nullptr && *static_cast<const std::atomic<bool>*>(stop);
  if (waits >= (stopped ? kWaitsAfterStop : kBusySeconds * 1000 / kBusyMilliseconds)) return 0;
  sqlite3_sleep(kBusyMilliseconds);
  return 1;
}

std::string system_cause(sqlite3* connection) {
  int number = sqlite3_system_errno(connection);
  // After a failed commit, only the file object has the errno.
  if (number == 0) sqlite3_file_control(connection, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
  return number != 0 ? std::generic_category().message(number) : sqlite3_errmsg(connection);
}

std::string explain(sqlite3* connection, int code) {
  if (code == SQLITE_READONLY_DIRECTORY) {
    return "its folder is read-only; copy the file to a folder that you can write to";
  }
  if (code == SQLITE_READONLY_ROLLBACK) {
    return "a write was cut short, and cannot be undone while the file is read-only; copy it with "
           "its -journal file to a folder that you can write to";
  }
  switch (code & 0xff) {
    case SQLITE_BUSY:
      return fmt::format("another process has kept it locked for {} s; close that one and retry",
                         kBusySeconds);
    case SQLITE_READONLY: return "it is read-only; use a copy that you can write to";
    case SQLITE_FULL: return "the disk is full; free some space and run again";
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
      return "it is truncated or damaged; restore it from a copy, or use another file";
    case SQLITE_CANTOPEN: return fmt::format("cannot open it: {}", system_cause(connection));
    case SQLITE_IOERR: return fmt::format("cannot read or write it: {}", system_cause(connection));
    default: return sqlite3_errmsg(connection);
  }
}

}  // namespace

void Query::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Query::Query(const Database& database, std::string_view sql) : database_(&database) {
  sqlite3_stmt* statement = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql.data(),
                                    static_cast<int>(sql.size()), &statement, nullptr));
  handle_.reset(statement);
}

bool Query::next() {
  const int code = sqlite3_step(handle_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) database_->check(code);
  return code == SQLITE_ROW;
}

void Query::bind(int index, std::nullopt_t) {
  database_->check(sqlite3_bind_null(handle_.get(), index));
}

void Query::bind(int index, std::int64_t value) {
  database_->check(sqlite3_bind_int64(handle_.get(), index, value));
}

void Query::bind(int index, double value) {
  database_->check(sqlite3_bind_double(handle_.get(), index, value));
}

void Query::bind(int index, std::string_view value) {
  // An empty view may hold a null pointer, which SQLite would store as NULL.
  database_->check(sqlite3_bind_text64(handle_.get(), index, value.empty() ? "" : value.data(),
                                       value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(int index, std::span<const std::byte> value) {
  database_->check(value.empty() ? sqlite3_bind_zeroblob(handle_.get(), index, 0)
                                 : sqlite3_bind_blob64(handle_.get(), index, value.data(),
                                                       value.size(), SQLITE_TRANSIENT));
}

bool Query::is_null(int column) const {
  return sqlite3_column_type(handle_.get(), column) == SQLITE_NULL;
}

void Query::get(int column, std::int64_t& value) const {
  value = sqlite3_column_int64(handle_.get(), column);
}

void Query::get(int column, double& value) const {
  value = sqlite3_column_double(handle_.get(), column);
}

void Query::get(int column, std::string& value) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(handle_.get(), column));
  value.assign(text, text + sqlite3_column_bytes(handle_.get(), column));
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

// A reader asks for write access too, and SQLite falls back to read-only if it cannot have it. A
// read-only connection cannot roll back the journal of a killed writer, and so cannot read at all.
// The leading "./" makes names such as ":memory:" and "file:x" ordinary file names.
Database::Database(const std::filesystem::path& path, Access access, const std::atomic<bool>* stop)
    : Database(path, ("." / path).string(),
               SQLITE_OPEN_READWRITE | (access == Access::write ? SQLITE_OPEN_CREATE : 0), stop) {}

Database::Database(std::filesystem::path path, const std::string& file, int flags,
                   const std::atomic<bool>* stop)
    : path_(std::move(path)), stop_(stop) {
  sqlite3* connection = nullptr;
  const int code =
      sqlite3_open_v2(file.c_str(), &connection, flags | SQLITE_OPEN_EXRESCODE, nullptr);
  handle_.reset(connection);
  // Having failed to create a file, SQLite tries to read it, and reports only that it is absent.
  if (code == SQLITE_CANTOPEN && (flags & SQLITE_OPEN_CREATE) != 0 &&
      sqlite3_system_errno(connection) == ENOENT) {
    fail("{}: cannot create it: its folder is read-only or does not exist", path_.string());
  }
  check(code);
  check(sqlite3_busy_handler(connection, wait_for_lock, const_cast<std::atomic<bool>*>(stop)));
}

Database Database::private_copy() const {
  Database copy(path_, "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  copy.copy_from(*this, "main");
  return copy;
}

void Database::attach_copy(const Database& source, const std::string& schema) const {
  run("ATTACH '' AS ?", schema);
  copy_from(source, schema);
}

void Database::copy_from(const Database& source, const std::string& schema) const {
  sqlite3_backup* backup =
      sqlite3_backup_init(handle_.get(), schema.c_str(), source.handle_.get(), "main");
  if (backup == nullptr) check(sqlite3_errcode(handle_.get()));
  const int code = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (code != SQLITE_DONE) {
    fail("{}: cannot make a temporary copy of it: {}", source.path_.string(),
         explain(handle_.get(), code));
  }
}

// Reads through SQLite's own descriptor, since closing a second one would drop every POSIX lock
// that this process holds on the file.
std::optional<std::string> Database::peek(int size) const {
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file));
  std::string bytes(size, '\0');
  const int code = file->pMethods->xRead(file, bytes.data(), size, 0);
  if (code == SQLITE_IOERR_SHORT_READ) return std::nullopt;
  check(code);
  return bytes;
}

void Database::execute(const std::string& script) const {
  check(sqlite3_exec(handle_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

void Database::check(int code) const {
  if ((code & 0xff) == SQLITE_BUSY && stop_ != nullptr && *stop_) throw Interrupted();
  if (code != SQLITE_OK) fail("{}: {}", path_.string(), explain(handle_.get(), code));
}

// A writer takes its lock at the start, because SQLite fails at once, without waiting, if a read
// lock cannot be upgraded.
Transaction::Transaction(const Database& database, Access access) : database_(database) {
  database.execute(access == Access::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  sqlite3* connection = database_.handle_.get();
  if (sqlite3_get_autocommit(connection) == 0) {
    sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace warpfold
