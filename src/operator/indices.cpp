#include "operator/indices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "operator/nodes.hpp"
#include "operator/reference.hpp"

namespace warpfold {
namespace {

// A mark names one element of one tensor. It is positive, and larger for an earlier position, so
// that a maximum finds the first.
constexpr std::int64_t kFirstMark = std::int64_t{1} << 52;
constexpr auto kTensors = static_cast<std::int64_t>(kMaxTensors);

std::string spell_element(const std::string& name, const Tensor& tensor, std::int64_t position) {
  const auto value = static_cast<std::int64_t>(tensor.at(position));
  Extents point = tensor.layout.shape;
  for (std::size_t a = point.size(); a-- > 0;) {
    point[a] = position % tensor.layout.shape[a];
    position /= tensor.layout.shape[a];
  }
  return fmt::format("{}[{}] is {}", name, fmt::join(point, ", "), value);
}

// A mark at each element that is out of range, and 0 elsewhere. None if all are in range.
std::optional<Tensor> mark_out_of_range(const Tensor& indices, int tensor, std::int64_t extent) {
  std::optional<Tensor> marks;
  for (std::int64_t i = indices.layout.elements(); i-- > 0;) {
    const long double value = indices.at(i);
    if (value >= 0 && value < static_cast<long double>(extent)) continue;
    if (!marks) marks.emplace(Layout{DType::i64, indices.layout.shape, indices.layout.strides});
    marks->set(i, static_cast<long double>(kFirstMark - (i * kTensors + tensor)));
  }
  return marks;
}

// Extends an operator with nodes that carry marks along the same paths as the values, so that
// evaluating it shows which out-of-range indices affect an output.
class Tracer {
 public:
  using Trace = std::optional<NodeId>;  // None: never marked.

  explicit Tracer(Operator& op) : op_(op), count_(static_cast<NodeId>(op.nodes.size())) {}

  // For each original node, the marks of its operands and those that `origin` adds to it.
  std::vector<Trace> follow(const std::function<Trace(const Node&)>& origin) {
    std::vector<Trace> traces;
    for (NodeId id = 0; id < count_; ++id) {
      const Node node = op_.nodes[id];
      Trace trace = origin(node);
      if (node.operation == Operation::select) {
        const Trace arms =
            choose(node.operands[0], traces[node.operands[1]], traces[node.operands[2]]);
        trace = join(traces[node.operands[0]], arms);
      } else {
        for (const NodeId operand : node.operands) trace = join(trace, traces[operand]);
      }
      if (trace && is_reduction_or_scan(node.operation)) trace = reduce(node, *trace);
      traces.push_back(trace);
    }
    return traces;
  }

  // The marks that reach a gather's positions where those are out of range.
  Trace out_of_range_marks(const Node& load, const std::vector<Trace>& flows) {
    Trace trace;
    for (std::size_t k = 0; k < load.gathered.size(); ++k) {
      const NodeId position = load.operands[k];
      const NodeId extent = add({.operation = Operation::size, .item = load.gathered[k]});
      const NodeId inside = add({Operation::logical_and,
                                 {add({Operation::less_equal, {number(0), position}}),
                                  add({Operation::less, {position, extent}})}});
      trace = join(trace, choose(inside, std::nullopt, flows[position]));
    }
    return trace;
  }

  NodeId add(Node node) {
    for (const NodeId operand : node.operands) node.free |= op_.nodes[operand].free & ~node.over;
    op_.nodes.push_back(std::move(node));
    return static_cast<NodeId>(op_.nodes.size() - 1);
  }

 private:
  NodeId number(double value) { return add({.number = value, .integer = true}); }

  Trace join(Trace a, Trace b) { return a && b ? add({Operation::max, {*a, *b}}) : a ? a : b; }

  Trace choose(NodeId condition, Trace a, Trace b) {
    if (!a && !b) return std::nullopt;
    return add({Operation::select, {condition, a.value_or(number(0)), b.value_or(number(0))}});
  }

  NodeId reduce(Node node, NodeId trace) {
    node.reducer = Reducer::max;
    node.operands = {trace};
    const NodeId largest = add(node);
    if (!node.segment) return largest;
    // An empty segment gives the operator's `empty`, whatever that is, and it is no mark.
    node.operands = {number(op_.empty == 1 ? 2 : 1)};
    const NodeId filled = add({Operation::equal, {add(node), node.operands[0]}});
    return add({Operation::select, {filled, largest, number(0)}});
  }

