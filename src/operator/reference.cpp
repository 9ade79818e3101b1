#include "operator/reference.hpp"

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include <array>

#include "base/error.hpp"
#include "operator/estimate.hpp"
#include "operator/indices.hpp"
#include "operator/nodes.hpp"
#include "operator/tuple_reduction.hpp"
#include "operator/typing.hpp"

namespace warpfold {
namespace {

// Points are evaluated a strip at a time, so that choosing the operation is not paid for each.
constexpr std::int64_t kStrip = 256;
constexpr std::int64_t kGrain = 16384;

template <typename Real>
class Evaluator {
 public:
  using Value = Estimate<Real>;

  Evaluator(const Operator& op, const Problem& problem, std::span<const Tensor> tensors)
      : op_(op),
        problem_(problem),
        tensors_(tensors),
        types_(infer_types(op, problem)),
        segments_(find_segments(op.signature)),
        reduced_(op.nodes.size()) {
    if (!segments_) return;
    const Tensor& offsets = tensors[segments_->tensor];
    for (std::int64_t i = 0; i < offsets.layout.elements(); ++i) {
      bounds_.push_back(static_cast<std::int64_t>(offsets.at(i)));
      owners_.resize(bounds_.back(), i - 1);
    }
  }

  std::vector<Expected> run(bool with_values) {
    for (NodeId id = 0; id < std::ssize(op_.nodes); ++id) {
      const Node& node = op_.nodes[id];
      if (node.operation != Operation::reduce || !reduced_[id].empty()) continue;
      node.segment || node.reducer == Reducer::custom ? reduce_by_row(id) : reduce(id);
    }
    std::vector<Expected> results;
    results.reserve(op_.outputs.size());
    for (const Output& output : op_.outputs) results.push_back(write(output, with_values));
    return results;
  }

 private:
  // Evaluates one node over consecutive points of some dims, taken in C order.
  class Walk {
   public:
    Walk(const Evaluator& evaluator, NodeId root, const std::vector<int>& dims)
        : e_(evaluator),
          root_(root),
          dims_(dims),
          located_(dims),
          coordinates_(e_.problem_.dims.size()),
          values_(root + 1) {
      if (const auto tie = e_.tie_among(dims)) located_.push_back((tie_ = tie)->first);
      values_[root].resize(kStrip);
      for (NodeId id = root; id >= 0; --id) {
        if (values_[id].empty() || e_.op_.nodes[id].operation == Operation::reduce) continue;
        for (const NodeId operand : e_.op_.nodes[id].operands) values_[operand].resize(kStrip);
      }
    }

    // Calls `use` with each strip's values, in the type `wanted`.
    template <typename Use>
    void over(std::int64_t begin, std::int64_t end, DType wanted, Use use) {
      for (std::int64_t first = begin; first < end; first += kStrip) {
        count_ = std::min(kStrip, end - first);
        locate(first);
        for (NodeId id = 0; id <= root_; ++id) {
          if (!values_[id].empty()) compute(id);
        }
        use(std::span<const Value>(operand(root_, wanted, 0), count_));
      }
    }

    const std::array<std::int64_t, kStrip>& offsets(const Extents& strides) {
      offsets_.fill(0);
      for (const int d : located_) {
        for (std::int64_t i = 0; i < count_ && strides[d] != 0; ++i) {
          offsets_[i] += coordinates_[d][i] * strides[d];
        }
      }
      return offsets_;
    }

   private:
    void locate(std::int64_t first) {
      Extents point(dims_.size());
      for (std::size_t k = dims_.size(); k-- > 0;) {
        point[k] = first % e_.problem_.dims[dims_[k]].size;
        first /= e_.problem_.dims[dims_[k]].size;
      }
      for (std::int64_t i = 0; i < count_; ++i) {
        for (std::size_t k = 0; k < dims_.size(); ++k) coordinates_[dims_[k]][i] = point[k];
        for (std::size_t k = dims_.size(); k-- > 0;) {
          if (++point[k] < e_.problem_.dims[dims_[k]].size) break;
          point[k] = 0;
        }
        if (tie_) coordinates_[tie_->first][i] = e_.owners_[coordinates_[tie_->second][i]];
      }
    }

    const Value* operand(NodeId id, DType wanted, int slot) {
      const DType from = e_.types_[id].result;
      if (from == wanted) return values_[id].data();
      const Arithmetic<Real> to(wanted);
      const bool written = e_.op_.nodes[id].operation == Operation::number;
      for (std::int64_t i = 0; i < count_; ++i) {
        converted_[slot][i] =
            written ? constant(e_.op_.nodes[id].number, wanted) : to.convert(values_[id][i], from);
      }
      return converted_[slot].data();
    }

