#include "emulator/shadow.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace warpfold::emulator {

Shadow::Page& Shadow::page_at(std::int64_t number, int shift) {
  if (number != last_number_) {
    last_number_ = number;
    last_page_ = &pages_[number];
  }
  Page& page = *last_page_;
  if (page.cells.empty()) {
    page = {shift, std::vector<Cell>(1 << (kPageShift - shift))};
  } else if (shift < page.shift) {
    std::vector<Cell> finer(1 << (kPageShift - shift));
    for (std::size_t i = 0; i < finer.size(); ++i) finer[i] = page.cells[i >> (page.shift - shift)];
    page = {shift, std::move(finer)};
  }
  return page;
}

void Shadow::read(const Scheduler& scheduler, Cell& cell, Moment now, Finding& finding) const {
  if (cell.writer.time == 0) {
    finding.unwritten = true;
  } else if (now.is_invariant || !scheduler.happened_before(cell.writer, space_)) {
    // An invariant load may come from a cache that misses even this thread's own write.
    finding.conflict = cell.writer;
    finding.conflict_is_write = true;
  }

  note_reader(scheduler, cell.readers, now);
}

void Shadow::note_reader(const Scheduler& scheduler, std::array<Moment, 2>& readers,
                         Moment now) const {
  for (Moment& reader : readers) {
    if (reader.time == 0 || scheduler.happened_before(reader, space_)) {
      now.is_invariant |= reader.is_invariant;
      reader = now;
      return;
    }
  }
  // Three readers that are not ordered. Keep two of different blocks where there are any, since a
  // block's barrier orders only one of those.
  const auto& [first, second] = readers;
  if (!scheduler.in_this_cluster(first)) return;
  const bool second_is_foreign = scheduler.rank_of(second) != scheduler.rank();
  const bool drop_first = second_is_foreign && scheduler.rank_of(first) == scheduler.rank();
  Moment& dropped = readers[drop_first ? 0 : 1];
  if (!dropped.is_invariant) dropped = now;
}

void Shadow::check_write(const Scheduler& scheduler, const Cell& cell, Finding& finding) const {
  for (const Moment reader : cell.readers) {
    if (reader.time != 0 && !scheduler.happened_before(reader, space_)) {
      finding.conflict = reader;
      finding.conflict_is_write = false;
    }
  }
  if (cell.writer.time != 0 && !scheduler.happened_before(cell.writer, space_)) {
    finding.conflict = cell.writer;
    finding.conflict_is_write = true;
  }
}

void Shadow::check_atomics(const Scheduler& scheduler, Action action, std::int64_t offset,
                           std::int64_t size, Finding& finding) {
  for (std::int64_t at = offset; at < offset + size; ++at) {
    if (action != Action::atomic && !atomics_.contains(at)) continue;
    std::array<Moment, 2>& earlier = atomics_[at];
    if (space_ == Space::shared && !scheduler.in_this_cluster(earlier[0])) earlier = {};
    if (action == Action::atomic) {
      note_reader(scheduler, earlier, scheduler.now());
      continue;
    }
    for (const Moment each : earlier) {
      if (each.time == 0) continue;
      finding.unwritten = false;
      if (!scheduler.happened_before(each, space_)) finding = {each, true};
    }
  }
}

Finding Shadow::record(const Scheduler& scheduler, Action action, std::int64_t offset,
                       std::int64_t size, int mbarrier) {
  Moment now = scheduler.now();
  now.mbarrier = mbarrier;
  now.is_invariant = action == Action::invariant_read;
  const int shift =
      std::min(kCoarsestShift, std::countr_zero(static_cast<std::uint64_t>(offset | size)));

  Finding finding;
  for (std::int64_t at = offset; at < offset + size;) {
    Page& page = page_at(at >> kPageShift, shift);
    Cell& cell = page.cells[(at & ((1 << kPageShift) - 1)) >> page.shift];
    if (space_ == Space::shared) {
      if (!scheduler.in_this_cluster(cell.writer)) cell.writer = {};
      if (!scheduler.in_this_cluster(cell.readers[0])) cell.readers = {};
    }
    if (action == Action::write) {
      check_write(scheduler, cell, finding);
      cell.writer = now;
    } else if (action == Action::atomic) {
      check_write(scheduler, cell, finding);
      finding.unwritten |= cell.writer.time == 0;
    } else {
      read(scheduler, cell, now, finding);
    }
    at += 1 << page.shift;
  }
  if (action == Action::atomic || !atomics_.empty())
    check_atomics(scheduler, action, offset, size, finding);
  return finding;
}

}  // namespace warpfold::emulator
