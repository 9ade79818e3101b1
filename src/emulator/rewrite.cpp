#include "emulator/rewrite.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <algorithm>

#include "emulator/fault.hpp"

namespace warpfold::emulator {
namespace {

using llvm::dyn_cast;
using llvm::isa;
using llvm::Value;

constexpr unsigned kSharedSpace = 3;  // On both vendors, as is the next.
constexpr unsigned kConstantSpace = 4;

std::optional<Hook> hook_for(const llvm::Instruction& instruction) {
  if (const auto* any = dyn_cast<llvm::CallInst>(&instruction); any && any->isInlineAsm()) {
    return find_assembly(
        llvm::cast<llvm::InlineAsm>(any->getCalledOperand())->getAsmString().str());
  }
  const auto* call = dyn_cast<llvm::IntrinsicInst>(&instruction);
  if (!call) return std::nullopt;
  const std::optional<Hook> exact = find_intrinsic(call->getCalledFunction()->getName());
  return exact ? exact : find_intrinsic(llvm::Intrinsic::getBaseName(call->getIntrinsicID()));
}

bool converges(const llvm::Loop& loop) {
  return std::ranges::any_of(loop.blocks(), [](const llvm::BasicBlock* block) {
    return std::ranges::any_of(*block, [](const llvm::Instruction& instruction) {
      return hook_for(instruction).value_or(Hook{}).converges;
    });
  });
}

// Arithmetic that means the same on every target.
bool is_portable(const llvm::IntrinsicInst& call) {
  return !call.getCalledFunction()->isTargetIntrinsic() && call.doesNotAccessMemory() &&
         !call.isConvergent();
}

// The spaces that a fence orders between the threads of a block. An AMDGPU fence may name them.
std::vector<Space> spaces_ordered_by(const llvm::FenceInst& fence) {
  const llvm::StringRef scope =
      fence.getContext().getSyncScopeName(fence.getSyncScopeID()).value_or("");
  if (scope.starts_with("wavefront") || scope.starts_with("singlethread")) return {};
  const llvm::MMRAMetadata tags(fence);
  std::vector<Space> spaces;
  if (tags.hasTag("amdgpu-synchronize-as", "local")) spaces.push_back(Space::shared);
  if (tags.hasTag("amdgpu-synchronize-as", "global")) spaces.push_back(Space::global);
  if (spaces.empty()) return {Space::shared, Space::global};
  return spaces;
}

class Rewriter {
 public:
  Rewriter(llvm::Function& host, HostKernel& kernel)
      : host_(host),
        kernel_(kernel),
        layout_(host.getDataLayout()),
        builder_(host.getContext()),
        loops_(llvm::DominatorTree(host)) {
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&host)) {
      blocks_.push_back(
          {block, {llvm::pointer_iterator(block->begin()), llvm::pointer_iterator(block->end())}});
    }
  }

  void run(llvm::Function& device) {
    builder_.SetInsertPoint(host_.getEntryBlock().begin());
    for (llvm::Argument& argument : device.args()) {
      Value* slot = builder_.CreateConstGEP1_32(word(), host_.getArg(1), argument.getArgNo());
      argument.replaceAllUsesWith(from_bits(builder_.CreateLoad(word(), slot), argument.getType()));
    }
    kernel_.shared.push_back({"dynamic shared memory"});
    visit_loop(nullptr, builder_.getInt64(0));
  }

 private:
  struct Block {
    llvm::BasicBlock* block;
    std::vector<llvm::Instruction*> original;
  };

  llvm::IntegerType* word() { return builder_.getInt64Ty(); }

  [[noreturn]] void unsupported(const llvm::Instruction& instruction, std::string_view what) const {
    fault(FaultKind::unknown_intrinsic, "kernel {}: {}: the emulator has no model of {}",
          kernel_.signature.name, label(instruction), what);
  }

