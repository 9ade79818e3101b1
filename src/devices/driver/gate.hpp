#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace warpfold {

// Holds a stream back while the host queues work behind it. A device that runs short kernels
// faster than the host can queue them would otherwise time the host.
class Gate {
 public:
  void close() { set(false); }
  void open() { set(true); }

  // Runs on another thread. It gives up in time, and returns false, because the host may itself be
  // waiting: a driver's queue is finite, and debuggers make launches synchronous.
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
