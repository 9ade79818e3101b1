#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/address.hpp"
#include "emulator/emulator.hpp"
#include "emulator/fiber.hpp"

// The emulator's thread model. It runs each GPU thread as a fiber, implements barriers and warp
// convergence, and tracks the happens-before order that race detection needs.
namespace warpfold::emulator {

// An instruction of a kernel. Sites are compared by address.
struct Site {
  std::string label;  // "load %x in %loop"
  // Increases along the control flow. When lanes have diverged, those at the lowest site run first,
  // so that all reconverge at the first site that they share.
  int order = 0;
};

struct Grid {
  std::string kernel;
  std::int64_t blocks = 1;
  int threads = 1;
  int cluster = 1;
  int warp = 32;
  std::optional<int> gfx;  // As in Signature.
};

using Lanes = std::uint64_t;  // A mask with one bit per lane.

// The lanes that executed a warp-level instruction together, and their operands. It is valid until
// this lane next waits.
struct Meeting {
  Lanes active;
  const std::uint64_t* values;  // By lane.
};

// A logical timestamp, with the thread that it belongs to. Time 0 means never.
struct Moment {
  static constexpr int kMostMbarriers = 511;

  std::uint64_t time : 35 = 0;
  std::uint64_t thread : 19 = 0;  // Within its cluster.
  // For an asynchronous store, the mbarrier that counts it, numbered from 1 within the cluster.
  std::uint64_t mbarrier : 9 = 0;
  // Set for invariant loads, which no barrier orders against another thread's accesses.
  std::uint64_t is_invariant : 1 = 0;
};

// What a thread waits for at an mbarrier.
struct Condition {
  std::function<bool()> holds;
  std::function<std::string()> why_not;
};

// Runs one cluster of blocks at a time. It does not depend on how the kernel was compiled.
class Scheduler {
 public:
  // Each thread calls `kernel`, which needs at most `frame_bytes` of stack.
  Scheduler(Grid grid, std::size_t frame_bytes, std::function<void()> kernel);

  // Rethrows what a thread threw, or throws a fault on deadlock. After either, the scheduler cannot
  // be used again.
  void run_cluster(std::int64_t first_block);

  const Grid& grid() const { return grid_; }

  // The members from here on refer to the running thread.
  int thread() const { return current_->thread; }
  int lane() const { return current_->lane; }
  int rank() const { return current_->rank; }
  std::int64_t block() const { return clusters_.back().first_block + rank(); }

  // Waits for those lanes of `members` that exist. All must reach this site with the same mask.
  Meeting meet(const Site& site, Lanes members, std::uint64_t value);
  // As `meet`, and it orders the accesses of those lanes: __syncwarp.
  void sync_warp(const Site& site, Lanes members);
  // Waits for whichever lanes of the warp reach this site.
  Meeting converge(const Site& site, std::uint64_t value);

  // The three parts of a block barrier. It orders the accesses before one thread's release against
  // those after another's acquire.
  void release(Space space) { current_->order(space).released = ++clock_; }
  void rendezvous(const Site& site);
  void acquire(Space space) { current_->order(space).acquired = blocks_[rank()].met; }
  void barrier(const Site& site);  // All three, for both spaces.

  // An `aligned` instruction must be the same one throughout a warp.
  void cluster_arrive(const Site& site, bool releases, bool aligned);
  void cluster_wait(const Site& site, bool aligned);
  int cluster_arrivals() const { return current_->arrivals; }
  int cluster_waits() const { return current_->waits; }
  int most_cluster_waits(int rank) const { return blocks_[rank].most_waits; }

  void wait_until(const Site& site, const Condition& condition);
  // Records that the thread has seen a phase of this mbarrier end at `time`, so it can see the
  // stores that the mbarrier counted before then.
  void observe(int mbarrier, std::uint64_t time);
  std::uint64_t tick() { return ++clock_; }

  // After this fence, even a relaxed cluster arrival publishes the mbarriers that the thread has
  // initialised.
  void fence_mbarrier_init() { current_->fenced = ++clock_; }
  bool sees_mbarrier_init(Moment init) const;

  Moment now() const { return {clock_, static_cast<std::uint64_t>(current_ - threads_.data())}; }
  bool in_this_cluster(Moment moment) const { return moment.time >= clusters_.back().start; }
  int rank_of(Moment moment) const { return threads_[moment.thread].rank; }
  // Whether `earlier` precedes the running thread's current point in every possible interleaving.
  bool happened_before(Moment earlier, Space space) const;

