#include "ir/passes/passes.hpp"
#include "ir/rewriter.hpp"

namespace warpfold::ir {
namespace {

class ExpandCasts : public Rewriter {
 public:
  explicit ExpandCasts(const Target& target) : target_(target) {}

 private:
  Expr compute(const Compute& compute, Type type) override {
    if (compute.op != Op::cast) return b.compute(compute, type);
    const Expr x = b.at(compute.operands[0]);
    if (x.type().element == DType::bf16)
      return b.reinterpret(b.reinterpret(x, DType::i32) << 16, DType::f32);
    if (type.element != DType::bf16 || target_.rounds_bf16) return b.compute(compute, type);

    // Adding just under half of the last place, and the last bit, rounds to nearest even. A NaN
    // would carry into the sign.
    const Expr bits = b.reinterpret(x, DType::i32);
    const Expr rounded = b.apply(Op::add, {bits, ((bits >> 16) & 1) + 0x7fff}) >> 16;
    return b.reinterpret(select(equal(x, x), rounded, bits.like(0x7fff)), DType::bf16);
  }

  const Target& target_;
};

}  // namespace

Kernel expand_casts(Kernel kernel, const Target& target) {
  return ExpandCasts(target).run(std::move(kernel));
}

}  // namespace warpfold::ir
