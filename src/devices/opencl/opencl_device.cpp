#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <type_traits>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/opencl/discovery.hpp"
#include "devices/opencl/queue.hpp"

namespace warpfold::opencl {
namespace {

class OpenclBuffer final : public Buffer {
 public:
  OpenclBuffer(CommandQueue& queue, std::size_t size) : queue_(queue), size_(size) {
    const Driver& driver = queue.driver;
    const auto most =
        ask<std::uint64_t>(driver.device_info, queue.device, DeviceQuery::max_allocation);
    if (size > most) {
      fail<DeviceError>("cannot allocate {} bytes: the device's largest buffer has {}", size, most);
    }
    // Drivers refuse to allocate 0 bytes.
    memory_ = own(
        driver.create_buffer(queue.context(), kReadWrite, std::max<std::size_t>(size, 1), nullptr),
        driver.release_buffer);
  }

  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    access(offset, bytes.size(), queue_.driver.write, kBlocking, offset, bytes.size(),
           bytes.data());
  }
  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    access(offset, bytes.size(), queue_.driver.read, kBlocking, offset, bytes.size(), bytes.data());
  }
  void fill(std::size_t offset, std::size_t size, std::byte value) override {
    access(offset, size, queue_.driver.fill, &value, sizeof value, offset, size);
  }

  std::size_t size() const { return size_; }
  Memory handle() const { return memory_.get(); }

 private:
  template <typename Command, typename... Args>
  void access(std::size_t offset, std::size_t size, const Command& command, Args... args) const {
    check_range(offset, size, size_);
    if (size == 0) return;
    queue_.finish([&] {
      Event event = nullptr;
      command(queue_.handle(), handle(), args..., 0, nullptr, &event);
      queue_.track(event);
    });
  }

  CommandQueue& queue_;
  std::size_t size_;
  Owned<Memory> memory_;
};

// A kernel takes each Pointer as two parameters, the buffer and a `long` offset in bytes. Dynamic
// shared memory, if the launch has any, is one more: a `local` pointer at the end.
class OpenclModule final : public Module {
 public:
  OpenclModule(CommandQueue& queue, const DeviceInfo& info, const Binary& binary)
      : queue_(queue),
        driver_(queue.driver),
        info_(info),
        shuffles_(uses_sub_groups(binary.bytes)),
        address_bits_(ask<int>(driver_.device_info, queue.device, DeviceQuery::address_bits)) {
    const char* source = binary.bytes.c_str();
    program_ =
        own(driver_.create_program(queue.context(), 1, &source, nullptr), driver_.release_program);
    const std::string options = build_options(
        binary.bytes, ask_text(driver_.device_info, queue.device, DeviceQuery::version),
        ask<Flags>(driver_.device_info, queue.device, DeviceQuery::f32_config));
    const int code = driver_.build.unchecked(program_.get(), 1, &queue.device, options.c_str(),
                                             nullptr, nullptr);
    if (code != 0) {
      fail<DeviceError>(
          "{}\n{}", driver_.error("building with " + options, code).what(),
          ask_text(driver_.build_info, program_.get(), queue.device, BuildQuery::log));
    }
  }

  void run(std::span<const Dispatch> launches) override {
    check(launches);
    queue_.finish([&] { enqueue(launches); });
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    check(launches);
    return queue_.time(samples, [&] { enqueue(launches); });
  }

  Resources resources(const std::string& name) override {
    return {.shared_bytes = static_cast<int>(find(name).limits.static_shared_bytes)};
  }

 private:
  struct LoadedKernel {
    Owned<Kernel> handle;
    unsigned parameters = 0;
    LaunchLimits limits;
  };

  const LoadedKernel& find(const std::string& name) {
    if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
    int code = 0;
    const Kernel handle = driver_.create_kernel.unchecked(program_.get(), name.c_str(), &code);
    if (code == kInvalidKernelName) fail<DeviceError>("the binary has no kernel '{}'", name);
    driver_.check("loading " + name, code);
    LoadedKernel kernel{own(handle, driver_.release_kernel)};
    kernel.parameters = ask<unsigned>(driver_.kernel_info, handle, KernelQuery::parameters);
    const std::size_t threads = max_threads_of(driver_, queue_.device, handle);
    // Before any argument is set, the local memory in use is the static part alone.
    kernel.limits = {.threads = std::min(static_cast<int>(threads), info_.max_threads),
                     .static_shared_bytes = ask<std::int64_t>(
                         driver_.group_info, handle, queue_.device, GroupQuery::local_bytes),
                     .shared_bytes = info_.max_shared_bytes};
    return kernels_.emplace(name, std::move(kernel)).first->second;
  }

