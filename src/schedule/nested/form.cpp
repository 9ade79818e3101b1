#include "schedule/nested/form.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "schedule/work.hpp"

namespace warpfold {
namespace {

// Past these sizes of the inner indices and of the width, two matrix products are faster. Fusing
// saves more stages where there is a maximum.
constexpr std::int64_t kWidestWithPeak = 1024;
constexpr std::int64_t kWidestWithoutPeak = 256;

class FormFinder {
 public:
  FormFinder(const Operator& op, const Problem& problem, const std::vector<NodeType>& types)
      : op_(op), problem_(problem), types_(types) {}

  std::optional<NestedForm> find(std::span<const Output> outputs) {
    if (!choose_indices(outputs.front())) return std::nullopt;
    for (const Output& output : outputs) {
      const IndexSet indices = indices_of(output);
      if (output.segment || (indices != form_.kept && indices != (form_.kept | form_.width)))
        return std::nullopt;
      collect(output.value);
      if (!uses(output.value, outer_)) return std::nullopt;
    }
    form_.dots.assign(dots_.begin(), dots_.end());
    for (const NodeId id : foreign_) {
      if (reaches_own(id)) return std::nullopt;
    }
    if (std::ranges::any_of(dots_, [&](NodeId id) { return reaches_own(id); })) return std::nullopt;
    if (!std::ranges::all_of(outer_, [&](NodeId id) { return add_outer(id); })) return std::nullopt;
    if (form_.mask) form_.sums.insert(form_.sums.begin(), {.masked = true});
    return has_usable_sizes() ? std::optional(form_) : std::nullopt;
  }

 private:
  const Node& node(NodeId id) const { return op_.nodes[id]; }
  IndexSet indices_of(const Output& output) const {
    return op_.signature.tensors[output.tensor].index_set();
  }
  bool is_sum(NodeId id) const { return node(id).reducer == Reducer::sum && !node(id).segment; }
  bool is_number(NodeId id, double value) const {
    return node(id).operation == Operation::number && node(id).number == value;
  }

  std::vector<NodeId> nearest_reductions(NodeId root) const {
    std::vector<NodeId> found = needed_nodes(op_, {&root, 1});
    std::erase_if(found, [&](NodeId id) { return node(id).operation != Operation::reduce; });
    return found;
  }

  bool uses(NodeId root, const std::set<NodeId>& reductions) const {
    return std::ranges::any_of(nearest_reductions(root),
                               [&](NodeId id) { return reductions.contains(id); });
  }

  // Whether the reduction's operands need a reduction of the form, at any depth.
  bool reaches_own(NodeId reduction) const {
    std::vector<bool> needed(reduction + 1);
    needed.back() = true;
    for (NodeId id = reduction; id >= 0; --id) {
      if (!needed[id]) continue;
      if (id != reduction && (outer_.contains(id) || dots_.contains(id))) return true;
      for (const NodeId operand : node(id).operands) needed[operand] = true;
    }
    return false;
  }

  // Looks for a sum with the output's indices, whose term holds a sum that lacks some of them.
  bool choose_indices(const Output& output) {
    for (const NodeId id : nearest_reductions(output.value)) {
      const Node& wide = node(id);
      if (!is_sum(id) || wide.free != indices_of(output)) continue;
      form_ = {.swept = wide.over, .type = types_[id].result};
      for (const NodeId inside : nearest_reductions(wide.operands[0])) {
        const Node& other = node(inside);
        if (is_sum(inside) && (other.free & wide.over) == wide.over) form_.inner = other.over;
        if (other.over == wide.over || other.over == form_.inner)
          form_.kept |= other.free & ~wide.over;
      }
      form_.width = wide.free & ~form_.kept;
      if (form_.inner != 0 && form_.width != 0 && (form_.kept & (~wide.free | form_.inner)) == 0)
        return is_float(form_.type);
    }
    return false;
  }

  // Sorts the reductions under the node into outer ones, dots, and those of other stages.
  void collect(NodeId root) {
    for (const NodeId id : nearest_reductions(root)) {
      const Node& each = node(id);
      const IndexSet beyond = each.free & ~form_.kept;
      if (each.over == form_.swept && (each.free & form_.kept) == form_.kept &&
          (beyond == 0 || beyond == form_.width)) {
        if (!outer_.insert(id).second) continue;
        for (const NodeId operand : each.operands) collect(operand);
      } else if (is_sum(id) && each.over == form_.inner && beyond == form_.swept) {
        dots_.insert(id);
      } else {
        foreign_.insert(id);
      }
    }
  }

