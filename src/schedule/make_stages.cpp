// Cuts an operator into stages, and makes a temporary tensor for each value that passes between
// them.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/error.hpp"
#include "operator/contractions.hpp"
#include "operator/means.hpp"
#include "operator/nodes.hpp"
#include "schedule/nested/geometry.hpp"
#include "schedule/stage.hpp"
#include "space/config_space.hpp"
#include "space/declared.hpp"

namespace warpfold {
namespace {

// A [space] table that names a stage, or a knob that the nested family lacks, asks for the stages
// that the operator has without that family.
bool allows_nesting(const Operator& op) {
  std::set<std::string> names = names_in(op.space);
  for (const Knob& knob : nested_knobs()) names.erase(knob.name);
  for (const std::string& index : op.signature.indices) names.erase(index);
  for (const char* name : {"warp", "family", "nested"}) names.erase(name);
  return names.empty() && std::ranges::all_of(op.space.knobs, [](const auto& list) {
           return list.name.text != "family" ||
                  std::ranges::count(list.values, "nested", &Snippet::text) > 0;
         });
}

class Splitter {
 public:
  Splitter(const Operator& op, const Problem& problem)
      : whole_{op, problem, infer_types(op, problem), {}, static_cast<int>(problem.tensors.size())},
        may_nest_(allows_nesting(op)) {
    for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
      if (is_centre(op, id)) whole_.centres.push_back(id);
      find_dependences(id);
    }

