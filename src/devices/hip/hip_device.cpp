#include <functional>
#include <new>

#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/driver/describe.hpp"
#include "devices/driver/graph.hpp"
#include "devices/driver/stream_device.hpp"
#include "devices/hip/code.hpp"

namespace warpfold::hip {
namespace {

// The `Context` for the templates in devices/driver. HIP has no real contexts, only a current
// device for each thread.
struct Context {
  using Address = hip::Address;
  using StreamHandle = hip::StreamHandle;
  using Event = hip::Event;
  using Graph = hip::Graph;
  using GraphExec = hip::GraphExec;
  using CaptureMode = hip::CaptureMode;
  static constexpr unsigned kStreamNonBlocking = hip::kStreamNonBlocking;
  // Even the launch of a graph may queue its kernels one by one.
  static constexpr bool kQueuesSlowly = true;

  class Scope {
   public:
    explicit Scope(const Context& context) : driver_(context.driver) {
      driver_.get_device(&previous_);
      driver_.set_device(context.device);
    }
    Scope(const Context& context, std::nothrow_t /*for destructors*/) noexcept
        : driver_(context.driver) {
      driver_.get_device.unchecked(&previous_);
      driver_.set_device.unchecked(context.device);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { driver_.set_device.unchecked(previous_); }

   private:
    const Driver& driver_;
    int previous_ = 0;
  };

  explicit Context(int ordinal) : device(ordinal) {
    check_ordinal(ordinal, driver.count_devices(), "HIP");
  }

  void hold(StreamHandle stream, Gate& gate) const {
    const auto wait = [](StreamHandle, int, void* data) { static_cast<Gate*>(data)->wait(); };
    driver.launch_on_host(stream, wait, &gate, 0);
  }

  static std::vector<double> time(Stream<Context>& stream, int samples,
                                  const std::function<void()>& enqueue);

  const Driver driver;
  const int device;
};

std::vector<double> Context::time(Stream<Context>& stream, int samples,
                                  const std::function<void()>& enqueue) {
  // HIP 5 offers graphs only as a beta.
  if (stream.driver().major_version() < 6) return stream.time(samples, enqueue);
  return time_graph(stream, samples, enqueue);
}

DeviceInfo describe(const Driver& driver, int ordinal) {
  const Names names = driver.names(ordinal);
  const DeviceInfo info = {
      .api = Api::hip,
      .ordinal = ordinal,
      // The name comes from a table of libdrm's, which lacks new GPUs.
      .model = names.model.empty() ? "AMD " + names.arch : names.model,
      .arch = names.arch,
      .driver = driver.version_text(),
      .max_shared_bytes = driver.attribute(DeviceAttribute::shared_per_block, ordinal),
      // HIP reports the size of L2, but not that of the Infinity Cache behind it.
      .cache_bytes = 0};
  return with_common_figures<DeviceAttribute>(driver, ordinal, info);
}

class HipPlatform final : public Platform {
 public:
  DeviceInfo info(int ordinal) const override { return describe(driver_, ordinal); }

  std::unique_ptr<Code> load(int ordinal, const Binary& binary) const override {
    return load_code(driver_, ordinal, binary);
  }

 private:
  SavedContext enter(int ordinal) override {
    int current = 0;
    driver_.get_device(&current);
    if (current != ordinal) {
      check_ordinal(ordinal, driver_.count_devices(), "HIP");
      driver_.set_device(ordinal);
    }
    return {static_cast<std::uint64_t>(ordinal), current != ordinal, current};
  }

  void leave(const SavedContext& saved) noexcept override {
    driver_.set_device.unchecked(saved.previous);
  }

  const Driver driver_;
};

}  // namespace

std::unique_ptr<Platform> open_platform() { return std::make_unique<HipPlatform>(); }

std::vector<DeviceInfo> list() { return describe_all(describe); }

std::unique_ptr<Device> open(int ordinal) {
  return std::make_unique<StreamDevice<Context>>(ordinal, describe);
}

}  // namespace warpfold::hip
