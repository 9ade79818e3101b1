#include "lowering/scan/cross_thread_scan.hpp"

#include <algorithm>

#include "lowering/grid.hpp"

namespace warpfold::lowering {

CrossThreadScan::CrossThreadScan(const Context& c, const ScanGeometry& geometry)
    : c_(c), g_(geometry) {
  const ScanSchedule& s = geometry.schedule;
  const Expr thread = thread_in_block(c.b);
  thread_in_row = (geometry.across() ? thread / s.rows : thread % s.group).named("member");
  row_in_block = geometry.across() ? thread % s.rows : thread / s.group;
}

// Unless these are all of the row's threads, only the last of them gets the total.
void CrossThreadScan::scan_by_shuffles(Item& item, int threads) const {
  using Mode = ir::Shuffle::Mode;
  const ScanOperation& combine = *item.operation;
  const int stride = g_.thread_stride();
  const Expr place = thread_in_row % threads;
  const auto from_below = [&](int distance) {
    const Expr other =
        c_.b.shuffle(Mode::up, item.total, place.like(distance * stride), threads * stride);
    return select(place < distance, combine.identity(), other);
  };
  for (int distance = 1; distance < threads; distance *= 2)
    item.total = combine(from_below(distance), item.total);
  item.before = from_below(1);
  if (threads < g_.schedule.group) return;
  const Expr last = row_in_block % stride + (threads - 1) * stride;
  item.total = c_.b.shuffle(Mode::index, item.total, last, threads * stride);
}

// Each run of `threads` threads has been scanned. This joins `parts` such runs into one.
void CrossThreadScan::scan_parts(std::span<Item> items, int threads, int parts) {
  Builder& b = c_.b;
  const int rows = g_.schedule.rows;
  const int lanes = g_.row_lanes();
  const auto access = [&](std::size_t k, Expr part) {
    const DType type = items[k].operation->type;
    const auto [array, is_new] = arrays_.try_emplace({threads, k});
    if (is_new) array->second = b.add_shared(type, g_.schedule.group / threads * g_.block_rows());
    return ir::Access{.shared = true,
                      .array = array->second,
                      .offset = ((part * rows + row_in_block) * lanes).id,
                      .alignment = std::min(size_of(type) * lanes, kFullAlignment)};
  };
  const Expr own = thread_in_row / threads;
  for (std::size_t k = 0; k < items.size(); ++k) {
    ir::Access to = access(k, own);
    to.predicate = equal(thread_in_row % threads, threads - 1).id;
    b.store(items[k].total, to);
  }
  b.barrier();
  for (std::size_t k = 0; k < items.size(); ++k) {
    const ScanOperation& combine = *items[k].operation;
    Expr before = combine.identity(lanes);
    Expr total;
    for (int part = 0; part < parts; ++part) {
      if (total) before = select(equal(own % parts, part), total, before);
      total = combine(total, b.load({combine.type, lanes}, access(k, own / parts * parts + part)));
    }
    items[k] = {&combine, total, combine(before, items[k].before)};
  }
}

void CrossThreadScan::scan(std::span<Item> items) {
  const int group = g_.schedule.group;
  int threads = g_.shuffling_threads();
  for (Item& item : items) {
    if (threads > 1) scan_by_shuffles(item, threads);
  }
  int rounds = 0;
  for (; threads < group; threads *= ScanGeometry::kRadix, ++rounds)
    scan_parts(items, threads, std::min(group / threads, ScanGeometry::kRadix));
  // The next call writes the same arrays. With several rounds, another one's barrier lies between.
  if (rounds == 1) c_.b.barrier();
}

}  // namespace warpfold::lowering
