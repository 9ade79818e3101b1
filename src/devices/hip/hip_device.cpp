#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <new>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/driver/memory.hpp"
#include "devices/hip/driver.hpp"

namespace warpfold::hip {
namespace {

// HIP has no contexts to speak of: each thread has a current device.
struct Context {
  using Address = hip::Address;
  using StreamHandle = hip::StreamHandle;
  using Event = hip::Event;
  static constexpr unsigned kStreamNonBlocking = hip::kStreamNonBlocking;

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

  const Driver driver;
  const int device;
};

using Scope = Context::Scope;

DeviceInfo describe(const Driver& driver, int ordinal) {
  const auto attribute = [&](DeviceAttribute which) { return driver.attribute(which, ordinal); };
  const Names names = driver.names(ordinal);
  std::size_t memory = 0;
  driver.device_memory(&memory, ordinal);
  return {.api = Api::hip,
          .ordinal = ordinal,
          // The name comes from a table of libdrm's, which lacks new GPUs.
          .model = names.model.empty() ? "AMD " + names.arch : names.model,
          .arch = names.arch,
          .driver = driver.version_text(),
          .units = attribute(DeviceAttribute::units),
          .warp = attribute(DeviceAttribute::warp),
          .max_threads = attribute(DeviceAttribute::max_threads),
          .threads_per_unit = attribute(DeviceAttribute::threads_per_unit),
          .registers_per_unit = attribute(DeviceAttribute::registers_per_unit),
          .max_shared_bytes = attribute(DeviceAttribute::shared_per_block),
          .shared_per_unit = attribute(DeviceAttribute::shared_per_unit),
          .cache_bytes = attribute(DeviceAttribute::l2_bytes),
          .memory_bytes = static_cast<std::int64_t>(memory)};
}

// It reports no resources: the compiler's are exact for a code object, while older releases give
// the registers available as those used, and shared memory as spills.
class HipModule final : public Module {
 public:
  HipModule(Stream<Context>& stream, const DeviceInfo& info, const Binary& binary)
      : stream_(stream), info_(info), image_(binary.bytes) {
    const Scope scope(stream_.context());
    const int code = driver().module_load.unchecked(&module_, image_.data());
    driver().check("loading the code object on " + info.arch, code);
  }
  HipModule(const HipModule&) = delete;
  HipModule& operator=(const HipModule&) = delete;
  ~HipModule() override {
    const Scope scope(stream_.context(), std::nothrow);
    driver().module_unload.unchecked(module_);
  }

  void run(std::span<const Dispatch> launches) override {
    const Scope scope(stream_.context());
    std::vector<Launch> prepared = prepare(launches);
    stream_.finish([&] { enqueue(prepared); });
  }

  // Without a graph, which HIP 5 offers only as a beta.
  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    const Scope scope(stream_.context());
    std::vector<Launch> prepared = prepare(launches);
    return stream_.time(samples, [&] { enqueue(prepared); });
  }

 private:
  struct Kernel {
    Function function = nullptr;
    LaunchLimits limits;
  };

  struct Launch {
    const Dispatch* dispatch;
    Function function;
    PackedArguments arguments;
  };

  const Driver& driver() const { return stream_.driver(); }

  const Kernel& find(const std::string& name) {
    if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
    Kernel kernel;
    const int code = driver().module_function.unchecked(&kernel.function, module_, name.c_str());
    if (code == kNotFound) fail<DeviceError>("the binary has no kernel '{}'", name);
    driver().check("loading " + name, code);
    const int threads = driver().attribute(FunctionAttribute::max_threads, kernel.function);
    const int shared = driver().attribute(FunctionAttribute::static_shared_bytes, kernel.function);
    kernel.limits = {.threads = std::min(threads, info_.max_threads),
                     .static_shared_bytes = std::max(shared, 0),
                     .shared_bytes = info_.max_shared_bytes};
    return kernels_.emplace(name, kernel).first->second;
  }

  std::vector<Launch> prepare(std::span<const Dispatch> launches) {
    std::vector<Launch> prepared;
    prepared.reserve(launches.size());
    for (const Dispatch& launch : launches) {
      Kernel kernel = find(launch.kernel);
      // The hardware counts a grid in threads, in 32 bits.
      kernel.limits.blocks =
          std::numeric_limits<std::uint32_t>::max() / std::max(launch.threads, 1);
      check_launch(launch, kernel.limits);
      prepared.push_back({&launch, kernel.function, pack<Context>(launch.arguments)});
    }
    return prepared;
  }

  void enqueue(std::vector<Launch>& launches) const {
    for (Launch& launch : launches) {
      const Dispatch& dispatch = *launch.dispatch;
      std::size_t size = launch.arguments.bytes.size();
      std::array<void*, 5> extra = {tag(Extra::buffer), launch.arguments.bytes.data(),
                                    tag(Extra::size), &size, tag(Extra::end)};
      const int code =
          driver().launch.unchecked(launch.function, dispatch.blocks, 1, 1, dispatch.threads, 1, 1,
                                    dispatch.shared_bytes, stream_.handle(), nullptr, extra.data());
      if (code != 0) throw driver().error("launching " + dispatch.kernel, code);
    }
  }

  static void* tag(Extra which) {
    return reinterpret_cast<void*>(static_cast<std::uintptr_t>(which));
  }

  Stream<Context>& stream_;
  const DeviceInfo& info_;
  std::string image_;  // The runtime may read it after the load has returned.
  ModuleHandle module_ = nullptr;
  std::map<std::string, Kernel> kernels_;
};

class HipDevice final : public Device {
 public:
  explicit HipDevice(int ordinal)
      : context_(ordinal), info_(describe(context_.driver, ordinal)), stream_(context_) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<StreamBuffer<Context>>(stream_, bytes);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    check_format(binary, {BinaryFormat::code_object}, "a HIP device");
    return std::make_unique<HipModule>(stream_, info_, binary);
  }

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    const Scope scope(context_);
    return stream_.time(samples, [&] { enqueue_copies(stream_, copies); });
  }

 private:
  Context context_;
  DeviceInfo info_;
  Stream<Context> stream_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  const Driver driver;
  const int count = driver.count_devices();
  std::vector<DeviceInfo> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(driver, ordinal));
  return devices;
}

std::unique_ptr<Device> open(int ordinal) { return std::make_unique<HipDevice>(ordinal); }

}  // namespace warpfold::hip
