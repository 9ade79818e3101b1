#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "devices/opencl/driver.hpp"

// The command queue through which an OpenCL device runs and times everything.
namespace warpfold::opencl {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

template <typename Handle, typename Release>
Owned<Handle> own(Handle handle, const Release& release) {
  return {handle, [&release](Handle owned) { release.unchecked(owned); }};
}

// A device's context and its one in-order queue.
class CommandQueue {
 public:
  // Queues some commands, and gives each one's event to `track`.
  using Enqueue = std::function<void()>;

  explicit CommandQueue(int ordinal);

  Context context() const { return context_.get(); }
  Queue handle() const { return queue_.get(); }
  void track(Event event) { events_.push_back(own(event, driver.release_event)); }

  void finish(const Enqueue& enqueue);

  // As Module::time. A pass lasts from the start of its first command to the end of its last. All
  // are queued before the first starts, so the host's launch overhead is not measured.
  std::vector<double> time(int samples, const Enqueue& enqueue_pass);
  double time_once(const Enqueue& enqueue_pass);  // With no warm-up.

  const Driver driver;
  const DeviceId device;

 private:
  void wait() const;
  double elapsed_us() const;  // Of the latest `finish`.

  // Blocks the queue during `enqueue`. Returns false if the gate timed out.
  bool enqueue_behind_gate(const Enqueue& enqueue);

  Owned<Context> context_;
  Owned<Queue> queue_;
  std::vector<Owned<Event>> events_;  // Of the latest `finish`.
};

}  // namespace warpfold::opencl
