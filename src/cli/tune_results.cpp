#include "cli/tune_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/json.hpp"
#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

using tuning::Total;
using tuning::Tuned;

// Adds up the problems that have both a default time and a best time.
struct TimeSum {
  std::string op;
  int problems = 0;
  Total total;

  void add(const Total& more) {
    ++problems;
    total.default_time_us += more.default_time_us;
    total.time_us += more.time_us;
  }
};

struct Totals {
  TimeSum all;
  std::vector<TimeSum> operators;  // By falling default time.
};

Totals totals_of(const std::vector<Tuned>& results) {
  Totals totals;
  std::map<std::string, TimeSum> by_op;
  for (const Tuned& tuned : results) {
    if (!tuned.total) continue;
    totals.all.add(*tuned.total);
    by_op.try_emplace(tuned.subject.op, tuned.subject.op).first->second.add(*tuned.total);
  }
  for (const auto& [op, sum] : by_op) totals.operators.push_back(sum);
  std::ranges::sort(totals.operators, {},
                    [](const TimeSum& sum) { return -sum.total.default_time_us; });
  return totals;
}

OrderedJson sum_json(const TimeSum& sum) {
  if (sum.problems == 0) return {};
  const auto [default_us, time_us] = sum.total;
  return {{"problems", sum.problems},
          {"default_time_us", default_us},
          {"time_us", time_us},
          {"gain", default_us / time_us}};
}

OrderedJson result_json(const Tuned& tuned) {
  OrderedJson json = {
      {"config", tuned.config ? config_json(*tuned.config) : OrderedJson()},
      {"time_us", or_null(tuned.time_us)},
      {"match", tuned.config ? OrderedJson(to_string(tuning::Match::exact)) : OrderedJson()},
      {"default_time_us", or_null(tuned.default_time_us)},
      {"measured", tuned.measured},
      {"reused", tuned.reused},
      {"failed", tuned.failed},
      {"bytes", or_null(tuned.bytes)},
      {"copy_gbps", or_null(tuned.copy_gbps)},
      {"device", text_or_null(tuned.subject.device)},
      {"interrupted", tuned.interrupted},
      {"noisy", tuned.noisy}};
  if (!tuned.reference.empty()) json["reference"] = tuned.reference;
  return json;
}

// How much of a range was compared with the fallbacks, and how much of it tuned kernels serve.
struct Coverage {
  explicit Coverage(const Tuned& tuned) : regions(std::ssize(tuned.regions)) {
    for (const Tuned::Region& region : tuned.regions) {
      measured += region.speedup ? 1 : 0;
      served += region.kernel ? 1 : 0;
      log_speedups += std::log(region.speedup.value_or(1));
    }
  }

  double share(std::int64_t count) const {
    return static_cast<double>(count) / static_cast<double>(regions);
  }

  std::int64_t regions;
  std::int64_t measured = 0;
  std::int64_t served = 0;
  double log_speedups = 0;
};

void add_regions(OrderedJson& json, const Tuned& tuned) {
  const Coverage coverage(tuned);
  const bool has_any = coverage.regions > 0;
  json["measured_share"] = has_any ? OrderedJson(coverage.share(coverage.measured)) : OrderedJson();
  json["tuned_share"] = has_any ? OrderedJson(coverage.share(coverage.served)) : OrderedJson();
  json["regions"] = OrderedJson::array();
  for (const auto& [sizes, kernel, speedup] : tuned.regions) {
    json["regions"].push_back(
        {{"sizes", sizes}, {"kernel", or_null(kernel)}, {"speedup", or_null(speedup)}});
  }
}

OrderedJson name_json(const Tuned& tuned) {
  return {{"op", tuned.subject.op}, {"problem", tuned.subject.problem}, {"count", tuned.count}};
}

OrderedJson problem_json(const Tuned& tuned) {
  OrderedJson json = name_json(tuned);
  json["error"] = text_or_null(tuned.failure);
  json.update(result_json(tuned));
  json["kernels"] = json["points"] = OrderedJson::array();
  for (const Tuned::Kernel& kernel : tuned.kernels) {
    json["kernels"].push_back(
        {{"config", config_json(kernel.config)}, {"compiled_for", kernel.compiled_for}});
  }
  for (const Tuned::Point& point : tuned.points) {
    json["points"].push_back({{"problem", point.problem},
                              {"kernel", point.kernel},
                              {"time_us", point.time_us},
                              {"best_us", point.best_us},
                              {"default_time_us", or_null(point.default_time_us)}});
  }
  add_regions(json, tuned);
  json["total"] = sum_json(totals_of({tuned}).all);
  return json;
}

void print_all_json(const std::vector<Tuned>& results) {
  OrderedJson json = results.size() == 1 ? problem_json(results[0]) : result_json(sum_up(results));
  const Totals totals = totals_of(results);
  json["total"] = sum_json(totals.all);
  json["operators"] = OrderedJson::array();
  for (const TimeSum& sum : totals.operators) {
    json["operators"].emplace_back(OrderedJson{{"op", sum.op}}).update(sum_json(sum));
  }
  json["problems"] = OrderedJson::array();
  for (const Tuned& tuned : results) json["problems"].push_back(problem_json(tuned));
  print_json(json);
}

