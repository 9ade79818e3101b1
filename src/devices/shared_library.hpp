#pragma once

#include <string>
#include <vector>

// Opens a vendor's library at run time, so that one build works whichever drivers are installed.
namespace warpfold {

// The library stays loaded until the process ends, because drivers leave threads and exit handlers
// behind.
class SharedLibrary {
 public:
  // `names` are sonames or paths. One that the process has already loaded is preferred, since a
  // caller's streams belong to that copy; otherwise the first that loads is used. If none does,
  // throws an InputError that ends with `advice` on what to install.
  SharedLibrary(const std::vector<std::string>& names, std::string advice);

  const std::string& name() const { return name_; }

  // Null if the library has no such symbol.
  template <typename Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address(symbol));
  }

  // Throws an InputError, with the advice, if the library has no such symbol.
  template <typename Function>
  Function* get(const char* symbol) const {
    return reinterpret_cast<Function*>(required_address(symbol));
  }

 private:
  void* address(const char* symbol) const;
  void* required_address(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  std::string advice_;
};

}  // namespace warpfold
