#include "emulator/signature.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "emulator/fault.hpp"

namespace warpfold::emulator {
namespace {

ParameterType type_of(const llvm::Argument& argument) {
  const llvm::Type* type = argument.getType();
  if (type->isPointerTy() && type->getPointerAddressSpace() <= 1 &&
      !argument.hasPointeeInMemoryValueAttr()) {
    return ParameterType::pointer;
  }
  if (type->isIntegerTy(32)) return ParameterType::i32;
  if (type->isIntegerTy(64)) return ParameterType::i64;
  if (type->isFloatTy()) return ParameterType::f32;
  if (type->isDoubleTy()) return ParameterType::f64;
  fault(FaultKind::invalid_ir,
        "kernel {}: parameter {} is not a global pointer, i32, i64, float or double",
        argument.getParent()->getName().str(), argument.getArgNo());
}

// Finds the written parameters by tracing the stores. It does not trust `readonly`, which is one of
// the claims being checked.
void mark_written(const llvm::Function& kernel, std::vector<Parameter>& parameters) {
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    llvm::SmallVector<const llvm::Value*> bases;
    if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      llvm::getUnderlyingObjects(store->getPointerOperand(), bases, nullptr, 0);
    } else if (llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(instruction)) {
      llvm::getUnderlyingObjects(instruction.getOperand(0), bases, nullptr, 0);
    } else if (const auto* bulk = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
      llvm::getUnderlyingObjects(bulk->getRawDest(), bases, nullptr, 0);
    }
    for (const llvm::Value* base : bases) {
      if (const auto* argument = llvm::dyn_cast<llvm::Argument>(base)) {
        parameters[argument->getArgNo()].may_write = true;
      } else if (base->getType()->getPointerAddressSpace() <= 1 &&
                 !llvm::isa<llvm::AllocaInst>(base)) {
        for (Parameter& parameter : parameters) parameter.may_write = true;
      }
    }
  }
}

// An attribute such as "128,1,1". Empty if the kernel lacks it.
std::vector<int> numbers(const llvm::Function& kernel, llvm::StringRef attribute) {
  llvm::SmallVector<llvm::StringRef> parts;
  kernel.getFnAttribute(attribute).getValueAsString().split(parts, ',', -1, false);
  std::vector<int> values(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].trim().getAsInteger(10, values[i])) {
      fault(FaultKind::invalid_ir, "kernel {}: attribute {} is not a list of integers",
            kernel.getName().str(), attribute.str());
    }
  }
  return values;
}

std::optional<int> extent(const llvm::Function& kernel, llvm::StringRef attribute) {
  const std::vector<int> values = numbers(kernel, attribute);
  if (values.empty()) return std::nullopt;
  if (std::any_of(values.begin() + 1, values.end(), [](int value) { return value != 1; })) {
    fault(FaultKind::launch_limit, "kernel {}: attribute {} has more than one dimension",
          kernel.getName().str(), attribute.str());
  }
  return values.front();
}

// A processor's name ends with one digit each for the minor version and the stepping.
std::optional<int> gfx_of(const llvm::Function& kernel) {
  llvm::StringRef cpu = kernel.getFnAttribute("target-cpu").getValueAsString();
  int generation = 0;
  if (!cpu.consume_front("gfx") || cpu.size() < 3 ||
      cpu.drop_back(2).getAsInteger(10, generation)) {
    return std::nullopt;
  }
  return generation;
}

std::optional<int> warp_of(const llvm::Function& kernel) {
  if (kernel.getCallingConv() == llvm::CallingConv::PTX_Kernel) return 32;
  const llvm::StringRef features = kernel.getFnAttribute("target-features").getValueAsString();
  if (features.contains("+wavefrontsize64")) return 64;
  if (features.contains("+wavefrontsize32")) return 32;
  if (const std::optional<int> gfx = gfx_of(kernel)) return *gfx < 10 ? 64 : 32;
  return std::nullopt;
}

}  // namespace

Signature read_signature(const llvm::Function& kernel) {
  Signature signature{
      .name = kernel.getName().str(), .warp = warp_of(kernel), .gfx = gfx_of(kernel)};
  for (const llvm::Argument& argument : kernel.args()) {
    const ParameterType type = type_of(argument);
    const llvm::MaybeAlign alignment = kernel.getParamAlign(argument.getArgNo());
    signature.parameters.push_back(
        {type, static_cast<std::int64_t>(alignment.valueOrOne().value())});
  }
  mark_written(kernel, signature.parameters);

  const auto bound = [&](int least, int most) {
    signature.min_threads = std::max(signature.min_threads, least);
    signature.max_threads = std::min(signature.max_threads.value_or(most), most);
  };
  if (const auto most = extent(kernel, "nvvm.maxntid")) bound(1, *most);
  if (const auto exact = extent(kernel, "nvvm.reqntid")) bound(*exact, *exact);
  if (const auto range = numbers(kernel, "amdgpu-flat-work-group-size"); !range.empty()) {
    bound(range.front(), range.back());
  }
  if (const llvm::MDNode* sizes = kernel.getMetadata("reqd_work_group_size")) {
    const auto exact = static_cast<int>(
        llvm::mdconst::extract<llvm::ConstantInt>(sizes->getOperand(0))->getZExtValue());
    bound(exact, exact);
  }
  signature.cluster = extent(kernel, "nvvm.cluster_dim").value_or(1);
  signature.may_read_unwritten = kernel.getSection() == Signature::kMayReadUnwritten;
  return signature;
}

}  // namespace warpfold::emulator
