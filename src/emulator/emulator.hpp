#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "devices/device.hpp"

// A Device that runs GPU kernels on the host, and checks them for races, bad accesses and misused
// barriers. It shows whether a kernel is right, never how fast it is. See docs/emulator.md.
namespace warpfold {

// What the emulated GPU allows.
struct EmulatorLimits {
  int warp = 32;
  int max_threads = 1024;
  std::int64_t max_blocks = 2147483647;
  std::int64_t max_shared_bytes = 49152;  // Per block, static and dynamic together.
  int max_cluster = 1;
};

// The memory traffic of one buffer. Each time that a warp executes a load or store, the distinct
// 32-byte sectors that it touches are counted, which shows how well accesses coalesce.
struct Traffic {
  std::int64_t bytes_read = 0;
  std::int64_t bytes_written = 0;
  std::int64_t sectors_read = 0;
  std::int64_t sectors_written = 0;
};

enum class FaultKind {
  out_of_bounds,
  misaligned,
  unwritten_shared,
  race,
  barrier_divergence,
  mbarrier,  // An mbarrier is used before it is initialised, miscounted, or overwritten.
  inactive_lane,
  launch_limit,       // Beyond EmulatorLimits, or against the kernel's own attributes.
  unknown_intrinsic,  // Also any other call or construct that is not emulated.
  absent_block,       // An access to the shared memory of a block that may not be running.
  bad_argument,       // A launch that does not match the kernel's name or parameters.
  invalid_ir,
  trap,  // A trap, `unreachable`, a false assumption, or an integer division by zero.
};

// The message names the kernel and, for a fault at run time, the block, the thread and the access.
// The emulator stays usable afterwards.
class EmulatorFault : public DeviceError {
 public:
  EmulatorFault(FaultKind kind, const std::string& message) : DeviceError(message), kind_(kind) {}
  FaultKind kind() const { return kind_; }

 private:
  FaultKind kind_;
};

namespace emulator {
struct Machine;
}  // namespace emulator

// Runs NVPTX or AMDGPU IR. It measures no times: time_copies and Module::time throw. Separate
// emulators may be used on separate threads at once.
class Emulator : public Device {
 public:
  explicit Emulator(EmulatorLimits limits);
  ~Emulator() override;

  const DeviceInfo& info() const override { return info_; }

  // Exactly `bytes` bytes, all zero. Pages that are never written cost no memory.
  std::unique_ptr<Buffer> allocate(std::size_t bytes) override;

  // Takes BinaryFormat::llvm_ir.
  std::unique_ptr<Module> load(const Binary& binary) override;

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override;

  // Summed over the launches since the buffer was allocated, or since reset_traffic.
  Traffic traffic(const Buffer& buffer) const;
  void reset_traffic();

  // Restricts later launches to these blocks and the rest of their clusters; empty means all. A
  // negative number counts from the end of each launch's grid, and a number outside it is skipped.
  void choose_blocks(std::vector<std::int64_t> blocks);

 private:
  DeviceInfo info_;
  std::unique_ptr<emulator::Machine> machine_;
};

}  // namespace warpfold
