#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "emulator/scheduler.hpp"

// Emulates PTX's mbarriers, through which the blocks of a cluster wait for each other's
// asynchronous stores.
namespace warpfold::emulator {

// A location in the shared memory of the block that has this rank in the cluster.
struct SharedPlace {
  int rank = 0;
  int array = 0;
  std::int64_t offset = 0;

  bool operator==(const SharedPlace&) const = default;
};

// The mbarriers of the running cluster. An mbarrier's phase ends when all its arrivals have come,
// and asynchronous stores have delivered as many bytes as those arrivals expect. The operations act
// for the running thread, and throw EmulatorFault.
class Mbarriers {
 public:
  static constexpr int kBytes = 8;

  explicit Mbarriers(Scheduler& scheduler) : scheduler_(scheduler) {}

  void init(const Site& site, SharedPlace place, int arrivals);
  void arrive(const Site& site, SharedPlace place, int expected_bytes);
  void wait(const Site& site, SharedPlace place, int parity);

  // An asynchronous store first gets its mbarrier's number, for Moment::mbarrier, and calls
  // count_store after it has written.
  int number_of(const Site& site, SharedPlace place);
  void count_store(const Site& site, SharedPlace place, int bytes);

  bool overlaps(SharedPlace place, std::int64_t bytes) const;

  void begin_cluster() { all_.clear(); }
  void end_cluster() const;

 private:
  struct Mbarrier {
    SharedPlace place;
    int number = 0;
    Moment init;
    int arrivals = 0;  // In each phase.
    int missing_arrivals = 0;
    std::int64_t missing_bytes = 0;  // Negative if stores land before they are expected.
    std::int64_t phase = 0;
    std::uint64_t last_end = 0;  // The time at which the previous phase ended.
    // The fault to report if the block exits without waiting for the phase of the latest store.
    std::optional<EmulatorFault> unawaited;
    std::int64_t unawaited_phase = -1;
  };

  Mbarrier& find(const Site& site, SharedPlace place);
  void end_phase_if_due(Mbarrier& mbarrier);

  Scheduler& scheduler_;
  std::deque<Mbarrier> all_;  // A deque, since waiting threads hold references into it.
};

}  // namespace warpfold::emulator