  bool add_outer(NodeId id) {
    const Node& outer = node(id);
    if (types_[id].result != form_.type || outer.segment) return false;
    const bool is_wide = (outer.free & form_.width) != 0;
    if (outer.reducer == Reducer::max && !form_.peak && !is_wide) {
      form_.peak = id;
      return !uses(outer.operands[0], outer_);
    }
    return is_sum(id) &&
           add_factors(form_.sums.emplace_back(NestedSum{id, is_wide}), {outer.operands[0]});
  }

  bool add_factors(NestedSum& sum, Factor factor) {
    if (++factors_ > kMaxNodes) return false;  // Shared nodes can make a product of any length.
    const Node& own = node(factor.node);
    if ((own.free & form_.swept) == 0) {
      sum.outside.push_back(factor);
      return true;
    }
    const bool is_wide = (own.free & form_.width) != 0;
    if (!uses(factor.node, outer_) && !(is_wide && uses(factor.node, dots_))) {
      (is_wide ? sum.values : sum.weights).push_back(factor);
      return true;
    }
    if (types_[factor.node].operands != form_.type) return false;
    const auto part = [&](std::size_t k, bool inverts = false) {
      return add_factors(sum, {own.operands[k], factor.divides != inverts, factor.masked});
    };
    switch (own.operation) {
      case Operation::multiply: return part(0) && part(1);
      case Operation::divide: return part(0) && part(1, true);
      case Operation::select:
        sum.masked = factor.masked = true;
        return !factor.divides && is_number(own.operands[2], 0) && set_mask(own.operands[0]) &&
               part(1);
      case Operation::exp: return !factor.divides && set_shift(sum, own.operands[0], factor.masked);
      default: return false;
    }
  }

  bool set_mask(NodeId condition) {
    if (form_.mask.value_or(condition) != condition) return false;
    form_.mask = condition;
    return (node(condition).free & form_.width) == 0 && !uses(condition, outer_) &&
           !uses(condition, dots_);
  }

  bool set_shift(NestedSum& sum, NodeId exponent, bool masked) const {
    const Node& difference = node(exponent);
    if (sum.shift || !form_.peak || difference.operation != Operation::subtract) return false;
    sum.shift = difference.operands[1];
    sum.masked_shift = masked;
    const NodeId score = node(*form_.peak).operands[0];
    const Node& chosen = node(score);
    if ((node(*sum.shift).free & form_.swept) != 0) return false;
    if (!masked) return score == difference.operands[0];
    // The maximum must leave out the same positions.
    return chosen.operation == Operation::select && chosen.operands[0] == form_.mask &&
           is_number(chosen.operands[2], -std::numeric_limits<double>::infinity()) &&
           (score == difference.operands[0] || chosen.operands[1] == difference.operands[0]);
  }

  bool has_usable_sizes() const {
    const std::int64_t widest = form_.peak ? kWidestWithPeak : kWidestWithoutPeak;
    return !problem_.any_layout && std::ranges::count(problem_.dims, 0, &Dim::size) == 0 &&
           !problem_.dims_of(form_.swept).empty() &&
           std::ranges::all_of(std::array{form_.inner, form_.width}, [&](IndexSet indices) {
             return !problem_.dims_of(indices).empty() && problem_.extent(indices) <= widest;
           });
  }

  const Operator& op_;
  const Problem& problem_;
  const std::vector<NodeType>& types_;
  NestedForm form_;
  std::set<NodeId> outer_;
  std::set<NodeId> dots_;
  std::set<NodeId> foreign_;
  std::size_t factors_ = 0;
};

}  // namespace

bool NestedForm::owns(NodeId reduction) const {
  return reduction == peak || std::ranges::count(dots, reduction) > 0 ||
         std::ranges::count(sums, std::optional(reduction), &NestedSum::node) > 0;
}

std::optional<NestedForm> find_nested_form(const Operator& op, const Problem& problem,
                                           const std::vector<NodeType>& types,
                                           std::span<const Output> outputs) {
  return FormFinder(op, problem, types).find(outputs);
}

}  // namespace warpfold
