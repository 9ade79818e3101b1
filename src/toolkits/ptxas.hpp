#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "devices/binary.hpp"

namespace warpfold {

// From what `ptxas -v` prints, which NVRTC's log holds too.
Resources parse_ptxas_log(std::string_view log);

// The first on the PATH, else in the order of search_toolkits.
std::optional<std::filesystem::path> find_ptxas();

// The cubin of the first ptxas that knows this architecture and version of PTX, and whose cubins
// the installed driver takes; nothing if there is none. Throws CompileError.
std::optional<Binary> assemble_ptx_for_driver(const std::string& ptx, const std::string& arch);

// For any machine: as the above, or failing that, by a ptxas that is newer than the driver.
std::optional<Binary> assemble_ptx(const std::string& ptx, const std::string& arch);

}  // namespace warpfold
