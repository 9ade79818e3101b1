#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "devices/binary.hpp"
#include "devices/cuda/version.hpp"
#include "devices/driver/call.hpp"

// Compiles CUDA C with NVRTC, which is found and loaded at run time. The part of its API that we
// use is declared here, so that building needs no toolkit.
namespace warpfold::nvrtc {

using Program = struct OpaqueCompilation*;

inline constexpr int kInvalidOption = 5;
inline constexpr int kBuiltinsFailure = 7;

// `name` is a path or a soname. Throws an InputError if it does not load.
struct Library final : DriverLibrary {
  explicit Library(const std::string& name);
  DeviceError error(std::string_view what, int code) const override;

  // `generation` is 90 for sm_90.
  bool compiles_for(int generation) const;

  const char* (*error_string)(int) = get<const char*(int)>("nvrtcGetErrorString");
  Call<"nvrtcVersion", int*, int*> get_version{*this};
  Call<"nvrtcGetNumSupportedArchs", int*> arch_count{*this};
  Call<"nvrtcGetSupportedArchs", int*> archs{*this};
  Call<"nvrtcCreateProgram", Program*, const char*, const char*, int, const char* const*,
       const char* const*>
      create{*this};
  Call<"nvrtcDestroyProgram", Program*> destroy{*this};
  Call<"nvrtcCompileProgram", Program, int, const char* const*> compile{*this};
  Call<"nvrtcGetProgramLogSize", Program, std::size_t*> log_size{*this};
  Call<"nvrtcGetProgramLog", Program, char*> log{*this};
  Call<"nvrtcGetPTXSize", Program, std::size_t*> ptx_size{*this};
  Call<"nvrtcGetPTX", Program, char*> ptx{*this};
  Call<"nvrtcGetCUBINSize", Program, std::size_t*> cubin_size{*this};
  Call<"nvrtcGetCUBIN", Program, char*> cubin{*this};

  cuda::Version version;
};

}  // namespace warpfold::nvrtc

namespace warpfold {

// These compile CUDA C for an architecture such as "sm_90". They throw CompileError, or InputError
// if no NVRTC knows the architecture.
Binary nvrtc_cubin(const std::string& source, const std::string& arch);
std::string nvrtc_ptx(const std::string& source, const std::string& arch);

// As nvrtc_cubin, but uses only an NVRTC whose cubins the installed driver can load.
Binary nvrtc_cubin_for_driver(const std::string& source, const std::string& arch);

// Whether the NVRTC that nvrtc_cubin_for_driver would use is too old to compile cluster kernels.
bool nvrtc_lacks_clusters(const std::string& arch);

}  // namespace warpfold