  // Binds each launch's arguments too, so that a bad one is found before any launch has run.
  void check(std::span<const Dispatch> launches) {
    const std::int64_t most_threads = address_bits_ < 64 ? std::numeric_limits<std::uint32_t>::max()
                                                         : std::numeric_limits<std::int64_t>::max();
    for (const Dispatch& launch : launches) {
      const LoadedKernel& kernel = find(launch.kernel);
      LaunchLimits limits = kernel.limits;
      limits.blocks = most_threads / std::max(launch.threads, 1);
      check_launch(launch, limits);
      if (shuffles_ && !wide_enough_.contains(launch.kernel)) {
        check_sub_groups(driver_, queue_.device, kernel.handle.get(), launch);
        wide_enough_.insert(launch.kernel);
      }
      std::size_t given = launch.arguments.size() + (launch.shared_bytes > 0 ? 1 : 0);
      for (const Argument& argument : launch.arguments) {
        given += std::holds_alternative<Pointer>(argument) ? 1 : 0;
      }
      if (given != kernel.parameters) {
        fail<DeviceError>("cannot launch {}: it has {} parameters, and the launch fills {}",
                          launch.kernel, kernel.parameters, given);
      }
      bind(kernel.handle.get(), launch);
    }
  }

  void bind(Kernel kernel, const Dispatch& launch) const {
    unsigned index = 0;
    const auto set = [&](std::size_t size, const void* value) {
      if (const int code = driver_.set_argument.unchecked(kernel, index, size, value); code != 0) {
        throw driver_.error(fmt::format("setting parameter {} of {}", index, launch.kernel), code);
      }
      ++index;
    };
    const auto set_argument = [&]<typename Value>(const Value& value) {
      if constexpr (std::is_same_v<Value, Pointer>) {
        const Memory memory =
            value.buffer == nullptr ? nullptr : buffer_at<OpenclBuffer>(value, 0).handle();
        const auto offset = static_cast<std::int64_t>(value.offset);
        set(sizeof(Memory), &memory);
        set(sizeof offset, &offset);
      } else {
        set(sizeof value, &value);
      }
    };
    for (const Argument& argument : launch.arguments) std::visit(set_argument, argument);
    if (launch.shared_bytes > 0) set(launch.shared_bytes, nullptr);
  }

  void enqueue(std::span<const Dispatch> launches) {
    for (const Dispatch& launch : launches) {
      const Kernel kernel = find(launch.kernel).handle.get();
      bind(kernel, launch);
      const std::size_t local = launch.threads;
      const std::size_t global = launch.blocks * local;
      Event event = nullptr;
      const int code = driver_.launch.unchecked(queue_.handle(), kernel, 1, nullptr, &global,
                                                &local, 0, nullptr, &event);
      if (code != 0) throw driver_.error("launching " + launch.kernel, code);
      queue_.track(event);
    }
  }

  CommandQueue& queue_;
  const Driver& driver_;
  const DeviceInfo& info_;
  bool shuffles_;
  int address_bits_;
  Owned<Program> program_;
  std::map<std::string, LoadedKernel> kernels_;
  std::set<std::string> wide_enough_;  // The kernels that have passed check_sub_groups.
};

class OpenclDevice final : public Device {
 public:
  explicit OpenclDevice(int ordinal)
      : queue_(ordinal), info_(describe(queue_.driver, queue_.device, ordinal)) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<OpenclBuffer>(queue_, bytes);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    check_format(binary, {BinaryFormat::opencl_source}, "an OpenCL device");
    return std::make_unique<OpenclModule>(queue_, info_, binary);
  }

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    return queue_.time(samples, [&] {
      for (const Copy& copy : copies) {
        const Memory to = buffer_at<OpenclBuffer>(copy.to, copy.bytes).handle();
        const Memory from = buffer_at<OpenclBuffer>(copy.from, copy.bytes).handle();
        if (copy.bytes == 0) continue;
        Event event = nullptr;
        queue_.driver.copy(queue_.handle(), from, to, copy.from.offset, copy.to.offset, copy.bytes,
                           0, nullptr, &event);
        queue_.track(event);
      }
    });
  }

 private:
  CommandQueue queue_;
  DeviceInfo info_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  const Driver driver;
  std::vector<DeviceInfo> devices;
  for (const DeviceId device : find_devices(driver)) {
    devices.push_back(describe(driver, device, static_cast<int>(devices.size())));
  }
  return devices;
}

std::unique_ptr<Device> open(int ordinal) { return std::make_unique<OpenclDevice>(ordinal); }

}  // namespace warpfold::opencl
