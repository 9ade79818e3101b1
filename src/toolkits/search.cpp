#include "toolkits/search.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "toolkits/subprocess.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

void append(Folders& folders, const Folders& more) {
  folders.insert(folders.end(), more.begin(), more.end());
}

Folders split(const std::string& text, char separator) {
  Folders folders;
  std::istringstream list(text);
  for (std::string folder; std::getline(list, folder, separator);) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

// The entries whose names begin with `start`, the latest version first.
Folders children(const fs::path& folder, std::string_view start) {
  Folders found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().starts_with(start)) found.push_back(entry.path());
  }
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return found;
}

Folders installed_toolkits() {
  Folders folders = folders_in("CUDA_HOME");
  folders.emplace_back("/usr/local/cuda");
  append(folders, children("/usr/local", "cuda-"));
  append(folders, folders_in("CONDA_PREFIX"));
  return folders;
}

// The site-packages folders that can be found without running Python.
Folders known_sites() {
  Folders sites;
  // The command in our own wheel is <site>/warpfold/bin/warpfold.
  std::error_code unknown;
  const fs::path package = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
  if (package.filename() == "warpfold") sites.push_back(package.parent_path());

  Folders prefixes = folders_in("VIRTUAL_ENV");
  append(prefixes, folders_in("CONDA_PREFIX"));
  for (const fs::path& home : folders_in("HOME")) prefixes.push_back(home / ".local");
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& python : children(prefix / "lib", "python3")) {
      sites.push_back(python / "site-packages");
    }
  }
  return sites;
}

// The sys.path of the python3 on the PATH, without the working folder, whose files cannot be
// trusted.
Folders ask_python_for_sites() {
  constexpr const char* kScript =
      "import sys; sys.stdout.buffer.write('\\n'.join(['', *sys.path, '']).encode("
      "sys.getfilesystemencoding(), 'surrogateescape'))";
  try {
    Folders sites = split(run_program({"python3", "-c", kScript}).output, '\n');
    std::erase_if(sites, [](const fs::path& line) { return line.is_relative(); });
    return sites;
  } catch (const InputError&) {
    return {};
  }
}

// From CUDA 13 on, NVIDIA's wheels share nvidia/cu13. Before, each had a folder of its own, such as
// nvidia/cuda_nvrtc. PyTorch brings NVRTC in this way, but ptxas only within Triton.
Folders wheels_in(const Folders& sites) {
  Folders folders;
  for (const fs::path& site : sites) {
    append(folders, children(site / "nvidia", "cu1"));
    for (const char* wheel : {"nvidia/cuda_nvcc", "nvidia/cuda_nvrtc", "triton/backends/nvidia"}) {
      folders.push_back(site / wheel);
    }
  }
  return folders;
}

}  // namespace

Folders folders_in(const char* variable) {
  const char* value = std::getenv(variable);
  return split(value == nullptr ? "" : value, ':');
}

bool search_toolkits(const std::function<bool(const fs::path&)>& accept) {
  if (std::ranges::any_of(installed_toolkits(), accept)) return true;
  if (std::ranges::any_of(wheels_in(known_sites()), accept)) return true;
  static const Folders python_sites = ask_python_for_sites();
  return std::ranges::any_of(wheels_in(python_sites), accept);
}

}  // namespace warpfold
