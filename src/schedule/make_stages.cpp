// Cuts an operator into stages, and makes a temporary tensor for each value that passes between
// them.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "operator/means.hpp"
#include "operator/nodes.hpp"
#include "schedule/stage.hpp"
#include "space/config_space.hpp"
#include "space/declared.hpp"

namespace warpfold {
namespace {

Rows rows_of(const Node& reduction) { return {reduction.free, reduction.over, reduction.segment}; }

class Splitter {
 public:
  Splitter(const Operator& op, const Problem& problem)
      : whole_{
            op, problem, infer_types(op, problem), {}, static_cast<int>(problem.tensors.size())} {
    for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
      if (is_centre(op, id)) whole_.centres.push_back(id);
      std::set<NodeId>& own = reductions_.emplace_back();
      if (op.nodes[id].operation == Operation::reduce) {
        own = {id};
        continue;
      }
      for (const NodeId operand : op.nodes[id].operands)
        own.insert(reductions_[operand].begin(), reductions_[operand].end());
    }

    // The outputs with the least choice of stage are placed first, so that the others can join
    // them.
    for (const int freedom : {0, 1, 2}) {
      for (const Output& output : op.outputs) {
        const std::optional<Rows> rows = choose_rows(output);
        if ((!rows ? 2 : find_cuts(output, rows).empty() ? 1 : 0) == freedom) place(output);
      }
    }
  }

  std::vector<Stage> stages() const {
    std::vector<Stage> all;
    for (const Part& part : parts_) all.push_back(make_stage(part, all.size()));
    return all;
  }

 private:
  struct Part {
    Rows rows;
    std::vector<Output> outputs;
    std::set<NodeId> cuts;  // The nodes that it reads from temporaries.
  };
  struct Temporary {
    int tensor = 0;
    std::size_t part = 0;
  };

  const Node& node(NodeId id) const { return whole_.op.nodes[id]; }
  const TensorDeclaration& declaration(int tensor) const {
    return whole_.op.signature.tensors[tensor];
  }

  static bool can_write(const Rows& rows, IndexSet indices) {
    return indices == rows.kept || (indices == (rows.kept | rows.over) && !rows.segment);
  }

  std::optional<Rows> choose_rows(const Output& output) const {
    const IndexSet indices = declaration(output.tensor).index_set();
    if (output.segment) {
      const TensorDeclaration& offsets = declaration(*output.segment);
      return Rows{(indices | offsets.index_set()) & ~only(offsets.target), only(offsets.target),
                  output.segment};
    }
    for (const NodeId id : reductions_[output.value]) {
      if (can_write(rows_of(node(id)), indices)) return rows_of(node(id));
    }
    return std::nullopt;
  }

  // The nodes that an earlier stage must compute, since they come from reductions with other rows.
  // Each cut is made as late as possible without a larger temporary, so that a row's rsqrt, say, is
  // not computed again at each element.
  std::set<NodeId> find_cuts(const Output& output, const std::optional<Rows>& rows) const {
    std::set<NodeId> cuts;
    std::vector<bool> needed(output.value + 1);
    needed.back() = true;
    for (NodeId id = output.value; id >= 0; --id) {
      if (!needed[id]) continue;
      const auto is_own = [&](NodeId r) { return rows_of(node(r)) == rows; };
      const auto is_as_large = [&](NodeId r) { return node(r).free == node(id).free; };
      if (std::ranges::none_of(reductions_[id], is_own) &&
          std::ranges::any_of(reductions_[id], is_as_large)) {
        cuts.insert(id);
      } else {
        for (const NodeId operand : node(id).operands) needed[operand] = true;
      }
    }
    return cuts;
  }

  // Adds the output to the earliest stage that can compute it, and returns that stage's number.
  std::size_t place(const Output& output) {
    const std::optional<Rows> rows = choose_rows(output);
    const std::set<NodeId> cuts = find_cuts(output, rows);
    std::size_t number = 0;
    for (const NodeId cut : cuts) number = std::max(number, temporary(cut).part + 1);

    const IndexSet indices = declaration(output.tensor).index_set();
    while (number < parts_.size() &&
           !(rows ? parts_[number].rows == rows : can_write(parts_[number].rows, indices)))
      ++number;
    if (number == parts_.size()) parts_.push_back({rows.value_or(Rows{indices})});
    parts_[number].outputs.push_back(output);
    parts_[number].cuts.insert(cuts.begin(), cuts.end());
    return number;
  }

