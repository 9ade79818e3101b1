#include "runtime/schema.hpp"

#include <array>

namespace warpfold {
namespace {

// Users' bundles were made by these scripts, so a released one never changes: append another.
constexpr std::string_view kVersion1 = R"sql(
CREATE TABLE bundle (              -- One row.
  generator INTEGER NOT NULL       -- The code generator's version.
);

CREATE TABLE devices (
  id    INTEGER PRIMARY KEY,
  api   TEXT NOT NULL,             -- cpu, cuda, hip or opencl.
  model TEXT NOT NULL,
  arch  TEXT NOT NULL,
  units INTEGER NOT NULL           -- Multiprocessors or threads; 0 if nothing was timed.
);

CREATE TABLE operators (
  id        INTEGER PRIMARY KEY,
  name      TEXT NOT NULL UNIQUE,
  meaning   TEXT NOT NULL,         -- A hash of the checked form, as in the log.
  checksum  TEXT NOT NULL,         -- Of the next column, as is every checksum: 64-bit FNV-1a.
  signature TEXT NOT NULL          -- JSON: indices, tensors and scalars.
);

CREATE TABLE kernels (
  id          INTEGER PRIMARY KEY,
  operator_id INTEGER NOT NULL REFERENCES operators,
  device_id   INTEGER NOT NULL REFERENCES devices,
  config      TEXT NOT NULL,
  checksum    TEXT NOT NULL,
  plan        TEXT NOT NULL        -- JSON: parameters, launches, scratch, guard and aliases.
);
CREATE INDEX kernels_by_operator ON kernels (operator_id);

CREATE TABLE binaries (            -- Equal ones are stored once.
  id       INTEGER PRIMARY KEY,
  format   TEXT NOT NULL,          -- shared_object, cubin, ptx, code_object or opencl_source.
  checksum TEXT NOT NULL,
  bytes    BLOB NOT NULL
);
CREATE INDEX binaries_in_brief ON binaries (id, format, checksum);  -- To list them, reading none.

CREATE TABLE kernel_binaries (
  kernel_id  INTEGER NOT NULL REFERENCES kernels,
  preference INTEGER NOT NULL,     -- The lowest that the device can load is used.
  binary_id  INTEGER NOT NULL REFERENCES binaries,
  PRIMARY KEY (kernel_id, preference)
) WITHOUT ROWID;

CREATE TABLE entries (             -- A kernel's claim to a problem.
  id              INTEGER PRIMARY KEY,
  kernel_id       INTEGER NOT NULL REFERENCES kernels,
  fallback        INTEGER NOT NULL,
  batch_invariant INTEGER NOT NULL,
  rank            INTEGER NOT NULL,  -- The lowest wins a tie.
  label           TEXT NOT NULL,
  problem         TEXT NOT NULL,   -- Sizes, strides, types and alignment, as in the log.
  sizes           TEXT NOT NULL,   -- A JSON array: the extent of each index.
  time_us         REAL             -- Of this kernel on this problem and device.
);
CREATE INDEX entries_by_kernel ON entries (kernel_id);

CREATE VIEW contents AS
SELECT operators.name AS op, model, arch, label, fallback, batch_invariant, time_us, config,
       kernel_id
FROM entries
JOIN kernels ON kernels.id = kernel_id
JOIN operators ON operators.id = operator_id
JOIN devices ON devices.id = device_id;
)sql";

// Plans may also have a guard on a stride's divisibility, which an earlier runtime would not test.
constexpr std::string_view kVersion2 = R"sql(
CREATE TABLE entry_scalars (       -- A scalar that was tuned with another value than its default.
  entry_id INTEGER NOT NULL REFERENCES entries,
  scalar   INTEGER NOT NULL,       -- Its position in the signature.
  value    REAL,                   -- NULL for a NaN.
  PRIMARY KEY (entry_id, scalar)
) WITHOUT ROWID;
)sql";

constexpr std::string_view kVersion3 = R"sql(
ALTER TABLE entries ADD limits TEXT /* JSON: where it comes before the fallbacks. NULL: anywhere. */;
)sql";

constexpr std::array kMigrations = {kVersion1, kVersion2, kVersion3};

}  // namespace

const FileFormat& bundle_format() {
  static const FileFormat format{"bundle", 0x57464244 /* "WFBD" */, kMigrations};
  return format;
}

}  // namespace warpfold
