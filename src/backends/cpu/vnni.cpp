#include "backends/cpu/vnni.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

namespace warpfold::codegen {
namespace {

// The vpdpbusd as wide as this instruction, if it is the pmaddwd with which byte_dot ends.
llvm::Intrinsic::ID dot_product_for(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  switch (call != nullptr ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic) {
    case llvm::Intrinsic::x86_sse2_pmadd_wd: return llvm::Intrinsic::x86_avx512_vpdpbusd_128;
    case llvm::Intrinsic::x86_avx2_pmadd_wd: return llvm::Intrinsic::x86_avx512_vpdpbusd_256;
    case llvm::Intrinsic::x86_avx512_pmaddw_d_512: return llvm::Intrinsic::x86_avx512_vpdpbusd_512;
    default: return llvm::Intrinsic::not_intrinsic;
  }
}

// Adds to `total` the products of `rows`, which is a sum of pmaddubsw. Null if LLVM has folded it
// into something else.
llvm::Value* add_rows(Builder& b, llvm::Intrinsic::ID dot, llvm::Value* total, llvm::Value* rows) {
  if (const auto* row = llvm::dyn_cast<llvm::IntrinsicInst>(rows))
    return b.CreateIntrinsic(dot, {total, row->getArgOperand(0), row->getArgOperand(1)});
  const auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(rows);
  if (sum == nullptr || sum->getOpcode() != llvm::Instruction::Add) return nullptr;
  total = add_rows(b, dot, total, sum->getOperand(0));
  return total != nullptr ? add_rows(b, dot, total, sum->getOperand(1)) : nullptr;
}

void use_dot_products(llvm::Function& kernel) {
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    const llvm::Intrinsic::ID dot = dot_product_for(instruction);
    if (dot == llvm::Intrinsic::not_intrinsic) continue;
    llvm::IRBuilder<> b(&instruction);
    llvm::Value* zero = llvm::Constant::getNullValue(instruction.getType());
    if (llvm::Value* total = add_rows(b, dot, zero, instruction.getOperand(0))) {
      instruction.replaceAllUsesWith(total);
      replaced.emplace_back(&instruction);
    }
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructions(replaced);
}

// AVX-512 VNNI is bit 11 of ECX in leaf 7, and AVX-VNNI bit 4 of EAX in its subleaf 1, which is all
// zeros where it does not exist.
llvm::Value* has_vnni(Builder& b, bool has_avx512) {
  llvm::Type* word = b.getInt32Ty();
  auto* type =
      llvm::FunctionType::get(llvm::StructType::get(word, word, word, word), {word, word}, false);
  llvm::Value* registers =
      b.CreateCall(llvm::InlineAsm::get(type, "cpuid", "={ax},={bx},={cx},={dx},0,2", true),
                   {b.getInt32(7), b.getInt32(has_avx512 ? 0 : 1)});
  return b.CreateIsNotNull(b.CreateAnd(b.CreateExtractValue(registers, has_avx512 ? 2 : 0),
                                       has_avx512 ? 1U << 11 : 1U << 4));
}

}  // namespace

void add_vnni_versions(llvm::Module& module, bool has_avx512) {
  llvm::SmallVector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (llvm::any_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
          return dot_product_for(instruction) != llvm::Intrinsic::not_intrinsic;
        })) {
      kernels.push_back(&function);
    }
  }
  for (llvm::Function* plain : kernels) {
    const std::string name = plain->getName().str();
    plain->setName(name + "_plain");
    plain->setLinkage(llvm::Function::InternalLinkage);
    llvm::ValueToValueMapTy values;
    llvm::Function* vnni = llvm::CloneFunction(plain, values);
    vnni->setName(name + "_vnni");
    vnni->addFnAttr("target-features", has_avx512 ? "+avx512vnni" : "+avxvnni");
    use_dot_products(*vnni);

    auto* resolver =
        llvm::Function::Create(llvm::FunctionType::get(plain->getType(), false),
                               llvm::Function::InternalLinkage, name + "_resolver", module);
    llvm::IRBuilder<> b(llvm::BasicBlock::Create(module.getContext(), "entry", resolver));
    b.CreateRet(b.CreateSelect(has_vnni(b, has_avx512), vnni, plain));
    llvm::GlobalIFunc::create(plain->getFunctionType(), 0, llvm::Function::ExternalLinkage, name,
                              resolver, &module);
  }
}

}  // namespace warpfold::codegen
