#include "search/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "search/agenda.hpp"
#include "search/lookup.hpp"

namespace warpfold {
namespace {

using Phase = Site::Phase;

// Gives each lane its turns. All state is behind one mutex, which a lane leaves only to work.
class Campaign {
 public:
  Campaign(const std::vector<Job>& jobs, const TuneSettings& settings, const TuneListener& listener)
      : settings_(settings), listener_(listener), first_(jobs.front().points.front()) {
    for (const Job& job : jobs) {
      Item& item = items_.emplace_back(job);
      try {
        for (const Assignment& point : job.points) item.sites.push_back(&site_for(point));
        if (job.range) item.cover = cover_in_log(item);
      } catch (const NoResult& error) {
        give_up(item, error.what());
      }
    }
  }

  std::vector<TuneResult> run() {
    make_lanes();
    {
      std::vector<std::jthread> others;
      for (std::size_t l = 1; l < lanes_.size(); ++l) others.emplace_back([this, l] { serve(l); });
      serve(0);
    }
    if (error_) std::rethrow_exception(error_);

    std::vector<TuneResult> results;
    std::set<const Site*> counted;
    for (Item& item : items_) {
      TuneResult& result = results.emplace_back(std::move(item.result));
      result.interrupted = !item.done;
      for (const Site* site : item.sites) {
        (counted.insert(site).second ? result.measured : result.reused) += site->tuner.measured();
        result.reused += site->tuner.reused();
        result.noisy |= !site->tuner.standing().noise.empty();
        if (!item.job.range) result.summary = site->tuner.summary();
      }
      result.noisy |= result.summary.noisy || result.coverage.noisy;
      if (result.noisy)
        warn_once("the timings are noisy; run the same tune again on a quiet machine");
    }
    return results;
  }

 private:
  // For the latest item.
  Site& site_for(const Assignment& point) {
    std::unique_ptr<Site>& site = sites_[{point.space.op().source, point.task.key.problem}];
    if (!site) {
      TuneSettings own = settings_;
      if (items_.back().job.range && !own.seconds && !own.trials) {
        own.trials = kDefaultTrialsPerPoint;
      }
      site = std::make_unique<Site>(point, own,
                                    [this, &site, item = items_.size() - 1](TuneProgress progress) {
                                      report(item, *site, progress);
                                    });
    } else {
      site->tuner.share_with(point.space);
    }
    ++site->owners;
    return *site;
  }

  std::optional<Cover> cover_in_log(const Item& item) const {
    std::set<TaskId> points;
    for (const Site* site : item.sites) {
      if (site->tuner.reused() == 0) return std::nullopt;
      points.insert(site->tuner.summary().id);
    }
    std::optional<Cover> cover =
        find_cover(Log::open_for_reading(settings_.log, first_.processes.worker.stop),
                   item.job.points.front().task.key.meaning, *item.job.range, points);
    const auto& asked = settings_.kernels;
    if (cover && asked && std::cmp_not_equal(count_kernels(*cover), *asked)) return std::nullopt;
    return cover;
  }

  // A lane for each card or, with fewer searches than cards, for each search.
  void make_lanes() {
    std::int64_t largest = 1;
    std::size_t searches = 0;
    for (const auto& [key, site] : sites_) {
      if (!site) continue;
      ++searches;
      largest = std::max(largest, host_bytes(site->assignment.space.problem(), first_.device));
    }
    cards_ = first_.processes.workers.size();
    if (const auto fit =
            static_cast<std::size_t>(list_devices(Api::cpu).front().memory_bytes / largest);
        fit > 0 && fit < cards_) {
      listener_.note(
          fmt::format("the host has memory for only {} of the {} GPUs' workers", fit, cards_));
      cards_ = fit;
    }
    std::vector<std::vector<std::size_t>> hands(std::clamp<std::size_t>(searches, 1, cards_));
    for (std::size_t card = 0; card < cards_; ++card) hands[card % hands.size()].push_back(card);
    const int jobs = std::max(1, first_.processes.jobs / static_cast<int>(hands.size()));
    for (const std::vector<std::size_t>& hand : hands) {
      lanes_.push_back(std::make_unique<Lane>(
          hand, jobs, settings_,
          [this](std::size_t card, std::string_view why) { return give_up_card(card, why); }));
    }
    working_lanes_ = lanes_.size();
  }

  // A card may be another user's alone, or have no memory left.
  bool give_up_card(std::size_t card, std::string_view why) {
    const std::scoped_lock lock(mutex_);
    if (cards_ == 1) return false;
    --cards_;
    listener_.note(
        fmt::format("going on without {}: {}", first_.processes.workers[card].label, why));
    return true;
  }