  std::string label(const llvm::Instruction& instruction) const {
    const auto* call = dyn_cast<llvm::CallBase>(&instruction);
    std::string text = call && call->getCalledFunction()
                           ? call->getCalledFunction()->getName().str()
                           : instruction.getOpcodeName();
    // Compiled source has lines. One in Clang's prelude stands for the line that called it.
    const llvm::DILocation* place = instruction.getDebugLoc().get();
    while (place && place->getFilename() == "<warpfold>") place = place->getInlinedAt();
    if (place && place->getLine() != 0) {
      return fmt::format("{}:{}: {}", place->getFilename().str(), place->getLine(), text);
    }
    if (instruction.hasName()) text += " %" + instruction.getName().str();
    const llvm::StringRef block = instruction.getParent()->getName();
    return fmt::format("{} (instruction {}{}{})", text, position_, block.empty() ? "" : " of %",
                       block.empty() ? " of its block" : block.str());
  }

  AccessSite& add_site(std::string text) {
    AccessSite& site = kernel_.sites.emplace_back();
    site.label = std::move(text);
    site.order = static_cast<int>(kernel_.sites.size());
    return site;
  }

  llvm::Constant* pointer_to(std::uint64_t bits, llvm::Type* type) {
    return llvm::ConstantExpr::getIntToPtr(builder_.getInt64(bits), type);
  }

  Value* to_bits(Value* value) {
    if (value->getType()->isPointerTy()) return builder_.CreatePtrToInt(value, word());
    llvm::Type* bits = builder_.getIntNTy(layout_.getTypeSizeInBits(value->getType()));
    return builder_.CreateZExt(builder_.CreateBitCast(value, bits), word());
  }

  Value* from_bits(Value* value, llvm::Type* type) {
    if (type->isPointerTy()) return builder_.CreateIntToPtr(value, type);
    llvm::Type* bits = builder_.getIntNTy(layout_.getTypeSizeInBits(type));
    return builder_.CreateBitCast(builder_.CreateTrunc(value, bits), type);
  }

  Value* call_hook(const Hook& hook, const Site& site, llvm::ArrayRef<Value*> operands) {
    llvm::SmallVector<Value*, 8> arguments = {
        host_.getArg(0), builder_.getInt64(reinterpret_cast<std::uintptr_t>(&site))};
    for (Value* operand : operands) arguments.push_back(to_bits(operand));
    llvm::SmallVector<llvm::Type*, 8> types(2 + hook.operands, word());
    types[0] = builder_.getPtrTy();
    return builder_.CreateCall(llvm::FunctionType::get(word(), types, false),
                               pointer_to(hook.address, builder_.getPtrTy()), arguments);
  }

  // Visits each inner loop as a whole, so that sites are numbered along the flow of control.
  void visit_loop(const llvm::Loop* loop, Value* iteration) {
    for (const auto& [block, original] : blocks_) {
      const llvm::Loop* owner = loops_.getLoopFor(block);
      if (owner == loop) {
        position_ = 0;
        for (llvm::Instruction* instruction : original) {
          ++position_;
          iteration_ = iteration;
          visit(*instruction);
        }
      } else if (owner && owner->getHeader() == block && owner->getParentLoop() == loop) {
        const bool needs_convergence = converges(*owner);
        visit_loop(owner, count_iterations(*owner, iteration));
        if (needs_convergence) {
          // Numbered after the body, so that no lane starts an iteration while another is still in
          // the previous one.
          builder_.SetInsertPoint(block->getFirstInsertionPt());
          call_hook(converge_hook(), add_site("the head of a loop"), {});
        }
      }
    }
  }

  // Emits a hash of the iteration numbers of this loop and of those that enclose it.
  Value* count_iterations(const llvm::Loop& loop, Value* outer) {
    llvm::BasicBlock* header = loop.getHeader();
    builder_.SetInsertPoint(header->begin());
    llvm::PHINode* count = builder_.CreatePHI(word(), 2);
    builder_.SetInsertPoint(header->getFirstInsertionPt());
    Value* next = builder_.CreateAdd(count, builder_.getInt64(1));
    for (llvm::BasicBlock* from : llvm::predecessors(header)) {
      count->addIncoming(loop.contains(from) ? next : builder_.getInt64(0), from);
    }
    return builder_.CreateAdd(builder_.CreateMul(outer, builder_.getInt64(0x9e3779b97f4a7c15)),
                              next);
  }

