#include "backends/source/nvrtc.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "backends/nvptx/ptxas.hpp"
#include "backends/source/source.hpp"
#include "base/error.hpp"

namespace warpfold {
namespace nvrtc {
namespace {

constexpr const char* kInstall =
    "install the CUDA toolkit, 12 or 13, and set CUDA_HOME to it; or use --target nvptx:ARCH, "
    "which needs only the driver";

std::vector<std::string> library_names() {
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"};
  if (const char* home = std::getenv("CUDA_HOME"); home != nullptr && *home != '\0') {
    folders.insert(folders.begin(), {fmt::format("{}/lib64/", home), fmt::format("{}/lib/", home)});
  }
  std::vector<std::string> names;
  for (const std::string& folder : folders) {
    for (const int major : {13, 12})
      names.push_back(fmt::format("{}libnvrtc.so.{}", folder, major));
  }
  return names;
}

class Compilation {
 public:
  // `arch` is "sm_90" for machine code, or "compute_90" for PTX alone.
  Compilation(const std::string& source, const std::string& arch) {
    Program created = nullptr;
    library().create(&created, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    program_.reset(created);
    const std::string architecture = "--gpu-architecture=" + arch;
    std::vector options = {architecture.c_str(), "--fmad=false", "--ptxas-options=-v"};
    // The cache would start the driver in this process, and fill the user's disk with candidates.
    if (std::pair(library().major, library().minor) >= std::pair(12, 9)) {
      options.push_back("--no-cache");
    }
    const int code = library().compile.unchecked(created, options.size(), options.data());
    if (code == kInvalidOption || code == kBuiltinsFailure) {
      fail("NVRTC {}.{} cannot compile for {}: {}; {}", library().major, library().minor, arch,
           log(), kInstall);
    }
    if (code != 0) fail<CompileError>("{}\n{}", library().error("NVRTC", code).what(), log());
  }

  std::string log() const { return text(fetch(library().log_size, library().log)); }
  std::string ptx() const { return text(fetch(library().ptx_size, library().ptx)); }
  std::string cubin() const { return fetch(library().cubin_size, library().cubin); }

 private:
  struct Destroy {
    void operator()(Program program) const { library().destroy.unchecked(&program); }
  };

  static const Library& library() {
    static const Library only;
    return only;
  }

  static std::string text(const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); }

  std::string fetch(const auto& get_size, const auto& get_bytes) const {
    std::size_t size = 0;
    get_size(program_.get(), &size);
    std::string bytes(size, '\0');
    get_bytes(program_.get(), bytes.data());
    return bytes;
  }

  std::unique_ptr<OpaqueCompilation, Destroy> program_;
};

}  // namespace

Library::Library() : DriverLibrary(library_names(), kInstall) {
  version(&major, &minor);
  // NVRTC opens this by name, which fails if its folder is not one that the loader searches.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(std::filesystem::path(name()).replace_filename(builtins).c_str(), RTLD_NOW | RTLD_LOCAL);
}

DeviceError Library::error(std::string_view what, int code) const {
  return DeviceError(fmt::format("{} failed: {}", what, error_string(code)));
}

}  // namespace nvrtc

Binary nvrtc_cubin(const std::string& source, const Target& target) {
  const nvrtc::Compilation compilation(source, target.arch);
  return {BinaryFormat::cubin, compilation.cubin(), parse_ptxas_log(compilation.log())};
}

std::string nvrtc_ptx(const std::string& source, const Target& target) {
  return nvrtc::Compilation(source, "compute" + target.arch.substr(target.arch.find('_'))).ptx();
}

}  // namespace warpfold
