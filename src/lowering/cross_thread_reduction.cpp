#include "lowering/cross_thread_reduction.hpp"

#include <algorithm>
#include <utility>

#include "lowering/grid.hpp"

namespace warpfold::lowering {

using ir::Barrier;
using ir::Mbarrier;

// Each reduction has arrays of its own, so that two in a row need no barrier between them.
class CrossThreadReduction::SharedPartials {
 public:
  SharedPartials(const CrossThreadReduction& owner, const Partials& shape, int places)
      : b_(owner.c_.b), shape_(shape) {
    map_values(shape, [&](Expr value, int) {
      const int lanes = lanes_.emplace_back(std::max(owner.groups_.lanes, value.lanes()));
      arrays_.push_back(b_.add_shared(stored_type(value), std::int64_t{places} * lanes));
      bytes_ += places * lanes * size_of(stored_type(value));
      return value;
    });
  }

  int bytes() const { return bytes_; }

  // With a `rank`, the store goes to that block of the cluster, as ir::Access describes.
  void write(const Partials& partials, Expr place, Expr predicate, Expr rank = {},
             int mbarrier = 0) const {
    map_values(partials, [&](Expr value, int number) {
      ir::Access to = access(value, number, place);
      to.predicate = predicate.id;
      to.rank = rank.id;
      to.mbarrier = mbarrier;
      b_.store(b_.broadcast(b_.cast(value, stored_type(value)), lanes_[number]), to);
      return value;
    });
  }

  Partials read(Expr place) const {
    return map_values(shape_, [&](Expr value, int number) {
      return b_.cast(b_.load({stored_type(value), lanes_[number]}, access(value, number, place)),
                     value.type().element);
    });
  }

  // Reads and merges `count` entries, `step` apart, from `first` on.
  Partials gather(Expr first, int count, int step) const {
    std::vector<Partials> all;
    for (int k = 0; k < count; ++k) all.push_back(read(first + k * step));
    return fold_pairwise(all, merge);
  }

 private:
  // A store to another block moves whole words.
  static DType stored_type(Expr value) {
    return value.type().element == DType::boolean ? DType::i32 : value.type().element;
  }

  ir::Access access(Expr value, int number, Expr place) const {
    return {.shared = true,
            .array = arrays_[number],
            .offset = (place * lanes_[number]).id,
            .alignment = size_of(stored_type(value)) * lanes_[number]};
  }

