#include "operator/reference.hpp"

#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include "base/error.hpp"
#include "base/vectorized.hpp"
#include "operator/contractions.hpp"
#include "operator/indices.hpp"
#include "operator/nodes.hpp"
#include "operator/reference/contraction.hpp"
#include "operator/reference/rows.hpp"
#include "operator/reference/scan.hpp"

namespace warpfold {
namespace reference {
namespace {

constexpr std::int64_t kOutputGrain = 16384;
constexpr std::int64_t kPieceElements = 1 << 21;

// The floors, roundings and saturating casts that a value ends in, innermost first.
std::vector<NodeId> find_last_steps(const Operator& op, NodeId id) {
  std::vector<NodeId> steps;
  for (;; id = op.nodes[id].operands[0]) {
    const Node& node = op.nodes[id];
    const bool saturating = node.operation == Operation::cast && saturates(node.dtype);
    if (!saturating && node.operation != Operation::floor && node.operation != Operation::round)
      return steps;
    steps.insert(steps.begin(), id);
  }
}

// Whether the output is an input's elements as they are, which no conversion touches.
bool is_copied(const Operator& op, const Problem& problem, const Output& output) {
  const Node& node = op.nodes[output.value];
  if (node.operation != Operation::load || !problem.tensors[node.item].present) return false;
  for (std::size_t k = 0; k < node.gathered.size(); ++k) {
    if (follows_index_input(op, node, k)) return false;
  }
  return problem.tensors[node.item].layout.dtype == problem.tensors[output.tensor].layout.dtype;
}

// Writes the bounds on one output.
template <typename Real>
class OutputWriter {
 public:
  OutputWriter(const Context<Real>& context, const Output& output)
      : op_(context.op),
        tensor_(context.problem.tensors[output.tensor]),
        root_(output.value),
        type_(context.types[root_].result),
        saturates_(saturates(tensor_.layout.dtype) && !is_copied(op_, context.problem, output)),
        walks_(make_walk(context, output)) {
    // Where it can be, an output is rounded as its bounds are written, which keeps them tight.
    const DType stored = tensor_.layout.dtype;
    if (!saturates(stored) && (!is_float(stored) || !is_float(type_))) type_ = stored;
    if (type_ == context.types[root_].result) steps_ = find_last_steps(op_, root_);
  }

  // Fills `piece`, whose origin is the output's element `first` in C order.
  void write(std::int64_t first, Expected& piece) {
    const std::int64_t end = first + piece.low.layout.elements();
    tbb::parallel_for(first, end, kOutputGrain, [&](std::int64_t begin) {
      Walk<Real>& walk = walks_.local();
      for (std::int64_t at = begin; at < std::min(end, begin + kOutputGrain); at += kStrip) {
        const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, end - at));
        walk.evaluate(at, count);
        write_strip(walk, count, first, piece);
      }
    });
  }

 private:
  static Walk<Real> make_walk(const Context<Real>& c, const Output& output) {
    Walk<Real> walk(c, {output.value},
                    c.problem.dims_of(c.op.signature.tensors[output.tensor].index_set()));
    walk.formulas.to_half = is_half(c.problem.tensors[output.tensor].layout.dtype);
    return walk;
  }

  void write_strip(Walk<Real>& walk, int count, std::int64_t origin, Expected& piece) const {
    const Strip<Real>& results = walk.values(root_, type_);
    // A step's own bounds are symmetric, so at a boundary they take in a third value. Taking the
    // steps at each end of their operand's bounds gives just the two neighbours.
    const Strip<Real>& bounded =
        steps_.empty() ? results : walk.formulas[op_.nodes[steps_[0]].operands[0]];
    // A bool with any error at all may be either true or false.
    const Real open = tensor_.layout.dtype == DType::boolean ? 0.5 : Arithmetic<Real>::kInfinity;
    std::array<Real, kStrip> low;
    std::array<Real, kStrip> high;
    vectorized([&] {
      for (int i = 0; i < count; ++i) {
        const auto [value, error] = bounded[i];
        low[i] = error < open ? value - error : 1;
        high[i] = error < open ? value + error : 0;
      }
    });
    store(walk, take_steps(low, count), origin, piece.low);
    store(walk, take_steps(high, count), origin, piece.high);
    if (piece.value.storage.empty()) return;
    std::array<Real, kStrip> values = bounded.value;
    store(walk, take_steps(values, count), origin, piece.value);
  }

