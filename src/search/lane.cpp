#include "search/lane.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace warpfold {
namespace {

// The share of a device's memory that the problems which are not being measured may hold.
constexpr int kIdleShare = 4;

// With the copies that make a cache cold.
std::int64_t resident_bytes(const Assignment& assignment, Cache cache) {
  const Problem& problem = assignment.space.problem();
  const std::int64_t sets =
      count_buffer_sets(assignment.device, cache, problem.bytes(), problem.bytes());
  return device_bytes(problem) + (sets - 1) * problem.bytes();
}

}  // namespace

Lane::Lane(const std::vector<std::size_t>& cards, int jobs, const TuneSettings& settings,
           GiveUp give_up)
    : jobs_(jobs),
      settings_(settings),
      give_up_(std::move(give_up)),
      cards_(cards.size()),
      working_(cards.size()) {
  for (std::size_t c = 0; c < cards.size(); ++c)
    free_.emplace_back(&cards_[c])->position = cards[c];
}

Lane::~Lane() = default;

Compilers& Lane::compilers(const Assignment& assignment) {
  if (compiling_ != &assignment) {
    compilers_ = std::make_unique<Compilers>(assignment.processes.compiler, assignment.space,
                                             Runner::device, jobs_);
    compiling_ = &assignment;
  }
  return *compilers_;
}

void Lane::with_worker(const Assignment& assignment, const std::function<void(Worker&)>& use) {
  for (bool works = false; !works;) {
    Card& card = take();
    works = true;
    try {
      Worker& worker = worker_on(card, assignment);
      try {
        use(worker);
      } catch (const InputError& error) {
        if (!give_up_(card.position, error.what())) throw;
        works = false;
      } catch (const NoResult& error) {
        if (!give_up_(card.position, error.what())) throw;
        works = false;
      }
    } catch (...) {
      put_back(card, true);
      throw;
    }
    put_back(card, works);
  }
}

bool Lane::has_worker(const Assignment& assignment) const {
  return std::ranges::any_of(cards_, [&](const Card& card) {
    const auto found = std::ranges::find(card.residents, &assignment, &Resident::assignment);
    return found != card.residents.end() && found->worker->is_started();
  });
}

void Lane::dismiss(const Assignment& assignment) {
  for (Card& card : cards_) {
    card.residents.remove_if([&](const Resident& each) { return each.assignment == &assignment; });
  }
}

Lane::Card& Lane::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !free_.empty() || working_ == 0; });
  if (working_ == 0) throw LaneLost();
  Card& card = *free_.front();
  free_.pop_front();
  return card;
}

void Lane::put_back(Card& card, bool works) {
  const std::scoped_lock lock(mutex_);
  if (works) {
    free_.push_back(&card);
  } else {
    --working_;
  }
  returned_.notify_all();
}

Worker& Lane::worker_on(Card& card, const Assignment& assignment) const {
  std::list<Resident>& residents = card.residents;
  if (const auto found = std::ranges::find(residents, &assignment, &Resident::assignment);
      found != residents.end()) {
    residents.splice(residents.begin(), residents, found);
    return *found->worker;
  }
  std::int64_t room = assignment.device.memory_bytes / kIdleShare;
  residents.remove_if([&](const Resident& idle) {
    room -= resident_bytes(*idle.assignment, settings_.cache);
    return room < 0;
  });
  const Processes& processes = assignment.processes;
  if (!card.process) card.process = make_worker_process(processes.workers[card.position]);
  residents.push_front(
      {&assignment,
       std::make_unique<Worker>(card.process, assignment.space.op(), assignment.space.problem(),
                                WorkerSettings{settings_.seed, settings_.cache, processes.timeout},
                                assignment.given())});
  return *residents.front().worker;
}

}  // namespace warpfold