    static Value constant(double number, DType type) {
      return Arithmetic<Real>(type).constant(number);
    }

    template <typename Compute>
    void fill(NodeId id, Compute compute) {
      for (std::int64_t i = 0; i < count_; ++i) values_[id][i] = compute(i);
    }

    void compute(NodeId id) {
      const Node& node = e_.op_.nodes[id];
      const NodeType type = e_.types_[id];
      const auto uniform = [&](Value value) { std::fill_n(values_[id].begin(), count_, value); };
      switch (node.operation) {
        case Operation::number: return uniform(constant(node.number, type.result));
        case Operation::scalar:
          return uniform(constant(e_.problem_.scalars[node.item], type.result));
        case Operation::size: return uniform({Real(e_.problem_.extent(only(node.item))), 0});
        case Operation::index: {
          const auto& at = offsets(e_.dense_strides(node.free));
          return fill(id, [&](auto i) { return Value{Real(at[i]), 0}; });
        }
        case Operation::reduce: {
          const auto& at = offsets(e_.dense_strides(e_.loops(node.free)));
          return fill(id, [&](auto i) { return e_.reduced_[id][at[i]]; });
        }
        case Operation::load: {
          const BoundTensor& tensor = e_.problem_.tensors[node.item];
          if (!tensor.present) {
            return uniform(constant(*e_.op_.signature.tensors[node.item].fallback, type.result));
          }
          if (!node.gathered.empty()) return gather(id, node, tensor);
          const auto& at = offsets(tensor.strides);
          const std::byte* origin = e_.tensors_[node.item].origin();
          const DType stored = tensor.layout.dtype;
          return fill(id, [&](auto i) {
            return Value{read_element<Real>(stored, origin + at[i] * size_of(stored)), 0};
          });
        }
        default: return combine(id, node, type.operands);
      }
    }

    void gather(NodeId id, const Node& node, const BoundTensor& tensor) {
      const Problem& problem = e_.problem_;
      Extents direct = tensor.strides;
      std::vector<std::vector<int>> picked;
      for (const int index : node.gathered) {
        for (const int d : picked.emplace_back(problem.dims_of(only(index)))) direct[d] = 0;
      }
      const auto& start = offsets(direct);
      const std::byte* origin = e_.tensors_[node.item].origin();
      const DType stored = tensor.layout.dtype;
      fill(id, [&](auto i) {
        std::int64_t at = start[i];
        bool inside = true;
        Real error = 0;
        for (std::size_t k = 0; k < picked.size(); ++k) {
          const Value position = values_[node.operands[k]][i];
          if (position.error > 0) error = Arithmetic<Real>::kInfinity;
          inside = inside && position.value >= 0 &&
                   position.value < Real(problem.extent(only(node.gathered[k])));
          if (!inside) continue;
          auto left = static_cast<std::int64_t>(position.value);
          for (std::size_t p = picked[k].size(); p-- > 0;) {
            const int d = picked[k][p];
            at += left % problem.dims[d].size * tensor.strides[d];
            left /= problem.dims[d].size;
          }
        }
        return Value{inside ? read_element<Real>(stored, origin + at * size_of(stored)) : 0, error};
      });
    }

    void combine(NodeId id, const Node& node, DType type) {
      const Arithmetic<Real> arithmetic(type);
      const Value* last = operand(node.operands.back(), type, 0);
      if (node.operation == Operation::cast) {
        const Arithmetic<Real> to(node.dtype);
        fill(id, [&](auto i) { return to.convert(last[i], type); });
      } else if (node.operation == Operation::select) {
        const Value* condition = values_[node.operands[0]].data();
        const Value* taken = operand(node.operands[1], type, 1);
        fill(id, [&](auto i) { return arithmetic.select(condition[i], taken[i], last[i]); });
      } else if (node.operands.size() == 2) {
        const Value* first = operand(node.operands[0], type, 1);
        fill(id, [&](auto i) { return arithmetic.binary(node.operation, first[i], last[i]); });
      } else {
        fill(id, [&](auto i) { return arithmetic.unary(node.operation, last[i]); });
      }
    }

