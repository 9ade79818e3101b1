#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "emulator/scheduler.hpp"

// Shadow memory for detecting races: it records who last wrote and read each byte of an array.
namespace warpfold::emulator {

enum class Action { read, invariant_read, write, atomic };

// The result of checking a new access against the earlier ones to the same bytes.
struct Finding {
  std::optional<Moment> conflict;  // An earlier access that races with it.
  bool conflict_is_write = false;
  bool unwritten = false;
};

// The access history of one array, with enough detail to find a race whichever side of it ran
// first. Pages are allocated on demand, and a page's cells are only as fine as its accesses need.
class Shadow {
 public:
  // For Space::shared, the accesses of earlier clusters are ignored.
  explicit Shadow(Space space) : space_(space) {}

  // `mbarrier` is as in Moment.
  Finding record(const Scheduler& scheduler, Action action, std::int64_t offset, std::int64_t size,
                 int mbarrier);

 private:
  static constexpr int kPageShift = 10;
  static constexpr int kCoarsestShift = 5;

  // Keeping two unordered readers is enough, since a later writer cannot be both of them.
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
  void check_write(const Scheduler& scheduler, const Cell& cell, Finding& finding) const;

  void note_reader(const Scheduler& scheduler, std::array<Moment, 2>& readers, Moment now) const;
  // Atomics race with plain accesses, but not with each other.
  void check_atomics(const Scheduler& scheduler, Action action, std::int64_t offset,
                     std::int64_t size, Finding& finding);

  Space space_;
  std::unordered_map<std::int64_t, std::array<Moment, 2>> atomics_;  // By byte, as `readers`.
  std::unordered_map<std::int64_t, Page> pages_;
  std::int64_t last_number_ = -1;
  Page* last_page_ = nullptr;
};

}  // namespace warpfold::emulator
