// A test double of libnvrtc, to be copied wherever one may be installed. The file "describe" beside
// a copy gives its major and minor version, and then its architectures. Its cubins are its own
// path.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

namespace {

const char* own_path() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(own_path), &info);
  return info.dli_fname;
}

std::vector<int> description() {
  std::ifstream file(std::filesystem::path(own_path()).replace_filename("describe"));
  return {std::istream_iterator<int>(file), {}};
}

template <typename Value>
int give(Value* place, Value value) {
  *place = value;
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = description().at(0);
  return give(minor, description().at(1));
}

int nvrtcGetNumSupportedArchs(int* count) {
  return give(count, static_cast<int>(description().size()) - 2);
}

int nvrtcGetSupportedArchs(int* archs) {
  const std::vector<int> all = description();
  std::copy(all.begin() + 2, all.end(), archs);
  return 0;
}

int nvrtcGetCUBINSize(void*, std::size_t* size) { return give(size, std::strlen(own_path())); }

int nvrtcGetCUBIN(void*, char* cubin) {
  std::copy_n(own_path(), std::strlen(own_path()), cubin);
  return 0;
}

const char* nvrtcGetErrorString(int) { return "an error"; }
int nvrtcCreateProgram(void**, const char*, const char*, int, const void*, const void*) {
  return 0;
}
int nvrtcDestroyProgram(void**) { return 0; }
int nvrtcCompileProgram(void*, int, const void*) { return 0; }
int nvrtcGetProgramLogSize(void*, std::size_t* size) { return give<std::size_t>(size, 0); }
int nvrtcGetProgramLog(void*, char*) { return 0; }
int nvrtcGetPTXSize(void*, std::size_t* size) { return give<std::size_t>(size, 0); }
int nvrtcGetPTX(void*, char*) { return 0; }

}  // extern "C"
#pragma GCC visibility pop
