#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "devices/apis.hpp"
#include "devices/checks.hpp"
#include "devices/cuda/context.hpp"
#include "devices/driver/memory.hpp"

namespace warpfold::cuda {
namespace {

using Scope = Context::Scope;

constexpr int kPortableCluster = 8;

DeviceInfo describe(const Driver& driver, int ordinal) {
  const int device = device_at(driver, ordinal);
  const auto attribute = [&](DeviceAttribute which) { return driver.attribute(which, device); };
  std::array<char, 256> model{};
  driver.device_name(model.data(), model.size() - 1, device);
  std::size_t memory = 0;
  driver.device_memory(&memory, device);
  return {.api = Api::cuda,
          .ordinal = ordinal,
          .model = model.data(),
          .arch = fmt::format("sm_{}{}", attribute(DeviceAttribute::major),
                              attribute(DeviceAttribute::minor)),
          .driver = driver.version_text(),
          .units = attribute(DeviceAttribute::units),
          .warp = attribute(DeviceAttribute::warp),
          .max_threads = attribute(DeviceAttribute::max_threads),
          .threads_per_unit = attribute(DeviceAttribute::threads_per_unit),
          .registers_per_unit = attribute(DeviceAttribute::registers_per_unit),
          .max_shared_bytes = attribute(DeviceAttribute::shared_with_opt_in),
          .shared_per_unit = attribute(DeviceAttribute::shared_per_unit),
          .cache_bytes = attribute(DeviceAttribute::l2_bytes),
          .memory_bytes = static_cast<std::int64_t>(memory)};
}

// A dispatch's shape as the driver takes it. It points into itself, so it is never copied.
struct Shape {
  Shape(const Dispatch& launch, StreamHandle stream)
      : cluster{LaunchAttributeId::cluster_dimension,
                {static_cast<unsigned>(launch.cluster), 1, 1}},
        config{.grid = {static_cast<unsigned>(launch.blocks), 1, 1},
               .block = {static_cast<unsigned>(launch.threads), 1, 1},
               .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
               .stream = stream,
               .attributes = &cluster,
               .attribute_count = launch.cluster > 1 ? 1U : 0U} {}
  Shape(const Shape&) = delete;
  Shape& operator=(const Shape&) = delete;

  LaunchAttribute cluster;
  LaunchConfig config;
};

class CudaModule final : public Module {
 public:
  CudaModule(Stream<Context>& stream, const Binary& binary) : stream_(stream) {
    const Scope scope(stream_.context());
    std::string log(std::size_t{16} << 10, '\0');
    std::array options = {JitOption::error_log, JitOption::error_log_size};
    // The driver takes the size in place of a pointer.
    std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    const int code = driver().module_load.unchecked(&module_, binary.bytes.c_str(), options.size(),
                                                    options.data(), values.data());
    if (code == 0) return;
    const DeviceError error = driver().error("loading the binary", code);
    std::string message = error.what();
    if (code == kUnsupportedPtxVersion) {
      message += fmt::format("; update the driver, which supports {}", driver().version_text());
    }
    if (log.front() != '\0') message += "\n" + log.substr(0, log.find('\0'));
    throw DeviceError(message, error.sticky());
  }
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;
  ~CudaModule() override {
    const Scope scope(stream_.context(), std::nothrow);
    driver().module_unload.unchecked(module_);
  }

  void run(std::span<const Dispatch> launches) override {
    const Scope scope(stream_.context());
    std::vector<Launch> prepared = prepare(launches);
    stream_.finish([&] { enqueue(prepared); });
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    const Scope scope(stream_.context());
    std::vector<Launch> prepared = prepare(launches);
    return time_as_graph(stream_, samples, [&] { enqueue(prepared); });
  }

  Resources resources(const std::string& name) override {
    const Scope scope(stream_.context());
    const Kernel& kernel = find(name);
    return {.registers = kernel.limits.registers,
            .shared_bytes = static_cast<int>(kernel.limits.static_shared_bytes),
            .spill_bytes = driver().attribute(FunctionAttribute::local_bytes, kernel.function)};
  }

 private:
  struct Kernel {
    Function function = nullptr;
    LaunchLimits limits;
    int dynamic_shared_bytes = 0;  // What it may use without a further opt-in.
    int declared_cluster = 0;
    std::set<std::tuple<int, int, int>> fitting_clusters;  // Size, threads and shared bytes.
  };

