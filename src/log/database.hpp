#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

// A thin wrapper over SQLite, with connections, queries and transactions. Logs and bundles both use
// it.
namespace warpfold {

class Database;

// A prepared statement with its values bound. Its database must not be moved or destroyed while it
// exists.
class Query {
 public:
  bool next();  // Steps to the next row; false after the last.

  // Reads the row's columns in order. A column that may be NULL needs a std::optional.
  template <typename... Values>
  void read(Values&... values) const {
    read_from(0, values...);
  }
  template <typename... Values>
  void read_from(int column, Values&... values) const {
    (get(column++, values), ...);
  }

 private:
  friend class Database;
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  Query(const Database& database, std::string_view sql);

  void bind(int index, std::nullopt_t);
  void bind(int index, std::int64_t value);
  void bind(int index, double value);
  void bind(int index, std::string_view value);
  void bind(int index, std::span<const std::byte> value);
  void bind(int index, std::integral auto value) { bind(index, static_cast<std::int64_t>(value)); }
  template <typename Value>
  void bind(int index, const std::optional<Value>& value) {
    value ? bind(index, *value) : bind(index, std::nullopt);
  }

  bool is_null(int column) const;
  void get(int column, std::int64_t& value) const;
  void get(int column, double& value) const;
  void get(int column, std::string& value) const;
  template <std::integral Value>
  void get(int column, Value& value) const {
    std::int64_t wide = 0;
    get(column, wide);
    value = static_cast<Value>(wide);
  }
  template <typename Value>
  void get(int column, std::optional<Value>& value) const {
    value.reset();
    if (!is_null(column)) get(column, value.emplace());
  }

  const Database* database_;
  std::unique_ptr<sqlite3_stmt, Finalize> handle_;
};

enum class Access { read, write };

// One SQLite connection. Every failure is an InputError that names the file and the cause.
class Database {
 public:
  // Only Access::write creates a missing file. Once `stop` is set, a long wait for a lock throws
  // Interrupted.
  Database(const std::filesystem::path& path, Access access,
           const std::atomic<bool>* stop = nullptr);

  // A temporary copy that no other process sees, and that is deleted when it closes.
  Database private_copy() const;
  // Attaches a temporary copy of `source` under the name `schema`.
  void attach_copy(const Database& source, const std::string& schema) const;

  const std::filesystem::path& path() const { return path_; }

  // The file's first bytes, or none if it is shorter. Takes no lock and recovers no journal.
  std::optional<std::string> peek(int size) const;

  void execute(const std::string& script) const;

  // The values fill ?1, ?2 and so on.
  template <typename... Values>
  Query query(std::string_view sql, const Values&... values) const {
    Query statement(*this, sql);
    [[maybe_unused]] int index = 0;
    (statement.bind(++index, values), ...);
    return statement;
  }

  // Runs the statement to completion. Returns the first column of its last row, if it had any.
  template <typename Result = std::int64_t, typename... Values>
  std::optional<Result> run(std::string_view sql, const Values&... values) const {
    Query statement = query(sql, values...);
    std::optional<Result> result;
    while (statement.next()) statement.read(result);
    return result;
  }

 private:
  friend class Query;
  friend class Transaction;
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  Database(std::filesystem::path path, const std::string& file, int flags,
           const std::atomic<bool>* stop = nullptr);
  void copy_from(const Database& source, const std::string& schema) const;
  void check(int code) const;

  std::filesystem::path path_;
  const std::atomic<bool>* stop_;
  std::unique_ptr<sqlite3, Close> handle_;
};

// Rolls back unless committed. A read transaction gives its queries one consistent snapshot.
class Transaction {
 public:
  Transaction(const Database& database, Access access);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { database_.execute("COMMIT"); }

 private:
  const Database& database_;
};

}  // namespace warpfold
