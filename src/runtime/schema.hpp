#pragma once

#include "log/format.hpp"

namespace warpfold {

const FileFormat& bundle_format();

// Makes the tables that a bundle may lack. A runtime that does not know them passes them over, so
// they need no new version.
void create_optional_tables(const Database& database);

}  // namespace warpfold
