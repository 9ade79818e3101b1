#include "operator/reference/strip.hpp"

#include "base/vectorized.hpp"

namespace warpfold::reference {
namespace {

constexpr int kConversions = 2;  // Strips for converted operands.

template <typename Real, typename Step>
[[gnu::always_inline]] inline void map(Strip<Real>& __restrict out, int count, const Step& step) {
  for (int i = 0; i < count; ++i) [[clang::always_inline]]
    out.set(i, step(i));
}

// A loop is vectorised only if its type and operation are known at compile time. These functions
// return false for the rare cases that have no such loop.
template <DType kType, Operation... kOperations>
bool vector_binary(Operation operation, bool any_order, const Strip<double>& a,
                   const Strip<double>& b, Strip<double>& out, int count) {
  const auto attempt = [&]<Operation kOperation> {
    if (operation != kOperation) return false;
    vectorized([&, any_order, count] {
      Arithmetic<double> arithmetic(kType);
      arithmetic.any_order = any_order;
      map(out, count, [&](int i) { return arithmetic.binary(kOperation, a[i], b[i]); });
    });
    return true;
  };
  return (attempt.template operator()<kOperations>() || ...);
}

void vector_exp(bool to_half, const Strip<double>& a, Strip<double>& out, int count) {
  vectorized([&, to_half, count] {
    Arithmetic<double> arithmetic(DType::f32);
    arithmetic.to_half = to_half;
    int wide = 0;
    for (int i = 0; i < count; ++i) wide += a.error[i] > arithmetic.kSmallError ? 1 : 0;
    if (wide == 0) return map(out, count, [&](int i) { return arithmetic.narrow_exp(a[i]); });
    map(out, count, [&](int i) {
      const Estimate<double> narrow = arithmetic.narrow_exp(a[i]);
      const Estimate<double> far = arithmetic.wide_exp(a[i]);
      return a.error[i] > arithmetic.kSmallError ? far : narrow;
    });
  });
}

bool vector_step(Operation operation, const Arithmetic<double>& arithmetic, const Strip<double>& a,
                 const Strip<double>& b, Strip<double>& out, int count) {
  using enum Operation;
  if (arithmetic.type == DType::i64) {
    return vector_binary<DType::i64, add, subtract, multiply, min, max, less, less_equal>(
        operation, false, a, b, out, count);
  }
  if (arithmetic.type == DType::i32) {
    return vector_binary<DType::i32, add, subtract, multiply, shift_right, bit_and>(
        operation, false, a, b, out, count);
  }
  if (arithmetic.type != DType::f32) return false;
  if (operation == exp) vector_exp(arithmetic.to_half, a, out, count);
  return operation == exp ||
         vector_binary<DType::f32, add, subtract, multiply, divide, min, max, less, less_equal>(
             operation, arithmetic.any_order, a, b, out, count);
}

template <typename Real>
void convert(const Strip<Real>& in, DType from, DType to, Strip<Real>& out, int count) {
  if constexpr (std::is_same_v<Real, double>) {
    if (to == DType::f32 && from != to) {
      return vectorized([&, count] {
        constexpr Arithmetic<double> kSingle(DType::f32);
        map(out, count, [&](int i) { return kSingle.convert(in[i], DType::f64); });
      });
    }
  }
  const Arithmetic<Real> arithmetic(to);
  map(out, count, [&](int i) { return arithmetic.convert(in[i], from); });
}

}  // namespace

template <typename Real>
StripFormulas<Real>::StripFormulas(const Operator& op, const Problem& problem,
                                   const std::vector<NodeType>& types,
                                   const std::vector<NodeId>& roots)
    : op_(op), problem_(problem), types_(types), slots_(op.nodes.size(), -1) {
  std::vector<bool> needed(op.nodes.size());
  for (const NodeId root : roots) needed[root] = true;
  for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
    if (!needed[id]) continue;
    slots_[id] = kConversions + static_cast<int>(nodes_.size());
    nodes_.push_back(id);
    if (is_reduction_or_scan(op.nodes[id].operation)) continue;
    for (const NodeId operand : op.nodes[id].operands) needed[operand] = true;
  }
  std::ranges::reverse(nodes_);
  strips_.resize(kConversions + nodes_.size());
}

template <typename Real>
const Strip<Real>& StripFormulas<Real>::as(NodeId id, DType type, int count, int slot) {
  const Node& node = op_.nodes[id];
  if (types_[id].result == type) return (*this)[id];
  if (node.operation == Operation::number) {
    strips_[slot].fill(0, count, Arithmetic<Real>(type).constant(node.number));
  } else {
    convert((*this)[id], types_[id].result, type, strips_[slot], count);
  }
  return strips_[slot];
}

template <typename Real>
void StripFormulas<Real>::require_exact(NodeId id, int count) {
  if (!Arithmetic<Real>(types_[id].result).is_exact_i64()) return;
  const Strip<Real>& strip = (*this)[id];
  std::int64_t large = 0;
  for (int i = 0; i < count; ++i) large |= std::abs(strip.value[i]) >= kExactInDouble ? 1 : 0;
  if (large != 0) throw NeedsLongDouble();
}

template <typename Real>
void StripFormulas<Real>::compute(NodeId id, int count) {
  const Node& node = op_.nodes[id];
  const auto constant = [&](double number) {
    (*this)[id].fill(0, count, Arithmetic<Real>(types_[id].result).constant(number));
  };
  switch (node.operation) {
    case Operation::number: return constant(node.number);
    case Operation::scalar: return constant(problem_.scalars[node.item]);
    case Operation::size: return constant(static_cast<double>(problem_.extent(only(node.item))));
    default: combine(id, count);
  }
  require_exact(id, count);
}

template <typename Real>
void StripFormulas<Real>::combine(NodeId id, int count) {
  const Node& node = op_.nodes[id];
  const Operation operation = node.operation;
  const DType type = types_[id].operands;
  Strip<Real>& out = (*this)[id];
  const Strip<Real>& last = as(node.operands.back(), type, count, 0);
  if (operation == Operation::cast) return convert(last, type, node.dtype, out, count);
  if (operation == Operation::select) {
    const Strip<Real>& condition = (*this)[node.operands[0]];
    const Strip<Real>& taken = as(node.operands[1], type, count, 1);
    return vectorized([&, count] {
      map(out, count,
          [&](int i) { return Arithmetic<Real>::select(condition[i], taken[i], last[i]); });
    });
  }

  Arithmetic<Real> arithmetic(type);
  arithmetic.any_order = any_order;
  arithmetic.to_half = to_half;
  const bool binary = node.operands.size() == 2;
  const Strip<Real>& first = binary ? as(node.operands[0], type, count, 1) : last;
  if constexpr (std::is_same_v<Real, double>) {
    if (vector_step(operation, arithmetic, first, last, out, count)) return;
  }
  map(out, count, [&](int i) {
    return binary ? arithmetic.binary(operation, first[i], last[i])
                  : arithmetic.unary(operation, last[i]);
  });
}

template class StripFormulas<double>;
template class StripFormulas<long double>;

}  // namespace warpfold::reference
