#include "toolkits/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "devices/cuda/driver.hpp"
#include "toolkits/ptxas.hpp"
#include "toolkits/search.hpp"
#include "toolkits/user_source.hpp"

namespace warpfold {
namespace nvrtc {
namespace {

namespace fs = std::filesystem;

constexpr int kEarliestMajor = 12;
constexpr int kLatestMajor = 13;

constexpr const char* kReinstall = "install it again, or set CUDA_HOME to another toolkit";

// CUDA 13 no longer compiles for the GPUs before Turing.
constexpr int kOldestGenerationOfLatest = 75;

int generation_of(std::string_view arch) {
  arch.remove_prefix(arch.find('_') + 1);
  int generation = 0;
  std::from_chars(arch.begin(), arch.end(), generation);
  return generation;
}

// Calls `accept` with each library of that major version or an earlier one, until it returns true.
void search_libraries(int latest_major, const std::function<bool(const fs::path&)>& accept) {
  // An empty folder leaves the search to the dynamic loader.
  const auto in_folder = [&](const fs::path& folder) {
    for (int major = latest_major; major >= kEarliestMajor; --major) {
      const fs::path name = folder / fmt::format("libnvrtc.so.{}", major);
      std::error_code absent;
      if ((folder.empty() || fs::exists(name, absent)) && accept(name)) return true;
    }
    return false;
  };
  const auto in_toolkit = [&](const fs::path& toolkit) {
    return in_folder(toolkit / "lib64") || in_folder(toolkit / "lib");
  };
  if (std::ranges::any_of(folders_in("CUDA_HOME"), in_toolkit) || in_folder({})) return;
  search_toolkits(in_toolkit);
}

// The first library that compiles for an architecture, or why there is none.
struct Choice {
  std::unique_ptr<const Library> library;
  std::set<std::string> refusals;
};

Choice choose(const std::string& arch, int latest_major) {
  Choice choice;
  search_libraries(latest_major, [&](const fs::path& name) {
    try {
      auto library = std::make_unique<const Library>(name);
      const cuda::Version version = library->version;
      if (!library->compiles_for(generation_of(arch))) {
        choice.refusals.insert(fmt::format("that of {} does not", version.text()));
        return false;
      }
      choice.library = std::move(library);
      // Keep searching past a version too old for clusters, but use it if no other is found.
      return version >= cuda::kOldestForClusters;
    } catch (const InputError& error) {
      if (name.has_parent_path()) choice.refusals.insert(error.what());
      return false;
    }
  });
  return choice;
}

const Choice& chosen(const std::string& arch, int latest_major) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, Choice> choices;
  const std::scoped_lock lock(mutex);
  const std::pair key(arch, latest_major);
  if (!choices.contains(key)) choices[key] = choose(arch, latest_major);
  return choices[key];
}

std::string advice(const std::string& arch, int latest_major) {
  std::string reason;
  if (generation_of(arch) < kOldestGenerationOfLatest) {
    latest_major = kLatestMajor - 1;
    reason = fmt::format("CUDA {} has dropped {}, so ", kLatestMajor, arch);
  } else if (latest_major < kLatestMajor) {
    reason = fmt::format("the NVIDIA driver supports only CUDA {}, so ", latest_major);
  }
  return fmt::format(
      "{0}install the latest NVRTC {1} (pip install -U nvidia-cuda-nvrtc{2}), or set CUDA_HOME to "
      "a toolkit of CUDA {1}; or use --target nvptx:{3}, which needs only the driver",
      reason, latest_major, latest_major == 12 ? "-cu12" : "", arch);
}

const Library& require_library(const std::string& arch, int latest_major) {
  const auto& [library, refusals] = chosen(arch, latest_major);
  if (library) return *library;
  fail("no NVRTC here compiles for {}{}; {}", arch,
       refusals.empty() ? "" : fmt::format(" ({})", fmt::join(refusals, "; ")),
       advice(arch, latest_major));
}

int driver_major() {
  return std::clamp(cuda::installed_major().value_or(kLatestMajor), kEarliestMajor, kLatestMajor);
}

// An NVRTC for code that may run on another machine. One that suits the local driver is preferred,
// since its code is what was timed.
const Library& any_library(const std::string& arch) {
  const int major = driver_major();
  return require_library(arch, chosen(arch, major).library ? major : kLatestMajor);
}

class Compilation {
 public:
  // `arch` is "sm_90" for machine code, or "compute_90" for PTX alone.
  Compilation(const Library& library, const std::string& source, const std::string& arch)
      : Compilation(library, UserSource{source, {"--fmad=false"}}, arch) {}

