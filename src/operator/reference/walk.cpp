#include "operator/reference/walk.hpp"

#include <utility>

#include "base/vectorized.hpp"

namespace warpfold::reference {
namespace {

// The strides of a contiguous array over the dims of `indices`.
Extents dense_strides(const Problem& problem, IndexSet indices) {
  Extents strides(problem.dims.size());
  std::int64_t stride = 1;
  for (std::size_t d = strides.size(); d-- > 0;) {
    if (contains(indices, problem.dims[d].index)) {
      strides[d] = std::exchange(stride, stride * problem.dims[d].size);
    }
  }
  return strides;
}

template <DType kType, typename Real>
[[gnu::always_inline]] inline void read_run(const std::byte* from, std::int64_t step, int count,
                                            Real* __restrict to) {
  constexpr std::int64_t kBytes = size_of(kType);
  if (step == 1) {
    for (int i = 0; i < count; ++i) to[i] = read_element<kType, Real>(from + i * kBytes);
  } else {
    for (int i = 0; i < count; ++i) to[i] = read_element<kType, Real>(from + i * step * kBytes);
  }
}

}  // namespace

template <typename Real>
Context<Real>::Context(const Operator& of, const Problem& on, std::span<const Tensor> inputs)
    : op(of),
      problem(on),
      tensors(inputs),
      types(infer_types(op, problem)),
      segments(find_segments(op.signature)),
      reduced(op.nodes.size()) {
  if (!segments) return;
  const Tensor& stored = tensors[segments->tensor];
  for (std::int64_t i = 0; i < stored.layout.elements(); ++i) {
    offsets.push_back(static_cast<std::int64_t>(stored.at(i)));
    owners.resize(offsets.back(), i - 1);
  }
}

template <typename Real>
Walk<Real>::Walk(const Context<Real>& context, const std::vector<NodeId>& roots,
                 std::vector<int> dims)
    : formulas(context.op, context.problem, context.types, roots),
      c_(context),
      dims_(std::move(dims)),
      located_(dims_),
      strides_(context.op.nodes.size()),
      point_(dims_.size()) {
  const Problem& problem = c_.problem;
  if (!dims_.empty()) varying_ = only(problem.dims[dims_.back()].index);
  if (c_.segments) {
    const std::vector<int> rows = problem.dims_of(only(c_.segments->row));
    member_ = std::ranges::find(dims_, problem.dims_of(only(c_.segments->member)).front()) -
              dims_.begin();
    if (!rows.empty() && std::ranges::count(dims_, rows.front()) == 0 && member_ < dims_.size())
      located_.push_back(rows.front());
  }
  for (const NodeId id : formulas.nodes()) {
    const Node& node = c_.op.nodes[id];
    if (node.operation == Operation::index) strides_[id] = dense_strides(problem, node.free);
    if (is_reduction_or_scan(node.operation))
      strides_[id] = dense_strides(problem, c_.loops(node.free));
  }
}

template <typename Real>
void Walk<Real>::locate(std::int64_t first) {
  const auto size = [&](std::size_t k) { return c_.problem.dims[dims_[k]].size; };
  for (std::size_t k = dims_.size(); k-- > 0; first /= size(k)) point_[k] = first % size(k);
  lengths_.clear();
  starts_.clear();
  if (dims_.empty()) return lengths_.push_back(1);
  const std::size_t last = dims_.size() - 1;
  for (int left = count_; left > 0; left -= lengths_.back()) {
    std::int64_t end = size(last);
    for (const std::int64_t coordinate : point_) starts_.push_back(coordinate);
    if (located_.size() > dims_.size()) {
      starts_.push_back(c_.owners[point_[member_]]);
      if (member_ == last) end = c_.offsets[starts_.back() + 1];
    }
    lengths_.push_back(static_cast<int>(std::min<std::int64_t>(left, end - point_[last])));
    point_[last] += lengths_.back();
    for (std::size_t k = last; k > 0 && point_[k] == size(k); --k) {
      point_[k] = 0;
      ++point_[k - 1];
    }
  }
}

template <typename Real>
void Walk<Real>::evaluate(std::int64_t first, int count) {
  count_ = count;
  locate(first);
  for (const NodeId id : formulas.nodes()) compute(id);
}

template <typename Real>
void Walk<Real>::compute(NodeId id) {
  const Node& node = c_.op.nodes[id];
  Strip<Real>& out = formulas[id];
  switch (node.operation) {
    case Operation::index:
      return for_each_run(strides_[id], [&](int first, int count, auto offset, auto step) {
        for (int i = 0; i < count; ++i) out.set(first + i, {Real(offset) + Real(step) * i, 0});
      });
    case Operation::reduce:
    case Operation::scan:
      return for_each_run(strides_[id], [&](int first, int count, auto offset, auto step) {
        const Estimate<Real>* results = &c_.reduced[id][offset];
        if (step == 0) return out.fill(first, count, *results);
        for (int i = 0; i < count; ++i) out.set(first + i, results[i * step]);
      });
    case Operation::load:
      node.gathered.empty() ? load(id) : gather(id);
      return formulas.require_exact(id, count_);
    default: break;
  }
  if (lengths_.size() > 1 || (node.free & varying_) != 0) return formulas.compute(id, count_);
  formulas.compute(id, 1);
  out.fill(0, count_, out[0]);
}

template <typename Real>
void Walk<Real>::load(NodeId id) {
  const int item = c_.op.nodes[id].item;
  const BoundTensor& tensor = c_.problem.tensors[item];
  Strip<Real>& out = formulas[id];
  if (!tensor.present) {
    const Arithmetic<Real> arithmetic(c_.types[id].result);
    return out.fill(0, count_, arithmetic.constant(*c_.op.signature.tensors[item].fallback));
  }
  // Loads are exact, so the errors keep their initial 0.
  const std::byte* origin = c_.tensors[item].origin();
  with_dtype(tensor.layout.dtype, [&](auto type) {
    vectorized([&] {
      for_each_run(tensor.strides, [&](int first, int count, auto offset, auto step) {
        read_run<type()>(origin + offset * size_of(type), step, count, &out.value[first]);
      });
    });
  });
}

template <typename Real>
void Walk<Real>::gather(NodeId id) {
  const Node& node = c_.op.nodes[id];
  const Problem& problem = c_.problem;
  const BoundTensor& tensor = problem.tensors[node.item];
  std::array<std::int64_t, kStrip> places{};
  std::array<bool, kStrip> outside{};
  Strip<Real>& out = formulas[id];
  out.fill(0, count_, {});

  Extents& direct = strides_[id] = tensor.strides;
  for (std::size_t k = 0; k < node.gathered.size(); ++k) {
    const Strip<Real>& positions = formulas[node.operands[k]];
    const bool gives_nan = is_float(tensor.layout.dtype) && follows_index_input(c_.op, node, k);
    std::int64_t inner = 1;  // The elements of the index's dims after this one.
    const std::int64_t extent = problem.extent(only(node.gathered[k]));
    for (int i = 0; i < count_; ++i) {
      const bool out_of_range = !(positions.value[i] >= 0 && positions.value[i] < Real(extent));
      outside[i] |= out_of_range;
      if (out_of_range && gives_nan) out.value[i] = std::numeric_limits<Real>::quiet_NaN();
      if (positions.error[i] > 0) out.error[i] = Arithmetic<Real>::kInfinity;
    }
    for (std::size_t d = problem.dims.size(); d-- > 0;) {
      if (problem.dims[d].index != node.gathered[k]) continue;
      const std::int64_t size = problem.dims[d].size;
      for (int i = 0; i < count_; ++i) {
        if (outside[i]) continue;
        const auto position = static_cast<std::int64_t>(positions.value[i]);
        places[i] += (size == extent ? position : position / inner % size) * direct[d];
      }
      direct[d] = 0;
      inner *= size;
    }
  }

  const std::byte* origin = c_.tensors[node.item].origin();
  const DType type = tensor.layout.dtype;
  for_each_run(direct, [&](int first, int count, auto offset, auto step) {
    for (int i = first; i < first + count; ++i, offset += step) {
      if (!outside[i])
        out.value[i] = read_element<Real>(type, origin + (offset + places[i]) * size_of(type));
    }
  });
}

template struct Context<double>;
template struct Context<long double>;
template class Walk<double>;
template class Walk<long double>;

}  // namespace warpfold::reference
