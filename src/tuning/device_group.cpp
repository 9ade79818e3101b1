#include "tuning/device_group.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace warpfold {
namespace {

// Problems that are not being measured may hold 1/kIdleShare of a device's memory.
constexpr int kIdleShare = 4;

// Includes the extra buffer sets that keep the cache cold.
std::int64_t resident_bytes(const TuningTask& tuning_task, Cache cache) {
  const Problem& problem = tuning_task.space.problem();
  const std::int64_t sets =
      count_buffer_sets(tuning_task.device, cache, problem.bytes(), problem.bytes());
  return device_bytes(problem) + (sets - 1) * problem.bytes();
}

}  // namespace

DeviceGroup::DeviceGroup(const std::vector<std::size_t>& cards, const Launcher& compiler, int jobs,
                         const TuneSettings& settings, GiveUp give_up)
    : jobs_(jobs),
      settings_(settings),
      give_up_(std::move(give_up)),
      compilers_(with_cutoff(compiler), jobs),
      cards_(cards.size()),
      working_(cards.size()) {
  for (std::size_t c = 0; c < cards.size(); ++c)
    free_.emplace_back(&cards_[c])->position = cards[c];
}

DeviceGroup::~DeviceGroup() = default;

void DeviceGroup::with_worker(const TuningTask& tuning_task,
                              const std::function<void(Worker&)>& use) {
  for (bool works = false; !works;) {
    Card& card = take();
    works = true;
    try {
      Worker& worker = worker_on(card, tuning_task);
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

bool DeviceGroup::has_worker(const TuningTask& tuning_task) const {
  return std::ranges::any_of(cards_, [&](const Card& card) {
    const auto found = std::ranges::find(card.residents, &tuning_task, &Resident::tuning_task);
    return found != card.residents.end() && found->worker->is_started();
  });
}

void DeviceGroup::release(const TuningTask& tuning_task) {
  for (Card& card : cards_) {
    card.residents.remove_if(
        [&](const Resident& each) { return each.tuning_task == &tuning_task; });
  }
}

Launcher DeviceGroup::with_cutoff(Launcher launcher) const {
  launcher.cutoff = &cutoff_;
  return launcher;
}

DeviceGroup::Card& DeviceGroup::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !free_.empty() || working_ == 0; });
  if (working_ == 0) throw DeviceGroupLost();
  Card& card = *free_.front();
  free_.pop_front();
  return card;
}

void DeviceGroup::put_back(Card& card, bool works) {
  const std::scoped_lock lock(mutex_);
  if (works) {
    free_.push_back(&card);
  } else {
    --working_;
  }
  returned_.notify_all();
}

Worker& DeviceGroup::worker_on(Card& card, const TuningTask& tuning_task) {
  std::list<Resident>& residents = card.residents;
  if (const auto found = std::ranges::find(residents, &tuning_task, &Resident::tuning_task);
      found != residents.end()) {
    residents.splice(residents.begin(), residents, found);
    return *found->worker;
  }
  std::int64_t spare_bytes = tuning_task.device.memory_bytes / kIdleShare;
  residents.remove_if([&](const Resident& idle) {
    spare_bytes -= resident_bytes(*idle.tuning_task, settings_.cache);
    return spare_bytes < 0;
  });
  const Processes& processes = tuning_task.processes;
  if (!card.process)
    card.process = make_worker_process(with_cutoff(processes.workers[card.position]));
  residents.push_front(
      {&tuning_task,
       std::make_unique<Worker>(card.process, tuning_task.space.provider().file(),
                                tuning_task.space.problem(),
                                WorkerSettings{settings_.seed, settings_.cache, processes.timeout,
                                               compilers().reference(tuning_task.space)},
                                tuning_task.given())});
  return *residents.front().worker;
}

}  // namespace warpfold
