#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/recipes.hpp"
#include "report/search_history.hpp"

// All that a report says of one log, in any format. A `task` here is a place in Findings::tasks.
namespace warpfold::reports {

// One operator's problems on one device, in one cache mode.
struct OperatorGain {
  std::vector<std::size_t> tasks;
  std::int64_t outdated = 0;
  std::int64_t noisy = 0;
  std::int64_t barely_searched = 0;
  std::optional<double> gain;  // A geometric mean, as is the share.
  std::optional<double> most_gain;
  std::optional<double> share_of_copy;
  double default_us = 0;  // Sums over the problems that have both times.
  double best_us = 0;
  std::vector<std::pair<std::string, double>> knobs;  // Mean shares, the largest first.
};

// Which value of the provider's main knob wins, by the count of rows (m) and their length (n).
struct WinnerMap {
  struct Cell {
    std::int64_t m = 0;  // On an axis with many sizes, the power of two at or below them.
    std::int64_t n = 0;
    std::string value;  // The one that wins most of the cell's problems,
    std::int64_t wins = 0;
    std::int64_t problems = 0;
    std::size_t task = 0;  // and one that it wins.
  };
  std::string knob;
  std::string variant;      // "f32", "f16, strided rows"
  std::vector<Cell> cells;  // By m and then n. Never empty.

  // A map of one colour shows nothing, so only the JSON has it.
  bool has_several_winners() const {
    return std::ranges::any_of(cells,
                               [&](const Cell& cell) { return cell.value != cells[0].value; });
  }
};

// The kernels kept for a range of sizes.
struct Range {
  struct Kernel {
    std::size_t home = 0;  // The task that it was compiled for.
    std::string config;
  };
  struct Point {
    std::size_t task = 0;
    std::size_t kernel = 0;  // The one that serves it.
    double time_us = 0;
    std::optional<double> gain;
  };
  std::string label;
  std::vector<Kernel> kernels;  // Never empty.
  std::vector<Point> points;
  bool noisy = false;
};

struct Findings {
  // One that several operators share comes once for each, in a row.
  std::vector<TaskSummary> tasks;
  std::vector<SearchHistory> histories;  // By task.
  std::vector<Cause> causes;
  std::map<std::string, OperatorOutline> outlines;  // By meaning.
  std::vector<OperatorGain> operators;  // Like the maps, they count only the latest tasks.
  std::vector<WinnerMap> maps;
  std::vector<Range> ranges;

  const OperatorOutline* outline(std::size_t task) const;
  std::string words(std::size_t task, std::string_view config) const;
  // For a user's kernel, the best time of those generated from its formulas, on the same device.
  std::optional<double> generated_us(std::size_t task) const;
  std::vector<const Cause*> commonest_causes() const;
};

// `with_samples` is for the courses.
Findings read_findings(const std::filesystem::path& log, bool with_samples = false);

// Of the tasks that differ only in their generator, the newest one's that has any result.
// Unless it is `by_name`, operators that share a task count as one.
std::vector<std::size_t> latest_tasks(const std::vector<TaskSummary>& tasks, bool by_name = false);

std::vector<WinnerMap> map_winners(const Findings& findings);

}  // namespace warpfold::reports
