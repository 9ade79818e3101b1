#pragma once

#include <tbb/blocked_range.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/partitioner.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <array>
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

// Wraps `work` for work stealing under a static scheduler such as for_ranges, which must be given
// `pieces()` as its count. A thread goes through its own pieces in order, so that it reads one run
// of memory, and the same one in each launch. It then takes what is left of the others' from the
// far end.
template <typename Work>
class OnDemand {
 public:
  OnDemand(std::int64_t count, const Work& work) : count_(count), work_(work) {}

  std::int64_t pieces() const { return pieces_; }

  void operator()(std::int64_t first, std::int64_t end) const {
    for (std::int64_t piece = first; piece < end; ++piece) take(piece);
    for (std::int64_t back = 1; back <= pieces_ - (end - first); ++back)
      take((first + pieces_ - back) % pieces_);
  }

 private:
  static constexpr std::int64_t kPiecesPerThread = 24;
  static constexpr std::int64_t kMostPieces = 1024;

  void take(std::int64_t piece) const {
    std::atomic<bool>& taken = taken_[piece];
    if (!taken.load(std::memory_order_relaxed) && !taken.exchange(true, std::memory_order_relaxed))
      work_(piece * count_ / pieces_, (piece + 1) * count_ / pieces_);
  }

  std::int64_t count_;
  const Work& work_;
  std::int64_t pieces_ =
      std::min({count_, kPiecesPerThread * tbb::info::default_concurrency(), kMostPieces});
  mutable std::array<std::atomic<bool>, kMostPieces> taken_{};
};

// Parallel memcpy and memset, since one core cannot saturate the memory bus.
void parallel_copy(std::byte* to, const std::byte* from, std::size_t size);
void parallel_fill(std::byte* to, std::byte value, std::size_t size);

// As parallel_copy, with non-temporal stores, which memcpy uses only above its own threshold.
void parallel_stream(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace warpfold
