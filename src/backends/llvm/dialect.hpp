#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/ir.hpp"

namespace llvm {
class Function;
class IRBuilderBase;
class Module;
class Value;
}  // namespace llvm

namespace warpfold::codegen {

using Builder = llvm::IRBuilderBase;
using Operands = std::span<llvm::Value* const>;

struct Processor {
  std::string triple;
  std::string name;
  std::string features;

  auto operator<=>(const Processor&) const = default;
};

// What a kernel's body starts from.
struct Frame {
  std::vector<llvm::Value*> parameters;
  llvm::Value* shared = nullptr;
};

// How one back end spells the few things that LLVM has no common spelling for. In every dialect a
// half is an i16, so that LLVM never computes on one, and a bool is an i1.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual Processor processor() const = 0;

  // Between these two, the builder stands where the work of one thread of one block goes.
  virtual Frame open_kernel(Builder& builder, llvm::Module& module, const Plan& plan,
                            const ir::Kernel& kernel) = 0;
  virtual void close_kernel(Builder& builder) = 0;

  // Null leaves the operation to the common spelling. `from` is the first operand's element type.
  virtual llvm::Value* compute(Builder& builder, ir::Op op, DType from, DType to,
                               Operands operands) = 0;

  // Whether vectors of narrow elements live packed in 32-bit registers.
  virtual bool packs_words() const { return false; }

  enum class Masks {
    slow,     // Worth a branch to avoid.
    cheap,    // Slower only than an access of a fixed, smaller size.
    as_fast,  // As a plain access.
  };
  virtual Masks masks(DType /*element*/, bool /*store*/) const { return Masks::slow; }

  // Whether a streaming access of this size is to be marked non-temporal.
  virtual bool streams(int /*bytes*/, int /*alignment*/, bool /*store*/) { return true; }

  // `word` and `lane` are i32.
  virtual llvm::Value* shuffle(Builder&, const ir::Shuffle&, llvm::Value* /*word*/,
                               llvm::Value* /*lane*/) {
    throw std::logic_error("this back end has no shuffles");
  }
  virtual void barrier(Builder& builder, ir::Barrier::Kind kind) = 0;

  // `value` has 1, 2 or 4 words. Both pointers are to this block's shared memory, and stand for the
  // same places in block `rank` of the cluster.
  virtual void store_async(Builder&, llvm::Value* /*value*/, llvm::Value* /*pointer*/,
                           llvm::Value* /*mbarrier*/, llvm::Value* /*rank*/) {
    throw std::logic_error("this back end has no clusters");
  }
  virtual void mbarrier(Builder&, ir::Mbarrier::Kind, llvm::Value* /*pointer*/,
                        llvm::Value* /*operand*/) {
    throw std::logic_error("this back end has no clusters");
  }

  // Last changes for the hardware, which the emulator does not see.
  virtual void finish(llvm::Module& /*module*/) {}
};

}  // namespace warpfold::codegen
