#include "devices/opencl/driver.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpfold::opencl {
namespace {

// OpenCL has no function that describes an error. These are the codes that a correct caller can
// get.
std::string_view describe(int code) {
  switch (code) {
    case -2: return "the device is not available";
    case -3: return "the driver has no compiler";
    case -4: return "out of device memory";
    case -5: return "out of device resources";
    case -6: return "out of host memory";
    case -8: return "the two ranges overlap";
    case -11: return "the source does not compile";
    case -13: return "the tensor is not aligned as a sub-buffer must be";
    case -14: return "a command ended abnormally";
    case -34: return "a buffer or the queue is of another context";
    case -36: return "the queue is no longer valid";
    case -38: return "the kernel wants a buffer there";
    case -43: return "the driver does not know a build option";
    case -50: return "an argument does not suit the kernel";
    case -51: return "an argument's size is not the kernel's";
    case -54: return "the kernel cannot run with this many threads to a block";
    case -61: return "the buffer is too large";
    case -9999: return "a kernel has faulted";
    default: return "the driver refused";
  }
}

}  // namespace

Driver::Driver()
    : DriverLibrary({"libOpenCL.so.1"},
                    "install an OpenCL loader (ocl-icd-libopencl1 on Debian) and your device's "
                    "driver, or use --target cpu") {}

DeviceError Driver::error(std::string_view what, int code) const {
  return DeviceError(fmt::format("{} failed: {} (OpenCL error {})", what, describe(code), code),
                     std::ranges::count(kStickyErrors, code) > 0);
}

}  // namespace warpfold::opencl
