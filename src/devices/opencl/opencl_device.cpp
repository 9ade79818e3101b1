#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <type_traits>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/opencl/code.hpp"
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

class OpenclModule final : public Module {
 public:
  OpenclModule(CommandQueue& queue, const DeviceInfo& info, const Binary& binary)
      : queue_(queue), code_(queue.driver, queue.context(), queue.device, info, binary) {}

  void run(std::span<const Dispatch> launches) override {
    const std::vector<Step> steps = admit(launches);
    queue_.finish([&] { enqueue(steps); });
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    const std::vector<Step> steps = admit(launches);
    return queue_.time(samples, [&] { enqueue(steps); });
  }

  double time_once(std::span<const Dispatch> launches) override {
    const std::vector<Step> steps = admit(launches);
    return queue_.time_once([&] { enqueue(steps); });
  }

  Resources resources(const std::string& name) override { return code_.resources(name); }

 private:
  struct Step {
    const Dispatch* launch;
    void* kernel;
    std::vector<std::uint64_t> slots;
    std::vector<std::uint8_t> sizes;
    std::vector<std::int64_t> offsets;
    std::vector<Owned<Memory>> sub_buffers;
  };

  // A kernel that takes no offsets gets a sub-buffer, which leaves the guard bands around it.
  void add_pointer(Step& step, const Pointer& pointer) const {
    const Driver& driver = queue_.driver;
    Memory memory =
        pointer.buffer == nullptr ? nullptr : buffer_at<OpenclBuffer>(pointer, 0).handle();
    auto offset = static_cast<std::int64_t>(pointer.offset);
    if (step.launch->form.plain_pointers && memory != nullptr) {
      const std::array region = {pointer.offset, pointer.bytes};
      memory = driver.create_sub_buffer(memory, kReadWrite, SubBufferKind::region, region.data());
      step.sub_buffers.push_back(own(memory, driver.release_buffer));
      offset = 0;
    }
    step.slots.push_back(to_slot(memory));
    step.sizes.push_back(sizeof(Memory));
    step.offsets.push_back(offset);
  }

  // Binds each launch's arguments too, so that a bad one is found before any launch has run.
  std::vector<Step> admit(std::span<const Dispatch> launches) {
    std::vector<Step> steps;
    for (const Dispatch& launch : launches) {
      Step& step = steps.emplace_back(Step{&launch, code_.admit(launch)});
      const auto add = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, Pointer>) {
          add_pointer(step, value);
        } else {
          step.slots.push_back(to_slot(value));
          step.sizes.push_back(sizeof value);
          step.offsets.push_back(RawArguments::kNoPointer);
        }
      };
      for (const Argument& argument : launch.arguments) std::visit(add, argument);
      code_.bind(launch, step.kernel, {step.slots, step.sizes, step.offsets});
    }
    return steps;
  }

  void enqueue(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      Event event = nullptr;
      code_.bind(*step.launch, step.kernel, {step.slots, step.sizes, step.offsets});
      code_.enqueue(*step.launch, step.kernel, queue_.handle(), &event);
      queue_.track(event);
    }
  }

  CommandQueue& queue_;
  OpenclCode code_;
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
