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

#include "search/tune.hpp"

namespace warpfold {

// The last card of a lane was given up. Its work can go to another lane.
struct LaneLost {};

// Some cards of one model, and some compilers, that work on one problem at a time. Each card has
// one process, since a GPU may allow no second context. A problem's data stays there until others
// need the memory.
class Lane {
 public:
  // Asked when a card's worker cannot start. If it declines, the error reaches the caller.
  using GiveUp = std::function<bool(std::size_t card, std::string_view why)>;

  // A card is a position in Processes::workers.
  Lane(const std::vector<std::size_t>& cards, int jobs, const TuneSettings& settings,
       GiveUp give_up);
  ~Lane();

  int cards() const { return static_cast<int>(cards_.size()); }
  int jobs() const { return jobs_; }
  Compilers& compilers(const Assignment& assignment);

  // Any thread may call it, and waits for a card. `use` throws only what the worker does, and runs
  // again on another card if this one is given up.
  void with_worker(const Assignment& assignment, const std::function<void(Worker&)>& use);

  bool has_worker(const Assignment& assignment) const;
  void dismiss(const Assignment& assignment);

 private:
  struct Resident {
    const Assignment* assignment;
    std::unique_ptr<Worker> worker;
  };
  struct Card {
    std::size_t position;
    std::shared_ptr<WorkerProcess> process;
    std::list<Resident> residents;  // The latest first.
  };

  Card& take();
  void put_back(Card& card, bool works);
  Worker& worker_on(Card& card, const Assignment& assignment) const;

  const int jobs_;
  const TuneSettings& settings_;
  const GiveUp give_up_;
  const Assignment* compiling_ = nullptr;
  std::unique_ptr<Compilers> compilers_;

  std::vector<Card> cards_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Card*> free_;
  std::size_t working_;
};

}  // namespace warpfold
