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

std::vector<NodeId> nearest_reductions(const Operator& op, NodeId root) {
  std::vector<NodeId> found = needed_nodes(op, {&root, 1});
  std::erase_if(found, [&](NodeId id) { return op.nodes[id].operation != Operation::reduce; });
  return found;
}

class FormFinder {
 public:
  FormFinder(const Operator& op, const std::vector<NodeType>& types) : op_(op), types_(types) {}

  std::optional<NestedForm> find(std::span<const Output> outputs, NodeId wide, NodeId dot) {
    if (!choose_indices(outputs.front(), wide, dot)) return std::nullopt;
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
    return dots_.contains(dot) ? std::optional(form_) : std::nullopt;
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

  bool is_lowest(NodeId id) const {
    return is_number(id, -std::numeric_limits<double>::infinity());
  }

  bool uses(NodeId root, const std::set<NodeId>& reductions) const {
    return std::ranges::any_of(nearest_reductions(op_, root),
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

  // `wide` must be a sum with the output's indices, and `dot` a sum in its term that lacks some of
  // them.
  bool choose_indices(const Output& output, NodeId wide, NodeId dot) {
    const Node& sum = node(wide);
    if (!is_sum(wide) || !is_sum(dot) || sum.free != indices_of(output)) return false;
    form_ = {.kept = node(dot).free & ~sum.over,
             .swept = sum.over,
             .inner = node(dot).over,
             .type = types_[wide].result};
    for (const NodeId inside : nearest_reductions(op_, sum.operands[0])) {
      if (node(inside).over == form_.swept) form_.kept |= node(inside).free;
    }
    form_.width = sum.free & ~form_.kept;
    return is_float(form_.type) && form_.width != 0 &&
           (form_.kept & (~sum.free | form_.inner)) == 0;
  }

  // Sorts the reductions under the node into outer ones, dots, and those of other stages.
  void collect(NodeId root) {
    for (const NodeId id : nearest_reductions(op_, root)) {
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
      return !factor.masked || form_.mask->node;
    }
    if (types_[factor.node].operands != form_.type) return false;
    const auto part = [&](std::size_t k, bool inverts = false) {
      return add_factors(sum, {own.operands[k], factor.divides != inverts, factor.masked});
    };
    switch (own.operation) {
      case Operation::multiply: return part(0) && part(1);
      case Operation::divide: return part(0) && part(1, true);
      case Operation::select: {
        const bool holds = is_number(own.operands[2], 0);
        sum.masked = factor.masked = true;
        return !factor.divides && (holds || is_number(own.operands[1], 0)) &&
               set_mask(own.operands[0], holds) && part(holds ? 1 : 2);
      }
      case Operation::exp: return !factor.divides && set_shift(sum, own.operands[0], factor.masked);
      default: return false;
    }
  }

  // Whether the condition has this value just where the maximum, or its operand, is not -inf.
  bool tests_for_lowest(NodeId condition, bool holds) const {
    const Node& test = node(condition);
    if (!form_.peak || test.operation != (holds ? Operation::not_equal : Operation::equal))
      return false;
    const int side = is_lowest(test.operands[0]) ? 1 : 0;
    return is_lowest(test.operands[1 - side]) &&
           (test.operands[side] == form_.peak ||
            test.operands[side] == node(*form_.peak).operands[0]);
  }

  bool set_mask(NodeId condition, bool holds) {
    const NestedMask mask =
        tests_for_lowest(condition, holds) ? NestedMask{} : NestedMask{condition, holds};
    if (form_.mask.value_or(mask) != mask) return false;
    form_.mask = mask;
    return !mask.node || ((node(condition).free & form_.width) == 0 && !uses(condition, outer_) &&
                          !uses(condition, dots_));
  }

  // Whether it is a constant that is above 0, and far from underflow and overflow, for any sizes.
  bool is_positive_constant(NodeId id) const {
    const Node& own = node(id);
    if (own.operation == Operation::sqrt || own.operation == Operation::rsqrt)
      return is_positive_constant(own.operands[0]);
    return own.operation == Operation::size ||
           (own.operation == Operation::number && own.number >= 1e-9 && own.number <= 1e9);
  }

  // Takes the rate off an exponent. Absent if an earlier exponent had another rate.
  std::optional<NodeId> without_rate(NodeId exponent) {
    const Node& own = node(exponent);
    const bool divides = own.operation == Operation::divide;
    std::optional<Factor> rate;
    for (const int side : {1, 0}) {
      if (!rate && (own.operation == Operation::multiply || (divides && side == 1)) &&
          is_positive_constant(own.operands[side])) {
        rate = {own.operands[side], divides};
        exponent = own.operands[1 - side];
      }
    }
    const auto has_shift = [](const NestedSum& sum) { return sum.shift.has_value(); };
    if (std::ranges::any_of(form_.sums, has_shift) && rate != form_.rate) return std::nullopt;
    form_.rate = rate;
    return exponent;
  }

  bool set_shift(NestedSum& sum, NodeId exponent, bool masked) {
    const std::optional<NodeId> plain = without_rate(exponent);
    if (!plain) return false;
    const Node& difference = node(*plain);
    if (sum.shift || !form_.peak || difference.operation != Operation::subtract) return false;
    sum.shift = difference.operands[1];
    sum.masked_shift = masked;
    const NodeId score = node(*form_.peak).operands[0];
    const Node& chosen = node(score);
    if ((node(*sum.shift).free & form_.swept) != 0) return false;
    if (!masked || !form_.mask->node) return score == difference.operands[0];
    // The maximum must leave out the same positions.
    const int taken = form_.mask->holds ? 1 : 2;
    return chosen.operation == Operation::select && chosen.operands[0] == form_.mask->node &&
           is_lowest(chosen.operands[3 - taken]) &&
           (score == difference.operands[0] || chosen.operands[taken] == difference.operands[0]);
  }

  const Operator& op_;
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

std::optional<NestedForm> find_nested_form(const Operator& op, const std::vector<NodeType>& types,
                                           std::span<const Output> outputs) {
  for (const NodeId wide : nearest_reductions(op, outputs.front().value)) {
    for (const NodeId dot : nearest_reductions(op, op.nodes[wide].operands[0])) {
      if (auto form = FormFinder(op, types).find(outputs, wide, dot)) return form;
    }
  }
  return std::nullopt;
}

bool gains_from_nesting(const Operator& op, const Problem& problem, const NestedForm& form) {
  const std::vector<int> swept = problem.dims_of(form.swept);
  // With no maximum, loads that are contiguous along the sweep are a second linear layer's.
  const auto suits = [&](IndexSet indices, const std::vector<NodeId>& roots) {
    const std::vector<int> dims = problem.dims_of(indices);
    if (dims.empty() ||
        problem.extent(indices) > (form.peak ? kWidestWithPeak : kWidestWithoutPeak))
      return false;
    return form.peak || std::ranges::none_of(needed_nodes(op, roots), [&](NodeId id) {
             const Node& load = op.nodes[id];
             return load.operation == Operation::load &&
                    contains(load.free, problem.dims[dims.back()].index) &&
                    std::ranges::any_of(
                        swept, [&](int d) { return problem.tensors[load.item].strides[d] == 1; });
           });
  };
  return !problem.any_layout && !swept.empty() &&
         std::ranges::count(problem.dims, 0, &Dim::size) == 0 &&
         suits(form.inner, form.dot_terms(op)) && suits(form.width, form.value_factors());
}

std::vector<NodeId> NestedForm::dot_terms(const Operator& op) const {
  std::vector<NodeId> terms;
  for (const NodeId dot : dots) terms.push_back(op.nodes[dot].operands[0]);
  return terms;
}

std::vector<NodeId> NestedForm::value_factors() const {
  std::vector<NodeId> nodes;
  for (const NestedSum& sum : sums) {
    for (const Factor& factor : sum.values) nodes.push_back(factor.node);
  }
  return nodes;
}

}  // namespace warpfold
