#include "base/threads.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <memory>
#include <mutex>

namespace warpfold {
namespace {

// TBB reads its limits without a lock while it sets up an arena.
std::mutex limits_mutex;

// Raises TBB's thread limit while it lives. TBB obeys the lowest of the limits that are set, so all
// callers share one, which is the sum of their requests.
class ThreadReservation {
 public:
  explicit ThreadReservation(int threads) : threads_(threads) { change(threads_); }
  ThreadReservation(const ThreadReservation&) = delete;
  ThreadReservation& operator=(const ThreadReservation&) = delete;
  ~ThreadReservation() { change(-threads_); }

 private:
  static void change(int by) {
    static int total = 0;
    static std::unique_ptr<tbb::global_control> limit;
    const std::scoped_lock lock(limits_mutex);
    total += by;
    limit = total == 0 ? nullptr
                       : std::make_unique<tbb::global_control>(
                             tbb::global_control::max_allowed_parallelism,
                             std::max(total, tbb::info::default_concurrency()));
  }

  const int threads_;
};

}  // namespace

int default_jobs() {
  constexpr int kMost = 32;  // More compilers than this only wait for the one device.
  return std::min(tbb::info::default_concurrency(), kMost);
}

void with_threads(int count, const std::function<void()>& work) {
  const ThreadReservation reservation(count);
  tbb::task_arena arena(count);
  std::unique_lock lock(limits_mutex);
  arena.initialize();
  lock.unlock();
  arena.execute(work);
}

}  // namespace warpfold
