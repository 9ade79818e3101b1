#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "devices/driver/module.hpp"

// The Device of CUDA and HIP, written once over each API's `Context` (see Stream).
namespace warpfold {

template <typename Context>
class StreamDevice final : public Device {
 public:
  template <typename Describe>
  StreamDevice(int ordinal, const Describe& describe)
      : context_(ordinal), info_(describe(context_.driver, ordinal)), stream_(context_) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<StreamBuffer<Context>>(stream_, bytes);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    return std::make_unique<StreamModule<Context>>(stream_, binary);
  }

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    const typename Context::Scope scope(context_);
    const auto enqueue = [&] { enqueue_copies(stream_, copies); };
    // A graph has shorter gaps, but the driver may copy by other means there, so take the faster.
    std::vector<double> replayed = Context::time(stream_, samples, enqueue);
    std::vector<double> queued = stream_.time(samples, enqueue);
    if (queued.empty() || std::ranges::min(replayed) <= std::ranges::min(queued)) return replayed;
    return queued;
  }

 private:
  Context context_;
  DeviceInfo info_;
  Stream<Context> stream_;
};

}  // namespace warpfold
