#pragma once

#include "log/format.hpp"

// The SQLite schema of a bundle.
namespace warpfold {

const FileFormat& bundle_format();

// Creates the tables that a bundle may lack. An older runtime ignores them, so they need no new
// format version.
void create_optional_tables(const Database& database);

}  // namespace warpfold
