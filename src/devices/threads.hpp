#pragma once

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>
#include <tbb/partitioner.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

// Parallel loops and copies on the host's threads, through TBB.
namespace warpfold {

// Calls work(first, end) on contiguous ranges that together cover [0, count), across the threads.
template <typename Work>
void for_ranges(std::int64_t count, const Work& work) {
  if (count <= 1) {
    if (count == 1) work(0, 1);
    return;
  }
  using Range = tbb::blocked_range<std::int64_t>;
  // Without isolation, the waiting thread could steal one of the caller's long tasks in the middle
  // of a measurement.
  tbb::this_task_arena::isolate([&] {
    tbb::parallel_for(
        Range(0, count), [&](const Range& range) { work(range.begin(), range.end()); },
        tbb::static_partitioner());
  });
}

// Wraps `work` for dynamic load balancing under a static scheduler such as for_ranges. Each thread
// takes small chunks from a shared counter until none is left. The range that it was assigned only
// sets the chunk size.
template <typename Work>
class OnDemand {
 public:
  OnDemand(std::int64_t count, const Work& work) : count_(count), work_(work) {}

  void operator()(std::int64_t first, std::int64_t end) const {
    constexpr std::int64_t kPieces = 16;
    const std::int64_t piece = (end - first) / kPieces + 1;
    while ((first = next_.fetch_add(piece, std::memory_order_relaxed)) < count_)
      work_(first, std::min(first + piece, count_));
  }

 private:
  std::int64_t count_;
  const Work& work_;
  mutable std::atomic<std::int64_t> next_ = 0;
};

// Parallel memcpy and memset, since one core cannot saturate the memory bus.
void parallel_copy(std::byte* to, const std::byte* from, std::size_t size);
void parallel_fill(std::byte* to, std::byte value, std::size_t size);

// As parallel_copy, with non-temporal stores, which memcpy uses only above its own threshold.
void parallel_stream(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace warpfold
