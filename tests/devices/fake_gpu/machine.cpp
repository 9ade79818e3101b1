#include "devices/fake_gpu/machine.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <utility>

namespace fake_gpu {
namespace {

Machine start() {
  Machine started;
  if (const char* text = std::getenv("FAKE_GPU_FAULT")) {
    std::istringstream in(text);
    std::string call;
    Fault fault;
    char colon = 0;
    std::getline(in, call, ':') >> fault.code >> colon >> fault.after;
    started.control.faults[call] = fault;
  }
  if (const char* text = std::getenv("FAKE_GPU_CARDS")) {
    std::istringstream in(text);
    for (std::string card; std::getline(in, card, ',');) started.cards.push_back(std::stoi(card));
    started.control.devices = static_cast<int>(started.cards.size());
  }
  if (const char* text = std::getenv("FAKE_GPU_VERSION")) started.control.version = std::stoi(text);
  return started;
}

// On a clock that all processes share. A timing lasts long enough for an overlap to show.
void write_record(int card, std::chrono::nanoseconds begin, bool is_timing) {
  const char* path = std::getenv("FAKE_GPU_RECORD");
  if (path == nullptr) return;
  if (is_timing) usleep(2000);
  std::ostringstream line;
  line << card << ' ' << getpid() << ' ' << begin.count() << ' '
       << std::chrono::steady_clock::now().time_since_epoch().count()
       << (is_timing ? " timing\n" : " work\n");
  std::ofstream(path, std::ios::app) << line.str();
}

// Faults of a running kernel.
bool poisons(int code) {
  return code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719);
}

}  // namespace

Machine& machine() {
  static Machine only = start();
  return only;
}

Control* control(bool restart) {
  if (restart) machine() = start();
  return &machine().control;
}

void require(bool holds, int code, const char* rule) {
  if (!holds) throw Refusal{code, rule};
}

int Machine::call(const char* name, const std::function<void()>& body) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  control.calls.emplace_back(name);
  host_clock_ += kHostCallMicroseconds;
  try {
    const auto fault = control.faults.find(name);
    if (fault != control.faults.end() && fault->second.after-- == 0) {
      throw Refusal{fault->second.code};
    }
    body();
    return 0;
  } catch (const Refusal& refusal) {
    if (poisons(refusal.code)) sticky = refusal.code;
    if (!refusal.rule.empty()) {
      control.violations.push_back(name + (": " + refusal.rule));
      std::fprintf(stderr, "fake GPU: %s\n", control.violations.back().c_str());
    }
    return refusal.code;
  }
}

void Machine::check_device(int device) const {
  require(device >= 0 && device < control.devices, kInvalidDevice, "no such device");
}

std::string Machine::identity(int device) const {
  check_device(device);
  const std::size_t host = std::hash<std::string>()(std::filesystem::current_path());
  return (std::to_string(card(device)) + ':' + std::to_string(host) + "00000000").substr(0, 16);
}

bool Machine::holds_objects_of(int device) const {
  return std::ranges::any_of(objects_, [&](auto& entry) { return entry.second->device == device; });
}

void Machine::forbid_during_capture() {
  for (auto& [handle, object] : objects_) {
    if (auto* stream = dynamic_cast<Stream*>(object.get()); stream != nullptr && stream->capture) {
      stream->capture_broken = true;
      throw Refusal{kCaptureUnsupported, "not allowed during capture"};
    }
  }
}

void Machine::remove(const void* handle) {
  for (auto& [other, object] : objects_) {
    auto* stream = dynamic_cast<Stream*>(object.get());
    require(stream == nullptr || stream->queue.empty(), kIllegalState, "work is still queued");
  }
  objects_.erase(handle);
  --control.live_objects;
}

Memory::Memory(std::size_t bytes, bool is_pinned)
    : size(bytes),
      pinned(is_pinned),
      data(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (data == MAP_FAILED) throw Refusal{kOutOfMemory};
}

Memory::~Memory() { munmap(data, size); }

void* Machine::allocate(std::size_t bytes, Side side) {
  forbid_during_capture();
  require(bytes > 0, kInvalidValue, "an allocation of nothing");
  if (bytes > kMemoryBytes) throw Refusal{kOutOfMemory};
  void* handle = nullptr;
  return add(&handle, std::make_unique<Memory>(bytes, side == Side::host)).data;
}

Memory* Machine::containing(const void* address, std::size_t bytes, Side side) {
  for (auto& [handle, object] : objects_) {
    auto* memory = dynamic_cast<Memory*>(object.get());
    if (memory == nullptr || memory->pinned != (side == Side::host)) continue;
    const auto offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory->data);
    if (offset >= memory->size) continue;
    require(bytes <= memory->size - offset, kInvalidValue, "past the end of an allocation");
    return &get<Memory>(handle);
  }
  require(side == Side::host, kInvalidValue, "not device memory");
  return nullptr;
}

void Machine::free(void* address, Side side) {
  forbid_during_capture();
  const Memory* memory = containing(address, 0, side);
  require(memory != nullptr && memory->data == address, kInvalidValue, "not an allocation's start");
  remove(memory);
}

