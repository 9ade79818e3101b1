#include "devices/cuda/code.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "devices/checks.hpp"
#include "devices/driver/loaded_module.hpp"

namespace warpfold::cuda {
namespace {

constexpr int kPortableCluster = 8;

std::array<unsigned, 3> narrowed(const LaunchForm::Axes& axes) {
  return {static_cast<unsigned>(axes[0]), static_cast<unsigned>(axes[1]),
          static_cast<unsigned>(axes[2])};
}

// A dispatch as the driver's launch configuration. It points into itself, so it cannot be copied.
struct Shape {
  Shape(const Dispatch& launch, StreamHandle stream)
      : cluster{LaunchAttributeId::cluster_dimension,
                {static_cast<unsigned>(launch.cluster), 1, 1}},
        config{.grid = narrowed(launch.form.grid(launch.blocks)),
               .block = narrowed(launch.form.block(launch.threads)),
               .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
               .stream = stream,
               .attributes = &cluster,
               .attribute_count = launch.cluster > 1 ? 1U : 0U} {}
  Shape(const Shape&) = delete;
  Shape& operator=(const Shape&) = delete;

  LaunchAttribute cluster;
  LaunchConfig config;
};

ModuleHandle load_module(const Driver& driver, const Binary& binary) {
  std::string log(std::size_t{16} << 10, '\0');
  std::array options = {JitOption::error_log, JitOption::error_log_size};
  // The driver takes the size in place of a pointer.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  ModuleHandle module = nullptr;
  const int code = driver.module_load.unchecked(&module, binary.bytes.c_str(), options.size(),
                                                options.data(), values.data());
  if (code == 0) return module;
  const DeviceError error = driver.error("loading the binary", code);
  std::string message = error.what();
  if (code == kUnsupportedPtxVersion) {
    message += fmt::format("; update the driver, which supports {}, to one for {} or later",
                           driver.supported().text(), oldest_driver_for(binary.bytes).text());
  }
  if (log.front() != '\0') message += "\n" + log.substr(0, log.find('\0'));
  if (std::ranges::count(kImageErrors, code) > 0) throw UnfitError(message);
  throw DeviceError(message, error.sticky());
}

class CudaCode final : public Code {
 public:
  CudaCode(const Driver& driver, int device, const Binary& binary)
      : driver_(driver), device_(device), module_(driver, load_module(driver, binary)) {}

  void abandon() override { module_.abandon(); }

  void* admit(const Dispatch& launch) override {
    Kernel& kernel = find(launch.kernel);
    check_launch(launch, kernel.limits);
    if (launch.shared_bytes > kernel.dynamic_shared_bytes) {
      driver_.set_function_attribute(kernel.function, FunctionAttribute::max_dynamic_shared_bytes,
                                     launch.shared_bytes);
      kernel.dynamic_shared_bytes = launch.shared_bytes;
    }
    admit_cluster(kernel, launch);
    module_.admit_symbols(launch);
    return kernel.function;
  }

  void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
             const LaunchQueue& queue) const override {
    std::array<void*, kMaxArguments + 1> parameters;
    void** next = parameters.data();
    const auto stream = static_cast<StreamHandle>(queue.stream);
    for (const std::uint64_t& slot : module_.fill_symbols(launch, arguments.slots, stream))
      *next++ = const_cast<std::uint64_t*>(&slot);
    // The driver takes no count, so a kernel that expects more arguments finds a null, not stray
    // memory.
    *next = nullptr;
    const Shape shape(launch, stream);
    const int code = driver_.launch.unchecked(&shape.config, static_cast<Function>(kernel),
                                              parameters.data(), nullptr);
    if (code != 0) throw driver_.error("launching " + launch.kernel, code);
  }

  Resources resources(const std::string& name) override {
    const Kernel& kernel = find(name);
    return {.registers = kernel.limits.registers,
            .shared_bytes = static_cast<int>(kernel.limits.static_shared_bytes),
            .spill_bytes = driver_.attribute(FunctionAttribute::local_bytes, kernel.function)};
  }

 private:
  struct Kernel {
    Function function = nullptr;
    LaunchLimits limits;
    int dynamic_shared_bytes = 0;  // The most allowed without a further opt-in.
    int declared_cluster = 0;
    std::set<std::tuple<int, int, int>> fitting_clusters;  // Size, threads and shared bytes.
  };

  Kernel& find(const std::string& name) {
    return module_.find(
        name, [&](Function function, int code) { return describe_kernel(name, function, code); });
  }

  Kernel describe_kernel(const std::string& name, Function function, int code) const {
    if (std::ranges::count(kImageErrors, code) > 0) {
      throw UnfitError(driver_.error("loading " + name, code).what());
    }
    driver_.check("loading " + name, code);
    Kernel kernel{.function = function};
    const auto of_kernel = [&](FunctionAttribute which) {
      return driver_.attribute(which, kernel.function);
    };
    const auto of_device = [&](DeviceAttribute which) { return driver_.attribute(which, device_); };
    kernel.limits = {.blocks = of_device(DeviceAttribute::max_blocks),
                     .threads = of_kernel(FunctionAttribute::max_threads),
                     .registers = of_kernel(FunctionAttribute::registers),
                     .static_shared_bytes = of_kernel(FunctionAttribute::static_shared_bytes),
                     .shared_bytes = of_device(DeviceAttribute::shared_with_opt_in),
                     .clusters = of_device(DeviceAttribute::clusters) != 0};
    kernel.dynamic_shared_bytes = of_kernel(FunctionAttribute::max_dynamic_shared_bytes);
    if (kernel.limits.clusters) {
      kernel.declared_cluster = of_kernel(FunctionAttribute::required_cluster_width);
    }
    return kernel;
  }

  // All the blocks of a cluster must be resident at once, within one group of multiprocessors.
  void admit_cluster(Kernel& kernel, const Dispatch& launch) {
    if (kernel.declared_cluster != 0 && kernel.declared_cluster != launch.cluster) {
      fail<DeviceError>("cannot launch {}: it declares clusters of {} blocks, not {}",
                        launch.kernel, kernel.declared_cluster, launch.cluster);
    }
    const std::tuple shape(launch.cluster, launch.threads, launch.shared_bytes);
    if (launch.cluster == 1 || kernel.fitting_clusters.contains(shape)) return;
    if (launch.cluster > kPortableCluster) {
      driver_.set_function_attribute(kernel.function, FunctionAttribute::non_portable_cluster, 1);
    }
    int resident = 0;
    const Shape asked(launch, nullptr);
    const int code = driver_.active_clusters.unchecked(&resident, kernel.function, &asked.config);
    if (code != kInvalidClusterSize) driver_.check("fitting a cluster of " + launch.kernel, code);
    if (code != 0 || resident == 0) {
      fail<UnfitError>(
          "cannot launch {}: the device has no room for a cluster of {} blocks, each with {} "
          "threads and {} bytes of shared memory",
          launch.kernel, launch.cluster, launch.threads,
          kernel.limits.static_shared_bytes + launch.shared_bytes);
    }
    kernel.fitting_clusters.insert(shape);
  }

  const Driver& driver_;
  int device_;
  LoadedModule<Driver, ModuleHandle, Kernel> module_;
};

}  // namespace

std::unique_ptr<Code> load_code(const Driver& driver, int device, const Binary& binary) {
  check_format(binary, {BinaryFormat::ptx, BinaryFormat::cubin}, "a CUDA device");
  return std::make_unique<CudaCode>(driver, device, binary);
}

}  // namespace warpfold::cuda
