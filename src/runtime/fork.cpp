#include "runtime/fork.hpp"

#include <pthread.h>

#include <memory>
#include <thread>

#include "devices/threads.hpp"

namespace warpfold {
namespace {

std::recursive_mutex loading;
std::uint32_t depth = 0;
std::atomic<bool> threads_started = false;
bool threads_lost = false;

void in_child() {
  std::construct_at(&loading);  // Its owner has another thread id here, so it cannot be unlocked.
  ++depth;
  threads_lost = threads_started;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { loading.lock(); }, [] { loading.unlock(); }, in_child);
}

}  // namespace

std::recursive_mutex& loading_mutex() { return loading; }

std::uint32_t fork_depth() { return depth; }

void ForkSafeLock::lock() {
  while (holder_.exchange(depth + 1, std::memory_order_acquire) == depth + 1) {
    std::this_thread::yield();
  }
}

void default_parallel_for(void* /*pool*/, std::int64_t count,
                          void (*body)(void*, std::int64_t, std::int64_t), void* work) {
  if (threads_lost) return body(work, 0, count);
  if (!threads_started) threads_started = true;
  for_ranges(count, [&](std::int64_t first, std::int64_t end) { body(work, first, end); });
}

}  // namespace warpfold
