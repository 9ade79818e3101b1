#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

// Makes the runtime safe across fork(). A program may fork while its other threads are inside the
// runtime. The child has none of those threads, so it must never wait for one.
namespace warpfold {

// Held while a bundle is opened or closed, and while a plan is made. A fork waits for it, so the
// child sees no half-finished state, here or in SQLite. It is recursive because a driver may fork
// while it initialises.
std::recursive_mutex& loading_mutex();

// How many forks lie between this process and the one that loaded the runtime.
std::uint32_t fork_depth();

// A spin lock that is unlocked in a forked child, even if a thread of the parent held it. A fork
// does not wait for it, so the data that it guards must be consistent at every instant, unless
// loading_mutex is held too.
class ForkSafeLock {
 public:
  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<std::uint32_t> holder_ = 0;  // 0 if free, else 1 + the holder's fork depth.
};

// A warpfold_parallel_for that uses TBB. TBB's threads do not survive a fork, so if the parent has
// used them, a child runs the work on the calling thread.
void default_parallel_for(void* pool, std::int64_t count,
                          void (*body)(void* work, std::int64_t first, std::int64_t end),
                          void* work);

}  // namespace warpfold
