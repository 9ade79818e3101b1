#pragma once

#include <cstdint>
#include <optional>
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

// A problem seen as rows: each point of the kept dims is a row, which runs along the reduced dims.
struct Stage {
  Operator op;
  Problem problem;
  std::vector<NodeType> types;
  IndexSet over = 0;
  std::vector<int> kept;     // Dims, outermost first.
  std::vector<int> reduced;  // Likewise; in C order where positions in the row matter.
  int lead = 0;              // The tensor that moves most bytes, whose layout the threads follow.
  std::vector<OnlinePair> pairs;
  std::vector<Output> row_outputs;

  std::vector<Sweep> separate;
  std::vector<Sweep> online;  // Shorter than `separate` where the pairs save a sweep.

  std::int64_t size(const std::vector<int>& dims) const;
  bool is_dynamic(const std::vector<int>& dims) const;
  bool along_row(NodeId node) const { return (op.nodes[node].free & over) != 0; }

  // Whether each row has its own part of the tensor, as against one that rows share.
  bool is_streamed(int tensor) const;
};

// Throws InputError for an operator that is not one stage.
Stage make_stage(const Operator& op, const Problem& problem);

}  // namespace warpfold
