#include "toolkits/ptxas.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "devices/cuda/driver.hpp"
#include "devices/cuda/version.hpp"
#include "toolkits/search.hpp"
#include "toolkits/subprocess.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

// The largest of the numbers that stand just before `unit`.
std::optional<int> largest(std::string_view log, std::string_view unit) {
  std::optional<int> most;
  for (auto end = log.find(unit); end != std::string_view::npos; end = log.find(unit, end + 1)) {
    const std::size_t begin = log.substr(0, end).find_last_not_of("0123456789") + 1;
    int value = 0;
    if (std::from_chars(log.data() + begin, log.data() + end, value).ec == std::errc()) {
      most = std::max(most.value_or(0), value);
    }
  }
  return most;
}

// Calls `accept` once with each distinct ptxas, until it returns true.
void search_ptxas(const std::function<bool(const fs::path&)>& accept) {
  std::set<fs::path> seen;
  const auto in_folder = [&](const fs::path& folder) {
    const fs::path ptxas = folder / "ptxas";
    std::error_code absent;
    return access(ptxas.c_str(), X_OK) == 0 && fs::is_regular_file(ptxas, absent) &&
           seen.insert(fs::canonical(ptxas, absent)).second && accept(ptxas);
  };
  if (std::ranges::any_of(folders_in("PATH"), in_folder)) return;
  search_toolkits([&](const fs::path& toolkit) { return in_folder(toolkit / "bin"); });
}

// 0 if it does not print a version.
int major_version(const fs::path& ptxas) {
  static std::mutex mutex;
  static std::map<fs::path, int> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(ptxas)) {
    const std::string text = run_program({ptxas.string(), "--version"}).output;
    known[ptxas] = cuda::version_after("release ", text).value_or(cuda::Version()).major;
  }
  return known[ptxas];
}

// Nothing if this ptxas is too old or too new for the architecture or the version of PTX.
std::optional<Binary> assemble_with(const fs::path& ptxas, const MemoryFile& ptx,
                                    const std::string& arch) {
  const MemoryFile cubin;
  const auto [status, log] =
      run_program({ptxas.string(), "-v", "-arch", arch, "-o", cubin.path(), ptx.path()});
  if (status == 0) return Binary{BinaryFormat::cubin, cubin.read(), parse_ptxas_log(log)};
  for (const char* sign : {"is not defined for option", "Unsupported .version"}) {
    if (log.find(sign) != std::string::npos) return std::nullopt;
  }
  if (WIFSIGNALED(status)) fail<CompileError>("ptxas was ended by signal {}", WTERMSIG(status));
  fail<CompileError>("ptxas: {}", log);
}

std::optional<Binary> assemble(const std::string& ptx, const std::string& arch,
                               std::optional<int> latest_major) {
  const MemoryFile input(ptx);
  std::optional<Binary> cubin;
  search_ptxas([&](const fs::path& ptxas) {
    if (latest_major && major_version(ptxas) > *latest_major) return false;
    cubin = assemble_with(ptxas, input, arch);
    return cubin.has_value();
  });
  return cubin;
}

}  // namespace

Resources parse_ptxas_log(std::string_view log) {
  Resources resources{.registers = largest(log, " registers"),
                      .shared_bytes = largest(log, " bytes smem"),
                      .spill_bytes = largest(log, " bytes spill stores")};
  // ptxas does not mention shared memory when there is none.
  if (resources.registers && !resources.shared_bytes) resources.shared_bytes = 0;
  return resources;
}

std::optional<Binary> assemble_ptx_for_driver(const std::string& ptx, const std::string& arch) {
  return assemble(ptx, arch, cuda::installed_major());
}

std::optional<Binary> assemble_ptx(const std::string& ptx, const std::string& arch) {
  std::optional<Binary> cubin = assemble_ptx_for_driver(ptx, arch);
  return cubin || !cuda::installed_major() ? cubin : assemble(ptx, arch, std::nullopt);
}

}  // namespace warpfold
