// A test double of libOpenCL.so.1 that describes a GPU. It runs nothing, its kernels have no
// parameters, and its clock is made up. These variables steer it:
//   FAKE_OPENCL_CODES="launch finish wait"  the codes of those calls, from the second launch on
//   FAKE_OPENCL_TYPE=2                      a CPU instead
//   FAKE_OPENCL_EXTENSIONS                  the device's; without it, NVIDIA's
//   FAKE_OPENCL_SUB_GROUPS="8 16 32"        the sizes that it has; each kernel gets the first
//   FAKE_OPENCL_DEPTH=2                     a launch blocks while a held queue has so many
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <iterator>
#include <sstream>
#include <string_view>
#include <vector>

namespace {

enum class Call { launch, finish, wait };

int object = 0;  // Every handle points here.
int launches = 0;

// In nanoseconds. The host is far slower than its device.
constexpr std::uint64_t kLaunch = 2'000;
constexpr std::uint64_t kGap = 1'000;
constexpr std::uint64_t kHostCall = 50'000;

struct Command {
  std::uint64_t queued = 0;
  std::uint64_t start = 0;
};

std::deque<Command> commands;  // A launch's event points to its command.
std::size_t finished = 0;
std::atomic<std::uint64_t> host_clock = 0;
std::uint64_t device_clock = 0;

// There is one user event at a time.
std::atomic<bool> released = true;
std::atomic<std::uint64_t> released_at = 0;
bool held = false;

const char* setting(const char* name, const char* otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : otherwise;
}

std::vector<std::size_t> sub_groups() {
  std::istringstream text(setting("FAKE_OPENCL_SUB_GROUPS", ""));
  return {std::istream_iterator<std::size_t>(text), {}};
}

int code_of(Call call) {
  const char* text = std::getenv("FAKE_OPENCL_CODES");
  if (text == nullptr || launches < 2) return 0;
  std::array<int, 3> codes{};
  std::istringstream(text) >> codes[0] >> codes[1] >> codes[2];
  return codes.at(static_cast<std::size_t>(call));
}

int answer(std::string_view bytes, void* value, std::size_t* size) {
  if (value != nullptr) std::memcpy(value, bytes.data(), bytes.size());
  if (size != nullptr) *size = bytes.size();
  return 0;
}

int answer(std::uint64_t number, std::size_t room, void* value, std::size_t* size) {
  return answer({reinterpret_cast<const char*>(&number), room == 4 ? 4U : 8U}, value, size);
}

int sub_group_info(void*, void*, unsigned, std::size_t, const void*, std::size_t room, void* value,
                   std::size_t* size) {
  return answer(sub_groups().at(0), room, value, size);
}

int list_one(void** handles, unsigned* count) {
  if (handles != nullptr) *handles = &object;
  if (count != nullptr) *count = 1;
  return 0;
}

void* create(int* code) {
  *code = 0;
  return &object;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int clGetPlatformIDs(unsigned, void** platforms, unsigned* count) {
  return list_one(platforms, count);
}

int clGetDeviceIDs(void*, std::uint64_t, unsigned, void** devices, unsigned* count) {
  return list_one(devices, count);
}

int clGetDeviceInfo(void*, unsigned query, std::size_t room, void* value, std::size_t* size) {
  switch (query) {
    case 0x1000: return answer(std::stoul(setting("FAKE_OPENCL_TYPE", "4")), room, value, size);
    case 0x1004:
    case 0x1005: return answer(1024, room, value, size);
    case 0x101e: return answer(3 << 20, room, value, size);  // Not the last level.
    case 0x1030:
      return answer(setting("FAKE_OPENCL_EXTENSIONS", "cl_nv_device_attribute_query"), value, size);
    case 0x4108: {
      const std::vector<std::size_t> sizes = sub_groups();
      return answer({reinterpret_cast<const char*>(sizes.data()), sizes.size() * sizeof sizes[0]},
                    value, size);
    }
    default: return answer(64, room, value, size);
  }
}

int clGetKernelInfo(void*, unsigned, std::size_t room, void* value, std::size_t* size) {
  return answer(0, room, value, size);
}

int clGetKernelWorkGroupInfo(void*, void*, unsigned query, std::size_t room, void* value,
                             std::size_t* size) {
  return answer(query == 0x11b0 ? 256 : 0, room, value, size);  // Larger groups launch too.
}

int clEnqueueNDRangeKernel(void*, void*, unsigned, const void*, const void*, const void*, unsigned,
                           const void*, void** event) {
  ++launches;
  const std::size_t depth = std::stoul(setting("FAKE_OPENCL_DEPTH", "1000000"));
  if (held && commands.size() - finished >= depth) released.wait(false);
  *event = &commands.emplace_back(Command{.queued = host_clock += kHostCall});
  return code_of(Call::launch);
}

void* clCreateUserEvent(void*, int* code) {
  released = false;
  return create(code);
}

int clEnqueueBarrierWithWaitList(void*, unsigned count, const void*, void**) {
  held = count > 0;
  return 0;
}

int clSetUserEventStatus(void*, int) {
  released_at = host_clock.load();
  released = true;
  released.notify_all();
  return 0;
}

int clFinish(void*) {
  if (held && !released) std::abort();  // The real one would never return.
  if (held) device_clock = std::max(device_clock, released_at.load());
  held = false;
  for (; finished < commands.size(); ++finished) {
    Command& command = commands[finished];
    command.start = std::max(device_clock + kGap, command.queued);
    device_clock = command.start + kLaunch;
  }
  host_clock = std::max(host_clock.load(), device_clock);
  return code_of(Call::finish);
}

int clGetEventProfilingInfo(void* event, unsigned query, std::size_t room, void* value,
                            std::size_t* size) {
  const std::uint64_t start = static_cast<Command*>(event)->start;
  return answer(query == 0x1282 ? start : start + kLaunch, room, value, size);
}

void* clGetExtensionFunctionAddressForPlatform(void*, const char* name) {
  const bool known = std::string_view(name) == "clGetKernelSubGroupInfoKHR";
  return known ? reinterpret_cast<void*>(sub_group_info) : nullptr;
}

int clWaitForEvents(unsigned, const void*) { return code_of(Call::wait); }

void* clCreateContext(const void*, unsigned, const void*, void*, void*, int* code) {
  return create(code);
}
void* clCreateCommandQueue(void*, void*, std::uint64_t, int* code) { return create(code); }
void* clCreateProgramWithSource(void*, unsigned, const void*, const void*, int* code) {
  return create(code);
}
void* clCreateKernel(void*, const char*, int* code) { return create(code); }

int clBuildProgram(void*, unsigned, const void*, const char*, void*, void*) { return 0; }
int clReleaseContext(void*) { return 0; }
int clReleaseCommandQueue(void*) { return 0; }
int clReleaseProgram(void*) { return 0; }
int clReleaseKernel(void*) { return 0; }
int clReleaseEvent(void*) { return 0; }

// These need only be there.
void clCreateBuffer() { std::abort(); }
void clCreateSubBuffer() { std::abort(); }
void clGetMemObjectInfo() { std::abort(); }
void clGetContextInfo() { std::abort(); }
void clRetainContext() { std::abort(); }
void clGetCommandQueueInfo() { std::abort(); }
void clReleaseMemObject() { std::abort(); }
void clEnqueueWriteBuffer() { std::abort(); }
void clEnqueueReadBuffer() { std::abort(); }
void clEnqueueFillBuffer() { std::abort(); }
void clEnqueueCopyBuffer() { std::abort(); }
void clGetProgramBuildInfo() { std::abort(); }
void clSetKernelArg() { std::abort(); }

}  // extern "C"
#pragma GCC visibility pop
