#include <sched.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <numeric>
#include <system_error>

#include "base/error.hpp"
#include "devices/admitted.hpp"
#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/cpu/code.hpp"
#include "devices/cpu/host.hpp"
#include "devices/threads.hpp"

namespace warpfold::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

class CpuBuffer final : public Buffer {
 public:
  // The data starts `stagger` bytes after a page's start.
  CpuBuffer(std::size_t size, std::size_t stagger) : size_(size) {
    // A huge page must be aligned and whole, so large buffers are padded at each end.
    const bool huge = size >= kHugePage / 2;
    mapped_ = std::max(size, size + stagger + (huge ? 2 * kHugePage : 1));
    mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) {
      fail<DeviceError>("cannot allocate {} bytes: {}", size,
                        std::generic_category().message(errno));
    }
    data_ = static_cast<std::byte*>(mapping_) + stagger;
    if (huge) {
      data_ += -reinterpret_cast<std::uintptr_t>(mapping_) % kHugePage;
      madvise(mapping_, mapped_, MADV_HUGEPAGE);
    }
  }
  CpuBuffer(const CpuBuffer&) = delete;
  CpuBuffer& operator=(const CpuBuffer&) = delete;
  ~CpuBuffer() override { munmap(mapping_, mapped_); }

  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    check_range(offset, bytes.size(), size_);
    parallel_copy(data_ + offset, bytes.data(), bytes.size());
  }
  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    check_range(offset, bytes.size(), size_);
    parallel_copy(bytes.data(), data_ + offset, bytes.size());
  }
  void fill(std::size_t offset, std::size_t size, std::byte value) override {
    check_range(offset, size, size_);
    parallel_fill(data_ + offset, value, size);
  }

  std::size_t size() const { return size_; }
  std::byte* data() const { return data_; }

 private:
  std::size_t size_;
  std::size_t mapped_;
  void* mapping_;
  std::byte* data_;
};

std::byte* address(const Pointer& pointer, std::size_t bytes) {
  return buffer_at<CpuBuffer>(pointer, bytes).data() + pointer.offset;
}

template <typename Pass>
double time_pass(const Pass& pass) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  pass();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

template <typename Pass>
std::vector<double> time_passes(int samples, const Pass& pass) {
  std::vector<double> times(static_cast<std::size_t>(std::max(samples, 0)));
  pass();
  for (double& time : times) time = time_pass(pass);
  return times;
}

class CpuModule final : public Module {
 public:
  explicit CpuModule(const Binary& binary) : code_(load_code(binary)) {}

  void run(std::span<const Dispatch> launches) override {
    Admitted(*code_, launches, address).start();
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    const Admitted admitted(*code_, launches, address);
    return time_passes(samples, [&] { admitted.start(); });
  }

  double time_once(std::span<const Dispatch> launches) override {
    const Admitted admitted(*code_, launches, address);
    return time_pass([&] { admitted.start(); });
  }

 private:
  std::unique_ptr<Code> code_;
};

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

DeviceInfo describe() {
  utsname system{};
  uname(&system);
  const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // Sandboxes hide the caches from sysfs; the C library asks the processor.
  const std::int64_t cache =
      std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
  return {.api = Api::cpu,
          .model = model_name("/").value_or(system.machine),
          .driver = fmt::format("{} {}", system.sysname, system.release),
          .units = tbb::this_task_arena::max_concurrency(),
          .warp = 1,
          .cache_bytes = last_level_cache_bytes("/", allowed_cpus()).value_or(cache),
          .memory_bytes = std::min(physical, memory_limit("/").value_or(physical)),
          .is_cpu = true};
}

class CpuDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    // Stagger the buffers. Tensors that are traversed together would otherwise share their low
    // address bits, which causes cache-set conflicts and makes loads wait on unrelated stores.
    constexpr std::size_t kStep = std::size_t{5} * 256;
    return std::make_unique<CpuBuffer>(bytes, allocations_++ * kStep % 4096);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    return std::make_unique<CpuModule>(binary);
  }

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    struct Move {
      std::byte* to;
      const std::byte* from;
      std::size_t bytes;
    };
    std::vector<Move> moves;
    for (const Copy& copy : copies) {
      moves.push_back({address(copy.to, copy.bytes), address(copy.from, copy.bytes), copy.bytes});
    }
    const auto time = [&](auto copy) {
      return time_passes(samples, [&] {
        for (const Move& move : moves) copy(move.to, move.from, move.bytes);
      });
    };
    // The baseline is whichever kind of copy is faster at this size.
    const std::vector<double> cached = time(parallel_copy);
    const std::vector<double> streamed = time(parallel_stream);
    return std::reduce(cached.begin(), cached.end()) < std::reduce(streamed.begin(), streamed.end())
               ? cached
               : streamed;
  }

 private:
  DeviceInfo info_ = describe();
  std::size_t allocations_ = 0;
};

class CpuPlatform final : public Platform {
 public:
  DeviceInfo info(int /*ordinal*/) const override {
    DeviceInfo device = describe();
    device.arch = highest_level();
    return device;
  }
  std::unique_ptr<Code> load(int /*ordinal*/, const Binary& binary) const override {
    return load_code(binary);
  }
};

}  // namespace

std::unique_ptr<Platform> open_platform() { return std::make_unique<CpuPlatform>(); }

std::vector<DeviceInfo> list() { return {describe()}; }

std::unique_ptr<Device> open(int ordinal) {
  check_ordinal(ordinal, 1, "CPU");
  return std::make_unique<CpuDevice>();
}

}  // namespace warpfold::cpu
