#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "tuning/tune.hpp"

// A device group is the hardware and the processes that one search runs on. A workload uses several
// groups to tune several problems at once.
namespace warpfold {

using Moment = Deadline;

inline Moment now() { return std::chrono::steady_clock::now(); }

// Thrown once a group has given up all its GPUs. Another group can take over its work.
struct DeviceGroupLost {};

// One or more GPUs ("cards") of the same model, with a pool of compilers, that work on one problem
// at a time. Each card has a single worker process, since a GPU may not allow a second context. A
// problem's data stays on the card until other problems need the memory.
class DeviceGroup {
 public:
  // Called when a card's worker cannot start. Returns true to go on without that card, or false to
  // let the error reach the caller.
  using GiveUp = std::function<bool(std::size_t card, std::string_view why)>;

  // `cards` number the machine's GPUs, as TuningTask's list of worker commands does, and `jobs` is
  // the number of compiler processes.
  DeviceGroup(const std::vector<std::size_t>& cards, const Launcher& compiler, int jobs,
              const TuneSettings& settings, GiveUp give_up);
  ~DeviceGroup();

  int cards() const { return static_cast<int>(cards_.size()); }
  int jobs() const { return jobs_; }
  CompilerPool& compilers() { return compilers_; }

  // After this moment, the group's requests are abandoned and throw OutOfTime.
  void set_cutoff(Moment cutoff) { cutoff_ = cutoff; }

  // Waits for a free card, and calls `use` with the task's worker on it. An InputError or NoResult
  // from `use` counts as that card's failure. If the card is given up, `use` runs again on another.
  // Thread-safe.
  void with_worker(const TuningTask& tuning_task, const std::function<void(Worker&)>& use);

  // Whether the task's data is already on a card, so that using it needs no setup.
  bool has_worker(const TuningTask& tuning_task) const;
  // Releases the task's workers on all cards.
  void release(const TuningTask& tuning_task);

 private:
  // A task whose data is kept on a card.
  struct Resident {
    const TuningTask* tuning_task;
    std::unique_ptr<Worker> worker;
  };
  struct Card {
    std::size_t position;  // Its number, as given to the constructor.
    std::shared_ptr<WorkerProcess> process;
    std::list<Resident> residents;  // The most recently used first.
  };

  Launcher with_cutoff(Launcher launcher) const;
  Card& take();
  void put_back(Card& card, bool works);
  Worker& worker_on(Card& card, const TuningTask& tuning_task);

  const int jobs_;
  const TuneSettings& settings_;
  const GiveUp give_up_;
  std::atomic<Moment> cutoff_{Moment::max()};
  CompilerPool compilers_;

  std::vector<Card> cards_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Card*> free_;
  // The number of cards that have not been given up.
  std::size_t working_;
};

}  // namespace warpfold
