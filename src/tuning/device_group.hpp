#pragma once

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

namespace warpfold {

// The last card of a lane was given up. Its work can go to another lane.
struct DeviceGroupLost {};

// Some cards of one model, and some compilers, that work on one problem at a time. Each card has
// one process, since a GPU may allow no second context. A problem's data stays there until others
// need the memory.
class DeviceGroup {
 public:
  // Asked when a card's worker cannot start. If it declines, the error reaches the caller.
  using GiveUp = std::function<bool(std::size_t card, std::string_view why)>;

  // A card is a position in Processes::workers.
  DeviceGroup(const std::vector<std::size_t>& cards, const Launcher& compiler, int jobs,
              const TuneSettings& settings, GiveUp give_up);
  ~DeviceGroup();

  int cards() const { return static_cast<int>(cards_.size()); }
  int jobs() const { return jobs_; }
  CompilerPool& compilers() { return compilers_; }

  // Any thread may call it, and waits for a card. `use` throws only what the worker does, and runs
  // again on another card if this one is given up.
  void with_worker(const TuningTask& tuning_task, const std::function<void(Worker&)>& use);

  bool has_worker(const TuningTask& tuning_task) const;
  void dismiss(const TuningTask& tuning_task);

 private:
  struct Resident {
    const TuningTask* tuning_task;
    std::unique_ptr<Worker> worker;
  };
  struct Card {
    std::size_t position;
    std::shared_ptr<WorkerProcess> process;
    std::list<Resident> residents;  // The latest first.
  };

  Card& take();
  void put_back(Card& card, bool works);
  Worker& worker_on(Card& card, const TuningTask& tuning_task) const;

  const int jobs_;
  const TuneSettings& settings_;
  const GiveUp give_up_;
  CompilerPool compilers_;

  std::vector<Card> cards_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Card*> free_;
  std::size_t working_;
};

}  // namespace warpfold
