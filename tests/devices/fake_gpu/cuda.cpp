// A test double of libcuda.so.1 that describes an H100. It shares no declaration with the product:
// its numbers and rules are those of the Driver API's documentation.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

#include "devices/fake_gpu/machine.hpp"

namespace fake_gpu {
namespace {

constexpr int kUnavailable = 46;
constexpr int kInvalidPtx = 218;
constexpr int kUnsupportedPtxVersion = 222;
constexpr int kOutOfResources = 701;
constexpr int kInvalidClusterSize = 912;
constexpr int kDefaultShared = 48 << 10;
constexpr int kOptInShared = 227 << 10;
constexpr int kRegisters = 64 << 10;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  unsigned grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

thread_local std::vector<int> context_stack;

template <typename Body>
int after_init(const char* name, const Body& body) {
  return machine().call(name, [&] {
    Machine& m = machine();
    require(m.initialized, kNotInitialized, "cuInit comes first");
    body(m);
  });
}

void note_current(Machine& m) {
  m.control.current_device = context_stack.empty() ? -1 : context_stack.back();
}

template <typename Body>
int in_context(const char* name, const Body& body) {
  return after_init(name, [&](Machine& m) {
    note_current(m);
    require(m.retained[m.control.current_device] > 0, kInvalidContext, "no current context");
    if (m.sticky != 0) throw Refusal{m.sticky};
    body(m);
  });
}

int device_of(Machine& m, const void* context) {
  const auto found = std::ranges::find_if(
      m.retained, [&](auto& entry) { return &entry.second == context && entry.second > 0; });
  require(found != m.retained.end(), kInvalidContext, "not a retained context");
  return found->first;
}

int max_threads(const Machine& m, const Kernel& kernel) {
  return std::min(kernel.max_threads, kRegisters / m.control.registers / 32 * 32);
}

int max_dynamic_shared(const Kernel& kernel) {
  return kernel.opted_shared_bytes >= 0 ? kernel.opted_shared_bytes
                                        : kDefaultShared - kernel.static_shared_bytes;
}

int cluster_size(const Machine& m, const LaunchConfig& config, const Kernel& kernel) {
  int size = kernel.cluster;
  for (unsigned i = 0; i < config.attribute_count; ++i) {
    const auto& [id, value] = config.attributes[i];
    require(id == 4 && value[1] == 1 && value[2] == 1, kInvalidValue, "an unknown attribute");
    require(m.control.clusters, kInvalidValue, "the device has no clusters");
    require(size == 0 || size == static_cast<int>(value[0]), kInvalidClusterSize,
            "not the declared cluster size");
    size = static_cast<int>(value[0]);
  }
  require(size <= 8 || kernel.non_portable_cluster, kInvalidClusterSize,
          "a cluster above 8 needs the non-portable attribute");
  return std::max(size, 1);
}

// A cluster of more than 8 fits only where two of its blocks can share a multiprocessor, as on a
// GPU whose groups of multiprocessors are cut down.
bool cluster_fits(int size, const LaunchConfig& config, const Kernel& kernel) {
  const auto shared = config.shared_bytes + kernel.static_shared_bytes;
  return size <= 8 || (size <= 16 && shared <= kOptInShared / 2);
}

void check_block(const Machine& m, const LaunchConfig& config, const Kernel& kernel) {
  const auto threads = static_cast<int>(config.block_x * config.block_y * config.block_z);
  require(config.grid_y - 1 < 65535 && config.grid_z - 1 < 65535 && config.block_z <= 64,
          kInvalidValue, "the sizes of y and z");
  require(config.grid_x >= 1 && config.grid_x < 1U << 31, kInvalidValue, "the grid's size");
  require(threads >= 1 && threads <= kernel.max_threads, kInvalidValue, "the block's size");
  require(kernel.required_threads == 0 || kernel.required_threads == threads, kInvalidValue,
          "not the required block size");
  require(threads <= max_threads(m, kernel), kOutOfResources, "too many registers");
  require(config.shared_bytes <= static_cast<unsigned>(max_dynamic_shared(kernel)), kInvalidValue,
          "shared memory without an opt-in");
}

// The real driver cannot count the caller's parameters; the double asks for a null after them.
std::vector<std::byte> gather(const Kernel& kernel, void** parameters) {
  std::vector<std::byte> bytes;
  for (const std::size_t size : kernel.parameter_sizes) {
    require(*parameters != nullptr, kInvalidValue, "too few parameters");
    bytes.resize((bytes.size() + size - 1) / size * size + size);
    std::memcpy(&bytes[bytes.size() - size], *parameters++, size);
  }
  require(*parameters == nullptr, kInvalidValue, "too many parameters");
  return bytes;
}

void refuse_ptx(unsigned count, const int* options, void** values) {
  const auto value = [&](int option) -> void* {
    const int* found = std::find(options, options + count, option);
    return found == options + count ? nullptr : values[found - options];
  };
  if (auto* log = static_cast<char*>(value(5))) {
    std::snprintf(log, reinterpret_cast<std::size_t>(value(6)),
                  "line 1: a module starts with .version and .target");
  }
  throw Refusal{kInvalidPtx};
}

int version() { return machine().control.version != 0 ? machine().control.version : 13000; }

// From the release notes of the PTX ISA: 81 is PTX 8.1.
int latest_ptx() {
  static const std::map<int, int> by_driver = {{0, 78},     {12000, 80}, {12010, 81}, {12020, 82},
                                               {12030, 83}, {12040, 84}, {12050, 85}, {12070, 86},
                                               {12080, 87}, {12090, 88}, {13000, 90}, {13010, 91}};
  return std::prev(by_driver.upper_bound(version()))->second;
}

// The "12.9" after the label, as 129; 0 if there is no label.
int number_after(std::string_view label, std::string_view image) {
  const std::size_t at = image.find(label);
  if (at == std::string_view::npos) return 0;
  int major = 0;
  int minor = 0;
  char dot = 0;
  std::istringstream(std::string(image.substr(at + label.size(), 8))) >> major >> dot >> minor;
  return 10 * major + minor;
}

// As the real driver, it keeps what it compiles in the folder CUDA_CACHE_PATH, unless told not to.
void compile_ptx(const std::string& ptx) {
  if (number_after(".version ", ptx) > latest_ptx()) throw Refusal{kUnsupportedPtxVersion};
  const char* folder = std::getenv("CUDA_CACHE_PATH");
  const char* disabled = std::getenv("CUDA_CACHE_DISABLE");
  if (folder == nullptr || (disabled != nullptr && std::string_view(disabled) == "1")) return;
  std::ofstream(std::string(folder) + '/' + std::to_string(std::hash<std::string>()(ptx))) << ptx;
}

int describe_error(int code, const char** text, std::size_t column) {
  static const std::map<int, std::array<const char*, 2>> errors = {
      {1, {"CUDA_ERROR_INVALID_VALUE", "invalid argument"}},
      {2, {"CUDA_ERROR_OUT_OF_MEMORY", "out of memory"}},
      {46, {"CUDA_ERROR_DEVICE_UNAVAILABLE", "the device is busy"}},
      {100, {"CUDA_ERROR_NO_DEVICE", "no device"}},
      {218, {"CUDA_ERROR_INVALID_PTX", "the PTX does not compile"}},
      {222, {"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is of a later toolkit"}},
      {700, {"CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access"}}};
  *text = errors.contains(code) ? errors.at(code)[column] : nullptr;
  return *text != nullptr ? 0 : kInvalidValue;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Control* fake_cuda_control(bool restart) {
  if (restart) context_stack.clear();
  return control(restart);
}

int cuGetErrorName(int code, const char** text) { return describe_error(code, text, 0); }
int cuGetErrorString(int code, const char** text) { return describe_error(code, text, 1); }

int cuInit(unsigned flags) {
  return machine().call(__func__, [&] {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    if (machine().control.devices == 0) throw Refusal{kNoDevice};
    machine().initialized = true;
  });
}

int cuDriverGetVersion(int* number) {
  *number = version();
  return 0;
}

int cuDeviceGetCount(int* count) {
  return after_init(__func__, [&](Machine& m) { *count = m.control.devices; });
}

int cuDeviceGet(int* device, int ordinal) {
  return after_init(__func__, [&](Machine& m) { m.check_device(*device = ordinal); });
}

int cuDeviceGetName(char* name, int size, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    std::snprintf(name, size,
                  m.card(device) == kSmallerCard ? "NVIDIA H100 PCIe" : "NVIDIA H100 80GB HBM3");
  });
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  return after_init(__func__, [&](Machine& m) { m.identity(device).copy(uuid, 16); });
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    *bytes = kMemoryBytes;
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    const std::map<int, int> values = {{1, 1024},
                                       {5, 0x7fffffff},
                                       {10, 32},
                                       {16, m.card(device) == kSmallerCard ? 114 : 132},
                                       {38, 50 << 20},
                                       {39, 2048},
                                       {75, 9},
                                       {76, 0},
                                       {81, 228 << 10},
                                       {82, kRegisters},
                                       {97, kOptInShared},
                                       {120, m.control.clusters}};
    require(values.contains(attribute), kInvalidValue, "an unknown attribute");
    *value = values.at(attribute);
  });
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    if (m.card(device) == kTakenCard) throw Refusal{kUnavailable};
    *context = &++m.retained[device];
    ++m.control.live_objects;
  });
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  return after_init(__func__, [&](Machine& m) {
    require(m.retained[device] > 0, kInvalidContext, "the context is not retained");
    --m.control.live_objects;
    if (--m.retained[device] > 0 || m.sticky != 0) return;
    require(!m.holds_objects_of(device), kIllegalState, "objects leak at the last release");
  });
}