void Machine::copy(void* to, Side to_side, const void* from, Side from_side, std::size_t bytes,
                   void* stream) {
  containing(to, bytes, to_side);
  // Pageable memory is read before the call returns, pinned memory only when the stream gets there.
  std::optional<std::string> staged;
  if (containing(from, bytes, from_side) == nullptr) {
    staged.emplace(static_cast<const char*>(from), bytes);
  }
  enqueue(stream, {[=] {
                     std::memmove(to, staged ? staged->data() : from, bytes);
                     return 0;
                   },
                   kCopyMicroseconds});
}

void Machine::fill(void* to, unsigned char value, std::size_t bytes, void* stream) {
  containing(to, bytes, Side::device);
  enqueue(stream, {[=] {
                     std::memset(to, value, bytes);
                     return 0;
                   },
                   kCopyMicroseconds});
}

void* Machine::function(void* module, const char* name) {
  auto& kernels = get<Module>(module).kernels;
  const auto found = kernels.find(name);
  if (found == kernels.end()) throw Refusal{kNotFound};
  found->second.name = name;
  return &found->second;
}

void Machine::unload(void* module) {
  destroy<Module>(module);
  if (control.filter != nullptr) free(std::exchange(control.filter, nullptr), Side::device);
}

void Machine::symbol(void** address, std::size_t* bytes, void* module, std::string_view name) {
  get<Module>(module);
  if (name != "filter") throw Refusal{kNotFound};
  *bytes = 64;
  *address = control.filter = allocate(*bytes, Side::device);
}

Module& Machine::module_of(const void* function) {
  for (auto& [handle, object] : objects_) {
    auto* module = dynamic_cast<Module*>(object.get());
    if (module == nullptr) continue;
    for (auto& [name, kernel] : module->kernels) {
      if (&kernel == function) return get<Module>(handle);
    }
  }
  throw Refusal{kInvalidHandle, "not a function of a loaded module"};
}

Kernel& Machine::kernel(void* function) {
  module_of(function);
  return *static_cast<Kernel*>(function);
}

void Machine::launch(void* function, Launch launch, void* stream) {
  launch.image = module_of(function).image;
  launch.kernel = kernel(function).name;
  enqueue(stream, {[this, launch] { return control.execute ? control.execute(launch) : 0; },
                   kLaunchMicroseconds});
}

void Machine::enqueue(void* stream, Work work) {
  Stream& target = get<Stream>(stream);
  if (target.capture_broken) throw Refusal{kCaptureInvalidated};
  work.queued_at = host_clock_;
  (target.capture ? *target.capture : target.queue).push_back(std::move(work));
}

void Machine::call_host(void* stream, std::function<void()> callback) {
  // The callback is taken to return as the host starts to wait, unless it has given up by then.
  const double latest = host_clock_ + kHostFunctionMicroseconds;
  enqueue(stream, {[this, latest, callback = std::move(callback)] {
            callback();
            device_clock_ = std::max(device_clock_, std::min(host_clock_, latest));
            return 0;
          }});
}

void Machine::synchronize(void* stream) {
  forbid_during_capture();
  const auto begin = std::chrono::steady_clock::now().time_since_epoch();
  const std::vector<Work> queue = std::exchange(get<Stream>(stream).queue, {});
  for (const Work& work : queue) {
    device_clock_ = std::max(device_clock_, work.queued_at) + work.microseconds;
    if (const int code = work.run(); code != 0) throw Refusal{code};
  }
  host_clock_ = std::max(host_clock_, device_clock_);
  if (queue.empty()) return;
  write_record(card(control.current_device), begin, std::ranges::any_of(queue, &Work::is_event));
}

void Machine::record(void* event, void* stream) {
  forbid_during_capture();
  Event& target = get<Event>(event);
  const auto reach = [this, &target] {
    target.reached_at = device_clock_;
    return 0;
  };
  enqueue(stream, {.run = reach, .is_event = true});
  target.recorded = true;
  target.reached_at.reset();
}

float Machine::elapsed_milliseconds(void* start, void* end) {
  const Event& first = get<Event>(start);
  const Event& second = get<Event>(end);
  require(first.recorded && second.recorded, kInvalidHandle, "an event was never recorded");
  require(first.reached_at && second.reached_at, kNotReady, "an event is not complete");
  return static_cast<float>((*second.reached_at - *first.reached_at) / 1e3);
}

void Machine::begin_capture(void* stream) {
  require(!get<Stream>(stream).capture, kIllegalState, "the stream is capturing already");
  get<Stream>(stream).capture.emplace();
}

void Machine::end_capture(void* handle, void** graph) {
  auto& stream = get<Stream>(handle);
  require(stream.capture.has_value(), kIllegalState, "the stream is not capturing");
  std::vector<Work> work = *std::exchange(stream.capture, std::nullopt);
  *graph = nullptr;
  if (std::exchange(stream.capture_broken, false)) throw Refusal{kCaptureInvalidated};
  add<Graph>(graph).work = std::move(work);
}

void Machine::instantiate(void** executable, void* graph) {
  add<GraphExec>(executable).work = get<Graph>(graph).work;
}

void Machine::launch_graph(void* executable, void* stream) {
  forbid_during_capture();
  for (const Work& work : get<GraphExec>(executable).work) enqueue(stream, work);
}

}  // namespace fake_gpu
