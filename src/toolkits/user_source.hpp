#pragma once

#include <string>
#include <vector>

#include "devices/binary.hpp"

// Compiles a user's own source with the vendors' and the host's compilers. Each function throws
// CompileError with the compiler's messages, or InputError if the compiler is missing. Options go
// to a compiler as they are, and never through a shell.
namespace warpfold {

struct UserSource {
  std::string text;
  std::vector<std::string> options;
  std::vector<std::string> names;  // Of the kernel, such as "sum<float, 4>", and then of symbols.
};

struct UserBinaries {
  std::vector<Binary> binaries;    // In order of preference.
  std::vector<std::string> names;  // As the binaries have them.
};

// A cubin, and then its PTX. Unless `is_portable`, the installed driver can load them.
UserBinaries compile_cuda(const UserSource& source, const std::string& arch, bool is_portable);
UserBinaries compile_hip(const UserSource& source, const std::string& arch);
// A shared object or assembly, by $CC or else cc. `arch` is a CPU target's.
std::string compile_c(const UserSource& source, const std::string& arch, Form form);

// Removes the lines that include the runtime's header. Run-time compilers have its contents built
// in.
std::string without_runtime_headers(std::string text);

}  // namespace warpfold