  // Changes whenever another warp starts to run. A warp runs until it needs a barrier.
  std::uint64_t turn() const { return turn_; }

  std::string describe(Moment moment) const;  // "block 3, thread 17"
  EmulatorFault make_fault(FaultKind kind, const Site& site, std::string_view what) const;

  // Runs `call` on behalf of compiled code, which exceptions cannot unwind. If it throws, the fiber
  // ends, and run_cluster rethrows the exception.
  template <typename Call>
  auto catching(const Call& call) {
    try {
      return call();
    } catch (...) {
      error_ = std::current_exception();
    }
    fibers_.quit();
  }

 private:
  enum class State { ready, at_lanes, at_mbarrier, at_barrier, at_cluster, exited };

  // Threads are never more than two cluster barriers apart.
  static constexpr int kPhases = 4;

  // How far a block's barriers have ordered one thread's accesses to one space.
  struct Order {
    std::uint64_t released = 0;
    std::uint64_t published = 0;  // `released`, as of the last barrier.
    std::uint64_t acquired = 0;
  };

  struct Thread {
    Order& order(Space space) { return space == Space::shared ? shared : global; }
    const Order& order(Space space) const { return space == Space::shared ? shared : global; }

    int rank = 0;
    int thread = 0;
    int warp = 0;  // Within the cluster.
    int lane = 0;
    State state = State::ready;
    const Site* site = nullptr;
    // While it waits, the lanes it waits for (0 for any); afterwards, those that came.
    Lanes members = 0;
    std::uint64_t operand = 0;
    Order shared;
    Order global;
    int arrivals = 0;
    int waits = 0;
    std::array<std::uint64_t, kPhases> cluster_released{};
    std::uint64_t warp_synced = 0;    // When it last came to a sync_warp.
    std::uint64_t warp_acquired = 0;  // When the last lane came to that.
    std::uint64_t fenced = 0;
    std::array<std::uint64_t, kPhases> cluster_fenced{};  // `fenced`, as of each arrival.
    const Condition* condition = nullptr;
  };

  struct Warp {
    int first = 0;  // Its lane 0 in threads_.
    Lanes existing = 0;
    Lanes ready = 0;
    Lanes meeting = 0;
    std::array<std::uint64_t, 64> values{};
    std::vector<const Site*> aligned_steps;
  };

  struct Block {
    int waiting = 0;
    const Thread* first_waiter = nullptr;
    std::uint64_t met = 0;
    int most_waits = 0;
  };

  struct Cluster {
    std::uint64_t start;
    std::int64_t first_block;
  };

  struct Observation {
    Moment at;
    std::uint64_t phase_end;
  };

  void reset();
  bool has_landed(Moment store) const;
  void run_block(int rank);
  void run_warp(Warp& warp);
  Meeting gather(const Site& site, std::uint64_t value);
  bool finish_meetings(Warp& warp);
  Lanes lanes_waiting_with(const Warp& warp, const Thread& thread) const;
  void finish_meeting(Warp& warp, Lanes lanes);
  bool finish_waits();
  int completed_phases() const { return arrivals_ / static_cast<std::int64_t>(threads_.size()); }
  void check_aligned(const Site& site);
  void wait(State state, const Site& site);
  void wake(Thread& thread);
  void report_deadlock();
  static std::string describe_state(const Thread& thread);

  Grid grid_;
  int warps_per_block_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
  std::vector<Cluster> clusters_;  // Every cluster so far, to name the other thread of a race.
  std::vector<std::vector<Observation>> observations_;  // By mbarrier.
  Thread* current_ = nullptr;
  std::uint64_t clock_ = 0;
  std::uint64_t turn_ = 0;
  std::int64_t arrivals_ = 0;
  std::exception_ptr error_;
  Fibers fibers_;
};

inline bool Scheduler::happened_before(Moment earlier, Space space) const {
  if (!in_this_cluster(earlier)) return false;
  if (earlier.mbarrier != 0) return has_landed(earlier);
  const Thread& other = threads_[earlier.thread];
  if (&other == current_) return true;
  if (earlier.is_invariant) return false;
  if (other.warp == current_->warp && earlier.time < other.warp_synced &&
      earlier.time < current_->warp_acquired) {
    return true;
  }
  if (other.rank == rank() && earlier.time < other.order(space).published &&
      earlier.time < current_->order(space).acquired) {
    return true;
  }
  return earlier.time < other.cluster_released[current_->waits % kPhases];
}

}  // namespace warpfold::emulator