int cuCtxGetCurrent(void** context) {
  return after_init(__func__, [&](Machine& m) {
    *context = context_stack.empty() ? nullptr : &m.retained[context_stack.back()];
  });
}

int cuCtxGetDevice(int* device) {
  return in_context(__func__, [&](Machine& m) { *device = m.control.current_device; });
}

int cuCtxGetId(void* context, unsigned long long* id) {
  return after_init(__func__,
                    [&](Machine& m) { *id = m.control.first_context_id + device_of(m, context); });
}

int cuCtxPushCurrent_v2(void* context) {
  return after_init(__func__, [&](Machine& m) {
    context_stack.push_back(device_of(m, context));
    note_current(m);
  });
}

int cuCtxPopCurrent_v2(void** context) {
  return after_init(__func__, [&](Machine& m) {
    require(!context_stack.empty(), kInvalidContext, "no current context");
    *context = &m.retained[context_stack.back()];
    context_stack.pop_back();
    note_current(m);
  });
}

int cuMemAlloc_v2(void** address, std::size_t bytes) {
  return in_context(__func__, [&](Machine& m) { *address = m.allocate(bytes, Side::device); });
}

int cuMemFree_v2(void* address) {
  return in_context(__func__, [&](Machine& m) { m.free(address, Side::device); });
}

int cuMemHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return in_context(__func__, [&](Machine& m) { *address = m.allocate(bytes, Side::host); });
}

int cuMemFreeHost(void* address) {
  return in_context(__func__, [&](Machine& m) { m.free(address, Side::host); });
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, void* stream) {
  return in_context(__func__,
                    [&](Machine& m) { m.copy(to, Side::device, from, Side::host, bytes, stream); });
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void* stream) {
  return in_context(__func__,
                    [&](Machine& m) { m.copy(to, Side::host, from, Side::device, bytes, stream); });
}

int cuMemcpyDtoDAsync_v2(void* to, const void* from, std::size_t bytes, void* stream) {
  return in_context(
      __func__, [&](Machine& m) { m.copy(to, Side::device, from, Side::device, bytes, stream); });
}

int cuMemsetD8Async(void* to, unsigned char value, std::size_t bytes, void* stream) {
  return in_context(__func__, [&](Machine& m) { m.fill(to, value, bytes, stream); });
}

int cuModuleLoadDataEx(void** handle, const void* image, unsigned count, const int* options,
                       void** values) {
  return in_context(__func__, [&](Machine& m) {
    m.forbid_during_capture();
    const std::string_view cubin = elf_file(image, kCudaMachine);
    auto module = std::make_unique<Module>();
    module->image = cubin.empty() ? static_cast<const char*>(image) : cubin;
    if (cubin.empty() && module->image.find(".target") == std::string::npos) {
      refuse_ptx(count, options, values);
    }
    if (cubin.empty()) compile_ptx(module->image);
    if (number_after("tools, release ", cubin) / 10 > version() / 1000)
      throw Refusal{kInvalidImage};
    module->kernels = cubin.empty() ? read_ptx(module->image) : read_cubin(cubin);
    m.add(handle, std::move(module));
  });
}

int cuModuleUnload(void* module) {
  return in_context(__func__, [&](Machine& m) { m.unload(module); });
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return in_context(__func__, [&](Machine& m) {
    m.forbid_during_capture();  // It may load the kernel lazily.
    *function = m.function(module, name);
  });
}

int cuModuleGetGlobal_v2(void** address, std::size_t* bytes, void* module, const char* name) {
  return in_context(__func__, [&](Machine& m) { m.symbol(address, bytes, module, name); });
}