    // The outputs with the least choice of stage are placed first, so that the others can join
    // them.
    std::vector<Output> others;
    for (const Output& output : op.outputs) {
      if (!place_nested(output)) others.push_back(output);
    }
    for (const int freedom : {0, 1, 2}) {
      for (const Output& output : others) {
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
    bool nested = false;
  };
  struct Temporary {
    int tensor = 0;
    std::size_t part = 0;
  };

  const Node& node(NodeId id) const { return whole_.op.nodes[id]; }
  const TensorDeclaration& declaration(int tensor) const {
    return whole_.op.signature.tensors[tensor];
  }

  void find_dependences(NodeId id) {
    std::set<NodeId>& nearest = reductions_.emplace_back();
    int& depth = scan_depths_.emplace_back();
    for (const NodeId operand : node(id).operands) {
      nearest.insert(reductions_[operand].begin(), reductions_[operand].end());
      depth = std::max(depth, scan_depths_[operand]);
    }
    if (is_scan(id)) {
      ++depth;
      // The nested family would take a reduction under a scan for one of its own.
      may_nest_ = may_nest_ && std::ranges::all_of(nearest, [&](NodeId r) { return is_scan(r); });
    }
    if (is_reduction_or_scan(node(id).operation)) nearest = {id};
  }

  bool is_scan(NodeId id) const { return node(id).operation == Operation::scan; }

  Rows rows_of(NodeId id) const {
    const Node& of = node(id);
    return {of.free & ~of.over, of.over, of.segment, is_scan(id) ? scan_depths_[id] : 0};
  }

  static bool can_write(const Rows& rows, IndexSet indices) {
    return (indices == rows.kept && rows.scan_depth == 0) ||
           (indices == (rows.kept | rows.over) && !rows.segment);
  }

  std::optional<Rows> choose_rows(const Output& output) const {
    const IndexSet indices = declaration(output.tensor).index_set();
    if (output.segment) {
      const TensorDeclaration& offsets = declaration(*output.segment);
      return Rows{(indices | offsets.index_set()) & ~only(offsets.target), only(offsets.target),
                  output.segment};
    }
    // A scan is as large as the output, so it is stored only if something else needs it first.
    const auto rank = [&](NodeId id) { return std::pair(scan_depths_[id], !is_scan(id)); };
    std::optional<NodeId> best;
    for (const NodeId id : reductions_[output.value]) {
      if (can_write(rows_of(id), indices) && (!best || rank(id) > rank(*best))) best = id;
    }
    return best ? std::optional(rows_of(*best)) : std::nullopt;
  }

  // The nodes that an earlier stage must compute, since they come from reductions with other rows.
  // Each cut is made as late as possible without a larger temporary, so that a row's rsqrt, say, is
  // not computed again at each element.
  std::set<NodeId> find_cuts(const Output& output, const std::optional<Rows>& rows) const {
    return find_cuts_around(
        output, [&](NodeId r) { return rows_of(r) == rows; }, rows ? rows->kept : 0);
  }

  // Whether the node rounds the rows of a reduction to 8 bits, as in quantising activations, and
  // the `kept` indices use each result many times. The bytes cost less to store than to compute.
  bool is_reused_rounding(NodeId id, IndexSet kept) const {
    const Node& cast = node(id);
    return cast.operation == Operation::cast && cast.dtype != DType::boolean &&
           size_of(cast.dtype) == 1 && (kept & ~cast.free) != 0 &&
           std::ranges::any_of(reductions_[id],
                               [&](NodeId r) { return can_write(rows_of(r), cast.free); });
  }

  std::set<NodeId> find_cuts_around(const Output& output, const std::function<bool(NodeId)>& is_own,
                                    IndexSet kept = 0) const {
    std::set<NodeId> cuts;
    std::vector<bool> needed(output.value + 1);
    needed.back() = true;
    for (NodeId id = output.value; id >= 0; --id) {
      if (!needed[id]) continue;
      const auto is_as_large = [&](NodeId r) { return node(r).free == node(id).free; };
      if (std::ranges::none_of(reductions_[id], is_own) &&
          (std::ranges::any_of(reductions_[id], is_as_large) || is_reused_rounding(id, kept))) {
        cuts.insert(id);
      } else {
        for (const NodeId operand : node(id).operands) needed[operand] = true;
      }
    }
    return cuts;
  }

  // Adds the output to the earliest stage that can compute it, and returns that stage's number.
  std::size_t place(const Output& output) {
    if (const std::optional<std::size_t> nested = place_nested(output)) return *nested;
    const std::optional<Rows> rows = choose_rows(output);
    const std::set<NodeId> cuts = find_cuts(output, rows);
    std::size_t number = 0;
    for (const NodeId cut : cuts) number = std::max(number, temporary(cut).part + 1);

    const IndexSet indices = declaration(output.tensor).index_set();
    while (number < parts_.size() &&
           (parts_[number].nested ||
            !(rows ? parts_[number].rows == rows : can_write(parts_[number].rows, indices))))
      ++number;
    if (number == parts_.size()) parts_.push_back({rows.value_or(Rows{indices})});
    parts_[number].outputs.push_back(output);
    parts_[number].cuts.insert(cuts.begin(), cuts.end());
    return number;
  }

  // Adds the output to a nested stage, an earlier one if that can compute it too.
  std::optional<std::size_t> place_nested(const Output& output) {
    const std::size_t count = parts_.size();
    for (std::size_t number = 0; number <= count && may_nest_; ++number) {
      if (number < count && !parts_[number].nested) continue;
      std::vector<Output> outputs = number < count ? parts_[number].outputs : std::vector<Output>{};
      outputs.push_back(output);
      const auto form = find_nested_form(whole_.op, whole_.types, outputs);
      if (!form || !gains_from_nesting(whole_.op, whole_.problem, *form)) continue;
      const std::set<NodeId> cuts =
          find_cuts_around(output, [&](NodeId id) { return form->owns(id); });
      if (number < count) {
        if (!std::ranges::includes(parts_[number].cuts, cuts)) continue;
        parts_[number].outputs = outputs;
        return number;
      }
      for (const NodeId cut : cuts) temporary(cut);
      parts_.push_back({{form->kept, form->swept}, outputs, cuts, true});
      return parts_.size() - 1;
    }
    return std::nullopt;
  }

  // Whether a stage before `number` stores the node.
  bool is_stored_before(NodeId id, std::size_t number) const {
    const auto found = temporaries_.find(id);
    return found != temporaries_.end() && found->second.part < number;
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
    const bool is_byte = node(id).operation == Operation::cast && size_of(node(id).dtype) == 1;
    BoundTensor bound{contiguous(is_byte ? node(id).dtype : whole_.types[id].result, shape),
                      Extents(problem.dims.size())};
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
      } else if (part.cuts.contains(id) || (!part.nested && is_stored_before(id, number))) {
        nodes[id] = {.operation = Operation::load,
                     .item = temporaries_.at(id).tensor,
                     .free = node(id).free};
      }
      for (const NodeId operand : nodes[id].operands) needed[operand] = true;
      if (nodes[id].operation != Operation::reduce || nodes[id].reducer != Reducer::custom)
        continue;
      for (const NodeId used : stage.op.combinations[nodes[id].item].all()) needed[used] = true;
    }
    if (part.nested) {
      stage.nested = find_nested_form(stage.op, stage.types, part.outputs).value();
    } else if (stage.rows.scan_depth > 0) {
      if (std::ranges::count(nodes, Operation::scan, &Node::operation) == 0)
        stage.rows = {stage.rows.kept | stage.rows.over};  // Earlier stages store all of its scans.
    } else if (std::ranges::count(nodes, Operation::reduce, &Node::operation) == 0 &&
               !stage.rows.segment && std::ranges::all_of(part.outputs, [&](const Output& output) {
                 return declaration(output.tensor).index_set() == stage.rows.kept;
               })) {
      stage.rows.over = 0;  // Earlier stages store all of its reductions.
    }
    analyse(stage);
    // A gather's condition cannot wait for a reduction of the same sweep.
    for (std::vector<Condition>& conditions : stage.conditions) {
      std::erase_if(conditions, [&](Condition condition) {
        return part.nested && !reductions_[condition.node].empty();
      });
    }
    return stage;
  }

  Stage whole_;
  bool may_nest_;
  // By node: the nearest reductions and scans that it depends on.
  std::vector<std::set<NodeId>> reductions_;
  std::vector<int> scan_depths_;  // By node: the longest chain of scans that leads to it.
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
  std::vector<Stage> stages =
      Splitter(recognise_means(merge_nested_sums(op, problem), problem), problem).stages();
  distribute_space(op.space, stages);
  return stages;
}

}  // namespace warpfold