  void serve(std::size_t l) {
    std::unique_lock lock(mutex_);
    try {
      const std::atomic<bool>* const stop = first_.processes.worker.stop;
      while (!stopping_ && (stop == nullptr || !*stop)) {
        if (const std::optional<Turn> turn = next(*lanes_[l])) {
          take(*turn, *lanes_[l], lock);
          changed_.notify_all();
        } else if (busy_ > 0) {
          changed_.wait(lock);
        } else {
          break;
        }
      }
    } catch (const LaneLost&) {
      --working_lanes_;
    } catch (const Interrupted&) {
      stopping_ = true;
    } catch (...) {
      stopping_ = true;
      if (!error_) error_ = std::current_exception();
    }
    changed_.notify_all();
    lock.unlock();
    lanes_[l].reset();
  }

  std::optional<Turn> next(const Lane& lane) const {
    const auto& seconds = settings_.seconds;
    if (!seconds) return next_in_order(items_);
    return next_by_gain(items_, {*seconds, start_ + *seconds, working_lanes_}, lane);
  }

  void take(const Turn& turn, Lane& lane, std::unique_lock<std::mutex>& lock) {
    Item& item = items_[turn.item];
    Site& site = *item.sites[turn.point];
    const bool racing = turn.kind == Turn::Kind::race;
    if (racing || site.phase == Phase::fresh) listener_.begin(turn.item, turn.point, racing);
    site.standing.final_is_due |= turn.kind == Turn::Kind::slice;
    // Timing a noisy log's leaders again is of no use on a noisy machine, and is worth no overrun.
    if (has_warned_ || (settings_.seconds && now() > start_ + *settings_.seconds))
      site.tuner.keep_noisy_final();
    site.busy = true;
    ++busy_;
    lock.unlock();
    std::string warning;
    std::exception_ptr error;
    try {
      warning = work(turn, item, site, lane);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    --busy_;
    site.busy = false;
    const bool seemed_proved = site.standing.unproved.empty();
    site.standing = site.tuner.standing();

    try {
      if (error) std::rethrow_exception(error);
      if (seemed_proved && !site.standing.unproved.empty()) {
        listener_.note(fmt::format(
            "rounding can move most of {} by more than its size, so the checks prove nothing of it",
            fmt::join(site.standing.unproved, ", ")));
      }
      if (!warning.empty()) listener_.note(warning);
      warn_once(site.standing.noise);
      if (racing) item.unraced.erase(turn.point);
      const bool goes_on = turn.kind == Turn::Kind::open || turn.kind == Turn::Kind::slice;
      site.phase = goes_on ? Phase::open : Phase::closed;
    } catch (const DeviceLost&) {
      throw;  // The other problems would fare no better.
    } catch (const NoResult& failure) {
      site.failure = failure.what();
    }
    for (Item& each : items_) {
      try {
        if (!each.done && std::ranges::count(each.sites, &site) > 0) advance(each);
      } catch (const NoResult& failure) {
        give_up(each, failure.what());
      }
    }
  }

  // Gives a warning, or nothing.
  static std::string work(const Turn& turn, Item& item, Site& site, Lane& lane) {
    using enum Turn::Kind;
    const Turn::Kind kind = turn.kind;
    std::string warning;
    if (kind == whole || kind == open) site.tuner.run_default(lane);
    if (kind == whole || kind == slice) site.tuner.search(lane, turn.limit);
    if (kind == whole || kind == close) warning = site.tuner.hold_final(lane);
    if (kind == race) item.race->run(turn.point, site.assignment, lane);
    if (kind == whole || kind == race || (kind == close && !item.job.range)) {
      lane.dismiss(site.assignment);
    }
    return warning;
  }

  // Starts the job's race or ends the job, if it is time.
  void advance(Item& item) {
    for (const Site* site : item.sites) {
      if (!site->failure.empty()) throw NoResult(site->failure);
    }
    const auto is_closed = [](const Site* site) { return site->phase == Phase::closed; };
    if (!std::ranges::all_of(item.sites, is_closed) || !item.unraced.empty()) return;
    if (item.race) {
      item.result.coverage = item.race->finish(settings_, listener_.note);
    } else if (needs_race(item)) {
      item.race = std::make_unique<Race>(item.job, summaries_of(item));
      for (std::size_t p = 0; p < item.sites.size(); ++p) item.unraced.insert(p);
      return;
    } else if (item.job.range) {
      item.result.coverage = read_cover(*item.cover, summaries_of(item));
    }
    item.done = true;
    // Only now, so that a point with no final due in the log has its winner in the logged cover.
    for (Site* site : item.sites) {
      if (--site->owners == 0) site->tuner.record_final();
    }
  }

  std::vector<TaskSummary> summaries_of(const Item& item) const {
    std::vector<TaskSummary> summaries;
    for (const Site* site : item.sites) {
      if (summaries.emplace_back(site->tuner.summary()).best) continue;
      fail<NoResult>("at {}, {}", site->assignment.task.label,
                     why_no_best(summaries.back(), settings_.log));
    }
    return summaries;
  }

  static void give_up(Item& item, std::string why) {
    item.done = true;
    item.result.failure = std::move(why);
  }

  void warn_once(std::string_view noise) {
    if (!noise.empty() && !std::exchange(has_warned_, true)) listener_.note(noise);
  }

  void report(std::size_t job, Site& site, TuneProgress progress) {
    const std::scoped_lock lock(mutex_);
    if (stopping_) throw Interrupted();
    site.standing.best_us = progress.best_us;
    if (progress.trial.is_default) site.standing.default_us = progress.trial.outcome.time_us;
    for (const Item& item : items_) {
      if (const auto default_us = model_time(item, &Tuner::Standing::default_us)) {
        progress.model_default_us += *default_us;
        progress.model_best_us += model_time(item, &Tuner::Standing::best_us).value();
      }
    }
    if (settings_.seconds)
      progress.left = std::max(start_ + *settings_.seconds - now(), Seconds(0));
    listener_.trial(job, site.assignment.space, progress);
    warn_once(progress.noise);
  }

  const Moment start_ = now();
  const TuneSettings& settings_;
  const TuneListener& listener_;
  const Assignment& first_;  // For what all have in common.
  // By the operator's source and the problem's key. Null if the space is empty.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<Site>> sites_;
  std::deque<Item> items_;
  std::vector<std::unique_ptr<Lane>> lanes_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t cards_ = 0;  // That work.
  std::size_t working_lanes_ = 0;
  int busy_ = 0;
  bool stopping_ = false;
  bool has_warned_ = false;
  std::exception_ptr error_;
};

}  // namespace

std::string why_no_best(const TaskSummary& summary, const std::filesystem::path& log) {
  std::map<std::pair<Status, std::string>, std::int64_t> causes;
  for (const Trial& trial : Log::open_for_reading(log).trials(summary.id)) {
    const std::string& message = trial.outcome.message;
    ++causes[{trial.outcome.status, message.substr(0, message.find('\n'))}];
  }
  std::string lines;
  for (std::size_t s = 0; s < kStatusNames.size(); ++s) {
    if (summary.counts[s] == 0) continue;
    const auto commonest = std::ranges::max_element(causes, {}, [&](const auto& cause) {
      return cause.first.first == static_cast<Status>(s) ? cause.second : 0;
    });
    lines += fmt::format("\n  {:>6} {}, such as: {}", summary.counts[s], kStatusNames[s],
                         commonest->first.second);
  }
  return fmt::format("no schedule was correct; the table 'trials' of {} has each cause{}",
                     log.string(), lines);
}

void require_outputs(const Problem& problem) {
  if (std::ranges::none_of(problem.tensors, [](const BoundTensor& tensor) {
        return tensor.output && tensor.layout.elements() > 0;
      })) {
    fail("{} has no output elements, so there is nothing to time", problem.label);
  }
}

Assignment assign(OperatorSpace space, GivenInputs given, const Machine& machine,
                  Processes processes, Cache cache) {
  require_outputs(space.problem());
  if (processes.workers.empty()) processes.workers = {processes.worker};
  Task task = make_task(space, given, machine, cache);
  return {std::move(space), std::move(task), machine.device.value(), std::move(processes),
          [given = std::move(given)] { return given; }};
}

std::vector<TuneResult> tune_jobs(const std::vector<Job>& jobs, const TuneSettings& settings,
                                  const TuneListener& listener) {
  if (jobs.empty()) return {};
  return Campaign(jobs, settings, listener).run();
}

TuneResult tune(const OperatorSpace& space, const GivenInputs& given, const Machine& machine,
                const Processes& processes, const TuneSettings& settings,
                const std::function<void(const TuneProgress&)>& progress) {
  const TuneListener listener{[](auto...) {},
                              [&](auto, const auto&, const TuneProgress& now) { progress(now); },
                              [](auto) {}};
  TuneResult result =
      tune_jobs({{{assign(space, given, machine, processes, settings.cache)}}}, settings, listener)
          .front();
  if (!result.failure.empty()) throw NoResult(result.failure);
  return result;
}

}  // namespace warpfold
