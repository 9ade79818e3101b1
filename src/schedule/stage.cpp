#include "schedule/stage.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace warpfold {
namespace {

// The stride that stands for a gather, whose elements may lie anywhere.
constexpr std::int64_t kScattered = kMaxElements;

// The indices that are looped over. That of the segments is not: it only says where a row starts.
IndexSet looped_indices(const Stage& stage) {
  IndexSet looped = 0;
  for (const Dim& dim : stage.problem.dims) looped |= only(dim.index);
  return looped & (stage.rows.kept | stage.rows.over) & ~stage.segment_owner();
}

// For a load with no fixed stride along the dim. A step that a scalar gives is usually small.
std::int64_t guess_stride(const Stage& stage, const Node& load, int dim) {
  constexpr std::int64_t kUsualStep = 2;
  const Problem& problem = stage.problem;
  const int index = problem.dims[dim].index;
  std::int64_t stride = 1;
  for (std::size_t k = 0; k < load.gathered.size(); ++k) {
    if (contains(stage.affine[load.operands[k]].irregular, index)) return kScattered;
    const std::vector<int> dims = problem.dims_of(only(load.gathered[k]));
    if (dims.empty() || !contains(stage.op.nodes[load.operands[k]].free, index)) continue;
    stride = std::max(stride, std::abs(problem.tensors[load.item].strides[dims.back()]));
  }
  return std::min(kUsualStep * stride, kScattered);
}

Extents access_strides(const Stage& stage, const Node& access) {
  const Problem& problem = stage.problem;
  Extents strides(problem.dims.size());
  for (const int d : problem.dims_of(looped_indices(stage))) {
    const std::optional<std::int64_t> known = stage.load_stride(access, d);
    strides[d] = known ? std::abs(*known) : guess_stride(stage, access, d);
  }
  return strides;
}

// Finds the dominant tensor and the streamed ones.
void analyse_accesses(Stage& stage) {
  const Problem& problem = stage.problem;
  std::vector<Node> accesses;
  std::ranges::copy_if(stage.op.nodes, std::back_inserter(accesses), [&](const Node& node) {
    return node.operation == Operation::load && problem.tensors[node.item].present;
  });
  for (const Output& output : stage.op.outputs) accesses.push_back({.item = output.tensor});

  std::tuple<double, bool, int> best{};
  for (const Node& access : accesses) {
    const Extents strides = access_strides(stage, access);
    double elements = 1;
    bool everywhere = access.gathered.empty();
    for (const int d : problem.dims_of(looped_indices(stage))) {
      if (strides[d] != 0) elements *= std::max<double>(problem.dims[d].size, 2);
      everywhere = everywhere && strides[d] != 0;
    }
    if (everywhere) stage.streamed[access.item] = true;
    const bool is_data =
        stage.op.signature.tensors[access.item].role == TensorDeclaration::Role::data;
    const std::tuple rank(elements, is_data && !stage.writes(access.item),
                          size_of(problem.tensors[access.item].layout.dtype));
    if (rank <= best) continue;
    best = rank;
    stage.dominant = access.item;
    stage.dominant_is_gathered = !access.gathered.empty();
    stage.dominant_strides = strides;
  }
}

// For each node, the select conditions that guard all of its uses. A condition is left out if it
// varies with an index that the node does not.
std::vector<std::vector<Condition>> find_conditions(const Operator& op) {
  std::vector<std::optional<std::vector<Condition>>> common(op.nodes.size());
  const auto use = [&](NodeId id, const std::vector<Condition>& under) {
    if (!common[id]) common[id] = under;
    std::erase_if(*common[id],
                  [&](Condition condition) { return std::ranges::count(under, condition) == 0; });
  };
  for (const Output& output : op.outputs) use(output.value, {});
  std::vector<std::vector<Condition>> conditions(op.nodes.size());
  for (auto id = static_cast<NodeId>(op.nodes.size()); id-- > 0;) {
    const Node& node = op.nodes[id];
    if (!common[id]) continue;
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      std::vector<Condition> under =
          is_reduction_or_scan(node.operation) ? std::vector<Condition>{} : *common[id];
      if (node.operation == Operation::select && k > 0) under.push_back({node.operands[0], k == 1});
      use(node.operands[k], under);
    }
    std::ranges::copy_if(*common[id], std::back_inserter(conditions[id]), [&](Condition condition) {
      return (op.nodes[condition.node].free & ~node.free) == 0;
    });
  }
  return conditions;
}

