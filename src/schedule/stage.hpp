#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "operator/operator.hpp"
#include "operator/typing.hpp"

namespace warpfold {

// Two reductions that one sweep can do, although the second needs the first's result.
struct OnlinePair {
  enum class Form {
    exponentials,  // max(a), and the sum or mean of exp(a - that)
    deviations,    // mean(a), and the sum or mean of (a - that) * (a - that)
  };
  Form form = Form::exponentials;
  NodeId first = 0;
  NodeId second = 0;
};

// One walk along a row.
struct Sweep {
  std::vector<NodeId> reductions;
  std::vector<OnlinePair> pairs;
  std::vector<Output> outputs;  // Those with an element for each of the row's.
  std::vector<NodeId> nodes;    // All that it evaluates at each element, in rising order.
};

// Each point of the kept indices is a row, which runs along the indices that it is reduced over.
struct Rows {
  IndexSet kept = 0;
  IndexSet over = 0;
  std::optional<int> segment;  // If set, a row is only what lies between two of these offsets.

  bool operator==(const Rows&) const = default;
};

// What must be so of a select's condition for a node to be needed.
struct Condition {
  NodeId node = 0;
  bool holds = true;

  auto operator<=>(const Condition&) const = default;
};

// The part of an operator whose reductions all have the same rows.
struct Stage {
  // Its own outputs, nodes and [space]. Values that pass between stages are tensors here, numbered
  // after the operator's. Nodes keep their ids; those that the stage does not need are zeros.
  Operator op;
  Problem problem;
  std::vector<NodeType> types;
  Rows rows;
  int first_temporary = 0;
  std::vector<NodeId> centres;  // The whole operator's means for which is_centre holds.
  std::string name;             // Of its first output.
  bool main = true;             // It has the operator's first output.

  // The rest is derived by analyse.
  std::vector<int> kept;     // Dims, outermost first.
  std::vector<int> reduced;  // Likewise; in C order where positions in the row matter.
  int lead = 0;              // The tensor that moves most bytes, whose layout the threads follow.
  bool lead_is_gathered = false;
  Extents
      grain;  // How far apart the lead's elements are along each dim; 0 where they are the same.
  std::vector<bool> streamed;  // By tensor: each row has its own part, which it touches once.
  std::vector<std::vector<Condition>> conditions;  // By node.
  std::vector<OnlinePair> pairs;
  std::vector<Output> row_outputs;
  std::vector<Sweep> separate;
  std::vector<Sweep> online;  // Shorter than `separate` where the pairs save a sweep.

  std::int64_t size(const std::vector<int>& dims) const;
  bool is_dynamic(const std::vector<int>& dims) const;
  bool along_row(NodeId node) const { return (op.nodes[node].free & rows.over) != 0; }
  bool writes(int tensor) const;
  bool gathers() const;

  // The index that has a segment for each of its values, if there are segments.
  IndexSet segment_owner() const;

  // Whether it is a load that differs at every element of every row.
  bool is_bulk(NodeId node) const;

  // Whether it is the sum or mean of exp(a - max(a)).
  bool sums_exponentials(NodeId node) const;

  // A vector's rows must be equally long.
  bool has_row_vectors() const {
    return !kept.empty() && !contains(segment_owner(), problem.dims[kept.back()].index);
  }
};

void analyse(Stage& stage);

// In the order they must run. Throws InputError if the [space] table names a stage that is not one.
std::vector<Stage> make_stages(const Operator& op, const Problem& problem);

}  // namespace warpfold