  void visit(llvm::Instruction& instruction) {
    place_globals(instruction);
    builder_.SetInsertPoint(&instruction);
    // The host must not contract or reassociate, whatever the device was allowed.
    if (isa<llvm::FPMathOperator>(instruction))
      instruction.copyFastMathFlags(llvm::FastMathFlags());

    if (auto* load = dyn_cast<llvm::LoadInst>(&instruction); load && !load->isAtomic()) {
      const bool invariant = load->hasMetadata(llvm::LLVMContext::MD_invariant_load);
      check_access(load->getOperandUse(0), invariant ? Action::invariant_read : Action::read,
                   load->getAlign(), size_of(load->getType()));
      load->setAlignment(llvm::Align(1));
    } else if (auto* store = dyn_cast<llvm::StoreInst>(&instruction); store && !store->isAtomic()) {
      check_access(store->getOperandUse(1), Action::write, store->getAlign(),
                   size_of(store->getValueOperand()->getType()));
      store->setAlignment(llvm::Align(1));
    } else if (auto* update = dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
      visit_atomic(*update, update->getValOperand()->getType());
    } else if (auto* exchange = dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
      visit_atomic(*exchange, exchange->getNewValOperand()->getType());
    } else if (auto* call = dyn_cast<llvm::CallInst>(&instruction)) {
      visit_call(*call);
    } else if (auto* alloca = dyn_cast<llvm::AllocaInst>(&instruction)) {
      place_local(*alloca);
    } else if (auto* fence = dyn_cast<llvm::FenceInst>(&instruction)) {
      visit_fence(*fence);
    } else if (instruction.isIntDivRem()) {
      guard_division(instruction);
    } else if (isa<llvm::UnreachableInst>(instruction)) {
      require(instruction, builder_.getFalse(), "is reached");
    } else if (instruction.mayReadOrWriteMemory() || isa<llvm::CallBase>(instruction)) {
      unsupported(instruction,
                  instruction.isAtomic() ? "atomic loads and stores" : "this instruction");
    } else if (isa<llvm::IntToPtrInst>(instruction) &&
               instruction.getOperand(0)->getType()->getScalarSizeInBits() < 64) {
      unsupported(instruction, "pointers made from 32-bit integers");
    }
  }

  Value* size_of(llvm::Type* type) { return builder_.getInt64(layout_.getTypeStoreSize(type)); }

  void check_access(llvm::Use& pointer, Action action, llvm::MaybeAlign alignment, Value* size) {
    // The optimiser's lookup tables stay in the host's memory.
    const auto* table = dyn_cast<llvm::GlobalVariable>(llvm::getUnderlyingObject(pointer));
    if (table && action != Action::write && action != Action::atomic) return;

    auto& instruction = *llvm::cast<llvm::Instruction>(pointer.getUser());
    AccessSite& site = add_site(label(instruction));
    site.action = action;
    site.alignment = static_cast<std::int64_t>(alignment.valueOrOne().value());
    pointer =
        from_bits(call_hook(access_hook(), site, {pointer, size, iteration_}), builder_.getPtrTy());
    instruction.dropUnknownNonDebugMetadata();
  }

  // An atomic that orders other accesses could hide a race, or show one that is none.
  template <typename Atomic>
  void visit_atomic(Atomic& atomic, llvm::Type* type) {
    llvm::AtomicOrdering ordering{};
    if constexpr (std::is_same_v<Atomic, llvm::AtomicRMWInst>) {
      ordering = atomic.getOrdering();
    } else {
      ordering = atomic.getMergedOrdering();
    }
    if (llvm::isStrongerThanMonotonic(ordering))
      unsupported(atomic, "atomics that acquire or release");
    check_access(atomic.getOperandUse(0), Action::atomic, atomic.getAlign(), size_of(type));
    atomic.setSyncScopeID(llvm::SyncScope::System);
  }

