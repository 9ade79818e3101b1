#pragma once

#include "lowering/accumulator.hpp"

// The arithmetic of a nested stage's outer reductions, which schedule/nested/form.hpp describes.
namespace warpfold::lowering {

// The state is the running maximum, and then the form's sums in order. A wide sum has `parts`
// values, each a vector of its own part of the width.
//
// A term has the score, and then for each of those sums' values its weight and its value. `absorb`
// multiplies the two with the exponential.
class RescaledSums final : public Accumulator {
 public:
  RescaledSums(const Context& c, int parts, int lanes);

  // The sum that each value after the maximum belongs to.
  const std::vector<const NestedSum*>& slots() const { return slots_; }

  Expr score(Values& values) const;
  Expr weight(const NestedSum& sum, Values& values) const;  // Without the exponential.
  Expr value(const NestedSum& sum, Values& values) const;

  // exp(rate * (score - peak)), which is 0 while all the scores are -inf.
  Expr exponential(Expr score, Expr peak) const;

  // The state with only one part of each wide sum.
  Tuple part_of(const Tuple& state, int part) const;

  Tuple identity() const override;
  Tuple absorb(const std::optional<Tuple>& so_far, const std::vector<Term>& terms,
               bool) const override;
  Tuple merge(const Tuple& x, const Tuple& y) const override;
  // It takes a state of one part, and leaves out the wide sums unless the row has the width's dims.
  void finish(const Tuple& total, Values& row) const override;
  bool rounds() const override { return true; }

 private:
  Expr number(double value) const { return c_.b.number(form_.type, value); }
  Expr product(const std::vector<Factor>& factors, Values& values, Expr mask) const;
  Expr mask(Values& values) const;
  Expr times_rate(Expr gap) const;

  const Context& c_;
  const NestedForm& form_;
  int lanes_;
  std::vector<const NestedSum*> slots_;
};

}  // namespace warpfold::lowering
