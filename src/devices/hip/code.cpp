#include "devices/hip/code.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "devices/checks.hpp"
#include "devices/driver/loaded_module.hpp"

namespace warpfold::hip {
namespace {

void* tag(Extra which) { return reinterpret_cast<void*>(static_cast<std::uintptr_t>(which)); }

// It does not override `resources`: the compiler's figures are exact for a code object, whereas
// older HIP releases report available registers as used ones, and shared memory as spills.
class HipCode final : public Code {
 public:
  HipCode(const Driver& driver, int device, const Binary& binary)
      : driver_(driver), device_(device), image_(binary.bytes), module_(driver, load_module()) {}

  void abandon() override { module_.abandon(); }

  void* admit(const Dispatch& launch) override {
    Kernel kernel = find(launch.kernel);
    // The hardware counts a grid in threads, in 32 bits.
    kernel.limits.blocks = std::numeric_limits<std::uint32_t>::max() / std::max(launch.threads, 1);
    check_launch(launch, kernel.limits);
    module_.admit_symbols(launch);
    return kernel.function;
  }

  void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
             const LaunchQueue& queue) const override {
    const auto stream = static_cast<StreamHandle>(queue.stream);
    const std::size_t count = module_.fill_symbols(launch, arguments.slots, stream).size();
    // Pack the arguments in order, each aligned to its size.
    alignas(std::uint64_t) std::array<std::byte, kMaxArguments * sizeof(std::uint64_t)> packed;
    std::memset(packed.data(), 0, arguments.slots.size_bytes());
    std::size_t size = 0;
    for (std::size_t i = 0; i < count; ++i) {
      size = round_up(static_cast<std::int64_t>(size), arguments.sizes[i]);
      std::memcpy(&packed[size], &arguments.slots[i], arguments.sizes[i]);
      size += arguments.sizes[i];
    }
    std::array<void*, 5> extra = {tag(Extra::buffer), packed.data(), tag(Extra::size), &size,
                                  tag(Extra::end)};
    const auto [x, y, z] = launch.form.grid(launch.blocks);
    const auto [width, height, depth] = launch.form.block(launch.threads);
    const int code =
        driver_.launch.unchecked(static_cast<Function>(kernel), x, y, z, width, height, depth,
                                 launch.shared_bytes, stream, nullptr, extra.data());
    if (code != 0) throw driver_.error("launching " + launch.kernel, code);
  }

 private:
  struct Kernel {
    Function function = nullptr;
    LaunchLimits limits;
  };

  void check_loaded(const std::string& what, int code) const {
    if (code == 0) return;
    const std::string arch = driver_.names(device_).arch;
    if (std::ranges::count(kImageErrors, code) == 0)
      throw driver_.error(what + " on " + arch, code);
    fail<UnfitError>(
        "{}{}", driver_.error(what + " on " + arch, code).what(),
        driver_.major_version() < 6
            ? "; early releases of ROCm 5 cannot load code object v5, so install 6 or 7"
            : "");
  }

  ModuleHandle load_module() const {
    ModuleHandle module = nullptr;
    check_loaded("loading the code object", driver_.module_load.unchecked(&module, image_.data()));
    return module;
  }

  const Kernel& find(const std::string& name) {
    return module_.find(
        name, [&](Function function, int code) { return describe_kernel(name, function, code); });
  }

  Kernel describe_kernel(const std::string& name, Function function, int code) const {
    check_loaded("loading " + name, code);
    Kernel kernel{.function = function};
    const int threads = driver_.attribute(FunctionAttribute::max_threads, kernel.function);
    const int shared = driver_.attribute(FunctionAttribute::static_shared_bytes, kernel.function);
    kernel.limits = {
        .threads = std::min(threads, driver_.attribute(DeviceAttribute::max_threads, device_)),
        .static_shared_bytes = std::max(shared, 0),
        .shared_bytes = driver_.attribute(DeviceAttribute::shared_per_block, device_)};
    return kernel;
  }

  const Driver& driver_;
  int device_;
  std::string image_;  // The runtime may read it after the load has returned.
  LoadedModule<Driver, ModuleHandle, Kernel> module_;
};

}  // namespace

std::unique_ptr<Code> load_code(const Driver& driver, int device, const Binary& binary) {
  check_format(binary, {BinaryFormat::code_object}, "a HIP device");
  return std::make_unique<HipCode>(driver, device, binary);
}

}  // namespace warpfold::hip
