#include "devices/threads.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace warpfold {
namespace {

// A smaller piece would be done before another thread could start on it.
constexpr std::size_t kPieceBytes = std::size_t{64} << 10;
constexpr std::size_t kLeastOnDemand = std::size_t{2} << 20;

template <typename Work>
void for_pieces(std::size_t size, const Work& work) {
  const auto pieces = static_cast<std::int64_t>((size + kPieceBytes - 1) / kPieceBytes);
  const auto copy = [&](std::int64_t first, std::int64_t end) {
    const std::size_t offset = static_cast<std::size_t>(first) * kPieceBytes;
    work(offset, std::min(size, static_cast<std::size_t>(end) * kPieceBytes) - offset);
  };
  // The copy is the baseline for kernels, so it is shared among threads as they are.
  if (size < kLeastOnDemand) return for_ranges(pieces, copy);
  const OnDemand stealing(pieces, copy);
  for_ranges(stealing.pieces(), stealing);
}

}  // namespace

void parallel_copy(std::byte* to, const std::byte* from, std::size_t size) {
  for_pieces(size, [&](std::size_t offset, std::size_t count) {
    std::memcpy(to + offset, from + offset, count);
  });
}

void parallel_stream(std::byte* to, const std::byte* from, std::size_t size) {
  using Line = char __attribute__((vector_size(64)));
  for_pieces(size, [&](std::size_t offset, std::size_t count) {
    const std::size_t end = offset + count;
    const std::size_t head =
        std::min(count, -reinterpret_cast<std::uintptr_t>(to + offset) % sizeof(Line));
    std::memcpy(to + offset, from + offset, head);
    for (offset += head; offset + sizeof(Line) <= end; offset += sizeof(Line)) {
      Line line;
      std::memcpy(&line, from + offset, sizeof line);
      __builtin_nontemporal_store(line, reinterpret_cast<Line*>(to + offset));
    }
    std::memcpy(to + offset, from + offset, end - offset);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  });
}

void parallel_fill(std::byte* to, std::byte value, std::size_t size) {
  for_pieces(size, [&](std::size_t offset, std::size_t count) {
    std::memset(to + offset, static_cast<int>(value), count);
  });
}

}  // namespace warpfold