void order_by_stride(std::vector<int>& dims, const Extents& strides) {
  // A dim that the tensor does not vary along goes outermost.
  const auto rank = [&](int d) { return std::tuple(strides[d] != 0, -strides[d], d); };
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
  for (const NodeId id : sweep.reductions) {
    for (const NodeId operand : nodes[id].operands) needed[operand] = true;
  }
  for (const OnlinePair& pair : sweep.pairs) needed[nodes[pair.first].operands[0]] = true;
  for (const Output& output : sweep.outputs) needed[output.value] = true;
  for (auto id = static_cast<NodeId>(nodes.size()); id-- > 0;) {
    if (!needed[id] || !stage.along_row(id)) continue;
    sweep.nodes.push_back(id);
    // A subscript with an exact form goes straight into the address.
    for (const NodeId operand : nodes[id].operands) {
      if (nodes[id].operation != Operation::load || !stage.affine[operand].is_exact)
        needed[operand] = true;
    }
  }
  std::ranges::reverse(sweep.nodes);
}

// Each reduction goes in the first sweep that has its operands ready. Outputs wait for the last
// sweep, so that no input is read after an output is written.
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
    if ((stage.op.signature.tensors[output.tensor].index_set() & stage.rows.over) == 0) continue;
    outputs.push_back(output);
    last = std::max(last, ready[output.value]);
  }
  if (!outputs.empty()) sweep(last).outputs = outputs;
  for (Sweep& each : sweeps) list_nodes(stage, each);
  return sweeps;
}

}  // namespace

std::int64_t count_vectors(const Stage& stage, const std::vector<int>& dims, int lanes) {
  std::int64_t count = 1;
  for (const int d : dims)
    count *= ceil_div(stage.problem.dims[d].size, d == dims.back() ? lanes : 1);
  return count;
}

std::int64_t Stage::size(const std::vector<int>& dims) const {
  std::int64_t count = 1;
  for (const int d : dims) count *= problem.dims[d].size;
  return count;
}

bool Stage::is_dynamic(const std::vector<int>& dims) const {
  return std::ranges::any_of(dims, [&](int d) { return problem.dims[d].dynamic; });
}

bool Stage::writes(int tensor) const {
  return std::ranges::count(op.outputs, tensor, &Output::tensor) > 0;
}

bool Stage::gathers() const {
  return std::ranges::any_of(op.nodes, [&](const Node& node) {
    return node.operation == Operation::load && !is_strided(node);
  });
}

bool Stage::is_strided(const Node& load) const {
  return std::ranges::all_of(load.operands, [&](NodeId id) { return affine[id].irregular == 0; });
}

std::optional<std::int64_t> Stage::load_stride(const Node& load, int dim) const {
  const int index = problem.dims[dim].index;
  const Extents& strides = problem.tensors[load.item].strides;
  std::vector<int> inner = problem.dims_of(only(index));
  std::erase_if(inner, [&](int d) { return d <= dim; });
  __int128 stride = std::ranges::count(load.gathered, index) == 0 ? strides[dim] : 0;
  for (std::size_t k = 0; k < load.gathered.size(); ++k) {
    const std::optional<std::int64_t> step = affine[load.operands[k]].step(index);
    if (step == 0) continue;
    const std::vector<int> dims = problem.dims_of(only(load.gathered[k]));
    if (!step || dims.size() > 1) return std::nullopt;
    if (!dims.empty()) stride += __int128{*step} * size(inner) * strides[dims.front()];
  }
  return static_cast<std::int64_t>(std::clamp<__int128>(stride, -kScattered, kScattered));
}

IndexSet Stage::segment_owner() const {
  return rows.segment ? op.signature.tensors[*rows.segment].index_set() : 0;
}

bool Stage::is_bulk(NodeId id) const {
  const Node& node = op.nodes[id];
  if (node.operation != Operation::load) return false;
  return node.gathered.empty() ? streamed[node.item] : (looped_indices(*this) & ~node.free) == 0;
}

bool Stage::sums_exponentials(NodeId id) const {
  const auto pair = std::ranges::find(pairs, id, &OnlinePair::second);
  return pair != pairs.end() && pair->form == OnlinePair::Form::exponentials;
}

void analyse(Stage& stage) {
  const Operator& op = stage.op;
  stage.kept = stage.problem.dims_of(stage.rows.kept);
  stage.reduced = stage.problem.dims_of(stage.rows.over);
  stage.conditions = find_conditions(op);
  stage.affine = find_affine_forms(op, stage.problem, stage.types);
  stage.ranges = value_ranges(op, stage.problem, stage.types);
  stage.streamed.resize(stage.problem.tensors.size());
  if (stage.nested) return;
  analyse_accesses(stage);
  order_by_stride(stage.kept, stage.dominant_strides);
  if (stage.rows.scan_depth > 0) return;
  if ((op.signature.searched & stage.rows.over) == 0)
    order_by_stride(stage.reduced, stage.dominant_strides);

  for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
    if (const auto pair = find_pair(stage, id)) stage.pairs.push_back(*pair);
  }
  for (const Output& output : op.outputs) {
    if ((op.signature.tensors[output.tensor].index_set() & stage.rows.over) == 0)
      stage.row_outputs.push_back(output);
  }
  stage.separate = plan_sweeps(stage, {});
  stage.online = plan_sweeps(stage, stage.pairs);
}

}  // namespace warpfold
