#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/integer_bounds.hpp"
#include "ir/ir.hpp"

// Builds kernel IR from C++ expressions, and simplifies it on the way.
namespace warpfold::ir {

class Builder;

// A value together with its builder, so that C++ operators can emit IR. A default one is absent.
struct Expr {
  Builder* builder = nullptr;
  Value id = kNone;

  explicit operator bool() const { return id != kNone; }
  Type type() const;
  int lanes() const { return type().lanes; }
  IntegerBounds bounds() const;
  std::optional<std::int64_t> constant() const;  // Of an integer or a bool.
  // Gives the value a name in printed code, unless it already has one.
  Expr named(std::string hint) const;

  // A constant of this one's element type.
  Expr like(double number) const;
};

// Appends statements to a kernel. It folds constants, decides comparisons from the bounds of
// integers, and reuses an equal value that is in scope. Scalar operands are broadcast to match
// vectors.
class Builder {
 public:
  explicit Builder(Kernel& kernel) : kernel_(kernel), block_(&kernel.body) {}

  Kernel& kernel() { return kernel_; }
  Expr at(Value id) { return {this, id}; }

  Expr compute(Compute compute, Type type);
  Expr integer(DType type, std::int64_t value);
  Expr number(DType type, double value);
  Expr truth(bool value) { return integer(DType::boolean, value ? 1 : 0); }
  // An op with no operands, such as thread_id, or the parameter numbered `which`.
  Expr special(Op op, DType type, std::int64_t which = 0);
  Expr apply(Op op, const std::vector<Expr>& operands, bool no_wrap = false);
  Expr cast(Expr value, DType type);
  Expr reinterpret(Expr value, DType type);
  Expr broadcast(Expr value, int lanes);
  Expr pack(const std::vector<Expr>& lanes);
  Expr extract(Expr vector, int first, int lanes = 1);
  Expr iota(DType type, int lanes);

  // `unchanging` promises that no kernel writes the array, so an equal load in scope can be reused.
  Expr load(Type type, Access access, bool unchanging = false);
  void store(Expr value, Access access);
  void prefetch(const Access& access, bool for_writing);
  Expr shuffle(Shuffle::Mode mode, Expr value, Expr lane, int width);
  void barrier(Barrier::Kind kind = Barrier::Kind::block);
  void mbarrier(Mbarrier::Kind kind, int array, Expr operand);
  int add_shared(DType element, std::int64_t elements);

  Expr declare(Expr initial);
  Expr read(Expr variable);
  void assign(Expr variable, Expr value);

  void loop(Expr begin, Expr end, std::int64_t step, const std::function<void(Expr)>& body);
  void when(Expr condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {}, bool likely = false);

  // The value that was made for this key, if it is still in scope, and otherwise a new one.
  Expr reuse(std::string key, const std::function<Expr()>& make);

  // Narrows the known bounds of a scalar integer. They need hold only where a result depends on it.
  Expr assume(Expr value, IntegerBounds bounds);

 private:
  friend struct Expr;
  struct Known {
    std::optional<Compute> definition;
    IntegerBounds bounds;
  };

  Expr define(Type type);
  Expr fold(const Compute& compute, Type type);
  Expr fold_extract(const Compute& compute, Type type);
  Expr fold_integers(const Compute& compute, Type type);
  Expr fold_reals(const Compute& compute, Type type);
  const Compute* defined_by(Value value, Op op) const;
  bool settle_guards(Access& access, int lanes);
  Block nested(const std::function<void()>& body);

  Kernel& kernel_;
  Block* block_;
  std::vector<Known> known_;
  std::unordered_map<std::string, Value> in_scope_;
  std::vector<std::string> keys_;  // Those of in_scope_, oldest first.
};

template <typename T>
concept Operand = std::same_as<T, Expr> || std::is_arithmetic_v<T>;

// Integer arithmetic through these operators is marked no_wrap, as it is meant for sizes and
// offsets.
template <Operand B>
Expr binary(Op op, Expr a, B b) {
  if constexpr (std::same_as<B, Expr>) {
    return a.builder->apply(op, {a, b},
                            is_integer(a.type().element) && op >= Op::add && op <= Op::multiply);
  } else {
    return binary(op, a, a.like(static_cast<double>(b)));
  }
}

Expr operator+(Expr a, Operand auto b) { return binary(Op::add, a, b); }
Expr operator-(Expr a, Operand auto b) { return binary(Op::subtract, a, b); }
Expr operator*(Expr a, Operand auto b) { return binary(Op::multiply, a, b); }
Expr operator/(Expr a, Operand auto b) { return binary(Op::divide, a, b); }
Expr operator%(Expr a, Operand auto b) { return binary(Op::remainder, a, b); }
Expr operator&(Expr a, Operand auto b) { return binary(Op::bit_and, a, b); }
Expr operator|(Expr a, Operand auto b) { return binary(Op::bit_or, a, b); }
Expr operator^(Expr a, Operand auto b) { return binary(Op::bit_xor, a, b); }
Expr operator<<(Expr a, Operand auto b) { return binary(Op::shift_left, a, b); }
Expr operator>>(Expr a, Operand auto b) { return binary(Op::shift_right, a, b); }
Expr operator<(Expr a, Operand auto b) { return binary(Op::less, a, b); }
Expr operator<=(Expr a, Operand auto b) { return binary(Op::less_equal, a, b); }
Expr equal(Expr a, Operand auto b) { return binary(Op::equal, a, b); }
Expr min(Expr a, Operand auto b) { return binary(Op::min, a, b); }
Expr max(Expr a, Operand auto b) { return binary(Op::max, a, b); }
inline Expr unary(Op op, Expr a) { return a.builder->apply(op, {a}); }
inline Expr operator~(Expr a) { return unary(Op::bit_not, a); }
inline Expr operator-(Expr a) { return unary(Op::negate, a); }
inline Expr fma(Expr a, Expr b, Expr c) { return a.builder->apply(Op::fma, {a, b, c}); }
inline Expr select(Expr condition, Expr a, Expr b) {
  return a.builder->apply(Op::select, {condition, a, b});
}
inline Expr ceil_div(Expr a, std::int64_t step) { return (a + (step - 1)) / step; }

}  // namespace warpfold::ir
