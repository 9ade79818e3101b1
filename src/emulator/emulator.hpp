#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "devices/device.hpp"

namespace warpfold {

// What the emulated GPU allows.
struct EmulatorLimits {
  int warp = 32;
  int max_threads = 1024;
  std::int64_t max_blocks = 2147483647;
  std::int64_t max_shared_bytes = 49152;  // Static and dynamic together, to a block.
  int max_cluster = 1;
};

// What kernels moved to and from one buffer. Sectors are the distinct 32-byte sectors that one
// warp touches in one execution of one load or store instruction, summed.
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
  mbarrier,  // One that is used before it is initialised, miscounted, or overwritten.
  inactive_lane,
  launch_limit,       // Past EmulatorLimits, or against the kernel's own attributes.
  unknown_intrinsic,  // Also any other call or construct that has no model.
  absent_block,       // Shared memory of a block that may not have started, or may have exited.
  bad_argument,       // A launch that does not fit the kernel's name or parameters.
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

// Runs NVPTX or AMDGPU IR on the host, with checks; see docs/emulator.md. It never gives a time:
// time_copies and Module::time throw. Separate emulators may be used on separate threads at once.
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

  // Later launches run only these blocks, with the rest of their clusters; empty means all. A
  // negative number counts from the end of each launch's grid. One outside a grid is skipped.
  void choose_blocks(std::vector<std::int64_t> blocks);

 private:
  DeviceInfo info_;
  std::unique_ptr<emulator::Machine> machine_;
};

}  // namespace warpfold
