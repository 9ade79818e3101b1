#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "problem/distance.hpp"
#include "report/findings.hpp"
#include "space/config_text.hpp"

namespace warpfold::reports {
namespace {

constexpr std::size_t kMostExactSizes = 14;

struct Spot {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::size_t task = 0;
};

// Where rows are segments, n is their mean length.
Spot spot_of(const Signature& signature, const Extents& sizes, std::size_t task) {
  const auto extent = [&](IndexSet indices) {
    double count = 1;
    for (int i = 0; i < std::ssize(sizes); ++i) count *= contains(indices, i) ? sizes[i] : 1;
    return count;
  };
  const auto whole = [](double size) { return std::llround(std::clamp(size, 0.0, 0x1p62)); };
  const IndexSet along = row_indices(signature);
  double length = extent(along);
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.role == TensorDeclaration::Role::offsets && contains(along, tensor.target)) {
      length /= std::max(extent(tensor.index_set()), 1.0);
    }
  }
  return {whole(extent(~along & ~signature.gathered)), whole(length), task};
}

// By the first tensor that varies along a row.
bool has_strided_rows(const ProblemTraits& traits, IndexSet along) {
  const std::size_t tensors =
      std::min(traits.varying_indices.size(), traits.contiguous_indices.size());
  for (std::size_t t = 0; t < tensors; ++t) {
    if ((traits.varying_indices[t] & along) != 0)
      return (traits.contiguous_indices[t] & along) == 0;
  }
  return false;
}

std::string variant_of(const Task& task, const Signature& signature) {
  return task.traits.dtype +
         (has_strided_rows(task.traits, row_indices(signature)) ? ", strided rows" : "");
}

void coarsen(std::vector<Spot>& spots, std::int64_t Spot::* axis) {
  std::set<std::int64_t> sizes;
  for (const Spot& spot : spots) sizes.insert(spot.*axis);
  if (sizes.size() <= kMostExactSizes) return;
  for (Spot& spot : spots) spot.*axis = std::bit_floor(static_cast<std::uint64_t>(spot.*axis));
}

// A config may lack the knob because of what its first knob chose. That choice then stands for it.
std::string_view choice_of(std::string_view config, std::string_view knob) {
  const std::string_view value = value_of(config, knob);
  return value.empty() ? value_of(config, config.substr(0, config.find('='))) : value;
}

std::vector<WinnerMap::Cell> cells_of(std::vector<Spot> spots, std::string_view knob,
                                      const std::vector<TaskSummary>& tasks) {
  coarsen(spots, &Spot::m);
  coarsen(spots, &Spot::n);
  using Winners = std::map<std::string_view, std::vector<std::size_t>>;
  std::map<std::pair<std::int64_t, std::int64_t>, Winners> places;
  for (const auto& [m, n, task] : spots) {
    places[{m, n}][choice_of(tasks[task].best->config, knob)].push_back(task);
  }
  std::vector<WinnerMap::Cell> cells;
  for (const auto& [place, winners] : places) {
    WinnerMap::Cell& cell = cells.emplace_back(place.first, place.second);
    for (const auto& [value, won] : winners) {
      cell.problems += std::ssize(won);
      if (std::ssize(won) <= cell.wins) continue;
      cell.value = value;
      cell.wins = std::ssize(won);
      cell.task = won.front();
    }
  }
  return cells;
}

}  // namespace

std::vector<WinnerMap> map_winners(const Findings& findings) {
  std::vector<WinnerMap> maps;
  for (const OperatorGain& group : findings.operators) {
    const OperatorOutline* outline = findings.outline(group.tasks.front());
    if (outline == nullptr || outline->main_knob.empty()) continue;
    const Signature& signature = outline->signature;
    std::map<std::string, std::vector<Spot>> variants;
    for (const std::size_t t : group.tasks) {
      const Task& task = findings.tasks[t].task;
      if (!findings.tasks[t].best || task.sizes.size() != signature.indices.size()) continue;
      variants[variant_of(task, signature)].push_back(spot_of(signature, task.sizes, t));
    }
    for (auto& [variant, spots] : variants) {
      maps.push_back({outline->main_knob, variant,
                      cells_of(std::move(spots), outline->main_knob, findings.tasks)});
    }
  }
  return maps;
}

}  // namespace warpfold::reports