  Temporary temporary(NodeId id) {
    if (const auto found = temporaries_.find(id); found != temporaries_.end()) return found->second;
    Problem& problem = whole_.problem;
    const auto tensor = static_cast<int>(problem.tensors.size());
    TensorDeclaration declared{.name = "temporary"};
    for (int index = 0; index < std::ssize(whole_.op.signature.indices); ++index) {
      if (contains(node(id).free, index)) declared.indices.push_back(index);
    }
    whole_.op.signature.tensors.push_back(declared);

    const std::vector<int> dims = problem.dims_of(node(id).free);
    Extents shape;
    for (const int d : dims) shape.push_back(std::max<std::int64_t>(problem.dims[d].size, 1));
    BoundTensor bound{contiguous(whole_.types[id].result, shape), Extents(problem.dims.size())};
    for (std::size_t k = 0; k < dims.size(); ++k) bound.strides[dims[k]] = bound.layout.strides[k];
    problem.tensors.push_back(bound);
    return temporaries_[id] = {tensor, place({tensor, id})};
  }

  Stage make_stage(const Part& part, std::size_t number) const {
    Stage stage = whole_;
    stage.rows = part.rows;
    stage.op.outputs = part.outputs;
    std::ranges::sort(stage.op.outputs, {}, &Output::tensor);
    const int first = stage.op.outputs.front().tensor;
    stage.main = first == whole_.op.outputs.front().tensor;
    stage.name =
        first < stage.first_temporary ? declaration(first).name : fmt::format("stage{}", number);

    std::vector<Node>& nodes = stage.op.nodes;
    std::vector<bool> needed(nodes.size());
    for (const Output& output : part.outputs) needed[output.value] = true;
    for (auto id = static_cast<NodeId>(nodes.size()); id-- > 0;) {
      if (!needed[id]) {
        nodes[id] = {};
        stage.types[id] = {};
      } else if (part.cuts.contains(id)) {
        nodes[id] = {.operation = Operation::load,
                     .item = temporaries_.at(id).tensor,
                     .free = node(id).free};
      }
      for (const NodeId operand : nodes[id].operands) needed[operand] = true;
      if (nodes[id].operation != Operation::reduce || nodes[id].reducer != Reducer::custom)
        continue;
      for (const NodeId used : stage.op.combinations[nodes[id].item].all()) needed[used] = true;
    }
    analyse(stage);
    return stage;
  }

  Stage whole_;
  std::vector<std::set<NodeId>> reductions_;  // By node: the nearest reductions that it depends on.
  std::vector<Part> parts_;
  std::map<NodeId, Temporary> temporaries_;
};

// Gives each stage its own knobs from the [space] table. The constraints go to the main stage.
void distribute_space(const SpaceDeclaration& space, std::vector<Stage>& stages) {
  for (Stage& stage : stages)
    stage.op.space = {{}, stage.main ? space.constraints : std::vector<Snippet>{}};
  std::vector<std::string> names;
  for (const Stage& stage : stages) names.push_back(stage.name);
  const std::size_t main = std::ranges::find_if(stages, &Stage::main) - stages.begin();
  for (SpaceDeclaration::Knob knob : space.knobs) {
    const auto [stage, name] =
        at_place(knob.name, 0, [&] { return find_stage(names, main, knob.name.text); });
    knob.name.text = name;
    stages[stage].op.space.knobs.push_back(std::move(knob));
  }
}

}  // namespace

std::vector<Stage> make_stages(const Operator& op, const Problem& problem) {
  std::vector<Stage> stages = Splitter(recognise_means(op, problem), problem).stages();
  distribute_space(op.space, stages);
  return stages;
}

}  // namespace warpfold
