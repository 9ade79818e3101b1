#include "cli/tune_results.hpp"

#include <fmt/format.h>

#include <algorithm>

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