  void visit_call(llvm::CallInst& call) {
    auto* intrinsic = dyn_cast<llvm::IntrinsicInst>(&call);
    if (const std::optional<Hook> hook = hook_for(call)) {
      const bool gives = !call.getType()->isVoidTy();
      if (gives && layout_.getTypeSizeInBits(call.getType()) > 64) {
        unsupported(call, "values wider than 64 bits");
      }
      Value* result =
          call_hook(*hook, add_site(label(call)), llvm::SmallVector<Value*>(call.args()));
      if (gives) call.replaceAllUsesWith(from_bits(result, call.getType()));
    } else if (!intrinsic) {
      unsupported(call,
                  call.isInlineAsm() ? "this inline assembly" : "external or recursive calls");
    } else if (auto* bulk = dyn_cast<llvm::MemIntrinsic>(&call)) {
      visit_bulk(*bulk);
    } else if (isa<llvm::AssumeInst>(call)) {
      require(call, call.getArgOperand(0), "is false");
    } else if (intrinsic->getIntrinsicID() == llvm::Intrinsic::trap) {
      require(call, builder_.getFalse(), "is reached");
    } else if (intrinsic->getIntrinsicID() == llvm::Intrinsic::fmuladd) {
      // GPUs always fuse it, and the host might not.
      call.replaceAllUsesWith(builder_.CreateIntrinsic(llvm::Intrinsic::fma, {call.getType()},
                                                       llvm::SmallVector<Value*>(call.args())));
    } else if (!intrinsic->isAssumeLikeIntrinsic() || !call.getType()->isVoidTy()) {
      if (is_portable(*intrinsic)) return;
      unsupported(call, "this intrinsic");
    }
    call.eraseFromParent();
  }

  void visit_bulk(llvm::MemIntrinsic& bulk) {
    Value* size = bulk.getLength();
    auto* copy = dyn_cast<llvm::MemTransferInst>(&bulk);
    if (copy) check_access(copy->getRawSourceUse(), Action::read, copy->getSourceAlign(), size);
    check_access(bulk.getRawDestUse(), Action::write, bulk.getDestAlign(), size);
    if (copy) {
      builder_.CreateMemMove(copy->getRawDest(), {}, copy->getRawSource(), {}, size);
    } else {
      builder_.CreateMemSet(bulk.getRawDest(), bulk.getArgOperand(1), size, {});
    }
  }

  void visit_fence(llvm::FenceInst& fence) {
    for (const Space space : spaces_ordered_by(fence)) {
      call_hook(fence_hook(), add_site(label(fence)),
                {builder_.getInt32(static_cast<int>(space)),
                 builder_.getInt1(llvm::isReleaseOrStronger(fence.getOrdering())),
                 builder_.getInt1(llvm::isAcquireOrStronger(fence.getOrdering()))});
    }
    fence.eraseFromParent();
  }

  void require(const llvm::Instruction& instruction, Value* condition, std::string_view failure) {
    if (condition->getType()->isVectorTy()) condition = builder_.CreateAndReduce(condition);
    call_hook(require_hook(), add_site(fmt::format("{} {}", label(instruction), failure)),
              {condition});
  }

