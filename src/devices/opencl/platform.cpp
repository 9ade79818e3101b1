// OpenCL as the runtime uses it: in whichever of the caller's contexts a tensor's buffer is.

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/opencl/code.hpp"
#include "devices/opencl/discovery.hpp"

namespace warpfold::opencl {
namespace {

class OpenclPlatform final : public warpfold::Platform {
 public:
  int locate(void* data, int device_id) override {
    if (data == nullptr) fail("the first OpenCL tensor must have its cl_mem as `data`");
    const auto context =
        ask<Context>(driver_.memory_info, static_cast<Memory>(data), MemoryQuery::context);
    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find_if(places_, [&](const Place& place) {
      return place.context.get() == context && place.device_id == device_id;
    });
    if (known != places_.end()) return static_cast<int>(known - places_.begin());

    const auto devices = ask_list<DeviceId>(driver_.context_info, context, ContextQuery::devices);
    if (device_id < 0 || device_id >= std::ssize(devices)) {
      fail("device_id is {}, but it counts from 0 among the {} devices of the buffer's context",
           device_id, devices.size());
    }
    // It is kept, so that its handle cannot come to mean another context.
    driver_.retain_context(context);
    places_.push_back({own(context, driver_.release_context), device_id, devices[device_id]});
    return static_cast<int>(places_.size()) - 1;
  }

  DeviceInfo info(int ordinal) const override {
    return describe(driver_, handles(ordinal).second, ordinal);
  }

  std::unique_ptr<Code> load(int ordinal, const Binary& binary) const override {
    const auto [context, device] = handles(ordinal);
    return std::make_unique<OpenclCode>(driver_, context, device, info(ordinal), binary);
  }

 private:
  struct Place {
    Owned<Context> context;
    int device_id;
    DeviceId device;
  };

  SavedContext enter(int ordinal) override {
    // Plans are cached by this id, so it differs from those of the other APIs.
    return {.context = ~static_cast<std::uint64_t>(ordinal)};
  }

  std::pair<Context, DeviceId> handles(int ordinal) const {
    const std::scoped_lock lock(mutex_);
    return {places_.at(ordinal).context.get(), places_.at(ordinal).device};
  }

  const Driver driver_;
  mutable std::mutex mutex_;
  std::vector<Place> places_;  // By ordinal.
};

}  // namespace

std::unique_ptr<warpfold::Platform> open_platform() { return std::make_unique<OpenclPlatform>(); }

}  // namespace warpfold::opencl