    const Evaluator& e_;
    NodeId root_;
    const std::vector<int>& dims_;
    std::vector<int> located_;  // Those, and one that they fix.
    std::optional<std::pair<int, int>> tie_;
    std::int64_t count_ = 0;
    std::vector<std::array<std::int64_t, kStrip>> coordinates_;
    std::vector<std::vector<Value>> values_;  // Empty for nodes that the root does not need.
    std::array<std::array<Value, kStrip>, 2> converted_;
    std::array<std::int64_t, kStrip> offsets_{};
  };

  IndexSet loops(IndexSet indices) const { return loop_indices(op_.signature, indices); }

  // The dim of the segments and that of their members, if `dims` has only the second.
  std::optional<std::pair<int, int>> tie_among(const std::vector<int>& dims) const {
    if (!segments_) return std::nullopt;
    const std::vector<int> rows = problem_.dims_of(only(segments_->row));
    const int member = problem_.dims_of(only(segments_->member)).front();
    if (rows.empty() || std::ranges::count(dims, rows.front()) > 0 ||
        std::ranges::count(dims, member) == 0) {
      return std::nullopt;
    }
    return std::pair(rows.front(), member);
  }

  // The strides of a contiguous array over the dims of `indices`.
  Extents dense_strides(IndexSet indices) const {
    Extents strides(problem_.dims.size());
    std::int64_t stride = 1;
    for (std::size_t d = strides.size(); d-- > 0;) {
      if (contains(indices, problem_.dims[d].index)) {
        strides[d] = std::exchange(stride, stride * problem_.dims[d].size);
      }
    }
    return strides;
  }

  void reduce(NodeId id) {
    const Node& node = op_.nodes[id];
    const DType type = types_[id].operands;
    std::vector<int> dims = problem_.dims_of(loops(node.free));
    for (const int d : problem_.dims_of(node.over)) dims.push_back(d);
    const std::int64_t length = problem_.extent(node.over);
    const Reduction<Real> empty(node.reducer, type);
    std::vector<Value>& results = reduced_[id];
    results.assign(problem_.extent(loops(node.free)), empty.result());

    const std::int64_t grain = 1 + kGrain / std::max<std::int64_t>(length, 1);
    tbb::parallel_for(
        tbb::blocked_range<std::int64_t>(0, std::ssize(results), grain), [&](const auto& rows) {
          std::int64_t row = rows.begin();
          std::int64_t seen = 0;
          Reduction<Real> reduction = empty;
          Walk(*this, node.operands[0], dims)
              .over(rows.begin() * length, rows.end() * length, type, [&](auto values) {
                for (const Value& value : values) {
                  reduction.add(value);
                  if (++seen < length) continue;
                  results[row++] = reduction.result();
                  reduction = empty;
                  seen = 0;
                }
              });
        });
  }

  // The points of result `row`, in a walk that leaves out the index of the segments.
  std::pair<std::int64_t, std::int64_t> points_of(const Node& node, std::int64_t row) const {
    const std::int64_t length = problem_.extent(node.over);
    if (!node.segment) return {row * length, (row + 1) * length};
    const IndexSet own = op_.signature.tensors[*node.segment].index_set();
    const std::int64_t count = problem_.extent(own);
    const std::int64_t inner = problem_.extent(node.free & ~(own | (own - 1)));
    const std::int64_t segment = row / inner % count;
    const std::int64_t start = (row / inner / count * inner + row % inner) * length;
    return {start + bounds_[segment], start + bounds_[segment + 1]};
  }

  // Rows of their own lengths, or of several values to an element, cannot share strips.
  void reduce_by_row(NodeId id) {
    const Node& node = op_.nodes[id];
    const bool custom = node.reducer == Reducer::custom;
    const std::int64_t count = problem_.extent(loops(node.free));
    std::vector<NodeId> parts;  // One fold gives every value of a tuple.
    for (NodeId other = id; other < (custom ? std::ssize(op_.nodes) : id + 1); ++other) {
      const Node& each = op_.nodes[other];
      if (each.reducer != node.reducer || each.item != node.item) continue;
      parts.push_back(other);
      reduced_[other].resize(count);
    }
    tbb::parallel_for(tbb::blocked_range<std::int64_t>(0, count),
                      [&](const auto& rows) { reduce_rows(parts, rows.begin(), rows.end()); });
  }

