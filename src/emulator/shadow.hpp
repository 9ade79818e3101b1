#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "emulator/scheduler.hpp"

namespace warpfold::emulator {

enum class Action { read, invariant_read, write };

// What the earlier accesses to some bytes say of a new one.
struct Finding {
  std::optional<Moment> rival;  // An access that no barrier orders against it.
  bool rival_wrote = false;
  bool unwritten = false;
};

// The history of one array, in enough detail to find a race whichever side of it ran first. It is
// sparse, and each page is kept no finer than the accesses to it.
class Shadow {
 public:
  // Shared memory forgets what earlier clusters did.
  explicit Shadow(Space space) : space_(space) {}

  // `mbarrier` is as in Moment.
  Finding record(const Scheduler& scheduler, Action action, std::int64_t offset, std::int64_t size,
                 int mbarrier);

 private:
  static constexpr int kPageShift = 10;
  static constexpr int kCoarsestShift = 5;

  // Two readers that are not ordered are enough: a later writer cannot be both of them.
  struct Cell {
    Moment writer;
    std::array<Moment, 2> readers;
  };

  struct Page {
    int shift = 0;  // A cell covers 1 << shift bytes.
    std::vector<Cell> cells;
  };

  Page& page_at(std::int64_t number, int shift);
  void read(const Scheduler& scheduler, Cell& cell, Moment now, Finding& finding) const;
  void write(const Scheduler& scheduler, Cell& cell, Moment now, Finding& finding) const;

  Space space_;
  std::unordered_map<std::int64_t, Page> pages_;
  std::int64_t last_number_ = -1;
  Page* last_page_ = nullptr;
};

}  // namespace warpfold::emulator
