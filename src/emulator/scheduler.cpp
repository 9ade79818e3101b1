#include "emulator/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/numbers.hpp"

namespace warpfold::emulator {
namespace {

Lanes bit(int lane) { return Lanes{1} << lane; }

template <typename Visit>
void for_each_lane(Lanes lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

}  // namespace

Scheduler::Scheduler(Grid grid, std::size_t frame_bytes, std::function<void()> kernel)
    : grid_(std::move(grid)),
      warps_per_block_(static_cast<int>(ceil_div(grid_.threads, grid_.warp))),
      threads_(grid_.cluster * grid_.threads),
      warps_(grid_.cluster * warps_per_block_),
      blocks_(grid_.cluster),
      fibers_(grid_.cluster * grid_.threads, frame_bytes,
              [this, run = std::move(kernel)] { catching(run); }) {}

void Scheduler::reset() {
  arrivals_ = 0;
  observations_.clear();
  std::ranges::fill(blocks_, Block{});
  for (int rank = 0; rank < grid_.cluster; ++rank) {
    for (int thread = 0; thread < grid_.threads; thread += grid_.warp) {
      const int index = rank * warps_per_block_ + thread / grid_.warp;
      const int lanes = std::min(grid_.warp, grid_.threads - thread);
      Warp& warp = warps_[index];
      warp.first = rank * grid_.threads + thread;
      warp.ready = warp.existing = ~Lanes{0} >> (64 - lanes);
      warp.aligned_steps.clear();
      for (int lane = 0; lane < lanes; ++lane) {
        threads_[warp.first + lane] = {rank, thread + lane, index, lane};
      }
    }
  }
}

void Scheduler::run_cluster(std::int64_t first_block) {
  clusters_.push_back({++clock_, first_block});
  reset();
  do {
    for (int rank = 0; rank < grid_.cluster; ++rank) run_block(rank);
  } while (finish_waits());
  report_deadlock();
}

void Scheduler::run_block(int rank) {
  Block& block = blocks_[rank];
  while (true) {
    for (Warp& warp : std::span(warps_).subspan(rank * warps_per_block_, warps_per_block_)) {
      run_warp(warp);
    }
    if (block.waiting < grid_.threads) return;
    block.waiting = 0;
    block.met = ++clock_;
    for (Thread& thread : std::span(threads_).subspan(rank * grid_.threads, grid_.threads)) {
      for (Order* order : {&thread.shared, &thread.global}) order->published = order->released;
      wake(thread);
    }
  }
}

void Scheduler::run_warp(Warp& warp) {
  ++turn_;
  do {
    for_each_lane(std::exchange(warp.ready, 0), [&](int lane) {
      current_ = &threads_[warp.first + lane];
      if (!fibers_.resume(warp.first + lane)) return;
      current_->state = State::exited;
      if (error_) std::rethrow_exception(error_);
    });
  } while (finish_meetings(warp));
}

// The lanes that wait at the same instruction as `thread`, with the same mask.
Lanes Scheduler::lanes_waiting_with(const Warp& warp, const Thread& thread) const {
  Lanes lanes = 0;
  for_each_lane(warp.meeting, [&](int lane) {
    const Thread& other = threads_[warp.first + lane];
    if (other.site == thread.site && other.members == thread.members) lanes |= bit(lane);
  });
  return lanes;
}

bool Scheduler::finish_meetings(Warp& warp) {
  const Thread* earliest = nullptr;
  for (Lanes left = warp.meeting; left != 0;) {
    const Thread& thread = threads_[warp.first + std::countr_zero(left)];
    const Lanes lanes = lanes_waiting_with(warp, thread);
    left &= ~lanes;
    if (lanes == thread.members) {
      finish_meeting(warp, lanes);
    } else if (thread.members == 0 && (!earliest || thread.site->order < earliest->site->order)) {
      earliest = &thread;
    }
  }
  // A meeting with no mask is complete only when no other lane can still come to it.
  if (warp.ready == 0 && earliest) finish_meeting(warp, lanes_waiting_with(warp, *earliest));
  return warp.ready != 0;
}

void Scheduler::finish_meeting(Warp& warp, Lanes lanes) {
  for_each_lane(lanes, [&](int lane) {
    Thread& thread = threads_[warp.first + lane];
    warp.values[lane] = thread.operand;
    thread.members = lanes;
    thread.state = State::ready;
  });
  warp.meeting &= ~lanes;
  warp.ready |= lanes;
}

bool Scheduler::finish_waits() {
  bool woke = false;
  for (Thread& thread : threads_) {
    if ((thread.state == State::at_cluster && thread.arrivals <= completed_phases()) ||
        (thread.state == State::at_mbarrier && thread.condition->holds())) {
      wake(thread);
      woke = true;
    }
  }
  return woke;
}

void Scheduler::wait(State state, const Site& site) {
  current_->state = state;
  current_->site = &site;
  fibers_.yield();
}

void Scheduler::wake(Thread& thread) {
  thread.state = State::ready;
  warps_[thread.warp].ready |= bit(thread.lane);
}

Meeting Scheduler::meet(const Site& site, Lanes members, std::uint64_t value) {
  if ((members & bit(lane())) == 0) {
    throw make_fault(FaultKind::inactive_lane, site,
                     fmt::format("lane {} is not in its own member mask {:#x}", lane(), members));
  }
  current_->members = members & warps_[current_->warp].existing;
  return gather(site, value);
}

void Scheduler::sync_warp(const Site& site, Lanes members) {
  current_->warp_synced = ++clock_;
  const Meeting meeting = meet(site, members, clock_);
  for_each_lane(meeting.active, [&](int lane) {
    current_->warp_acquired = std::max(current_->warp_acquired, meeting.values[lane]);
  });
}

Meeting Scheduler::converge(const Site& site, std::uint64_t value) {
  current_->members = 0;
  return gather(site, value);
}

Meeting Scheduler::gather(const Site& site, std::uint64_t value) {
  Warp& warp = warps_[current_->warp];
  current_->operand = value;
  warp.meeting |= bit(lane());
  wait(State::at_lanes, site);
  return {current_->members, warp.values.data()};
}

void Scheduler::rendezvous(const Site& site) {
  Block& block = blocks_[rank()];
  if (block.waiting++ == 0) {
    block.first_waiter = current_;
  } else if (block.first_waiter->site != &site) {
    throw make_fault(FaultKind::barrier_divergence, site,
                     fmt::format("thread {} {}, a different barrier", block.first_waiter->thread,
                                 describe_state(*block.first_waiter)));
  }
  wait(State::at_barrier, site);
}

void Scheduler::barrier(const Site& site) {
  for (const Space space : {Space::shared, Space::global}) release(space);
  rendezvous(site);
  for (const Space space : {Space::shared, Space::global}) acquire(space);
}

void Scheduler::check_aligned(const Site& site) {
  std::vector<const Site*>& steps = warps_[current_->warp].aligned_steps;
  const std::size_t step = current_->arrivals + current_->waits;
  if (steps.size() <= step) steps.resize(step + 1);
  if (steps[step] && steps[step] != &site) {
    throw make_fault(FaultKind::barrier_divergence, site,
                     fmt::format("another lane of the warp used {}", steps[step]->label));
  }
  steps[step] = &site;
}

void Scheduler::cluster_arrive(const Site& site, bool releases, bool aligned) {
  Thread& self = *current_;
  if (self.arrivals > self.waits) {
    throw make_fault(FaultKind::barrier_divergence, site, "a second arrival with no wait between");
  }
  if (aligned) check_aligned(site);
  const std::uint64_t before = self.cluster_released[self.arrivals % kPhases];
  self.cluster_released[++self.arrivals % kPhases] = releases ? ++clock_ : before;
  self.cluster_fenced[self.arrivals % kPhases] = self.fenced;
  ++arrivals_;
}

void Scheduler::cluster_wait(const Site& site, bool aligned) {
  Thread& self = *current_;
  if (self.arrivals == self.waits) {
    throw make_fault(FaultKind::barrier_divergence, site, "a wait with no arrival before it");
  }
  if (aligned) check_aligned(site);
  // It yields even when the barrier is complete, so that a warp's lanes go on together.
  wait(State::at_cluster, site);
  blocks_[self.rank].most_waits = std::max(blocks_[self.rank].most_waits, ++self.waits);
}

void Scheduler::wait_until(const Site& site, const Condition& condition) {
  current_->condition = &condition;
  // Another phase may end between the thread's waking and its running.
  do {
    wait(State::at_mbarrier, site);
  } while (!condition.holds());
}

void Scheduler::observe(int mbarrier, std::uint64_t time) {
  if (std::ssize(observations_) <= mbarrier) observations_.resize(mbarrier + 1);
  observations_[mbarrier].push_back({now(), time});
}

// Searches from the latest observation back, since the running thread's own is usually among the
// last.
bool Scheduler::has_landed(Moment store) const {
  if (store.mbarrier >= observations_.size()) return false;
  const std::vector<Observation>& all = observations_[store.mbarrier];
  return std::any_of(all.rbegin(), all.rend(), [&](const Observation& seen) {
    return store.time < seen.phase_end && happened_before(seen.at, Space::shared);
  });
}

bool Scheduler::sees_mbarrier_init(Moment init) const {
  return happened_before(init, Space::shared) ||
         init.time < threads_[init.thread].cluster_fenced[current_->waits % kPhases];
}

std::string Scheduler::describe_state(const Thread& thread) {
  if (thread.state == State::exited) return "has exited";
  return "waits at " + thread.site->label;
}

// Blames the wait with the narrowest scope, since a lane stuck at a shuffle also holds up its
// block's barrier.
void Scheduler::report_deadlock() {
  const auto stuck = std::ranges::min_element(threads_, {}, &Thread::state);
  if (stuck->state == State::exited) return;
  current_ = &*stuck;

  if (stuck->state == State::at_lanes) {
    const Warp& warp = warps_[stuck->warp];
    const int lane = std::countr_zero(stuck->members & ~lanes_waiting_with(warp, *stuck));
    const Thread& absent = threads_[warp.first + lane];
    const bool here = absent.state == State::at_lanes && absent.site == stuck->site;
    throw make_fault(
        FaultKind::inactive_lane, *stuck->site,
        fmt::format("lane {} is in the member mask {:#x}, but {}", lane, stuck->members,
                    here ? "gave another mask" : describe_state(absent)));
  }
  if (stuck->state == State::at_mbarrier) {
    throw make_fault(FaultKind::mbarrier, *stuck->site, stuck->condition->why_not());
  }
  const auto absent = std::ranges::find_if(threads_, [&](const Thread& other) {
    return stuck->state == State::at_barrier
               ? other.rank == stuck->rank && other.state != State::at_barrier
               : other.arrivals < stuck->arrivals;
  });
  throw make_fault(FaultKind::barrier_divergence, *stuck->site,
                   fmt::format("block {}, thread {} never comes: it {}",
                               clusters_.back().first_block + absent->rank, absent->thread,
                               describe_state(*absent)));
}

std::string Scheduler::describe(Moment moment) const {
  const std::uint64_t time = moment.time;
  const auto after = std::ranges::upper_bound(clusters_, time, {}, &Cluster::start);
  const Thread& thread = threads_[moment.thread];
  return fmt::format("block {}, thread {}", std::prev(after)->first_block + thread.rank,
                     thread.thread);
}

EmulatorFault Scheduler::make_fault(FaultKind kind, const Site& site, std::string_view what) const {
  return {kind,
          fmt::format("kernel {}, {}: {}: {}", grid_.kernel, describe(now()), site.label, what)};
}

}  // namespace warpfold::emulator
