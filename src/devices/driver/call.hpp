#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "devices/device.hpp"
#include "devices/shared_library.hpp"

// Typed wrappers for the functions of a dynamically loaded driver, which turn error codes into
// exceptions.
namespace warpfold {

// A library whose functions return 0 or the code of an error.
class DriverLibrary : public SharedLibrary {
 public:
  using SharedLibrary::SharedLibrary;
  DriverLibrary(const DriverLibrary&) = delete;
  DriverLibrary& operator=(const DriverLibrary&) = delete;
  virtual ~DriverLibrary() = default;

  // The error for a code, in the form "<what> failed: <cause>".
  virtual DeviceError error(std::string_view what, int code) const = 0;

  void check(std::string_view what, int code) const {
    if (code != 0) throw error(what, code);
  }
};

template <std::size_t Size>
struct SymbolName {
  constexpr SymbolName(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }
  std::array<char, Size> text{};
};

// One function of a driver. Its name and signature are part of the type, so that tests can check
// them against the vendor's header at compile time.
template <SymbolName Name, typename... Args>
class Call {
 public:
  using Function = int(Args...);
  static constexpr std::string_view kSymbol = Name.text.data();

  explicit Call(const DriverLibrary& library)
      : library_(&library), function_(library.get<Function>(Name.text.data())) {}

  void operator()(Args... args) const { library_->check(kSymbol, function_(args...)); }
  int unchecked(Args... args) const noexcept { return function_(args...); }

 private:
  const DriverLibrary* library_;
  Function* function_;
};

// Calls a function that returns its result through its first parameter, and gives that result.
template <SymbolName Name, typename Result, typename... Args>
Result query(const Call<Name, Result*, Args...>& call, std::type_identity_t<Args>... args) {
  Result result{};
  call(&result, args...);
  return result;
}

}  // namespace warpfold
