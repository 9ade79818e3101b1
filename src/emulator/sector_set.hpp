#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

// A hash set for counting the distinct memory sectors that a warp touches.
namespace warpfold::emulator {

// Holds well-mixed 64-bit hashes. It is on the path of every global access, so it uses open
// addressing, and is cleared in constant time by a change of `turn` (see Scheduler::turn).
class SectorSet {
 public:
  // True if the hash is new in this turn. Turns start at 1 and never decrease.
  bool insert(std::uint64_t turn, std::uint64_t hash) {
    if (turn != turn_) {
      turn_ = turn;
      count_ = 0;
    }
    Slot& slot = find(hash);
    if (slot.turn == turn_) return false;
    slot = {turn_, hash};
    if (++count_ * 2 > slots_.size()) grow();
    return true;
  }

 private:
  struct Slot {
    std::uint64_t turn = 0;
    std::uint64_t hash = 0;
  };

  Slot& find(std::uint64_t hash) {
    for (std::uint64_t i = hash;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.turn != turn_ || slot.hash == hash) return slot;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.turn == turn_) find(slot.hash) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  std::uint64_t turn_ = 0;
  std::size_t count_ = 0;
};

}  // namespace warpfold::emulator