  // Unguarded, these would kill the host process.
  void guard_division(llvm::Instruction& division) {
    if (llvm::isSafeToSpeculativelyExecute(&division)) return;
    llvm::Type* type = division.getType();
    Value* divisor = division.getOperand(1);
    Value* sound = builder_.CreateIsNotNull(divisor);
    if (division.getOpcode() == llvm::Instruction::SDiv ||
        division.getOpcode() == llvm::Instruction::SRem) {
      Value* least =
          llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits()));
      Value* fits =
          builder_.CreateOr(builder_.CreateICmpNE(division.getOperand(0), least),
                            builder_.CreateICmpNE(divisor, llvm::Constant::getAllOnesValue(type)));
      sound = builder_.CreateAnd(sound, fits);
    }
    require(division, sound, "divides by zero or overflows");
  }

  int add_array(std::vector<Array>& arrays, Array array) const {
    if (arrays.size() == Address::kMaxArrays) {
      fault(FaultKind::launch_limit, "kernel {} has more than {} arrays", kernel_.signature.name,
            Address::kMaxArrays);
    }
    arrays.push_back(std::move(array));
    return static_cast<int>(arrays.size()) - 1;
  }

  void place_local(llvm::AllocaInst& alloca) {
    const std::optional<llvm::TypeSize> bytes = alloca.getAllocationSize(layout_);
    if (!bytes) unsupported(alloca, "local arrays of variable size");
    const int index =
        add_array(kernel_.locals, {"local array %" + alloca.getName().str(),
                                   static_cast<std::int64_t>(bytes->getFixedValue()),
                                   static_cast<std::int64_t>(alloca.getAlign().value())});
    alloca.replaceAllUsesWith(pointer_to(Address{Space::local, index}.bits(), alloca.getType()));
    alloca.eraseFromParent();
  }

  int place_shared(const llvm::GlobalVariable& global) {
    const auto alignment = static_cast<std::int64_t>(
        layout_.getValueOrABITypeAlignment(global.getAlign(), global.getValueType()).value());
    if (global.isDeclaration()) {
      kernel_.shared[0].alignment = std::max(kernel_.shared[0].alignment, alignment);
      return 0;
    }
    const auto bytes = static_cast<std::int64_t>(layout_.getTypeAllocSize(global.getValueType()));
    return add_array(kernel_.shared, {"shared array @" + global.getName().str(), bytes, alignment});
  }

  int place_variable(llvm::GlobalVariable& global) {
    Variable& variable = kernel_.variables.emplace_back(Variable{global.getName().str()});
    variable.alignment = static_cast<std::int64_t>(layout_.getPreferredAlign(&global).value());
    variable.initial.resize(layout_.getTypeAllocSize(global.getValueType()));
    for (std::size_t at = 0; at < variable.initial.size(); ++at) {
      const auto* byte = llvm::dyn_cast_or_null<llvm::ConstantInt>(llvm::ConstantFoldLoadFromConst(
          global.getInitializer(), builder_.getInt8Ty(), llvm::APInt(64, at), layout_));
      if (byte) variable.initial[at] = static_cast<std::byte>(byte->getZExtValue());
    }
    return static_cast<int>(kernel_.variables.size()) - 1;
  }

  void place_globals(llvm::Instruction& instruction) {
    for (Value* operand : instruction.operands()) {
      auto* global = dyn_cast<llvm::GlobalVariable>(operand);
      if (!global) continue;
      const bool is_variable = global->getAddressSpace() == kConstantSpace &&
                               global->isExternallyInitialized() && global->hasInitializer();
      if (is_variable || global->getAddressSpace() == kSharedSpace) {
        const Address address = is_variable ? Address{Space::global, place_variable(*global)}
                                            : Address{Space::shared, place_shared(*global)};
        global->replaceUsesWithIf(pointer_to(address.bits(), global->getType()),
                                  [&](llvm::Use& use) {
                                    const auto* user = dyn_cast<llvm::Instruction>(use.getUser());
                                    return user && user->getFunction() == &host_;
                                  });
      } else if (!global->isConstant() || global->isDeclaration()) {
        unsupported(instruction, "variables in global memory");
      }
    }
  }

  llvm::Function& host_;
  HostKernel& kernel_;
  const llvm::DataLayout& layout_;
  llvm::IRBuilder<> builder_;
  llvm::LoopInfo loops_;
  std::vector<Block> blocks_;  // In reverse post-order.
  Value* iteration_ = nullptr;
  int position_ = 0;  // Of the present instruction in its block, from 1.
};

}  // namespace

llvm::Function& rewrite(llvm::Function& device, HostKernel& kernel) {
  llvm::LLVMContext& context = device.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), {pointer, pointer}, false);
  // The prefix keeps a kernel's name from hiding a function of the C library.
  llvm::Function& host = *llvm::Function::Create(type, llvm::Function::ExternalLinkage,
                                                 "host." + device.getName(), device.getParent());
  host.setDoesNotThrow();
  host.splice(host.begin(), &device);
  llvm::EliminateUnreachableBlocks(host);
  Rewriter(host, kernel).run(device);
  return host;
}

}  // namespace warpfold::emulator
