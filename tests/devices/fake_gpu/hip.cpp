// A test double of libamdhip64 that describes an MI300X. It shares no declaration with the product.
#include <cstdio>
#include <cstring>

#include "devices/fake_gpu/machine.hpp"

namespace fake_gpu {
namespace {

constexpr int kInvalidConfiguration = 9;
constexpr int kShared = 64 << 10;

thread_local int current_device = 0;

int version() { return machine().control.version != 0 ? machine().control.version : 70125424; }

template <typename Body>
int after_init(const char* name, const Body& body) {
  return machine().call(name, [&] {
    Machine& m = machine();
    require(m.initialized, kNotInitialized, "hipInit comes first");
    m.control.current_device = current_device;
    body(m);
  });
}

template <typename Body>
int on_device(const char* name, const Body& body) {
  return after_init(name, [&](Machine& m) {
    if (m.sticky != 0) throw Refusal{m.sticky};
    body(m);
  });
}

void write_properties(bool rdna, char* properties, std::size_t size, std::size_t arch_offset) {
  std::memset(properties, '?', size);
  std::snprintf(properties, 256, rdna ? "Radeon RX 7900 XTX" : "AMD Instinct MI300X");
  std::snprintf(properties + arch_offset, 256, rdna ? "gfx1100" : "gfx942:sramecc+:xnack-");
}

// The descriptor's size may count 256 bytes of hidden arguments, which the runtime fills in.
std::vector<std::byte> gather(const Kernel& kernel, void** extra) {
  const auto tag = [&](int i) { return reinterpret_cast<std::uintptr_t>(extra[i]); };
  require(tag(0) == 1 && tag(2) == 2 && tag(4) == 3, kInvalidValue, "a malformed `extra`");
  const std::size_t size = *static_cast<std::size_t*>(extra[3]);
  require(size == kernel.argument_bytes || (size + 7) / 8 * 8 + 256 == kernel.argument_bytes,
          kInvalidValue, "the arguments are not the kernel's size");
  const auto* bytes = static_cast<const std::byte*>(extra[1]);
  return {bytes, bytes + size};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Control* fake_hip_control(bool restart) {
  if (restart) current_device = 0;
  return control(restart);
}

const char* hipGetErrorName(int code) {
  switch (code) {
    case kOutOfMemory: return "hipErrorOutOfMemory";
    case kNoDevice: return "hipErrorNoDevice";
    case kInvalidImage: return "hipErrorInvalidImage";
    case 700: return "hipErrorIllegalAddress";
    default: return "hipErrorUnknown";
  }
}

int hipInit(unsigned flags) {
  return machine().call(__func__, [&] {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    if (machine().control.devices == 0) throw Refusal{kNoDevice};
    machine().initialized = true;
  });
}

int hipRuntimeGetVersion(int* number) {
  *number = version();
  return 0;
}

int hipGetDeviceCount(int* count) {
  return after_init(__func__, [&](Machine& m) { *count = m.control.devices; });
}

int hipGetDevice(int* device) {
  return after_init(__func__, [&](Machine&) { *device = current_device; });
}

int hipSetDevice(int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    m.control.current_device = current_device = device;
  });
}

int hipGetDeviceProperties(char* properties, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    require(version() < 60000000, kInvalidValue, "the struct of HIP 5, on a later release");
    write_properties(m.card(device) == kRdnaCard, properties, 792, 396);
  });
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    require(version() >= 60000000, kInvalidValue, "HIP 5 has no such function");
    write_properties(m.card(device) == kRdnaCard, properties, 1472, 1160);
  });
}

int hipDeviceGetPCIBusId(char* address, int size, int device) {
  return after_init(__func__, [&](Machine& m) {
    std::snprintf(address, size, "%s", m.identity(device).c_str());
  });
}

int hipDeviceTotalMem(std::size_t* bytes, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    *bytes = kMemoryBytes;
  });
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return after_init(__func__, [&](Machine& m) {
    m.check_device(device);
    // Some attributes are in the header of HIP 5 but not in its library.
    if (attribute == 72 && version() < 60000000) throw Refusal{kInvalidValue};
    const bool rdna = m.card(device) == kRdnaCard;
    const int registers = version() < 60300000 ? 65536 : rdna ? 196608 : 131072;
    const std::map<int, int> values = {{19, 4 << 20},         {56, 1024},      {57, 2048},
                                       {63, rdna ? 48 : 304}, {72, registers}, {74, kShared},
                                       {87, rdna ? 32 : 64},  {10002, kShared}};
    require(values.contains(attribute), kInvalidValue, "an unknown attribute");
    *value = values.at(attribute);
  });
}

int hipMalloc(void** address, std::size_t bytes) {
  return on_device(__func__, [&](Machine& m) { *address = m.allocate(bytes, Side::device); });
}

int hipFree(void* address) {
  return on_device(__func__, [&](Machine& m) { m.free(address, Side::device); });
}

int hipHostMalloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return on_device(__func__, [&](Machine& m) { *address = m.allocate(bytes, Side::host); });
}

int hipHostFree(void* address) {
  return on_device(__func__, [&](Machine& m) { m.free(address, Side::host); });
}

int hipMemcpyHtoDAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  return on_device(__func__,
                   [&](Machine& m) { m.copy(to, Side::device, from, Side::host, bytes, stream); });
}

int hipMemcpyDtoHAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  return on_device(__func__,
                   [&](Machine& m) { m.copy(to, Side::host, from, Side::device, bytes, stream); });
}

int hipMemcpyDtoDAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  return on_device(
      __func__, [&](Machine& m) { m.copy(to, Side::device, from, Side::device, bytes, stream); });
}

int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, void* stream) {
  return on_device(__func__, [&](Machine& m) { m.fill(to, value, bytes, stream); });
}

int hipModuleLoadData(void** handle, const void* image) {
  return on_device(__func__, [&](Machine& m) {
    const std::string_view file = elf_file(image, kAmdMachine);
    if (file.empty()) throw Refusal{kInvalidImage};
    auto& module = m.add<Module>(handle);
    module.image = file;
    module.kernels = read_code_object(file);
  });
}

int hipModuleUnload(void* module) {
  return on_device(__func__, [&](Machine& m) { m.unload(module); });
}

int hipModuleGetFunction(void** function, void* module, const char* name) {
  return on_device(__func__, [&](Machine& m) { *function = m.function(module, name); });
}

int hipModuleGetGlobal(void** address, std::size_t* bytes, void* module, const char* name) {
  return on_device(__func__, [&](Machine& m) { m.symbol(address, bytes, module, name); });
}

int hipFuncGetAttribute(int* value, int attribute, void* function) {
  return on_device(__func__, [&](Machine& m) {
    const Kernel& kernel = m.kernel(function);
    require(attribute == 0 || attribute == 1, kInvalidValue, "an unknown attribute");
    *value = attribute == 0 ? kernel.max_threads : kernel.static_shared_bytes;
  });
}

int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void* stream, void** parameters, void** extra) {
  return on_device(__func__, [&](Machine& m) {
    const Kernel& kernel = m.kernel(function);
    require(grid_y * grid_z * block_y * block_z >= 1, kInvalidValue, "the sizes of y and z");
    require(grid_x >= 1 && std::uint64_t{grid_x} * block_x < std::uint64_t{1} << 32,
            kInvalidConfiguration, "a grid's threads are counted in 32 bits");
    require(block_x >= 1 && block_x * block_y * block_z <= 1024, kInvalidConfiguration,
            "the block's size");
    require(std::int64_t{shared_bytes} + kernel.static_shared_bytes <= kShared, kInvalidValue,
            "more shared memory than the device has");
    require(parameters == nullptr && extra != nullptr, kInvalidValue,
            "HIP 5 documents only `extra`");
    m.launch(function,
             {.blocks = grid_x,
              .threads = static_cast<int>(block_x),
              .shared_bytes = static_cast<int>(shared_bytes),
              .arguments = gather(kernel, extra),
              .yz = {grid_y, grid_z, block_y, block_z}},
             stream);
  });
}

int hipStreamAddCallback(void* stream, void (*callback)(void*, int, void*), void* data,
                         unsigned flags) {
  return on_device(__func__, [&](Machine& m) {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    m.call_host(stream, [=] { callback(stream, 0, data); });
  });
}

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return on_device(__func__, [&](Machine& m) {
    require(flags == 1, kInvalidValue, "the double has only non-blocking streams");
    m.add<Stream>(stream);
  });
}

int hipStreamDestroy(void* stream) {
  return on_device(__func__, [&](Machine& m) { m.destroy<Stream>(stream); });
}

int hipStreamSynchronize(void* stream) {
  return on_device(__func__, [&](Machine& m) { m.synchronize(stream); });
}

int hipEventCreateWithFlags(void** event, unsigned flags) {
  return on_device(__func__, [&](Machine& m) {
    require((flags & 2) == 0, kInvalidValue, "the double has only events that keep time");
    m.add<Event>(event);
  });
}

int hipEventDestroy(void* event) {
  return on_device(__func__, [&](Machine& m) { m.destroy<Event>(event); });
}

int hipEventRecord(void* event, void* stream) {
  return on_device(__func__, [&](Machine& m) { m.record(event, stream); });
}

int hipEventElapsedTime(float* time, void* start, void* end) {
  return on_device(__func__, [&](Machine& m) { *time = m.elapsed_milliseconds(start, end); });
}

int hipStreamBeginCapture(void* stream, int /*mode*/) {
  return on_device(__func__, [&](Machine& m) {
    require(version() >= 60000000, kCaptureUnsupported, "graphs are a beta in HIP 5");
    m.begin_capture(stream);
  });
}

int hipStreamEndCapture(void* stream, void** graph) {
  return on_device(__func__, [&](Machine& m) { m.end_capture(stream, graph); });
}

int hipGraphDestroy(void* graph) {
  return on_device(__func__, [&](Machine& m) { m.destroy<Graph>(graph); });
}

int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long /*flags*/) {
  return on_device(__func__, [&](Machine& m) { m.instantiate(executable, graph); });
}

int hipGraphLaunch(void* executable, void* stream) {
  return on_device(__func__, [&](Machine& m) { m.launch_graph(executable, stream); });
}

int hipGraphExecDestroy(void* executable) {
  return on_device(__func__, [&](Machine& m) { m.destroy<GraphExec>(executable); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace fake_gpu
