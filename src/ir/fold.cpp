// The builder's simplifications. Each returns an absent Expr if none applies.

#include <algorithm>
#include <cmath>

#include "ir/builder.hpp"

namespace warpfold::ir {

Expr Builder::fold_extract(const Compute& compute, Type type) {
  const Expr vector = at(compute.operands[0]);
  const auto first = static_cast<int>(compute.integer);
  if (type == vector.type()) return vector;
  if (!known_[vector.id].definition) return {};
  const Compute source = *known_[vector.id].definition;
  switch (source.op) {
    case Op::constant: return this->compute(source, type);
    case Op::broadcast: return broadcast(at(source.operands[0]), type.lanes);
    case Op::iota: return iota(type.element, type.lanes) + first;
    case Op::extract:
      return extract(at(source.operands[0]), static_cast<int>(source.integer) + first, type.lanes);
    case Op::pack: {
      std::vector<Expr> lanes;
      for (int lane = first; lane < first + type.lanes; ++lane)
        lanes.push_back(at(source.operands[lane]));
      return pack(lanes);
    }
    default: return {};
  }
}

Expr Builder::fold_integers(const Compute& compute, Type type) {
  const Expr a = at(compute.operands[0]);
  const Expr b = at(compute.operands[1]);
  const std::optional<std::int64_t> x = a.constant();
  const std::optional<std::int64_t> y = b.constant();
  const bool logical = type.element == DType::boolean;
  switch (compute.op) {
    case Op::add:
      if (x == 0) return b;
      return y == 0 ? a : Expr{};
    case Op::subtract:
    case Op::shift_right: return y == 0 ? a : Expr{};
    case Op::multiply:
      if (x == 1 || y == 0) return b;
      return y == 1 || x == 0 ? a : Expr{};
    case Op::divide: return y == 1 ? a : Expr{};
    case Op::remainder:
      if (y > 0 && a.bounds().multiple % *y == 0) return broadcast(a.like(0), type.lanes);
      if (y > 0 && x) return broadcast(integer(type.element, *x % *y), type.lanes);
      return decide(Op::less, a.bounds(), b.bounds()) == true ? a : Expr{};
    case Op::min:
    case Op::max:
      if (decide(Op::less_equal, a.bounds(), b.bounds()) == true)
        return compute.op == Op::min ? a : b;
      if (decide(Op::less_equal, b.bounds(), a.bounds()) == true)
        return compute.op == Op::min ? b : a;
      return {};
    case Op::bit_and:
    case Op::bit_or: {
      const std::int64_t neutral = compute.op == Op::bit_and ? 1 : 0;
      if (a.id == b.id) return a;
      if (logical && x) return x == neutral ? b : a;
      if (logical && y) return y == neutral ? a : b;
      return {};
    }
    case Op::less:
    case Op::less_equal:
    case Op::equal:
    case Op::not_equal: {
      const std::optional<bool> result = decide(compute.op, a.bounds(), b.bounds());
      return result ? truth(*result) : Expr{};
    }
    default: return {};
  }
}

// Folds only what is exact for every input. Floats can be folded in double, since rounding that
// sum, product or quotient gives the same result as float arithmetic.
Expr Builder::fold_reals(const Compute& compute, Type type) {
  const Compute* a = defined_by(compute.operands[0], Op::constant);
  const Compute* b = defined_by(compute.operands[1], Op::constant);
  if (b == nullptr) return {};
  const double y = b->real;
  if ((compute.op == Op::multiply || compute.op == Op::divide) && y == 1)
    return at(compute.operands[0]);
  if (a == nullptr) return {};
  const double x = a->real;
  const auto result = [&](double value) {
    return broadcast(number(type.element, value), type.lanes);
  };
  switch (compute.op) {
    case Op::add: return result(x + y);
    case Op::subtract: return result(x - y);
    case Op::multiply: return result(x * y);
    case Op::divide: return result(x / y);
    case Op::max: return result(std::isnan(x) || x > y ? x : y);
    default: return {};
  }
}

Expr Builder::fold(const Compute& compute, Type type) {
  if (compute.operands.empty()) return {};
  const Expr first = at(compute.operands[0]);
  const std::optional<std::int64_t> fixed = first.constant();
  switch (compute.op) {
    case Op::extract: return fold_extract(compute, type);
    case Op::broadcast: {
      const Compute* constant = defined_by(first.id, Op::constant);
      return constant != nullptr ? this->compute(*constant, type) : Expr{};
    }
    case Op::cast:
      if (!fixed || is_narrow(type.element)) return {};
      if (type.element == DType::f32)
        return broadcast(number(type.element, static_cast<float>(*fixed)), type.lanes);
      return broadcast(type.element == DType::f64
                           ? number(type.element, static_cast<double>(*fixed))
                           : integer(type.element, *fixed),
                       type.lanes);
    case Op::bit_not:
      return fixed && type.element == DType::boolean ? broadcast(truth(*fixed == 0), type.lanes)
                                                     : Expr{};
    case Op::select:
      if (fixed) return at(compute.operands[*fixed != 0 ? 1 : 2]);
      return compute.operands[1] == compute.operands[2] ? at(compute.operands[1]) : Expr{};
    case Op::pack:
    case Op::even_runs:
    case Op::odd_runs:
    case Op::zip_low:
    case Op::zip_high:
    case Op::byte_dot:
    case Op::lookup:
    case Op::scale: return {};
    default:
      if (compute.operands.size() != 2) return {};
      return is_float(first.type().element) ? fold_reals(compute, type)
                                            : fold_integers(compute, type);
  }
}

}  // namespace warpfold::ir
