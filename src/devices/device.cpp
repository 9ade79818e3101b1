#include "devices/device.hpp"

#include "base/error.hpp"
#include "devices/apis.hpp"

namespace warpfold {

std::vector<DeviceInfo> list_devices(Api api) {
  switch (api) {
    case Api::cpu: return cpu::list();
    case Api::cuda: return cuda::list();
    default: break;
  }
  fail("this build has no such device API");
}

std::unique_ptr<Device> open_device(Api api, int ordinal) {
  switch (api) {
    case Api::cpu: return cpu::open(ordinal);
    case Api::cuda: return cuda::open(ordinal);
    default: break;
  }
  fail("this build has no such device API");
}

}  // namespace warpfold
