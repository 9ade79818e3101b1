#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "devices/fake_gpu/control.hpp"
#include "devices/fake_gpu/images.hpp"

// What the doubles of CUDA and HIP share: handles, memory, streams and events. Queued work runs
// only when the host waits for it, so a missing wait gives wrong data every time.
namespace fake_gpu {

// The codes that both vendors use.
inline constexpr int kInvalidValue = 1;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNotInitialized = 3;
inline constexpr int kNoDevice = 100;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kInvalidImage = 200;
inline constexpr int kInvalidContext = 201;
inline constexpr int kInvalidHandle = 400;
inline constexpr int kIllegalState = 401;
inline constexpr int kNotFound = 500;
inline constexpr int kNotReady = 600;
inline constexpr int kCaptureUnsupported = 900;
inline constexpr int kCaptureInvalidated = 901;

// These variables steer a process that finds a double through LD_LIBRARY_PATH:
//   FAKE_GPU_CARDS=2,0      the host's cards that it sees, in order, as with CUDA_VISIBLE_DEVICES
//   FAKE_GPU_RECORD=path    gets "card process begin end work|timing" for each wait on a stream
//   FAKE_GPU_VERSION=12000  the driver's version, as the vendor encodes it
inline constexpr int kRdnaCard = 7;     // For HIP, an RX 7900 XTX.
inline constexpr int kSmallerCard = 8;  // It is of another model.
inline constexpr int kTakenCard = 9;    // Another user has it, and it gives no context.

inline constexpr std::size_t kMemoryBytes = std::size_t{80} << 30;

// Ends a call with a code. With a rule, the caller is at fault, and a violation is recorded.
struct Refusal {
  int code;
  std::string rule;
};

void require(bool holds, int code, const char* rule);

struct Object {
  virtual ~Object() = default;
  int device = 0;
};

struct Work {
  std::function<int()> run;
  double microseconds = 0;
  double queued_at = 0;
  bool is_event = false;
};

struct Stream : Object {
  std::vector<Work> queue;
  std::optional<std::vector<Work>> capture;
  bool capture_broken = false;
};

struct Graph : Object {
  std::vector<Work> work;
};

struct GraphExec : Object {
  std::vector<Work> work;
};

struct Event : Object {
  bool recorded = false;
  std::optional<double> reached_at;
};

struct Module : Object {
  std::string image;
  std::map<std::string, Kernel> kernels;
};

struct Memory : Object {
  Memory(std::size_t bytes, bool is_pinned);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override;
  std::size_t size;
  bool pinned;
  std::byte* data;
};

enum class Side { host, device };

class Machine {
 public:
  Control control;
  bool initialized = false;
  int sticky = 0;
  std::map<int, int> retained;  // References to each device's context.
  std::vector<int> cards;       // From FAKE_GPU_CARDS.

  int card(int device) const { return cards.empty() ? device : cards[device]; }
  // The folder stands for the host, so that tests which run at once do not wait for each other.
  std::string identity(int device) const;

  template <typename Kind>
  Kind& add(void** handle, std::unique_ptr<Kind> object = std::make_unique<Kind>()) {
    Kind& added = *object;
    *handle = &added;
    object->device = control.current_device;
    objects_[*handle] = std::move(object);
    ++control.live_objects;
    return added;
  }

  template <typename Kind>
  Kind& get(const void* handle) {
    const auto found = objects_.find(handle);
    auto* object = found == objects_.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
    if (object == nullptr) throw Refusal{kInvalidHandle, "not a live handle of this kind"};
    require(object->device == control.current_device, kInvalidHandle, "another device's handle");
    return *object;
  }

  template <typename Kind>
  void destroy(const void* handle) {
    get<Kind>(handle);
    remove(handle);
  }

  void check_device(int device) const;
  bool holds_objects_of(int device) const;
  void forbid_during_capture();

  void* allocate(std::size_t bytes, Side side);
  void free(void* address, Side side);
  void copy(void* to, Side to_side, const void* from, Side from_side, std::size_t bytes,
            void* stream);
  void fill(void* to, unsigned char value, std::size_t bytes, void* stream);

  void unload(void* module);
  void symbol(void** address, std::size_t* bytes, void* module, std::string_view name);
  void* function(void* module, const char* name);
  Kernel& kernel(void* function);
  void launch(void* function, Launch launch, void* stream);

  void enqueue(void* stream, Work work);
  void call_host(void* stream, std::function<void()> callback);
  void synchronize(void* stream);
  void record(void* event, void* stream);
  float elapsed_milliseconds(void* start, void* end);

  void begin_capture(void* stream);
  void end_capture(void* handle, void** graph);
  void instantiate(void** executable, void* graph);
  void launch_graph(void* executable, void* stream);

  // Does what every call does around its `body`, and gives the call's code.
  int call(const char* name, const std::function<void()>& body);

 private:
  void remove(const void* handle);
  Memory* containing(const void* address, std::size_t bytes, Side side);
  Module& module_of(const void* function);

  std::map<const void*, std::unique_ptr<Object>> objects_;
  double host_clock_ = 0;
  double device_clock_ = 0;
};

Machine& machine();
Control* control(bool restart);

}  // namespace fake_gpu