  Compilation(const Library& library, const UserSource& source, const std::string& arch)
      : library_(library), program_(nullptr, {&library_}) {
    Program created = nullptr;
    library_.create(&created, source.text.c_str(), "kernel.cu", 0, nullptr, nullptr);
    program_.reset(created);
    for (const std::string& name : source.names) {
      Call<"nvrtcAddNameExpression", Program, const char*>{library_}(created, name.c_str());
    }
    const std::string architecture = "--gpu-architecture=" + arch;
    std::vector options = {architecture.c_str(), "--ptxas-options=-v"};
    for (const std::string& option : source.options) options.push_back(option.c_str());
    // NVRTC's cache would start the driver in this process, and fill the user's disk with
    // candidates.
    if (library_.version >= cuda::Version{12, 9}) options.push_back("--no-cache");
    const int code = library_.compile.unchecked(created, options.size(), options.data());
    if ((code == kInvalidOption && source.names.empty()) || code == kBuiltinsFailure) {
      fail("{} cannot compile for {}: {}; {}", library_.name(), arch, log(), kReinstall);
    }
    if (code != 0) fail<CompileError>("{}\n{}", library_.error("NVRTC", code).what(), log());
  }

  std::string lowered(const std::string& name) const {
    const char* found = nullptr;
    Call<"nvrtcGetLoweredName", Program, const char*, const char**>{library_}(program_.get(),
                                                                              name.c_str(), &found);
    return found;
  }

  std::string log() const { return text(fetch(library_.log_size, library_.log)); }
  std::string ptx() const { return text(fetch(library_.ptx_size, library_.ptx)); }
  Binary cubin() const {
    return {BinaryFormat::cubin, fetch(library_.cubin_size, library_.cubin),
            parse_ptxas_log(log())};
  }

 private:
  struct Destroy {
    const Library* library;
    void operator()(Program program) const { library->destroy.unchecked(&program); }
  };

  static std::string text(const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); }

  std::string fetch(const auto& get_size, const auto& get_bytes) const {
    std::size_t size = 0;
    get_size(program_.get(), &size);
    std::string bytes(size, '\0');
    get_bytes(program_.get(), bytes.data());
    return bytes;
  }

  const Library& library_;
  std::unique_ptr<OpaqueCompilation, Destroy> program_;
};

}  // namespace

Library::Library(const std::string& name) : DriverLibrary({name}, kReinstall) {
  get_version(&version.major, &version.minor);
  // NVRTC opens this by name, which fails if its folder is not one that the loader searches.
  const std::string builtins =
      fmt::format("libnvrtc-builtins.so.{}.{}", version.major, version.minor);
  dlopen(fs::path(name).replace_filename(builtins).c_str(), RTLD_NOW | RTLD_LOCAL);
}

bool Library::compiles_for(int generation) const {
  int count = 0;
  arch_count(&count);
  std::vector<int> generations(count);
  archs(generations.data());
  return std::ranges::count(generations, generation) > 0;
}

DeviceError Library::error(std::string_view what, int code) const {
  return DeviceError(fmt::format("{} failed: {}", what, error_string(code)));
}

}  // namespace nvrtc

Binary nvrtc_cubin(const std::string& source, const std::string& arch) {
  return nvrtc::Compilation(nvrtc::any_library(arch), source, arch).cubin();
}

Binary nvrtc_cubin_for_driver(const std::string& source, const std::string& arch) {
  const nvrtc::Library& library = nvrtc::require_library(arch, nvrtc::driver_major());
  return nvrtc::Compilation(library, source, arch).cubin();
}

UserBinaries compile_cuda(const UserSource& source, const std::string& arch, bool is_portable) try {
  const nvrtc::Library& library =
      is_portable ? nvrtc::any_library(arch) : nvrtc::require_library(arch, nvrtc::driver_major());
  UserSource own{without_runtime_headers(source.text), source.options};
  for (const std::string& name : source.names) own.names.push_back("&" + name);
  // The toolkit's headers, such as cuda_fp16.h, lie beside the folder of its libraries.
  if (Dl_info found{}; dladdr(reinterpret_cast<void*>(library.error_string), &found) != 0) {
    const std::filesystem::path headers =
        std::filesystem::path(found.dli_fname).parent_path() / "../include";
    for (const char* folder : {"", "/cccl"})
      own.options.push_back("-I" + headers.string() + folder);
  }
  const nvrtc::Compilation compilation(library, own, arch);
  UserBinaries result{{compilation.cubin(), {BinaryFormat::ptx, compilation.ptx()}}};
  for (const std::string& name : own.names) result.names.push_back(compilation.lowered(name));
  return result;
} catch (const DeviceError& error) {
  throw CompileError(error.what());
}

bool nvrtc_lacks_clusters(const std::string& arch) {
  const auto& library = nvrtc::chosen(arch, nvrtc::driver_major()).library;
  return library && library->version < cuda::kOldestForClusters;
}

std::string nvrtc_ptx(const std::string& source, const std::string& arch) {
  const std::string virtual_arch = "compute" + arch.substr(arch.find('_'));
  return nvrtc::Compilation(nvrtc::any_library(arch), source, virtual_arch).ptx();
}

}  // namespace warpfold
