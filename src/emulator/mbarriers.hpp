#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "emulator/scheduler.hpp"

namespace warpfold::emulator {

// A byte of the shared memory of one block of the cluster.
struct SharedPlace {
  int rank = 0;
  int array = 0;
  std::int64_t offset = 0;

  bool operator==(const SharedPlace&) const = default;
};

// The mbarriers of the running cluster. A phase of one ends when it has had all its arrivals, and
// the asynchronous stores that it counts have brought as many bytes as those arrivals expect.
// Operations are the running thread's, and throw EmulatorFault.
class Mbarriers {
 public:
  static constexpr int kBytes = 8;

  explicit Mbarriers(Scheduler& scheduler) : scheduler_(scheduler) {}

  void init(const Site& site, SharedPlace place, int arrivals);
  void arrive(const Site& site, SharedPlace place, int expected_bytes);
  void wait(const Site& site, SharedPlace place, int parity);

  // An asynchronous store takes its mbarrier's number, as in Moment, and is counted once it is
  // made.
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
    std::int64_t missing_bytes = 0;  // Negative while stores are ahead of what expects them.
    std::int64_t phase = 0;
    std::uint64_t last_end = 0;  // The time at which the previous phase ended.
    // The latest store, until its block has waited for the phase that counts it.
    std::optional<EmulatorFault> unawaited;
    std::int64_t unawaited_phase = -1;
  };

  Mbarrier& find(const Site& site, SharedPlace place);
  void end_phase_if_due(Mbarrier& mbarrier);

  Scheduler& scheduler_;
  std::deque<Mbarrier> all_;  // Waiting threads refer to them.
};

}  // namespace warpfold::emulator
