#include "devices/identity.hpp"

#include <fmt/format.h>

#include "devices/cuda/context.hpp"
#include "devices/hip/driver.hpp"
#include "devices/opencl/discovery.hpp"

namespace warpfold {
namespace {

std::string to_hex(const Uuid& uuid) { return fmt::format("{:02x}", fmt::join(uuid, "")); }

std::string identify_cuda(int ordinal) {
  const cuda::Driver driver;
  Uuid uuid{};
  CudaUuidCall{driver}(&uuid, cuda::device_at(driver, ordinal));
  return to_hex(uuid);
}

std::string identify_hip(int ordinal) {
  const hip::Driver driver;
  std::array<char, 64> address{};
  HipBusCall{driver}(address.data(), address.size() - 1, ordinal);
  return address.data();
}

// The UUID query is an extension. The fallback, the ordinal, agrees only between processes that see
// the same devices.
std::string identify_opencl(int ordinal) {
  const opencl::Driver driver;
  Uuid uuid{};
  const int code = driver.device_info.unchecked(opencl::find_devices(driver).at(ordinal),
                                                opencl::DeviceQuery{kOpenclUuidQuery}, uuid.size(),
                                                uuid.data(), nullptr);
  return code == 0 ? to_hex(uuid) : fmt::format("opencl-{}", ordinal);
}

}  // namespace

std::string identify(const DeviceInfo& device) {
  if (device.is_cpu) return {};
  if (device.api == Api::cuda) return identify_cuda(device.ordinal);
  return device.api == Api::hip ? identify_hip(device.ordinal) : identify_opencl(device.ordinal);
}

}  // namespace warpfold
