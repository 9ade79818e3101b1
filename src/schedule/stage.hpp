#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "operator/operator.hpp"
#include "operator/typing.hpp"
#include "operator/value_range.hpp"
#include "schedule/affine.hpp"
#include "schedule/nested/form.hpp"

// Stages and sweeps: the structure of an operator's work, before any schedule is chosen.
//
// An operator is cut into stages, each of which reduces over one set of indices. A stage passes
// over each of its rows in one or more sweeps. Softmax is one stage with three sweeps: for the
// maximum, the sum and the output.
namespace warpfold {

// Two reductions that can share a sweep although the second needs the first's result, as in online
// softmax.
struct OnlinePair {
  enum class Form {
    exponentials,  // max(a), and the sum or mean of exp(a - max(a))
    deviations,    // mean(a), and the sum or mean of the square of a - mean(a)
  };
  Form form = Form::exponentials;
  NodeId first = 0;
  NodeId second = 0;
};

// One pass over a row.
struct Sweep {
  std::vector<NodeId> reductions;
  std::vector<OnlinePair> pairs;
  std::vector<Output> outputs;  // The outputs that it stores at each element of the row.
  std::vector<NodeId> nodes;    // The nodes that it evaluates at each element, in rising order.
};

// How a stage's indices form rows: there is a row for each value of the `kept` (spatial) indices,
// and it runs along the `over` (reduced) indices.
struct Rows {
  IndexSet kept = 0;
  IndexSet over = 0;
  std::optional<int> segment;  // If set, the tensor of offsets that cuts `over` into rows.
  // Not 0 if the rows are scanned: the length of the longest chain of scans that ends in them. So
  // scans with equal Rows never feed one another.
  int scan_depth = 0;

  bool operator==(const Rows&) const = default;
};

// A node's value is used only where the condition `node` of a select equals `holds`.
struct Condition {
  NodeId node = 0;
  bool holds = true;

  auto operator<=>(const Condition&) const = default;
};

// The part of an operator whose reductions, or else scans, all have the same rows.
struct Stage {
  // The operator, trimmed to this stage's outputs, nodes and [space]. Values that pass between
  // stages become temporary tensors. Nodes keep their ids, and unused ones become the constant 0.
  Operator op;
  Problem problem;
  std::vector<NodeType> types;
  Rows rows;
  int first_temporary = 0;  // Tensors from this number on are temporaries, in scratch memory.
  // The means that are subtracted from their own terms; see is_centre.
  std::vector<NodeId> centres;
  std::string name;  // Of its first output.
  bool main = true;  // Whether it computes the operator's first output.
  // If set, the stage also has reductions inside each element of a row, and is of the nested
  // family.
  std::optional<NestedForm> nested;

  // `analyse` fills in the rest. For a nested stage, that is only `kept`, `reduced`,
  // `conditions`, `affine` and `ranges`. A stage of scans has no sweeps.
  std::vector<int> kept;     // Dims, outermost first.
  std::vector<int> reduced;  // Likewise, but in C order under an argmin, an argmax or a scan.
  // The dominant tensor: the one with the most elements to access. Threads follow its layout.
  int dominant = 0;
  bool dominant_is_gathered = false;
  Extents dominant_strides;    // Its absolute stride along each dim. 0 if it does not vary there.
  std::vector<bool> streamed;  // By tensor: whether each element belongs to one place in one row.
  std::vector<std::vector<Condition>> conditions;  // By node: where its value is needed.
  std::vector<AffineForm> affine;                  // By node.
  std::vector<std::optional<ValueRange>> ranges;   // By node.
  std::vector<OnlinePair> pairs;
  std::vector<Output> row_outputs;  // The outputs with one value per row.
  std::vector<Sweep> separate;      // The sweeps with passes=separate.
  std::vector<Sweep> online;        // The same with passes=online. Fewer, if a pair saves one.

  std::int64_t size(const std::vector<int>& dims) const;
  bool is_dynamic(const std::vector<int>& dims) const;
  bool along_row(NodeId node) const { return (op.nodes[node].free & rows.over) != 0; }
  bool writes(int tensor) const;
  bool gathers() const;  // Whether some load is not strided.

  // Whether each of the load's subscripts is affine in every index.
  bool is_strided(const Node& load) const;
  // In elements, with its subscripts' steps. Absent if it varies, or is known only at run time.
  std::optional<std::int64_t> load_stride(const Node& load, int dim) const;

  // The index that numbers the segments, or the empty set if there are none.
  IndexSet segment_owner() const;

  // Whether the node is a load that differs at every element of every row, unlike a broadcast
  // weight.
  bool is_bulk(NodeId node) const;

  // Whether the node is the sum or mean of exp(a - max(a)).
  bool sums_exponentials(NodeId node) const;

  // Whether a vector may run across rows. It may not across segments, whose lengths differ.
  bool has_row_vectors() const {
    return !kept.empty() && !contains(segment_owner(), problem.dims[kept.back()].index);
  }
};

// How many vectors cover the dims, if they lie along the last.
std::int64_t count_vectors(const Stage& stage, const std::vector<int>& dims, int lanes);

void analyse(Stage& stage);

// Returns the stages in the order they must run. Throws InputError if the [space] table names an
// unknown stage.
std::vector<Stage> make_stages(const Operator& op, const Problem& problem);

}  // namespace warpfold
