#include "emulator/emulator.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "emulator/fault.hpp"
#include "emulator/launch.hpp"

namespace warpfold {
namespace {

using emulator::fault;
using emulator::Machine;

// These are limited by the widths of the fields of Moment and Address.
constexpr int kMaxThreads = 16384;
constexpr int kMaxCluster = 32;

[[noreturn]] void refuse_to_time() {
  throw DeviceError("the emulator gives no times; measure on a real device");
}

class EmulatedBuffer : public Buffer {
 public:
  EmulatedBuffer(Machine& machine, std::size_t bytes)
      : machine_(machine),
        mapping_(machine.allocations.try_emplace(this, bytes).first->second.mapping) {}
  EmulatedBuffer(const EmulatedBuffer&) = delete;
  EmulatedBuffer& operator=(const EmulatedBuffer&) = delete;
  ~EmulatedBuffer() override { machine_.allocations.erase(this); }

  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    check("write", offset, bytes.size());
    std::ranges::copy(bytes, mapping_.data() + offset);
  }

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    check("read", offset, bytes.size());
    std::copy_n(mapping_.data() + offset, bytes.size(), bytes.data());
  }

  void fill(std::size_t offset, std::size_t size, std::byte value) override {
    check("fill", offset, size);
    mapping_.fill(offset, size, value);
  }

 private:
  void check(std::string_view action, std::size_t offset, std::size_t size) const {
    if (offset <= mapping_.size() && size <= mapping_.size() - offset) return;
    fault(FaultKind::out_of_bounds, "the host's {} of {} bytes at offset {} leaves a buffer of {}",
          action, size, offset, mapping_.size());
  }

  Machine& machine_;
  emulator::Mapping& mapping_;
};

class EmulatedModule : public Module {
 public:
  EmulatedModule(Machine& machine, std::string_view ir)
      : machine_(machine), program_(emulator::compile(ir)) {}

  void run(std::span<const Dispatch> launches) override {
    for (const Dispatch& dispatch : launches) emulator::launch(machine_, program_, dispatch);
  }

  std::vector<double> time(std::span<const Dispatch>, int) override { refuse_to_time(); }

 private:
  Machine& machine_;
  emulator::Program program_;
};

}  // namespace

Emulator::Emulator(EmulatorLimits limits)
    : info_{.model = "emulator",
            .warp = limits.warp,
            .max_threads = limits.max_threads,
            .max_shared_bytes = limits.max_shared_bytes},
      machine_(std::make_unique<Machine>(limits)) {
  if (limits.warp != 32 && limits.warp != 64) {
    fail("the emulator runs warps of 32 or 64 lanes, not {}; choose an nvptx or rocm target",
         limits.warp);
  }
  if (limits.max_threads > kMaxThreads || limits.max_cluster > kMaxCluster) {
    fail("the emulator runs at most {} threads to a block and {} blocks to a cluster", kMaxThreads,
         kMaxCluster);
  }
}

Emulator::~Emulator() = default;

std::unique_ptr<Buffer> Emulator::allocate(std::size_t bytes) {
  if (bytes >> (emulator::Address::kOffsetBits - 1) != 0) {
    fail<DeviceError>("the emulator cannot address a buffer of {} bytes; the limit is 2 TiB",
                      bytes);
  }
  return std::make_unique<EmulatedBuffer>(*machine_, bytes);
}

std::unique_ptr<Module> Emulator::load(const Binary& binary) {
  if (binary.format != BinaryFormat::llvm_ir) {
    fault(FaultKind::invalid_ir, "the emulator loads LLVM IR, not an assembled binary or source");
  }
  return std::make_unique<EmulatedModule>(*machine_, binary.bytes);
}

std::vector<double> Emulator::time_copies(std::span<const Copy>, int) { refuse_to_time(); }

Traffic Emulator::traffic(const Buffer& buffer) const {
  const auto found = machine_->allocations.find(&buffer);
  if (found == machine_->allocations.end()) {
    fault(FaultKind::bad_argument, "the buffer is not one of this emulator's");
  }
  return found->second.traffic;
}

void Emulator::reset_traffic() {
  for (auto& [buffer, allocation] : machine_->allocations) allocation.traffic = {};
}

void Emulator::choose_blocks(std::vector<std::int64_t> blocks) {
  machine_->chosen_blocks = std::move(blocks);
}

}  // namespace warpfold