  void reduce_rows(const std::vector<NodeId>& parts, std::int64_t first, std::int64_t last) {
    const NodeId id = parts.front();
    const Node& node = op_.nodes[id];
    std::vector<int> dims = problem_.dims_of(loops(node.free | node.over) & ~node.over);
    for (const int d : problem_.dims_of(node.over)) dims.push_back(d);
    std::vector<Walk> walks;
    walks.reserve(node.operands.size());
    for (const NodeId operand : node.operands) walks.emplace_back(*this, operand, dims);
    std::optional<TupleReduction<Real>> tuple;
    if (node.reducer == Reducer::custom)
      tuple.emplace(op_, problem_, types_, op_.combinations[node.item]);

    std::vector<std::vector<Value>> columns(walks.size());
    for (std::int64_t row = first; row < last; ++row) {
      const auto [begin, end] = points_of(node, row);
      for (std::size_t k = 0; k < walks.size(); ++k) {
        const NodeId typed = tuple ? op_.combinations[node.item].left[k] : id;
        columns[k].clear();
        walks[k].over(begin, end, types_[typed].operands, [&](auto values) {
          columns[k].insert(columns[k].end(), values.begin(), values.end());
        });
      }
      if (node.segment && begin == end && op_.empty) {
        for (const NodeId part : parts) {
          reduced_[part][row] = Arithmetic<Real>(types_[part].result).constant(*op_.empty);
        }
      } else if (tuple) {
        const std::vector<Value> values = tuple->reduce(columns);
        for (const NodeId part : parts) reduced_[part][row] = values[op_.nodes[part].part];
      } else {
        Reduction<Real> reduction(node.reducer, types_[id].operands);
        for (const Value& value : columns.front()) reduction.add(value);
        reduced_[id][row] = reduction.result();
      }
    }
  }

  Expected write(const Output& output, bool with_values) const {
    const BoundTensor& tensor = problem_.tensors[output.tensor];
    const DType stored = tensor.layout.dtype;
    // A floating-point output is rounded as its bounds are written, which keeps them tight.
    const DType type = is_float(stored) && is_float(types_[output.value].result)
                           ? types_[output.value].result
                           : stored;
    const std::vector<int> dims =
        problem_.dims_of(op_.signature.tensors[output.tensor].index_set());
    Expected expected{with_values ? Tensor(tensor.layout) : Tensor(), Tensor(tensor.layout),
                      Tensor(tensor.layout)};
    std::byte* const values = with_values ? expected.value.origin() : nullptr;
    std::byte* const lows = expected.low.origin();
    std::byte* const highs = expected.high.origin();

    tbb::parallel_for(tbb::blocked_range<std::int64_t>(0, tensor.layout.elements(), kGrain),
                      [&](const auto& range) {
                        Walk walk(*this, output.value, dims);
                        walk.over(range.begin(), range.end(), type, [&](auto strip) {
                          const auto& offsets = walk.offsets(tensor.strides);
                          for (std::size_t i = 0; i < strip.size(); ++i) {
                            const auto [value, error] = strip[i];
                            const std::int64_t at = offsets[i] * size_of(stored);
                            const bool any = !(error < Arithmetic<Real>::kInfinity) ||
                                             (stored == DType::boolean && error > 0);
                            if (with_values) write_element(stored, values + at, value);
                            write_element<Real>(stored, lows + at, any ? 1 : value - error);
                            write_element<Real>(stored, highs + at, any ? 0 : value + error);
                          }
                        });
                      });
    return expected;
  }

  const Operator& op_;
  const Problem& problem_;
  std::span<const Tensor> tensors_;
  std::vector<NodeType> types_;
  std::optional<Segments> segments_;
  Extents bounds_;                           // The offsets.
  Extents owners_;                           // The segment of each member.
  std::vector<std::vector<Value>> reduced_;  // Each reduction's results, in C order.
};

bool needs_long_double(const Operator& op, const Problem& problem) {
  const std::vector<NodeType> types = infer_types(op, problem);
  for (std::size_t id = 0; id < types.size(); ++id) {
    // A double holds any position or written number, but not every i64 that is loaded or computed.
    const Node& node = op.nodes[id];
    const bool small = node.operation == Operation::load
                           ? op.signature.tensors[node.item].role == TensorDeclaration::Role::index
                           : node.operands.empty() || finds_position(node.reducer);
    if (types[id].result == DType::f64 || (types[id].result == DType::i64 && !small)) return true;
  }
  return false;
}

}  // namespace

std::vector<Expected> evaluate_reference(const Operator& op, const Problem& problem,
                                         std::span<const Tensor> tensors, bool with_values) {
  if (const auto fault = find_bad_offsets(op, problem, tensors)) fail("{}", *fault);
  if (needs_long_double(op, problem)) {
    return Evaluator<long double>(op, problem, tensors).run(with_values);
  }
  return Evaluator<double>(op, problem, tensors).run(with_values);
}

}  // namespace warpfold