  struct Launch {
    const Dispatch* dispatch;
    Function function;
    PackedArguments arguments;
  };

  const Driver& driver() const { return stream_.driver(); }

  Kernel& find(const std::string& name) {
    if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
    Kernel kernel;
    const int code = driver().module_function.unchecked(&kernel.function, module_, name.c_str());
    if (code == kNotFound) fail<DeviceError>("the binary has no kernel '{}'", name);
    driver().check("loading " + name, code);
    const auto of_kernel = [&](FunctionAttribute which) {
      return driver().attribute(which, kernel.function);
    };
    const auto of_device = [&](DeviceAttribute which) {
      return driver().attribute(which, stream_.context().device);
    };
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
    return kernels_.emplace(name, std::move(kernel)).first->second;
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
      driver().set_function_attribute(kernel.function, FunctionAttribute::non_portable_cluster, 1);
    }
    int resident = 0;
    const Shape asked(launch, stream_.handle());
    const int code = driver().active_clusters.unchecked(&resident, kernel.function, &asked.config);
    if (code != kInvalidClusterSize) driver().check("fitting a cluster of " + launch.kernel, code);
    if (code != 0 || resident == 0) {
      fail<DeviceError>(
          "cannot launch {}: the device has no room for a cluster of {} blocks, each with {} "
          "threads and {} bytes of shared memory",
          launch.kernel, launch.cluster, launch.threads,
          kernel.limits.static_shared_bytes + launch.shared_bytes);
    }
    kernel.fitting_clusters.insert(shape);
  }

  // Does all that can fail by a candidate's fault, before anything is queued or captured.
  std::vector<Launch> prepare(std::span<const Dispatch> launches) {
    std::vector<Launch> prepared;
    prepared.reserve(launches.size());
    for (const Dispatch& launch : launches) {
      Kernel& kernel = find(launch.kernel);
      check_launch(launch, kernel.limits);
      if (launch.shared_bytes > kernel.dynamic_shared_bytes) {
        driver().set_function_attribute(
            kernel.function, FunctionAttribute::max_dynamic_shared_bytes, launch.shared_bytes);
        kernel.dynamic_shared_bytes = launch.shared_bytes;
      }
      admit_cluster(kernel, launch);
      prepared.push_back({&launch, kernel.function, pack<Context>(launch.arguments)});
    }
    return prepared;
  }

  void enqueue(std::vector<Launch>& launches) const {
    std::vector<void*> parameters;
    for (Launch& launch : launches) {
      parameters.clear();
      for (const std::size_t offset : launch.arguments.offsets) {
        parameters.push_back(&launch.arguments.bytes[offset]);
      }
      // The driver takes no count, so a kernel that wants more meets a null, not stray memory.
      parameters.push_back(nullptr);
      const Shape shape(*launch.dispatch, stream_.handle());
      const int code =
          driver().launch.unchecked(&shape.config, launch.function, parameters.data(), nullptr);
      if (code != 0) throw driver().error("launching " + launch.dispatch->kernel, code);
    }
  }

  Stream<Context>& stream_;
  ModuleHandle module_ = nullptr;
  std::map<std::string, Kernel> kernels_;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal)
      : context_(ordinal), info_(describe(context_.driver, ordinal)), stream_(context_) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<StreamBuffer<Context>>(stream_, bytes);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    check_format(binary, {BinaryFormat::ptx, BinaryFormat::cubin}, "a CUDA device");
    return std::make_unique<CudaModule>(stream_, binary);
  }

  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    const Scope scope(context_);
    const auto enqueue = [&] { enqueue_copies(stream_, copies); };
    // A graph has shorter gaps, but the driver may copy by other means there. The floor is the
    // best.
    std::vector<double> replayed = time_as_graph(stream_, samples, enqueue);
    std::vector<double> queued = stream_.time(samples, enqueue);
    if (queued.empty() || std::ranges::min(replayed) <= std::ranges::min(queued)) return replayed;
    return queued;
  }

 private:
  Context context_;
  DeviceInfo info_;
  Stream<Context> stream_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  const Driver driver;
  const int count = count_devices(driver);
  std::vector<DeviceInfo> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(driver, ordinal));
  return devices;
}

std::unique_ptr<Device> open(int ordinal) { return std::make_unique<CudaDevice>(ordinal); }

}  // namespace warpfold::cuda