int cuFuncGetAttribute(int* value, int attribute, void* function) {
  return in_context(__func__, [&](Machine& m) {
    const Kernel& kernel = m.kernel(function);
    const std::map<int, int> values = {
        {0, max_threads(m, kernel)}, {1, kernel.static_shared_bytes}, {3, m.control.local_bytes},
        {4, m.control.registers},    {8, max_dynamic_shared(kernel)}, {11, kernel.cluster}};
    require(values.contains(attribute), kInvalidValue, "an unknown attribute");
    *value = values.at(attribute);
  });
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
  return in_context(__func__, [&](Machine& m) {
    Kernel& kernel = m.kernel(function);
    require(attribute == 8 || attribute == 14, kInvalidValue, "an attribute that cannot be set");
    if (attribute == 14) {
      kernel.non_portable_cluster = value != 0;
      return;
    }
    require(value >= 0 && value + kernel.static_shared_bytes <= kOptInShared, kInvalidValue,
            "more shared memory than the device has");
    kernel.opted_shared_bytes = value;
  });
}

int cuOccupancyMaxActiveClusters(int* count, void* function, const LaunchConfig* config) {
  return in_context(__func__, [&](Machine& m) {
    const Kernel& kernel = m.kernel(function);
    check_block(m, *config, kernel);
    const int size = cluster_size(m, *config, kernel);
    if (size > 16) throw Refusal{kInvalidClusterSize};
    *count = cluster_fits(size, *config, kernel) ? 132 / size : 0;
  });
}

int cuLaunchKernelEx(const LaunchConfig* config, void* function, void** parameters, void** extra) {
  return in_context(__func__, [&](Machine& m) {
    const Kernel& kernel = m.kernel(function);
    check_block(m, *config, kernel);
    const int cluster = cluster_size(m, *config, kernel);
    require(config->grid_x % cluster == 0 && cluster_fits(cluster, *config, kernel),
            kInvalidClusterSize, "the cluster does not fit the grid or the device");
    require(parameters != nullptr && extra == nullptr, kInvalidValue, "the double takes an array");
    m.launch(function,
             {.blocks = config->grid_x,
              .threads = static_cast<int>(config->block_x),
              .cluster = cluster,
              .shared_bytes = static_cast<int>(config->shared_bytes),
              .arguments = gather(kernel, parameters),
              .yz = {config->grid_y, config->grid_z, config->block_y, config->block_z}},
             config->stream);
  });
}

int cuLaunchHostFunc(void* stream, void (*callback)(void*), void* data) {
  return in_context(__func__, [&](Machine& m) { m.call_host(stream, [=] { callback(data); }); });
}

int cuStreamCreate(void** stream, unsigned flags) {
  return in_context(__func__, [&](Machine& m) {
    require(flags == 1, kInvalidValue, "the double has only non-blocking streams");
    m.add<Stream>(stream);
  });
}

int cuStreamDestroy_v2(void* stream) {
  return in_context(__func__, [&](Machine& m) {
    m.forbid_during_capture();
    m.destroy<Stream>(stream);
  });
}

int cuStreamSynchronize(void* stream) {
  return in_context(__func__, [&](Machine& m) { m.synchronize(stream); });
}

int cuEventCreate(void** event, unsigned flags) {
  return in_context(__func__, [&](Machine& m) {
    require((flags & 2) == 0, kInvalidValue, "the double has only events that keep time");
    m.add<Event>(event);
  });
}

int cuEventDestroy_v2(void* event) {
  return in_context(__func__, [&](Machine& m) { m.destroy<Event>(event); });
}

int cuEventRecord(void* event, void* stream) {
  return in_context(__func__, [&](Machine& m) { m.record(event, stream); });
}

int cuEventElapsedTime(float* time, void* start, void* end) {
  return in_context(__func__, [&](Machine& m) { *time = m.elapsed_milliseconds(start, end); });
}

int cuStreamBeginCapture_v2(void* stream, int /*mode*/) {
  return in_context(__func__, [&](Machine& m) { m.begin_capture(stream); });
}

int cuStreamEndCapture(void* stream, void** graph) {
  return in_context(__func__, [&](Machine& m) { m.end_capture(stream, graph); });
}

int cuGraphDestroy(void* graph) {
  return in_context(__func__, [&](Machine& m) { m.destroy<Graph>(graph); });
}

int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long /*flags*/) {
  return in_context(__func__, [&](Machine& m) { m.instantiate(executable, graph); });
}

int cuGraphUpload(void* executable, void* stream) {
  return in_context(__func__, [&](Machine& m) {
    m.get<GraphExec>(executable);
    m.enqueue(stream, {[] { return 0; }});
  });
}

int cuGraphLaunch(void* executable, void* stream) {
  return in_context(__func__, [&](Machine& m) { m.launch_graph(executable, stream); });
}

int cuGraphExecDestroy(void* executable) {
  return in_context(__func__, [&](Machine& m) { m.destroy<GraphExec>(executable); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace fake_gpu
