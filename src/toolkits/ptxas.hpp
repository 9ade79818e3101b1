#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "devices/binary.hpp"

// Finds NVIDIA's ptxas, and assembles PTX into cubins with it.
namespace warpfold {

// Reads the registers, shared memory and spills from the output of `ptxas -v`, which NVRTC's log
// also contains.
Resources parse_ptxas_log(std::string_view log);

// Looks on the PATH, and then in the order of search_toolkits. Uses the first ptxas that knows this
// architecture and PTX version, and whose cubins the installed driver can load. Returns nothing if
// there is no such ptxas. Throws CompileError.
std::optional<Binary> assemble_ptx_for_driver(const std::string& ptx, const std::string& arch);

// For code that may run on another machine: as above, but falls back on a ptxas that is newer than
// the driver.
std::optional<Binary> assemble_ptx(const std::string& ptx, const std::string& arch);

}  // namespace warpfold
