#include "measure/host_memory.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "devices/device.hpp"

namespace warpfold {

std::int64_t host_memory() {
  auto bytes = static_cast<rlim_t>(list_devices(Api::cpu).front().memory_bytes);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur);
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace warpfold
