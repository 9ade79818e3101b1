#include <array>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/cuda/code.hpp"
#include "devices/cuda/context.hpp"
#include "devices/driver/describe.hpp"
#include "devices/driver/stream_device.hpp"

namespace warpfold::cuda {
namespace {

DeviceInfo describe(const Driver& driver, int ordinal) {
  const int device = device_at(driver, ordinal);
  const auto attribute = [&](DeviceAttribute which) { return driver.attribute(which, device); };
  std::array<char, 256> model{};
  driver.device_name(model.data(), model.size() - 1, device);
  const DeviceInfo info = {.api = Api::cuda,
                           .ordinal = ordinal,
                           .model = model.data(),
                           .arch = fmt::format("sm_{}{}", attribute(DeviceAttribute::major),
                                               attribute(DeviceAttribute::minor)),
                           .driver = driver.supported().text(),
                           .max_shared_bytes = attribute(DeviceAttribute::shared_with_opt_in),
                           .cache_bytes = attribute(DeviceAttribute::l2_bytes)};
  return with_common_figures<DeviceAttribute>(driver, device, info);
}

class CudaPlatform final : public Platform {
 public:
  CudaPlatform() = default;
  CudaPlatform(const CudaPlatform&) = delete;
  CudaPlatform& operator=(const CudaPlatform&) = delete;
  ~CudaPlatform() override {
    for (const auto& [device, context] : primaries_) driver_.context_release.unchecked(device);
  }

  DeviceInfo info(int ordinal) const override { return describe(driver_, ordinal); }

  std::unique_ptr<Code> load(int ordinal, const Binary& binary) const override {
    return load_code(driver_, device_at(driver_, ordinal), binary);
  }

 private:
  // A thread may hold tensors and yet have no context, since the CUDA runtime binds one lazily. In
  // that case use the primary context, as the runtime would.
  SavedContext enter(int ordinal) override {
    const int device = device_at(driver_, ordinal);
    ContextHandle context = nullptr;
    int current = -1;
    driver_.context_current(&context);
    if (context != nullptr) driver_.context_device(&current);
    if (current != device) context = primary(device);
    // A handle may be reused after its context is destroyed or reset, but an id never is.
    unsigned long long id = 0;
    driver_.context_id(context, &id);
    if (current != device) driver_.context_push(context);
    return {.context = id, .switched = current != device};
  }

  void leave(const SavedContext& /*saved*/) noexcept override {
    ContextHandle popped = nullptr;
    driver_.context_pop.unchecked(&popped);
  }

  ContextHandle primary(int device) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = primaries_.find(device); known != primaries_.end()) return known->second;
    ContextHandle context = nullptr;
    driver_.context_retain(&context, device);
    return primaries_[device] = context;
  }

  const Driver driver_;
  std::mutex mutex_;
  std::map<int, ContextHandle> primaries_;
};

}  // namespace

std::unique_ptr<Platform> open_platform() { return std::make_unique<CudaPlatform>(); }

std::vector<DeviceInfo> list() { return describe_all(describe); }

std::unique_ptr<Device> open(int ordinal) {
  return std::make_unique<StreamDevice<Context>>(ordinal, describe);
}

}  // namespace warpfold::cuda
