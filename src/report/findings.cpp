#include "report/findings.hpp"

#include <tbb/task_group.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "kernels/task.hpp"
#include "log/survey.hpp"
#include "report/figures.hpp"

namespace warpfold::reports {
namespace {

// One thread reads a batch of trials while another studies the last.
Survey survey_into(HistoryReader& reader, const std::filesystem::path& path) {
  constexpr std::size_t kBatch = 4096;
  std::vector<std::tuple<TaskId, std::int64_t, Trial>> filling(kBatch), full(kBatch);
  std::size_t filled = 0;
  tbb::task_group study;
  const auto hand_over = [&] {
    study.wait();
    filling.swap(full);
    study.run([&, count = std::exchange(filled, 0)] {
      for (const auto& [task, ended, trial] : std::span(full).first(count))
        reader.add(task, ended, trial);
    });
  };
  Survey survey = survey_log(path, [&](TaskId task, std::int64_t ended, const Trial& trial) {
    filling[filled++] = std::tie(task, ended, trial);
    if (filled == kBatch) hand_over();
  });
  hand_over();
  study.wait();
  return survey;
}

void add_knobs(const Findings& findings, OperatorGain& group) {
  std::map<std::string_view, double> sums;
  double judged = 0;
  for (const std::size_t t : group.tasks) {
    for (const KnobEffect& effect : findings.histories[t].knobs) sums[effect.knob] += effect.share;
    judged += findings.histories[t].knobs.empty() ? 0 : 1;
  }
  for (const auto& [knob, sum] : sums) group.knobs.emplace_back(knob, sum / judged);
  std::ranges::sort(group.knobs, {},
                    [](auto& knob) { return std::pair(-knob.second, knob.first); });
}

void add_gains(const std::vector<TaskSummary>& tasks, OperatorGain& group) {
  GeometricMean gains, shares;
  for (const std::size_t t : group.tasks) {
    const TaskSummary& summary = tasks[t];
    group.outdated += is_current(summary.task) ? 0 : 1;
    group.noisy += summary.noisy ? 1 : 0;
    group.barely_searched += why_no_gain(summary) == kBarelySearched ? 1 : 0;
    shares.add(best_share(summary));
    if (const std::optional<double> own = gain(summary)) {
      gains.add(own);
      group.most_gain = std::max(group.most_gain, own);
      group.default_us += *time_of(summary.default_trial);
      group.best_us += *time_of(summary.best);
    }
  }
  group.gain = gains.mean();
  group.share_of_copy = shares.mean();
}

std::vector<OperatorGain> gains_by_operator(const Findings& findings) {
  const auto order = [&](std::size_t t) {
    const Task& task = findings.tasks[t].task;
    const TaskKey& key = task.key;
    return std::tie(key.device, key.backend, key.arch, key.units, key.cache, task.op, key.meaning);
  };
  std::map<decltype(order(0)), OperatorGain> groups;
  for (const std::size_t t : latest_tasks(findings.tasks, true))
    groups[order(t)].tasks.push_back(t);
  std::vector<OperatorGain> operators;
  for (auto& [key, group] : groups) {
    add_gains(findings.tasks, group);
    add_knobs(findings, group);
    operators.push_back(std::move(group));
  }
  return operators;
}

// Absent if one of its tasks has no place.
std::optional<Range> range_of(const KernelSet& kernel_set, const std::vector<TaskSummary>& tasks,
                              const std::map<TaskId, std::size_t>& places) {
  Range range{.label = kernel_set.label, .noisy = kernel_set.noisy};
  for (const KernelSet::Timing& timing : kernel_set.timings) {
    if (!places.contains(timing.home) || !places.contains(timing.point)) return std::nullopt;
    const std::size_t home = places.at(timing.home), point = places.at(timing.point);
    const auto known = std::ranges::find_if(range.kernels, [&](const Range::Kernel& kernel) {
      return kernel.home == home && kernel.config == timing.config;
    });
    const std::size_t kernel = known - range.kernels.begin();
    if (known == range.kernels.end()) range.kernels.push_back({home, timing.config});
    if (timing.rank > 0) continue;
    // Two timings of one schedule would show their noise as a gain.
    const std::optional<Trial>& plain = tasks[point].default_trial;
    const bool is_default = plain && plain->config == timing.config;
    range.points.push_back(
        {point, kernel, timing.time_us, is_default ? 1 : ratio(time_of(plain), timing.time_us)});
  }
  return range;
}

using Places = std::map<TaskId, std::size_t>;

// Repeats each shared task under its other names. Gives the tasks' new places, for each name.
std::map<std::string, Places> add_aliases(Findings& findings, Survey& survey) {
  std::map<std::string, Places> by_name;
  if (survey.aliases.empty()) return by_name;
  std::vector<TaskSummary> tasks = std::exchange(findings.tasks, {});
  const std::vector<SearchHistory> histories = std::exchange(findings.histories, {});
  for (std::size_t t = 0; t < tasks.size(); ++t) {
    TaskSummary& summary = tasks[t];
    survey.places[summary.id] = findings.tasks.size();
    const auto add = [&] {
      by_name[summary.task.op][summary.id] = findings.tasks.size();
      findings.tasks.push_back(summary);
      findings.histories.push_back(histories[t]);
    };
    add();
    for (const Survey::Alias& alias : survey.aliases[summary.id]) {
      summary.task.op = alias.op;
      summary.task.label = alias.label;
      add();
    }
  }
  return by_name;
}

// Once for each operator that was tuned for all of its points, and at least once.
void add_ranges(Findings& findings, const KernelSet& kernel_set,
                const std::map<std::string, Places>& by_name, const Places& any) {
  const std::size_t before = findings.ranges.size();
  const auto add = [&](const Places& places) {
    if (auto range = range_of(kernel_set, findings.tasks, places))
      findings.ranges.push_back(std::move(*range));
  };
  for (const auto& [name, places] : by_name) add(places);
  if (findings.ranges.size() == before) add(any);
}

}  // namespace

const OperatorOutline* Findings::outline(std::size_t task) const {
  const auto found = outlines.find(tasks[task].task.key.meaning);
  return found == outlines.end() ? nullptr : &found->second;
}

std::string Findings::words(std::size_t task, std::string_view config) const {
  const bool on_cpu = tasks[task].task.key.backend == "cpu";
  const OperatorOutline* known = outline(task);
  return known != nullptr ? known->explain(config, on_cpu) : default_explainer()(config, on_cpu);
}

std::vector<const Cause*> Findings::commonest_causes() const {
  std::vector<const Cause*> sorted;
  for (const Cause& cause : causes) sorted.push_back(&cause);
  std::ranges::sort(sorted, {}, [](const Cause* cause) { return cause->order(cause->trials); });
  return sorted;
}

std::vector<std::size_t> latest_tasks(const std::vector<TaskSummary>& tasks, bool by_name) {
  std::map<std::pair<ProblemOnDevice, std::string_view>, std::size_t> latest;
  for (std::size_t t = 0; t < tasks.size(); ++t) {
    if (!tasks[t].best && !tasks[t].default_trial) continue;
    const std::string_view op = by_name ? tasks[t].task.op : std::string_view();
    std::size_t& known = latest.try_emplace({problem_on_device(tasks[t]), op}, t).first->second;
    if (tasks[t].task.key.generator > tasks[known].task.key.generator) known = t;
  }
  std::vector<std::size_t> places;
  for (const auto& [key, t] : latest) places.push_back(t);
  std::ranges::sort(places);
  return places;
}

Findings read_findings(const std::filesystem::path& path, bool with_samples) {
  const Log log = Log::open_for_reading(path);
  const std::map<std::string, TaskId> recipes = survey_recipes(path);
  Findings findings;
  std::set<std::string> main_knobs;
  for (const auto& [meaning, task] : recipes) {
    const std::optional<Recipe> recipe = log.recipe(task);
    if (auto outline = recipe ? outline_of(*recipe) : std::nullopt) {
      main_knobs.insert(outline->main_knob);
      findings.outlines.emplace(meaning, *outline);
    }
  }

  HistoryReader reader(with_samples, std::move(main_knobs));
  Survey survey = survey_into(reader, path);
  findings.tasks = std::move(survey.tasks);
  findings.histories.resize(findings.tasks.size());
  for (auto& [id, history] : reader.finish()) {
    if (survey.places.contains(id)) findings.histories[survey.places[id]] = std::move(history);
  }
  findings.causes = reader.causes();
  const std::map<std::string, Places> by_name = add_aliases(findings, survey);

  for (const auto& [meaning, task] : recipes) {
    for (const KernelSet& kernel_set : log.kernel_sets(meaning))
      add_ranges(findings, kernel_set, by_name, survey.places);
  }
  findings.operators = gains_by_operator(findings);
  findings.maps = map_winners(findings);
  return findings;
}

}  // namespace warpfold::reports
