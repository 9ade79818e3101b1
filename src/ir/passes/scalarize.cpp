#include <map>

#include "ir/passes/passes.hpp"
#include "ir/rewriter.hpp"

namespace warpfold::ir {
namespace {

// Each vector result is packed from its lanes. Its users extract them again, which the builder
// folds, so that only the packs that are stored stay alive.
class Scalarize : public Rewriter {
  Expr each_lane(int lanes, const auto& make) {
    std::vector<Expr> results;
    for (int lane = 0; lane < lanes; ++lane) results.push_back(make(lane));
    return b.pack(results);
  }

  Expr compute(const Compute& compute, Type type) override {
    if (compute.op == Op::read) {
      const std::vector<Expr>& parts = variables_.at(compute.operands[0]);
      return each_lane(type.lanes, [&](int lane) { return b.read(parts[lane]); });
    }
    if (type.lanes == 1 || compute.op == Op::pack) return b.compute(compute, type);
    return each_lane(type.lanes, [&](int lane) {
      if (compute.op == Op::iota) return b.integer(type.element, lane);
      if (compute.op == Op::broadcast) return b.at(compute.operands[0]);
      if (compute.op == Op::extract)
        return b.extract(b.at(compute.operands[0]), static_cast<int>(compute.integer) + lane);
      Compute scalar = compute;
      for (Value& operand : scalar.operands) operand = b.extract(b.at(operand), lane).id;
      return b.compute(scalar, {type.element});
    });
  }

  Expr shuffle(const Shuffle& of) override {
    const Expr value = b.at(of.value);
    return each_lane(value.lanes(), [&](int lane) {
      return b.shuffle(of.mode, b.extract(value, lane), b.at(of.lane), of.width);
    });
  }

  // The first lane's variable stands for them all.
  Expr declare(Expr initial) override {
    std::vector<Expr> parts;
    for (int lane = 0; lane < initial.lanes(); ++lane)
      parts.push_back(b.declare(b.extract(initial, lane)));
    variables_[parts[0].id] = parts;
    return parts[0];
  }

  void assign(Expr variable, Expr value) override {
    const std::vector<Expr>& parts = variables_.at(variable.id);
    for (int lane = 0; lane < std::ssize(parts); ++lane)
      b.assign(parts[lane], b.extract(value, lane));
  }

  std::map<Value, std::vector<Expr>> variables_;
};

}  // namespace

Kernel scalarize(Kernel kernel, const Target& target) {
  return target.is_gpu() ? Scalarize().run(std::move(kernel)) : std::move(kernel);
}

}  // namespace warpfold::ir
