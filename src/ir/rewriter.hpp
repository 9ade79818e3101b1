#pragma once

#include <vector>

#include "ir/builder.hpp"

// The base class of passes that transform a kernel.
namespace warpfold::ir {

// Rebuilds a kernel statement by statement. A pass overrides the methods for what it changes. The
// operands that they receive already belong to the new kernel.
class Rewriter {
 public:
  Rewriter() = default;
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  Kernel run(Kernel kernel);  // Call it only once.

 protected:
  virtual Expr compute(const Compute& compute, Type type) { return b.compute(compute, type); }
  virtual Expr load(Type type, const Access& access) { return b.load(type, access); }
  virtual void store(Expr value, const Access& access) { b.store(value, access); }
  virtual Expr shuffle(const Shuffle& of) {
    return b.shuffle(of.mode, b.at(of.value), b.at(of.lane), of.width);
  }
  virtual Expr declare(Expr initial) { return b.declare(initial); }
  virtual void assign(Expr variable, Expr value) { b.assign(variable, value); }

 private:
  void rewrite(const Block& block);
  Expr mapped(Value old) { return b.at(old == kNone ? kNone : renamed_[old]); }
  Access mapped(Access access);
  void rename(Value old, Expr value);

  Kernel old_;
  Kernel new_;
  std::vector<Value> renamed_;

 protected:
  Builder b{new_};
};

}  // namespace warpfold::ir
