#include "devices/cuda/driver.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace warpfold::cuda {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";
constexpr const char* kInstall =
    "install an NVIDIA driver of release 525 or later (in a container, run with --gpus all), or "
    "use --target cpu";

std::string_view advice_on_starting(int code) {
  switch (code) {
    case kNoDevice:
      return "check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it, or "
             "use --target cpu";
    case kDriverMismatch:
      return "the kernel module and libcuda.so.1 are of different releases; restart the machine "
             "after a driver update";
    default: return "check that nvidia-smi works, or use --target cpu";
  }
}

}  // namespace

std::optional<int> installed_major() {
  try {
    using Query = decltype(Driver::version);
    const SharedLibrary library({kLibrary}, kInstall);
    int number = 0;
    const int code = library.get<Query::Function>(std::string(Query::kSymbol).c_str())(&number);
    if (code != 0 || number == 0) return std::nullopt;  // The toolkit's stub.
    return number / 1000;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Driver::Driver() : DriverLibrary({kLibrary}, kInstall) {
  const int code = init.unchecked(0);
  if (code == kStubLibrary) {
    fail("libcuda.so.1 is the CUDA toolkit's stub; take its folder off LD_LIBRARY_PATH and {}",
         kInstall);
  }
  if (code != 0) fail("{}; {}", error("starting CUDA", code).what(), advice_on_starting(code));
  if (supported() < kOldestDriver) {
    fail("the NVIDIA driver is too old, as it supports only {}; {}", supported().text(), kInstall);
  }
}

DeviceError Driver::error(std::string_view what, int code) const {
  const char* label = nullptr;
  const char* text = nullptr;
  error_name.unchecked(code, &label);
  error_string.unchecked(code, &text);
  return DeviceError(label != nullptr && text != nullptr
                         ? fmt::format("{} failed: {} ({})", what, text, label)
                         : fmt::format("{} failed: CUDA error {}", what, code),
                     std::ranges::count(kStickyErrors, code) > 0);
}

int Driver::count_devices() const {
  const int count = query(device_count);
  if (count == 0) fail("the NVIDIA driver finds no GPU; check nvidia-smi, or use --target cpu");
  return count;
}

int Driver::attribute(DeviceAttribute which, int device) const {
  return query(device_attribute, which, device);
}

int Driver::attribute(FunctionAttribute which, Function function) const {
  return query(function_attribute, which, function);
}

Version Driver::supported() const {
  const int number = query(version);
  return {number / 1000, number % 1000 / 10};
}

}  // namespace warpfold::cuda
