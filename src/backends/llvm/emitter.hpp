#pragma once

#include "backends/llvm/dialect.hpp"

namespace llvm {
class Type;
}  // namespace llvm

// Translates kernel IR to LLVM IR, for the cpu, nvptx and rocm back ends. What differs between them
// is left to a Dialect.
namespace warpfold::codegen {

void emit_kernels(const ir::Program& program, Dialect& dialect, llvm::Module& module);

llvm::Type* type_of(Builder& builder, ir::Type type);

// Emits any operation except `parameter` and `read`, which need the kernel's state.
llvm::Value* emit_compute(Builder& builder, Dialect& dialect, const ir::Kernel& kernel,
                          const ir::Compute& compute, Operands operands);

// What NVIDIA's and AMD's GPUs have in common.
class GpuDialect : public Dialect {
 public:
  Frame open_kernel(Builder& builder, llvm::Module& module, const Plan& plan,
                    const ir::Kernel& kernel) final;
  void close_kernel(Builder& builder) final;
  bool packs_words() const final { return true; }

 protected:
  // Makes the function a kernel, with the vendor's attributes.
  virtual void mark_kernel(llvm::Function& function, const ir::Kernel& kernel) = 0;

  // Calls an intrinsic that gives an i32 below `limit`, which lets LLVM drop sign handling.
  static llvm::Value* read_index(Builder& builder, unsigned intrinsic, std::uint32_t limit);

  int threads() const { return threads_; }

 private:
  int threads_ = 1;
};

}  // namespace warpfold::codegen
