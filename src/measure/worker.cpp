#include "measure/worker.hpp"

#include <algorithm>
#include <utility>

#include "measure/messages.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

bool is_correct(const Outcome& outcome) { return outcome.status == Status::correct; }

constexpr double kFewSamples = 0;  // Passed as `best_us`, it makes any candidate look slow.

// The reference of the largest problems takes minutes on a small host.
constexpr std::chrono::hours kFirstSetUp{1};
[[noreturn]] void throw_no_reference(std::string_view why) {
  fail(
      "the other configs are checked against the default one, and that fails: {}\nMend it, list "
      "working values first, or give `compute` or the expected outputs",
      trim(why));
}

// However short --timeout is, a moment's load on the host must not pass for a dead device.
constexpr Seconds kLeastRestartTimeout{10};

}  // namespace

void throw_device_lost(std::string_view what, std::string_view why) {
  fail<DeviceLost>(
      "{} has stopped working: {}. No schedule is blamed for it; once it works, run the command "
      "again",
      what, why);
}

struct WorkerProcess {
  explicit WorkerProcess(Launcher launcher) : client("the worker", std::move(launcher), Json()) {}

  RpcClient client;
  Seconds opening{};  // What it took to open the device.
  int next_problem = 0;
  std::vector<int> ended;  // The problems whose data the next set-up frees.
};

std::shared_ptr<WorkerProcess> make_worker_process(Launcher launcher) {
  return std::make_shared<WorkerProcess>(std::move(launcher));
}

struct Worker::Setup {
  int problem;
  Json request;
  int generation = 0;  // The generation of the process that was set up, or 0.
  std::optional<double> copy_gbps;
  std::function<Candidate()> reference;
};

Worker::Worker(std::shared_ptr<WorkerProcess> process, const OperatorFile& file,
               const Problem& problem, const WorkerSettings& settings, const GivenInputs& given)
    : process_(std::move(process)),
      setup_(std::make_unique<Setup>(process_->next_problem++, Json{{"file", file},
                                                                    {"problem", problem},
                                                                    {"given", write_given(given)},
                                                                    {"seed", settings.seed},
                                                                    {"cache", settings.cache}})),
      client_(&process_->client),
      timeout_(settings.timeout) {
  setup_->reference = settings.reference;
}

Worker::~Worker() { process_->ended.push_back(setup_->problem); }

bool Worker::is_started() const {
  return setup_->generation != 0 && setup_->generation == client_->generation();
}

// It is a call of its own, since the default config may hang like any other.
void Worker::run_reference() try {
  Json request = setup_->request;
  request["reference"] = setup_->reference();
  retry_if_died([&] { return client_->call(request, std::max(timeout_, kLeastRestartTimeout)); });
} catch (const ProcessFailure& failure) {
  throw_no_reference(failure.what());
} catch (const CompileError& error) {
  throw_no_reference(error.what());
}

// A failure ends the process. A new one is worth a try if it died, since a signal from outside may
// have killed it, or if it held other problems, which may have left too little memory.
void Worker::set_up(Seconds timeout) {
  for (bool is_retry = false;; is_retry = true) {
    const bool is_new = client_->generation() == 0;
    try {
      const auto begin = std::chrono::steady_clock::now();
      client_->start(timeout);
      if (is_new) process_->opening = std::chrono::steady_clock::now() - begin;
      setup_->request["id"] = setup_->problem;
      setup_->request["ended"] = std::exchange(process_->ended, {});
      if (setup_->reference) run_reference();
      const Json findings = client_->call(setup_->request, timeout);
      setup_->copy_gbps = findings["copy_gbps"].get<std::optional<double>>();
      unproved_ = findings["unproved"];
      setup_->generation = client_->generation();
      return;
    } catch (const ProcessFailure& failure) {
      const bool died = dynamic_cast<const ServerDied*>(&failure) != nullptr;
      if (is_retry || (is_new && !died))
        fail<NoResult>("cannot start the worker: {}", failure.what());
    }
  }
}

std::optional<double> Worker::start() {
  if (is_started()) return setup_->copy_gbps;
  if (restart_timeout_) {
    try {
      set_up(*restart_timeout_);
    } catch (const InputError& error) {
      throw_device_lost("the device", error.what());
    } catch (const NoResult& error) {
      throw_device_lost("the device", error.what());
    }
  } else {
    const auto begin = std::chrono::steady_clock::now();
    const Seconds opened = client_->generation() != 0 ? process_->opening : Seconds(0);
    set_up(kFirstSetUp);
    restart_timeout_ =
        std::max<Seconds>(10 * (std::chrono::steady_clock::now() - begin + opened) + 3 * timeout_,
                          kLeastRestartTimeout);
  }
  return setup_->copy_gbps;
}

template <typename Message>
Message Worker::call(Message request, Seconds timeout) {
  start();
  request["id"] = setup_->problem;
  Message reply = client_->call(request, timeout);
  if (noise_.empty()) noise_ = reply.value("noise", "");
  return reply;
}

