#include "devices/shared_library.hpp"

#include <dlfcn.h>

#include <utility>

#include "base/error.hpp"

namespace warpfold {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, std::string advice)
    : advice_(std::move(advice)) {
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
  }
  // Report a library that exists but fails to load, in preference to one that is missing.
  std::string cause;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    const std::string error = dlerror();
    if (cause.empty() || !error.starts_with(name + ": cannot open")) cause = error;
  }
  fail("{}; {}", cause, advice_);
}

void* SharedLibrary::address(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::required_address(const char* symbol) const {
  void* found = address(symbol);
  if (found == nullptr) fail("{} is too old, as it has no {}; {}", name_, symbol, advice_);
  return found;
}

}  // namespace warpfold
