#pragma once

#include <cstdint>

// Tagged pointers. An emulated kernel's pointers are not host addresses: the top bits name the
// array that a pointer was derived from, so an access that leaves its array is caught even if it
// would land in another.
namespace warpfold::emulator {

enum class Space { none, global, shared, local };

// The fields of a tagged pointer.
struct Address {
  static constexpr int kOffsetBits = 42;
  static constexpr int kArrayBits = 14;
  static constexpr int kPeerBits = 6;
  static constexpr int kMaxArrays = 1 << kArrayBits;
  static constexpr int kMaxPeer = (1 << kPeerBits) - 1;

  Space space = Space::none;
  int array = 0;
  std::int64_t offset = 0;
  int peer = 0;  // 0 for the block's own shared memory, else 1 + the owner's rank in the cluster.

  constexpr std::uint64_t bits() const {
    const std::uint64_t tag =
        (static_cast<std::uint64_t>(space) << kPeerBits | peer) << kArrayBits | array;
    return (tag << kOffsetBits) + offset;
  }

  static constexpr Address from(std::uint64_t bits) {
    // Rounding to the nearest tag lets offsets be negative.
    const std::uint64_t tag = (bits + (std::uint64_t{1} << (kOffsetBits - 1))) >> kOffsetBits;
    return {static_cast<Space>(tag >> (kArrayBits + kPeerBits)), static_cast<int>(tag % kMaxArrays),
            static_cast<std::int64_t>(bits - (tag << kOffsetBits)),
            static_cast<int>(tag >> kArrayBits & kMaxPeer)};
  }
};

}  // namespace warpfold::emulator