  Operator& op_;
  NodeId count_;
};

// The first of `marks` that reaches an output through a gather that is out of range, or 0.
std::int64_t find_used_mark(Operator op, Problem problem, std::span<const Tensor> inputs,
                            std::map<int, Tensor> marks) {
  std::map<int, int> marked;
  for (const auto& [t, tensor] : marks) {
    marked[t] = static_cast<int>(problem.tensors.size());
    op.signature.tensors.push_back({.indices = op.signature.tensors[t].indices});
    problem.tensors.push_back({tensor.layout, problem.tensors[t].strides});
  }
  Tracer tracer(op);
  const auto flows = tracer.follow([&](Node node) -> Tracer::Trace {
    if (node.operation != Operation::load || !marked.contains(node.item)) return std::nullopt;
    node.item = marked.at(node.item);
    return tracer.add(std::move(node));
  });
  const auto faults =
      tracer.follow([&](const Node& node) { return tracer.out_of_range_marks(node, flows); });
  for (Output output : std::exchange(op.outputs, {})) {
    const Tracer::Trace fault = faults[output.value];
    if (!fault) continue;
    output.value = *fault;
    problem.tensors[output.tensor].layout.dtype = DType::i64;
    op.outputs.push_back(output);
  }
  drop_unused_nodes(op);

  // Only what the traces read is copied, which is seldom the bulk of the data.
  std::vector<Tensor> tensors(problem.tensors.size());
  for (auto& [t, tensor] : marks) tensors[marked.at(t)] = std::move(tensor);
  for (int t = 0; t < std::ssize(inputs); ++t) {
    const auto reads = [&](const Node& node) {
      return node.operation == Operation::load && node.item == t;
    };
    if (op.signature.tensors[t].role == TensorDeclaration::Role::offsets ||
        std::ranges::any_of(op.nodes, reads)) {
      tensors[t] = inputs[t];
    }
  }
  std::int64_t first = 0;
  for (const Expected& result : evaluate_reference(op, problem, tensors)) {
    for (std::int64_t i = 0, count = result.value.layout.elements(); i < count; ++i) {
      first = std::max(first, static_cast<std::int64_t>(result.value.at(i)));
    }
  }
  return first;
}

}  // namespace

std::optional<std::string> find_bad_offsets(const Operator& op, const Problem& problem,
                                            std::span<const Tensor> tensors) {
  const std::optional<Segments> segments = find_segments(op.signature);
  if (!segments) return std::nullopt;
  const Tensor& offsets = tensors[segments->tensor];
  const std::int64_t extent = problem.extent(only(segments->member));
  const std::int64_t last = offsets.layout.elements() - 1;
  std::int64_t before = 0;
  for (std::int64_t i = 0; i <= last; ++i) {
    const auto value = static_cast<std::int64_t>(offsets.at(i));
    if (value < before || value > (i == 0 ? 0 : extent) || (i == last && value != extent)) {
      return fmt::format("{}, but offsets must rise from 0 to {}={} and never fall",
                         spell_element(op.signature.tensors[segments->tensor].name, offsets, i),
                         op.signature.indices[segments->member], extent);
    }
    before = value;
  }
  return std::nullopt;
}

std::optional<std::string> find_bad_index(const Operator& op, const Problem& problem,
                                          std::span<const Tensor> tensors) {
  if (auto fault = find_bad_offsets(op, problem, tensors)) return fault;
  const std::vector<TensorDeclaration>& declared = op.signature.tensors;
  std::map<int, Tensor> marks;
  for (int t = 0; t < std::ssize(declared); ++t) {
    if (declared[t].role != TensorDeclaration::Role::index) continue;
    if (auto found = mark_out_of_range(tensors[t], t, problem.extent(only(declared[t].target)))) {
      marks[t] = std::move(*found);
    }
  }
  const std::int64_t mark =
      marks.empty() ? 0 : find_used_mark(op, problem, tensors, std::move(marks));
  if (mark == 0) return std::nullopt;
  const std::int64_t t = (kFirstMark - mark) % kTensors;
  const int target = declared[t].target;
  return fmt::format("{}, which is out of range: it must be at least 0 and below {}={}",
                     spell_element(declared[t].name, tensors[t], (kFirstMark - mark) / kTensors),
                     op.signature.indices[target], problem.extent(only(target)));
}

}  // namespace warpfold
