// Compiles HIP with hipRTC, which is loaded at run time.

#include <fmt/format.h>

#include <memory>

#include "base/error.hpp"
#include "devices/driver/call.hpp"
#include "problem/text.hpp"
#include "toolkits/user_source.hpp"

namespace warpfold {
namespace {

struct Hiprtc final : DriverLibrary {
  using Program = struct OpaqueHipCompilation*;

  static std::vector<std::string> names() {
    std::vector<std::string> all;
    // Early releases of ROCm 5 have it in the HIP runtime.
    for (const char* name :
         {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5", "libamdhip64.so.5"}) {
      for (const char* folder : {"", "/opt/rocm/lib/"}) all.push_back(std::string(folder) + name);
    }
    return all;
  }

  Hiprtc() : DriverLibrary(names(), "install hipRTC, which comes with ROCm 6 or 7") {}

  DeviceError error(std::string_view what, int result) const override {
    return DeviceError(fmt::format("{} failed: {}", what, error_string(result)));
  }

  const char* (*error_string)(int) = get<const char*(int)>("hiprtcGetErrorString");
  Call<"hiprtcCreateProgram", Program*, const char*, const char*, int, const char* const*,
       const char* const*>
      create{*this};
  Call<"hiprtcDestroyProgram", Program*> destroy{*this};
  Call<"hiprtcAddNameExpression", Program, const char*> add_name{*this};
  Call<"hiprtcCompileProgram", Program, int, const char* const*> compile{*this};
  Call<"hiprtcGetLoweredName", Program, const char*, const char**> lowered_name{*this};
  Call<"hiprtcGetProgramLogSize", Program, std::size_t*> log_size{*this};
  Call<"hiprtcGetProgramLog", Program, char*> log{*this};
  Call<"hiprtcGetCodeSize", Program, std::size_t*> code_size{*this};
  Call<"hiprtcGetCode", Program, char*> code{*this};
};

}  // namespace

UserBinaries compile_hip(const UserSource& source, const std::string& arch) try {
  static const Hiprtc library;
  Hiprtc::Program program = nullptr;
  library.create(&program, without_runtime_headers(source.text).c_str(), "kernel.hip", 0, nullptr,
                 nullptr);
  const std::unique_ptr<Hiprtc::Program, void (*)(Hiprtc::Program*)> destroyer(
      &program, [](Hiprtc::Program* owned) { library.destroy.unchecked(owned); });
  const auto fetch = [&](const auto& get_size, const auto& get_bytes) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    if (size > 0) get_bytes(program, bytes.data());
    return bytes;
  };

  const bool is_early = library.name().find("libamdhip64") != std::string::npos;
  const std::string architecture = (is_early ? "--gpu-architecture=" : "--offload-arch=") + arch;
  std::vector options = {architecture.c_str(), "-O3"};
  for (const std::string& option : source.options) options.push_back(option.c_str());
  // A symbol keeps its own name, as a variable outside any namespace does.
  const char* entry = source.names.front().c_str();
  library.add_name(program, entry);
  if (const int code = library.compile.unchecked(program, options.size(), options.data());
      code != 0) {
    const std::string log = fetch(library.log_size, library.log);
    fail<CompileError>("{}\n{}", library.error("hipRTC", code).what(),
                       trim(log.substr(0, log.find('\0'))));
  }

  UserBinaries result{{{BinaryFormat::code_object, fetch(library.code_size, library.code)}},
                      source.names};
  const char* lowered = nullptr;
  library.lowered_name(program, entry, &lowered);
  result.names.front() = lowered;
  return result;
} catch (const DeviceError& error) {
  throw CompileError(error.what());
}

}  // namespace warpfold