  const Real* take_steps(std::array<Real, kStrip>& values, int count) const {
    const auto take = [&](Operation operation, DType type) {
      const Arithmetic<Real> arithmetic(type);
      for (int i = 0; i < count; ++i) values[i] = arithmetic.step(operation, values[i]);
    };
    for (const NodeId id : steps_) take(op_.nodes[id].operation, op_.nodes[id].dtype);
    if (saturates_) take(Operation::cast, tensor_.layout.dtype);
    return values.data();
  }

  void store(const Walk<Real>& walk, const Real* values, std::int64_t origin, Tensor& to) const {
    std::byte* const start = to.origin();
    with_dtype(tensor_.layout.dtype, [&](auto type) {
      vectorized([&] {
        walk.for_each_run(tensor_.strides, [&](int first, int count, auto offset, auto step) {
          std::byte* const at = start + (offset - origin) * size_of(type);
          const Real* const from = values + first;
          for (int i = 0; i < count; ++i)
            write_element<type()>(at + i * step * size_of(type), from[i]);
        });
      });
    });
  }

  const Operator& op_;
  const BoundTensor& tensor_;
  NodeId root_;
  DType type_;
  bool saturates_;
  std::vector<NodeId> steps_;
  tbb::enumerable_thread_specific<Walk<Real>> walks_;
};

// Whether the elements of an output, in the order in which they are computed, fill its memory from
// start to end. They do not if, say, the operator runs along the first axis.
bool is_computed_in_memory_order(const Operator& op, const Problem& problem, int tensor) {
  const std::vector<int> dims = problem.dims_of(op.signature.tensors[tensor].index_set());
  std::int64_t dense = 1;
  for (auto d = dims.rbegin(); d != dims.rend(); ++d) {
    const std::int64_t size = problem.dims[*d].size;
    if (size != 1 && problem.tensors[tensor].strides[*d] != dense) return false;
    dense *= size;
  }
  return true;
}

// Calls use(tensor, writer) for each output.
template <typename Real, typename Use>
void evaluate_in(const Operator& op, const Problem& problem, std::span<const Tensor> tensors,
                 const Use& use) {
  Context<Real> context(op, problem, tensors);
  for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
    if (op.nodes[id].operation == Operation::reduce && context.reduced[id].empty()) {
      if constexpr (std::is_same_v<Real, double>) {
        if (reduce_contraction(context, id)) continue;
      }
      reduce_rows(context, id);
    }
    if (op.nodes[id].operation == Operation::scan) scan_rows(context, id);
  }
  for (const Output& output : op.outputs) {
    OutputWriter<Real> writer(context, output);
    use(output, writer);
  }
}

template <typename Use>
void evaluate(const Operator& written, const Problem& problem, std::span<const Tensor> tensors,
              const Use& use) {
  const Operator op = merge_nested_sums(written, problem);
  if (const auto fault = find_bad_offsets(op, problem, tensors)) fail("{}", *fault);
  if (std::ranges::count(infer_types(op, problem), DType::f64, &NodeType::result) > 0)
    return evaluate_in<long double>(op, problem, tensors, use);
  try {
    evaluate_in<double>(op, problem, tensors, use);
  } catch (const NeedsLongDouble&) {
    evaluate_in<long double>(op, problem, tensors, use);
  }
}

}  // namespace
}  // namespace reference

std::vector<Expected> evaluate_reference(const Operator& op, const Problem& problem,
                                         std::span<const Tensor> tensors) {
  std::vector<Expected> results(op.outputs.size());
  reference::evaluate(op, problem, tensors, [&](const Output& output, auto& writer) {
    const Tensor blank(problem.tensors[output.tensor].layout);
    const auto place = std::ranges::find(op.outputs, output.tensor, &Output::tensor);
    writer.write(0, results[place - op.outputs.begin()] = {blank, blank, blank});
  });
  return results;
}

void stream_reference(const Operator& op, const Problem& problem, std::span<const Tensor> tensors,
                      const BoundsSink& sink) {
  reference::evaluate(op, problem, tensors, [&](const Output& output, auto& writer) {
    const Layout& whole = problem.tensors[output.tensor].layout;
    const std::int64_t elements = whole.elements();
    const bool in_pieces = reference::is_computed_in_memory_order(op, problem, output.tensor);
    Expected piece;
    for (std::int64_t first = 0; first < elements; first += piece.low.layout.elements()) {
      const Layout layout =
          in_pieces
              ? contiguous(whole.dtype, {std::min(elements - first, reference::kPieceElements)})
              : whole;
      for (Tensor* bound : {&piece.low, &piece.high}) {
        bound->layout = layout;
        bound->storage.resize(layout.bytes());
      }
      writer.write(first, piece);
      sink(output.tensor, first * size_of(whole.dtype), piece);
    }
  });
}

}  // namespace warpfold