  Builder& b_;
  Partials shape_;
  std::vector<int> lanes_;
  int bytes_ = 0;
  std::vector<int> arrays_;
};

CrossThreadReduction::CrossThreadReduction(const Context& c, const ThreadGroups& groups)
    : c_(c), groups_(groups) {
  thread = thread_in_block(c.b);
  thread_in_row =
      (groups.rows_fastest ? thread / groups.rows : thread % groups.group).named("member");
  row_in_block = groups.rows_fastest ? thread % groups.rows : thread / groups.group;
  if (groups.cluster > 1) start_cluster();
}

void CrossThreadReduction::start_cluster() {
  Builder& b = c_.b;
  for (int join = 0; join < groups_.cluster_joins; ++join)
    mbarriers_.push_back(b.add_shared(DType::i64, 1));
  b.when(equal(thread, 0), [&] {
    for (const int mbarrier : mbarriers_)
      b.mbarrier(Mbarrier::Kind::init, mbarrier, thread.like(1));
  });
  b.barrier(Barrier::Kind::cluster_start);
  parity_ = thread.like(0);
}

// The difference in thread index between neighbouring threads of a row.
int CrossThreadReduction::thread_stride() const { return groups_.rows_fastest ? groups_.rows : 1; }

int CrossThreadReduction::row_threads_in_warp() const {
  return std::clamp(c_.target.warp / thread_stride(), 1, groups_.group);
}

Partials CrossThreadReduction::butterfly(Partials partials, int threads) {
  for (int distance = threads / 2; distance > 0; distance /= 2) {
    const Expr lane = thread.like(distance * thread_stride());
    partials = merge(partials, map_values(partials, [&](Expr value, int) {
                       return c_.b.shuffle(ir::Shuffle::Mode::butterfly, value, lane,
                                           threads * thread_stride());
                     }));
  }
  return partials;
}

// Merges a row's `count` entries in shared memory. Each warp does so for itself, which saves a
// second barrier. There may be more entries than it has lanes.
Partials CrossThreadReduction::merge_shared(const SharedPartials& shared, int count) {
  const int rows = groups_.rows;
  const int readers = groups_.shuffles ? std::min(count, row_threads_in_warp()) : 1;
  return butterfly(
      shared.gather(thread_in_row % readers * rows + row_in_block, count / readers, readers * rows),
      readers);
}

Partials CrossThreadReduction::reduce_by_shuffles(Partials partials) {
  const int in_warp = row_threads_in_warp();
  const int warps = groups_.group / in_warp;
  partials = butterfly(std::move(partials), in_warp);
  if (warps == 1) return partials;

  const int rows = groups_.rows;
  const SharedPartials shared(*this, partials, warps * rows);
  used_shared_ = true;
  shared.write(partials, thread_in_row / in_warp * rows + row_in_block,
               equal(thread_in_row % in_warp, 0));
  c_.b.barrier();
  return merge_shared(shared, warps);
}

Partials CrossThreadReduction::reduce_by_tree(const Partials& partials) {
  Builder& b = c_.b;
  const SharedPartials shared(*this, partials, groups_.group * groups_.rows);
  used_shared_ = true;
  shared.write(partials, thread, b.truth(true));
  b.barrier();
  for (int half = groups_.group / 2; half > 0; half /= 2) {
    b.when(thread_in_row < half, [&] {
      shared.write(shared.gather(thread, 2, half * thread_stride()), thread, b.truth(true));
    });
    b.barrier();
  }
  return shared.read(thread - thread_in_row * thread_stride());
}

Partials CrossThreadReduction::reduce_block(Partials partials) {
  if (groups_.group == 1) return partials;
  return !groups_.shuffles ? reduce_by_tree(partials) : reduce_by_shuffles(std::move(partials));
}

void CrossThreadReduction::await_cluster() {
  if (groups_.cluster > 1 && !std::exchange(cluster_started_, true))
    c_.b.barrier(Barrier::Kind::cluster_wait);
}

// Partial results are stored into every block of the cluster, where an mbarrier counts their bytes.
// A cluster barrier would instead cost a GPU-wide fence and the first-level cache's contents. Each
// block waits for all that is sent to it, so none exits while another still writes to it.
Partials CrossThreadReduction::reduce_cluster(Partials partials, Expr rank) {
  Builder& b = c_.b;
  const int splits = groups_.cluster;
  const int rows = groups_.rows;
  const int parts = groups_.cluster_parts;
  const int holders = groups_.group / parts;  // The threads that hold each part.
  partials =
      parts > 1 ? butterfly(std::move(partials), holders) : reduce_block(std::move(partials));

  const SharedPartials shared(*this, partials, splits * parts * rows);
  const int mbarrier = mbarriers_.back();
  mbarriers_.pop_back();
  await_cluster();
  b.when(equal(thread, 0),
         [&] { b.mbarrier(Mbarrier::Kind::expect, mbarrier, thread.like(shared.bytes())); });
  const Expr part = b.cast(rank, DType::i32) * parts + thread_in_row / holders;
  shared.write(partials, part * rows + row_in_block, thread_in_row % holders < splits,
               thread_in_row % splits, mbarrier);
  b.mbarrier(Mbarrier::Kind::wait, mbarrier, parity_);
  return merge_shared(shared, splits * parts);
}

Partials CrossThreadReduction::all_reduce(Partials partials, Expr rank) {
  if (partials.empty()) return partials;
  return groups_.cluster > 1 ? reduce_cluster(std::move(partials), rank)
                             : reduce_block(std::move(partials));
}

void CrossThreadReduction::begin_round(Expr number) { parity_ = c_.b.cast(number & 1, DType::i32); }

void CrossThreadReduction::end_round(Expr more_follow) {
  if (groups_.cluster > 1) {
    c_.b.when(more_follow, [&] {
      c_.b.barrier(Barrier::Kind::cluster_arrive);
      c_.b.barrier(Barrier::Kind::cluster_wait);
    });
  } else if (used_shared_) {
    c_.b.barrier();
  }
}

}  // namespace warpfold::lowering
