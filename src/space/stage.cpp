#include "space/stage.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/error.hpp"

namespace warpfold {
namespace {

IndexSet find_reduced_indices(const Operator& op) {
  const IndexSet over = op.signature.reduced;
  const IndexSet kept = (only(static_cast<int>(op.signature.indices.size())) - 1) & ~over;
  for (const Node& node : op.nodes) {
    if (node.operation == Operation::reduce && node.over != over) {
      fail(
          "{} reduces over different indices in different places; all of an operator's "
          "reductions must run over the same ones",
          op.signature.name);
    }
  }
  for (const Output& output : op.outputs) {
    const TensorDeclaration& tensor = op.signature.tensors[output.tensor];
    if (tensor.index_set() != kept && tensor.index_set() != (kept | over)) {
      fail(
          "{}: the output '{}' must have every index that is not reduced, and all or none of "
          "those that are",
          op.signature.name, tensor.name);
    }
  }
  return over;
}

int find_lead(const Problem& problem) {
  const auto rank = [&](int t) {
    const BoundTensor& tensor = problem.tensors[t];
    std::int64_t elements = tensor.present ? 1 : 0;
    for (std::size_t d = 0; d < problem.dims.size(); ++d) {
      if (tensor.strides[d] != 0) elements *= std::max<std::int64_t>(problem.dims[d].size, 2);
    }
    return std::tuple(elements, !tensor.output, size_of(tensor.layout.dtype));
  };
  int lead = 0;
  for (int t = 1; t < std::ssize(problem.tensors); ++t) lead = rank(t) > rank(lead) ? t : lead;
  return lead;
}

void order_by_stride(std::vector<int>& dims, const Extents& strides) {
  // A dim that the tensor does not vary along goes outermost.
  const auto rank = [&](int d) { return std::tuple(strides[d] != 0, -std::abs(strides[d]), d); };
  std::ranges::sort(dims, {}, rank);
}

std::optional<OnlinePair> find_pair(const Stage& stage, NodeId second) {
  const std::vector<Node>& nodes = stage.op.nodes;
  const Node& outer = nodes[second];
  if (outer.operation != Operation::reduce) return std::nullopt;
  if (outer.reducer != Reducer::sum && outer.reducer != Reducer::mean) return std::nullopt;

  const Node& term = nodes[outer.operands[0]];
  const bool square = term.operation == Operation::multiply && term.operands[0] == term.operands[1];
  if (!square && term.operation != Operation::exp) return std::nullopt;
  const Node& difference = nodes[term.operands[0]];
  if (difference.operation != Operation::subtract) return std::nullopt;

  const NodeId first = difference.operands[1];
  const Node& inner = nodes[first];
  const bool matches = inner.operation == Operation::reduce &&
                       inner.reducer == (square ? Reducer::mean : Reducer::max) &&
                       inner.operands[0] == difference.operands[0] &&
                       stage.types[first].result == stage.types[second].result &&
                       is_float(stage.types[first].result);
  if (!matches) return std::nullopt;
  return OnlinePair{square ? OnlinePair::Form::deviations : OnlinePair::Form::exponentials, first,
                    second};
}

void list_nodes(const Stage& stage, Sweep& sweep) {
  const std::vector<Node>& nodes = stage.op.nodes;
  std::vector<bool> needed(nodes.size());
  for (const NodeId id : sweep.reductions) needed[nodes[id].operands[0]] = true;
  for (const OnlinePair& pair : sweep.pairs) needed[nodes[pair.first].operands[0]] = true;
  for (const Output& output : sweep.outputs) needed[output.value] = true;
  for (auto id = static_cast<NodeId>(nodes.size()); id-- > 0;) {
    if (!needed[id] || !stage.along_row(id)) continue;
    sweep.nodes.push_back(id);
    for (const NodeId operand : nodes[id].operands) needed[operand] = true;
  }
  std::ranges::reverse(sweep.nodes);
}

// Each reduction goes in the first sweep that has all it needs. Outputs wait for the last sweep,
// so that no input is read after an output is written.
std::vector<Sweep> plan_sweeps(const Stage& stage, const std::vector<OnlinePair>& pairs) {
  const std::vector<Node>& nodes = stage.op.nodes;
  std::vector<Sweep> sweeps;
  const auto sweep = [&](std::size_t number) -> Sweep& {
    if (sweeps.size() <= number) sweeps.resize(number + 1);
    return sweeps[number];
  };
  std::vector<std::size_t> ready(nodes.size());  // How many sweeps must end first.
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    for (const NodeId operand : nodes[id].operands) ready[id] = std::max(ready[id], ready[operand]);
    if (nodes[id].operation != Operation::reduce) continue;
    if (const auto pair = std::ranges::find(pairs, id, &OnlinePair::second); pair != pairs.end()) {
      Sweep& shared = sweep(ready[pair->first] - 1);
      std::erase(shared.reductions, pair->first);
      shared.pairs.push_back(*pair);
    } else {
      sweep(ready[id]++).reductions.push_back(id);
    }
  }
  std::vector<Output> outputs;
  std::size_t last = sweeps.empty() ? 0 : sweeps.size() - 1;
  for (const Output& output : stage.op.outputs) {
    if ((stage.op.signature.tensors[output.tensor].index_set() & stage.over) == 0) continue;
    outputs.push_back(output);
    last = std::max(last, ready[output.value]);
  }
  if (!outputs.empty()) sweep(last).outputs = outputs;
  for (Sweep& each : sweeps) list_nodes(stage, each);
  return sweeps;
}

}  // namespace

std::int64_t Stage::size(const std::vector<int>& dims) const {
  std::int64_t count = 1;
  for (const int d : dims) count *= problem.dims[d].size;
  return count;
}

bool Stage::is_dynamic(const std::vector<int>& dims) const {
  return std::ranges::any_of(dims, [&](int d) { return problem.dims[d].dynamic; });
}

bool Stage::is_streamed(int tensor) const {
  const BoundTensor& bound = problem.tensors[tensor];
  return bound.present && std::ranges::count(bound.strides, 0) == 0;
}

Stage make_stage(const Operator& op, const Problem& problem) {
  Stage stage{op, problem, infer_types(op, problem), find_reduced_indices(op)};
  stage.kept = problem.dims_of(~stage.over);
  stage.reduced = problem.dims_of(stage.over);
  stage.lead = find_lead(problem);
  order_by_stride(stage.kept, problem.tensors[stage.lead].strides);
  if (op.signature.searched == 0)
    order_by_stride(stage.reduced, problem.tensors[stage.lead].strides);

  for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
    if (const auto pair = find_pair(stage, id)) stage.pairs.push_back(*pair);
  }
  for (const Output& output : op.outputs) {
    if ((op.signature.tensors[output.tensor].index_set() & stage.over) == 0) {
      stage.row_outputs.push_back(output);
    }
  }
  stage.separate = plan_sweeps(stage, {});
  stage.online = plan_sweeps(stage, stage.pairs);
  return stage;
}

}  // namespace warpfold
