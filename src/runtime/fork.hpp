#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

// A program may fork while its other threads are in the runtime. The child has none of them, so it
// must never wait for one.
namespace warpfold {

// Held to open or close a bundle and to make a plan. A fork waits for it, so the child finds
// nothing half done, here or in SQLite. It is recursive since a driver may fork while it starts.
std::recursive_mutex& loading_mutex();

// How many forks lie between this process and the one that loaded the runtime.
std::uint32_t fork_depth();

// A spin lock that is free in a child, whoever held it in the parent. What it guards must be whole
// at every instant, unless loading_mutex is held too.
class ForkSafeLock {
 public:
  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<std::uint32_t> holder_ = 0;  // One more than the fork depth of its process.
};

// A warpfold_parallel_for on TBB's threads. Those do not survive a fork, so in the child of a
// process that has used them it runs on the calling thread.
void default_parallel_for(void* pool, std::int64_t count,
                          void (*body)(void* work, std::int64_t first, std::int64_t end),
                          void* work);

}  // namespace warpfold
