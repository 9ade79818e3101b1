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

// The interface between the shared LLVM emitter and the cpu, nvptx and rocm back ends.
namespace warpfold::codegen {

using Builder = llvm::IRBuilderBase;
using Operands = std::span<llvm::Value* const>;

struct Processor {
  std::string triple;
  std::string name;
  std::string features;

  auto operator<=>(const Processor&) const = default;
};

// The values that a kernel's body can use on entry: its parameters and its shared memory.
struct Frame {
  std::vector<llvm::Value*> parameters;
  llvm::Value* shared = nullptr;
};

// Emits the few things that differ between back ends, such as thread ids, shuffles and barriers. In
// every dialect a narrow float is an integer, so that LLVM never computes on one, and a bool is an
// i1.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual Processor processor() const = 0;

  // The prologue and the epilogue. Between them, the builder is positioned for the body of one
  // thread of one block.
  virtual Frame open_kernel(Builder& builder, llvm::Module& module, const Plan& plan,
                            const ir::Kernel& kernel) = 0;
  virtual void close_kernel(Builder& builder) = 0;

  // Returns null to leave the operation to the shared emitter. `from` is the first operand's
  // element type.
  virtual llvm::Value* compute(Builder& builder, ir::Op op, DType from, DType to,
                               Operands operands) = 0;

  // Whether vectors of narrow elements live packed in 32-bit registers.
  virtual bool packs_words() const { return false; }

  // The cost of a masked vector access.
  enum class Masks {
    slow,     // Worth several branches to avoid.
    cheap,    // Slower only than an access of a fixed, smaller size.
    as_fast,  // As fast as a plain access.
  };
  virtual Masks masks(DType /*element*/, bool /*store*/) const { return Masks::slow; }

  // Whether a streaming access of this size is to be marked non-temporal.
  virtual bool streams(int /*bytes*/, int /*alignment*/, bool /*store*/) { return true; }

  // `word` and `lane` are i32.
  virtual llvm::Value* shuffle(Builder&, const ir::Shuffle&, llvm::Value* /*word*/,
                               llvm::Value* /*lane*/) {
    throw std::logic_error("this back end has no shuffles");
  }
  virtual llvm::Value* byte_dot(Builder& /*builder*/, Operands /*pairs*/, unsigned /*lanes*/,
                                ir::ByteRanges /*ranges*/) {
    throw std::logic_error("only the CPU has byte_dot");
  }

  virtual void barrier(Builder& builder, ir::Barrier::Kind kind) = 0;

  // `value` is 1, 2 or 4 words. Both pointers are into this block's shared memory, and are mapped
  // to the same offsets in block `rank` of the cluster.
  virtual void store_async(Builder&, llvm::Value* /*value*/, llvm::Value* /*pointer*/,
                           llvm::Value* /*mbarrier*/, llvm::Value* /*rank*/) {
    throw std::logic_error("this back end has no clusters");
  }
  virtual void mbarrier(Builder&, ir::Mbarrier::Kind, llvm::Value* /*pointer*/,
                        llvm::Value* /*operand*/) {
    throw std::logic_error("this back end has no clusters");
  }

  // Final changes before machine code is generated. The emulator runs the IR from before them.
  virtual void finish(llvm::Module& /*module*/) {}
};

}  // namespace warpfold::codegen