std::string speed_ratio(double ratio) { return fmt::format("{:.2f}x", ratio); }

std::string describe_coverage(const Coverage& coverage) {
  std::string text =
      fmt::format("{:.0f}% of the range was measured against the untuned fallbacks: {} of its {}.",
                  std::floor(100 * coverage.share(coverage.measured)), coverage.measured,
                  count_of(coverage.regions, "region"));
  if (coverage.served == 0) {
    text += " The fallbacks serve all of it.";
  } else {
    const double speedup = std::exp(coverage.log_speedups / static_cast<double>(coverage.served));
    text += fmt::format(" Tuned kernels serve {}{}{}.", coverage.served,
                        std::isfinite(speedup) ? ", where they gain " + speed_ratio(speedup) : "",
                        coverage.served < coverage.regions ? ", and the fallbacks the rest" : "");
  }
  if (coverage.measured < coverage.regions)
    text += " To measure more, run it again with more --seconds.";
  return text;
}

void print_kernel_set(const Tuned& tuned) {
  fmt::print("{}\n\n", wrap(describe(tuned.subject), 2));
  Rows rows = {{"sample shape", "kernel", "time", "vs best", "gain"}};
  for (const Tuned::Point& point : tuned.points) {
    rows.push_back(
        {point.problem, std::to_string(point.kernel), micros(point.time_us),
         speed_ratio(point.time_us / point.best_us),
         point.default_time_us ? speed_ratio(*point.default_time_us / point.time_us) : ""});
  }
  print_table(rows, "w>>>>");
  fmt::print("\n");
  rows = {{"kernel", "config"}};
  for (const Tuned::Kernel& kernel : tuned.kernels) {
    rows.push_back({std::to_string(rows.size() - 1), describe(kernel.varying)});
  }
  print_table(rows, ">w");
  if (!tuned.regions.empty()) fmt::print("\n{}\n", wrap(describe_coverage(Coverage(tuned)), 0));
}

void add_times(std::vector<std::string>& row, const Total& total, double count = 1) {
  row.insert(row.end(), {micros(total.default_time_us / count), micros(total.time_us / count),
                         speed_ratio(total.default_time_us / total.time_us)});
}

void print_overview(const std::vector<Tuned>& results) {
  Rows rows = {{"op", "problem", "count", "default", "best", "gain"}};
  for (const Tuned& tuned : results) {
    rows.push_back({tuned.subject.op, tuned.subject.problem, std::to_string(tuned.count)});
    if (tuned.total) {
      add_times(rows.back(), *tuned.total, static_cast<double>(tuned.count));
      continue;
    }
    rows.back().insert(rows.back().end(), {"", tuned.time_us           ? micros(*tuned.time_us)
                                               : !tuned.points.empty() ? "see above"
                                               : tuned.interrupted     ? "interrupted"
                                                                       : "no result"});
  }
  print_table(rows, "<w>>>>");
}

void print_totals(const std::vector<Tuned>& results) {
  const auto [all, operators] = totals_of(results);
  if (all.problems == 0) return;
  Rows rows = {{"by count", "default", "best", "gain"}};
  for (const TimeSum& sum : operators) add_times(rows.emplace_back(1, sum.op), sum.total);
  add_times(rows.emplace_back(1, all.problems == std::ssize(results)
                                     ? "total"
                                     : fmt::format("total of {} timed", all.problems)),
            all.total);
  fmt::print("\n");
  print_table(rows, "<>>>");
}

}  // namespace

Tuned sum_up(const std::vector<Tuned>& results) {
  Tuned sum;
  for (const Tuned& tuned : results) {
    sum.subject.device = tuned.subject.device;
    sum.measured += tuned.measured;
    sum.reused += tuned.reused;
    sum.failed += tuned.failed;
    sum.interrupted |= tuned.interrupted;
    sum.noisy |= tuned.noisy;
    if (tuned.failure.empty()) continue;
    sum.failure += results.size() == 1
                       ? tuned.failure
                       : fmt::format("{}{} {}: {}", sum.failure.empty() ? "" : "\n",
                                     tuned.subject.op, tuned.subject.problem, tuned.failure);
  }
  return sum;
}

void print_one(const Tuned& tuned, bool json) {
  constexpr std::size_t kLabelWidth = 9;  // "default  "
  json ? print_json(result_json(tuned)) : fmt::print("{}", wrap(tuned.comparison, kLabelWidth));
}

void print_all(const std::vector<Tuned>& results, bool json) {
  if (json) return print_all_json(results);
  for (const Tuned& tuned : results) {
    if (tuned.points.empty()) continue;
    print_kernel_set(tuned);
    if (results.size() == 1) return;
    fmt::print("\n");
  }
  if (!results.empty()) print_overview(results);
  if (results.size() > 1) print_totals(results);
}

void print_dry_run(const std::vector<Tuned>& results, bool json) {
  OrderedJson list = OrderedJson::array();
  Rows rows = {{"op", "problem", "count"}};
  for (const Tuned& tuned : results) {
    list.push_back(name_json(tuned));
    rows.push_back({tuned.subject.op, tuned.subject.problem, std::to_string(tuned.count)});
  }
  json ? print_json({{"problems", list}}) : print_table(rows, "<w>");
}

}  // namespace warpfold::cli
