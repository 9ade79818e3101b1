#pragma once

#include "log/format.hpp"

// The SQLite schema of a bundle.
namespace warpfold {

const FileFormat& bundle_format();

}  // namespace warpfold
