#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

// A gate blocks a stream while the host queues work behind it. Without one, timing kernels that run
// faster than the host can queue them would measure the host.
namespace warpfold {

class Gate {
 public:
  void close() { set(false); }
  void open() { set(true); }

  // Called on another thread. It returns false on a timeout, which prevents a deadlock when the
  // host is itself waiting: a driver's queue is finite, and debuggers make launches synchronous.
  bool wait(std::chrono::milliseconds timeout = std::chrono::milliseconds(20)) {
    std::unique_lock lock(mutex_);
    return opened_.wait_for(lock, timeout, [&] { return open_; });
  }

 private:
  void set(bool open) {
    const std::scoped_lock lock(mutex_);
    open_ = open;
    opened_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable opened_;
  bool open_ = true;
};

}  // namespace warpfold
