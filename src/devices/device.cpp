#include "devices/device.hpp"

#include "base/error.hpp"
#include "devices/apis.hpp"

namespace warpfold {

std::vector<DeviceInfo> list_devices(Api api) {
  switch (api) {
    case Api::cpu: return cpu::list();
    case Api::cuda: return cuda::list();
    case Api::hip: return hip::list();
    case Api::opencl: return opencl::list();
  }
  throw std::logic_error("not an Api");
}

std::unique_ptr<Device> open_device(Api api, int ordinal) {
  switch (api) {
    case Api::cpu: return cpu::open(ordinal);
    case Api::cuda: return cuda::open(ordinal);
    case Api::hip: return hip::open(ordinal);
    case Api::opencl: return opencl::open(ordinal);
  }
  throw std::logic_error("not an Api");
}

std::unique_ptr<Platform> open_platform(Api api) {
  switch (api) {
    case Api::cpu: return cpu::open_platform();
    case Api::cuda: return cuda::open_platform();
    case Api::hip: return hip::open_platform();
    case Api::opencl: return opencl::open_platform();
  }
  throw std::logic_error("not an Api");
}

}  // namespace warpfold
