#include "devices/hip/driver.hpp"

#include <algorithm>
#include <vector>

#include "base/error.hpp"

namespace warpfold::hip {
namespace {

constexpr int kMajor = 10'000'000;
constexpr int kMinor = 100'000;

std::vector<std::string> library_names() {
  std::vector<std::string> names;
  // AMD's packages do not add their folder to the loader's path.
  for (const char* folder : {"", "/opt/rocm/lib/"}) {
    for (const int major : {7, 6, 5}) {
      names.push_back(fmt::format("{}libamdhip64.so.{}", folder, major));
    }
  }
  names.emplace_back("libamdhip64.so");  // The name of the copy in some of PyTorch's wheels.
  return names;
}

}  // namespace

Driver::Driver()
    : DriverLibrary(library_names(),
                    "install the HIP runtime of ROCm 6 or 7, or use --target cpu") {
  // Releases differ in which of these calls fails when there is no GPU, and with what code.
  int count = 0;
  int code = init.unchecked(0);
  if (code == 0) code = device_count.unchecked(&count);
  if (code != 0 || count == 0) {
    fail(
        "{} finds no AMD GPU ({}); check that rocminfo lists one, that you may open /dev/kfd and "
        "that HIP_VISIBLE_DEVICES does not hide it, or use --target cpu",
        name(), error_name(code));
  }
}

DeviceError Driver::error(std::string_view what, int code) const {
  return DeviceError(fmt::format("{} failed: {} (HIP error {})", what, error_name(code), code),
                     std::ranges::count(kStickyErrors, code) > 0);
}

int Driver::count_devices() const { return query(device_count); }

Names Driver::names(int device) const {
  const PropertiesLayout& layout = major_version() >= 6 ? kProperties6 : kProperties5;
  std::vector<char> properties(layout.size);
  check(layout.symbol, get<int(void*, int)>(layout.symbol)(properties.data(), device));
  const std::string_view arch = &properties[layout.arch_offset];
  return {.model = properties.data(), .arch = std::string(arch.substr(0, arch.find(':')))};
}

int Driver::attribute(DeviceAttribute which, int device) const {
  int value = 0;
  const int code = device_attribute.unchecked(&value, which, device);
  if (code == kInvalidValue) return 0;
  check(device_attribute.kSymbol, code);
  return value;
}

int Driver::attribute(FunctionAttribute which, Function function) const {
  return query(function_attribute, which, function);
}

int Driver::major_version() const { return query(version) / kMajor; }

std::string Driver::version_text() const {
  const int number = query(version);
  return fmt::format("HIP {}.{}", number / kMajor, number % kMajor / kMinor);
}

}  // namespace warpfold::hip
