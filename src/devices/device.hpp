#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "devices/binary.hpp"
#include "problem/launch_form.hpp"
#include "problem/sharing.hpp"

// The interface through which tuning uses a CPU or a GPU: allocate buffers, load a binary, and run
// or time its kernels.
namespace warpfold {

enum class Api { cpu, cuda, hip, opencl };

// A device's properties. A figure that its driver does not report is 0.
struct DeviceInfo {
  Api api = Api::cpu;
  int ordinal = 0;
  std::string model;   // "NVIDIA H100 80GB HBM3"
  std::string arch;    // "sm_90", "gfx942"; empty for the CPU and OpenCL
  std::string driver;  // Its version, for the log.
  int units = 0;       // Multiprocessors, or CPU threads.
  int warp = 0;        // For OpenCL, the sub-group size if it is fixed and has shuffles, else 0.
  int max_threads = 0;
  int threads_per_unit = 0;
  int registers_per_unit = 0;
  std::int64_t max_shared_bytes = 0;  // Per block, with any opt-in.
  std::int64_t shared_per_unit = 0;
  std::int64_t cache_bytes = 0;  // The size of the last-level cache.
  std::int64_t memory_bytes = 0;
  bool has_f64 = true;
  bool is_cpu = false;  // It runs on the host's own cores, as an OpenCL device may.
};

// A call on an open device failed. After one that is `sticky`, the process cannot use the device.
class DeviceError : public std::runtime_error {
 public:
  explicit DeviceError(const std::string& message, bool sticky = false)
      : std::runtime_error(message), sticky_(sticky) {}
  bool sticky() const { return sticky_; }

 private:
  bool sticky_;
};

// Device memory, aligned to at least 256 bytes. Every call is synchronous.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void write(std::size_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(std::size_t offset, std::span<std::byte> bytes) const = 0;
  virtual void fill(std::size_t offset, std::size_t size, std::byte value) = 0;
};

// A device pointer, as a buffer and a byte offset, because OpenCL has no raw device addresses.
struct Pointer {
  Buffer* buffer = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;  // Of the tensor there. Only LaunchForm::plain_pointers needs it.
};

using Argument = std::variant<Pointer, std::int32_t, std::int64_t, float, double>;

// One launch. `blocks` is at least 1.
struct Dispatch {
  std::string kernel;
  std::int64_t blocks = 1;
  int threads = 1;
  int cluster = 1;       // Blocks per cluster. The kernel declares it too.
  int shared_bytes = 0;  // Dynamic shared memory.
  std::vector<Argument> arguments;
  Sharing sharing = Sharing::evenly;
  LaunchForm form;
};

// A loaded binary.
class Module {
 public:
  virtual ~Module() = default;

  // Runs the launches in order, and waits for them.
  virtual void run(std::span<const Dispatch> launches) = 0;

  // Runs the whole sequence once to warm up, then `samples` times. Gives the microseconds that
  // each pass over the sequence took on the device's clock.
  virtual std::vector<double> time(std::span<const Dispatch> launches, int samples) = 0;

  // Times one pass with no warm-up, for kernels that change their own inputs.
  virtual double time_once(std::span<const Dispatch> launches) { return time(launches, 1).front(); }

  // A kernel's resource usage, by the driver. For PTX and OpenCL, which the driver compiles, only
  // it knows this.
  virtual Resources resources(const std::string& /*kernel*/) { return {}; }
};

struct Copy {
  Pointer to;
  Pointer from;
  std::size_t bytes = 0;
};

// Buffers and modules must not outlive their device. One thread uses a device at a time.
class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  virtual std::unique_ptr<Module> load(const Binary& binary) = 0;

  // As Module::time, for the device's plain copy: the baseline that kernels' bandwidth is compared
  // with.
  virtual std::vector<double> time_copies(std::span<const Copy> copies, int samples) = 0;
};

// The devices of one API. With no driver or no device, both throw an InputError that says what to
// do. Listing creates no context.
std::vector<DeviceInfo> list_devices(Api api);
std::unique_ptr<Device> open_device(Api api, int ordinal = 0);

}  // namespace warpfold