// The timeout for candidates that have passed before, for which this run's own may be too short.
Seconds Worker::generous_timeout() {
  start();
  return *restart_timeout_;
}

Measurement Worker::attempt(const Candidate& candidate, std::optional<double> best_us,
                            Seconds timeout) {
  try {
    const Json request{{"candidate", candidate}, {"best_us", best_us}};
    return retry_if_died([&] { return call(request, timeout); });
  } catch (const ProcessFailure& failure) {
    start();  // If the device stays dead this throws, and the candidate has no verdict.
    return {{failure.timed_out() ? Status::timeout : Status::runtime, failure.what()},
            candidate.binary.resources};
  }
}

// Runs the canaries after a failure. Returns true if the process is healthy, so that the candidate
// is to blame. Returns false if a new process was needed, which is then running.
bool Worker::process_was_healthy(const std::vector<Candidate>& canaries) {
  Outcome last;
  const auto passes = [&](const Candidate& canary) {
    return is_correct(last = attempt(canary, kFewSamples, generous_timeout()).outcome);
  };
  if (std::ranges::any_of(canaries, passes)) return true;
  for (const Candidate& canary : canaries) {
    client_->stop();
    if (passes(canary)) return false;
  }
  throw_device_lost("the device",
                    "schedules that were right now fail, even in a new process: " + last.message);
}

// A candidate that fails in a healthy process gets no second try, since one that is right only
// sometimes must not win.
Measurement Worker::judge(const Candidate& candidate, std::optional<double> best_us,
                          Seconds timeout, const GetCanaries& get_canaries) {
  Measurement measurement = attempt(candidate, best_us, timeout);
  if (is_correct(measurement.outcome) || !get_canaries) return measurement;
  std::vector<Candidate> others = get_canaries();
  std::erase_if(others,
                [&](const Candidate& each) { return each.binary.bytes == candidate.binary.bytes; });
  if (!others.empty()) {
    if (process_was_healthy(others)) return measurement;
    measurement = attempt(candidate, best_us, timeout);
  }
  // The candidate may have corrupted the process.
  if (measurement.outcome.status == Status::runtime) client_->stop();
  return measurement;
}

Measurement Worker::measure(const Candidate& candidate, std::optional<double> best_us,
                            const GetCanaries& get_canaries) {
  return judge(candidate, best_us, timeout_, get_canaries);
}

std::vector<Outcome> Worker::attempt_interleaved(const std::vector<Candidate>& candidates,
                                                 std::optional<Seconds> most) {
  std::string failure;
  try {
    // A finalist runs about three times as often as it did in its trial.
    const Seconds timeout = generous_timeout() + 3 * timeout_ * candidates.size();
    const Json request{{"finalists", candidates}, {"seconds", most ? Json(most->count()) : Json()}};
    std::vector<Outcome> outcomes = call(request, timeout)["outcomes"];
    const auto wrong = std::ranges::find_if_not(outcomes, is_correct);
    const auto right = std::ranges::find_if(outcomes, is_correct);
    if (wrong == outcomes.end()) return outcomes;
    if (right != outcomes.end() && process_was_healthy({candidates[right - outcomes.begin()]})) {
      return outcomes;
    }
    failure = wrong->message;
    client_->stop();
  } catch (const ProcessFailure& error) {
    failure = error.what();
  }
  return std::vector(candidates.size(), Outcome{.message = failure});
}

std::vector<Outcome> Worker::time_interleaved(const std::vector<Candidate>& candidates,
                                              const GetCanaries& get_canaries,
                                              std::optional<Seconds> most) {
  std::vector<Outcome> outcomes = attempt_interleaved(candidates, most);
  if (std::ranges::any_of(outcomes, [](const Outcome& each) { return each.time_us.has_value(); })) {
    return outcomes;
  }
  // One bad candidate may have failed the whole batch, so each is tried alone.
  std::vector<Candidate> rest;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    outcomes[i] = judge(candidates[i], kFewSamples, generous_timeout(), get_canaries).outcome;
    if (is_correct(outcomes[i])) rest.push_back(candidates[i]);
  }
  if (rest.empty()) return outcomes;
  const std::vector<Outcome> again = attempt_interleaved(rest, most);
  for (auto next = again.begin(); Outcome& outcome : outcomes) {
    if (is_correct(outcome)) outcome = *next++;
  }
  return outcomes;
}

std::vector<Outcome> Worker::compare(const Comparison& comparison) {
  const std::size_t count = comparison.entries.size();
  try {
    const Json request{{"comparison", comparison},
                       {"file", setup_->request["file"]},
                       {"ended", std::exchange(process_->ended, {})}};
    return client_->call(request, kLeastRestartTimeout + 3 * timeout_ * count);
  } catch (const ProcessFailure& failure) {
    return std::vector(count, Outcome{Status::runtime, failure.what()});
  }
}

}  // namespace warpfold
