#include "lowering/team.hpp"

#include <algorithm>
#include <utility>

namespace warpfold::lowering {

using ir::Barrier;

// Each join has its own, so that two in a row need no barrier between them.
class Team::Board {
 public:
  Board(const Context& c, const Partials& shape, int places)
      : b_(c.b), shape_(shape), lanes_(c.geometry.row_lanes()) {
    map_values(shape, [&](Expr value, int) {
      arrays_.push_back(b_.add_shared(value.type().element, std::int64_t{places} * lanes_));
      return value;
    });
  }

  void write(const Partials& partials, Expr place, Expr predicate, Expr rank = {}) const {
    map_values(partials, [&](Expr value, int number) {
      ir::Access to = access(value, number, place);
      to.predicate = predicate.id;
      to.rank = rank.id;
      b_.store(b_.broadcast(value, lanes_), to);
      return value;
    });
  }

  Partials read(Expr place) const {
    return map_values(shape_, [&](Expr value, int number) {
      return b_.load({value.type().element, lanes_}, access(value, number, place));
    });
  }

  // Joins so many places, from `first` on.
  Partials gather(Expr first, int count, int step) const {
    std::vector<Partials> all;
    for (int k = 0; k < count; ++k) all.push_back(read(first + k * step));
    return fold_pairwise(all, merge);
  }

 private:
  ir::Access access(Expr value, int number, Expr place) const {
    return {.shared = true,
            .array = arrays_[number],
            .offset = (place * lanes_).id,
            .alignment = size_of(value.type().element) * lanes_};
  }

  Builder& b_;
  Partials shape_;
  int lanes_;
  std::vector<int> arrays_;
};

Team::Team(const Context& c) : c_(c) {
  const Schedule& schedule = c.schedule;
  const int threads = c.geometry.threads();
  thread = threads == 1 ? c.b.integer(DType::i32, 0)
                        : c.b.assume(c.b.special(ir::Op::thread_id, DType::i32), {0, threads - 1});
  const bool rows_fastest = c.geometry.rows_fastest();
  member = (rows_fastest ? thread / schedule.rows : thread % schedule.group).named("member");
  slot = rows_fastest ? thread % schedule.rows : thread / schedule.group;
  if (schedule.reduce == Reduce::cluster) c.b.barrier(Barrier::Kind::cluster_start);
}

// From one of a row's threads to the next.
int Team::member_step() const { return c_.geometry.rows_fastest() ? c_.schedule.rows : 1; }

Partials Team::butterfly(Partials partials, int members) {
  for (int distance = members / 2; distance > 0; distance /= 2) {
    const Expr lane = thread.like(distance * member_step());
    partials = merge(partials, map_values(partials, [&](Expr value, int) {
                       return c_.b.shuffle(ir::Shuffle::Mode::butterfly, value, lane,
                                           members * member_step());
                     }));
  }
  return partials;
}

Partials Team::join_by_shuffles(Partials partials) {
  const int in_warp = c_.geometry.members_in_warp();
  const int warps = c_.schedule.group / in_warp;
  partials = butterfly(std::move(partials), in_warp);
  if (warps == 1) return partials;

  const int rows = c_.schedule.rows;
  const Board board(c_, partials, warps * rows);
  used_board_ = true;
  board.write(partials, member / in_warp * rows + slot, equal(member % in_warp, 0));
  c_.b.barrier();
  // Each warp joins the warps' partials for itself, which saves a second barrier. There may be more
  // of them than it has lanes.
  const int readers = std::min(warps, in_warp);
  return butterfly(board.gather(member % readers * rows + slot, warps / readers, readers * rows),
                   readers);
}

Partials Team::join_by_tree(const Partials& partials) {
  Builder& b = c_.b;
  const Board board(c_, partials, c_.geometry.threads());
  used_board_ = true;
  board.write(partials, thread, b.truth(true));
  b.barrier();
  for (int half = c_.schedule.group / 2; half > 0; half /= 2) {
    b.when(member < half, [&] {
      board.write(board.gather(thread, 2, half * member_step()), thread, b.truth(true));
    });
    b.barrier();
  }
  return board.read(thread - member * member_step());
}

Partials Team::join_block(Partials partials) {
  if (c_.schedule.group == 1 || partials.empty()) return partials;
  return c_.schedule.combine == Combine::tree ? join_by_tree(partials)
                                              : join_by_shuffles(std::move(partials));
}

void Team::await_cluster() {
  if (c_.schedule.reduce == Reduce::cluster && !std::exchange(cluster_started_, true))
    c_.b.barrier(Barrier::Kind::cluster_wait);
}

// Each block writes its partial to every block. Reading from the others instead would need one more
// barrier, to keep them from ending too soon.
Partials Team::join_cluster(const Partials& partials, Expr rank) {
  if (partials.empty()) return partials;
  const int splits = c_.schedule.splits;
  const int rows = c_.schedule.rows;
  const Board board(c_, partials, splits * rows);
  await_cluster();
  board.write(partials, c_.b.cast(rank, DType::i32) * rows + slot, member < splits,
              member % splits);
  c_.b.barrier(Barrier::Kind::cluster_arrive);
  c_.b.barrier(Barrier::Kind::cluster_wait);
  return board.gather(slot, splits, rows);
}

void Team::end_round() {
  if (c_.schedule.reduce == Reduce::cluster) {
    c_.b.barrier(Barrier::Kind::cluster_arrive);
    c_.b.barrier(Barrier::Kind::cluster_wait);
  } else if (used_board_) {
    c_.b.barrier();
  }
}

}  // namespace warpfold::lowering
