#include "backends/nvptx/nvptx.hpp"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "backends/llvm/emitter.hpp"
#include "backends/llvm/toolchain.hpp"

namespace warpfold::codegen {
namespace {

using ir::Op;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// Older drivers refuse newer PTX, so the version is LLVM's minimum for the processor, unless an
// instruction needs more.
Processor processor_for(const ir::Program& program, const Target& target, int generation) {
  Processor processor{"nvptx64-nvidia-cuda", target.arch};
  // For a GPU that LLVM does not know yet, emit sm_90 PTX, which the driver can compile for it.
  if (!is_known(processor)) processor.name = "sm_90";
  const bool clusters =
      std::ranges::any_of(program.kernels, [](const ir::Kernel& k) { return k.cluster > 1; });
  if (generation < 75) processor.features = "+ptx62";                        // activemask
  if (clusters && processor.name == "sm_90") processor.features = "+ptx81";  // st.async
  return processor;
}

Value* call_assembly(Builder& b, llvm::Type* result, llvm::ArrayRef<Value*> operands,
                     const std::string& text, const std::string& constraints) {
  llvm::SmallVector<llvm::Type*> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  auto* signature = llvm::FunctionType::get(result, types, false);
  return b.CreateCall(llvm::InlineAsm::get(signature, text, constraints + ",~{memory}", true),
                      operands);
}

// LLVM drops the hint of a non-temporal access, so this replaces the access with inline PTX.
void inline_streaming_ptx(llvm::Instruction& access) {
  llvm::IRBuilder<> b(&access);
  auto* store = llvm::dyn_cast<llvm::StoreInst>(&access);
  llvm::Type* type = llvm::getLoadStoreType(&access);
  const auto bits = static_cast<unsigned>(type->getPrimitiveSizeInBits());
  llvm::IntegerType* word = b.getIntNTy(std::min(bits, 32U));
  const unsigned count = bits / word->getBitWidth();
  auto* words = llvm::FixedVectorType::get(word, count);

  // A load's outputs are numbered before its address, and so are a store's values here.
  std::vector<std::string> registers;
  std::string constraints;
  for (unsigned i = 0; i < count; ++i) {
    registers.push_back(fmt::format("${}", i));
    constraints += fmt::format("{}{},", store ? "" : "=", bits == 16 ? 'h' : 'r');
  }
  const std::string suffix =
      fmt::format("{}.b{}", count > 1 ? fmt::format(".v{}", count) : "", word->getBitWidth());
  const std::string data = fmt::format("{{{}}}", fmt::join(registers, ", "));
  const auto call = [&](llvm::Type* result, llvm::SmallVector<Value*> operands,
                        const std::string& text) {
    operands.push_back(llvm::getLoadStorePointerOperand(&access));
    return call_assembly(b, result, operands, text, constraints + "l");
  };

  if (store != nullptr) {
    Value* vector = b.CreateBitCast(store->getValueOperand(), words);
    llvm::SmallVector<Value*> parts;
    for (unsigned i = 0; i < count; ++i) parts.push_back(b.CreateExtractElement(vector, i));
    call(b.getVoidTy(), parts, fmt::format("st.global.cs{} [${}], {};", suffix, count, data));
  } else {
    const bool constant = access.hasMetadata(llvm::LLVMContext::MD_invariant_load);
    llvm::Type* result = word;
    if (count > 1) result = llvm::StructType::get(b.getContext(), std::vector(count, result));
    Value* parts = call(
        result, {},
        fmt::format("ld.global.cs{}{} {}, [${}];", constant ? ".nc" : "", suffix, data, count));
    Value* vector = llvm::PoisonValue::get(words);
    for (unsigned i = 0; i < count; ++i) {
      vector = b.CreateInsertElement(vector, count > 1 ? b.CreateExtractValue(parts, i) : parts, i);
    }
    access.replaceAllUsesWith(b.CreateBitCast(vector, type));
  }
  access.eraseFromParent();
}

class NvptxDialect final : public GpuDialect {
 public:
  NvptxDialect(const ir::Program& program, const Target& target)
      : warp_(target.warp), processor_(processor_for(program, target, generation(target))) {}

  Processor processor() const override { return processor_; }

  Value* compute(Builder& b, Op op, DType /*from*/, DType to, Operands in) override {
    switch (op) {
      case Op::thread_id: return read_index(b, Intrinsic::nvvm_read_ptx_sreg_tid_x, threads());
      case Op::lane_id: return read_index(b, Intrinsic::nvvm_read_ptx_sreg_laneid, warp_);
      case Op::block_id: return read_index(b, Intrinsic::nvvm_read_ptx_sreg_ctaid_x, INT32_MAX);
      case Op::active_mask:
        return b.CreateZExt(b.CreateIntrinsic(Intrinsic::nvvm_activemask, {}), b.getInt64Ty());
      case Op::exp2: return b.CreateUnaryIntrinsic(Intrinsic::nvvm_ex2_approx_ftz, in[0]);
      case Op::min:
      case Op::max: {
        // There is no max.NaN for doubles, and LLVM's expansion needlessly orders -0 and +0.
        if (to != DType::f64) return nullptr;
        Value* beats =
            op == Op::min ? b.CreateFCmpOLT(in[0], in[1]) : b.CreateFCmpOGT(in[0], in[1]);
        return b.CreateSelect(b.CreateOr(beats, b.CreateFCmpUNO(in[0], in[0])), in[0], in[1]);
      }
      default: return nullptr;
    }
  }

  // Inline assembly has no register for a byte.
  bool streams(int bytes, int /*alignment*/, bool /*store*/) override { return bytes > 1; }

  Value* shuffle(Builder& b, const ir::Shuffle& shuffle, Value* word, Value* lane) override {
    using Mode = ir::Shuffle::Mode;
    Intrinsic::ID id = Intrinsic::nvvm_shfl_sync_bfly_i32;
    if (shuffle.mode == Mode::index) id = Intrinsic::nvvm_shfl_sync_idx_i32;
    if (shuffle.mode == Mode::up) id = Intrinsic::nvvm_shfl_sync_up_i32;
    if (shuffle.mode == Mode::down) id = Intrinsic::nvvm_shfl_sync_down_i32;
    // The high byte is the segment mask: the lane bits that select a group of `width` lanes. The
    // low byte is the clamp: the end of the group, which a source lane may not pass.
    const int control = (warp_ - shuffle.width) << 8 | (shuffle.mode == Mode::up ? 0 : warp_ - 1);
    return b.CreateIntrinsic(id, {b.getInt32(~0U), word, lane, b.getInt32(control)});
  }

  void barrier(Builder& b, ir::Barrier::Kind kind) override {
    using Kind = ir::Barrier::Kind;
    switch (kind) {
      case Kind::block:
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {b.getInt32(0)});
        break;
      case Kind::cluster_start:
        b.CreateIntrinsic(Intrinsic::nvvm_fence_mbarrier_init_release_cluster, {});
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cluster_arrive_relaxed_aligned, {});
        break;
      case Kind::cluster_arrive:
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cluster_arrive_aligned, {});
        break;
      case Kind::cluster_wait:
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cluster_wait_aligned, {});
        break;
    }
  }

  // LLVM has no intrinsic for it.
  void store_async(Builder& b, Value* value, Value* pointer, Value* mbarrier,
                   Value* rank) override {
    const auto remote = [&](Value* own) {
      return b.CreateIntrinsic(Intrinsic::nvvm_mapa_shared_cluster, {own, rank});
    };
    const auto count = static_cast<unsigned>(value->getType()->getPrimitiveSizeInBits()) / 32;
    Value* words = b.CreateBitCast(value, llvm::FixedVectorType::get(b.getInt32Ty(), count));
    llvm::SmallVector<Value*> operands = {remote(pointer), remote(mbarrier)};
    std::string constraints = "l,l";
    for (unsigned i = 0; i < count; ++i) {
      operands.push_back(b.CreateExtractElement(words, i));
      constraints += ",r";
    }
    const char* data = count == 1   ? "b32 [$0], $2"
                       : count == 2 ? "v2.b32 [$0], {$2, $3}"
                                    : "v4.b32 [$0], {$2, $3, $4, $5}";
    call_assembly(
        b, b.getVoidTy(), operands,
        fmt::format("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.{}, [$1];", data),
        constraints);
  }

  void mbarrier(Builder& b, ir::Mbarrier::Kind kind, Value* pointer, Value* operand) override {
    using Kind = ir::Mbarrier::Kind;
    if (kind != Kind::wait) {
      b.CreateIntrinsic(kind == Kind::init
                            ? Intrinsic::nvvm_mbarrier_init_shared
                            : Intrinsic::nvvm_mbarrier_arrive_expect_tx_scope_cta_space_cta,
                        {pointer, operand});
      return;
    }
    // The data lands in the block's own shared memory, which is not cached, so block scope is
    // enough. Cluster scope would invalidate L1.
    llvm::Function* function = b.GetInsertBlock()->getParent();
    auto* poll = llvm::BasicBlock::Create(b.getContext(), "poll", function);
    auto* landed = llvm::BasicBlock::Create(b.getContext(), "landed", function);
    b.CreateBr(poll);
    b.SetInsertPoint(poll);
    b.CreateCondBr(b.CreateIntrinsic(Intrinsic::nvvm_mbarrier_try_wait_parity_scope_cta_space_cta,
                                     {pointer, operand}),
                   landed, poll);
    b.SetInsertPoint(landed);
  }

  void finish(llvm::Module& module) override {
    for (llvm::Function& function : module) {
      for (llvm::Instruction& access : llvm::make_early_inc_range(llvm::instructions(function))) {
        if (access.hasMetadata(llvm::LLVMContext::MD_nontemporal)) inline_streaming_ptx(access);
      }
    }
  }

 private:
  static int generation(const Target& target) {
    llvm::StringRef number = llvm::StringRef(target.arch).drop_until(llvm::isDigit);
    int value = 0;
    number.consumeInteger(10, value);
    return value;
  }

  void mark_kernel(llvm::Function& function, const ir::Kernel& kernel) override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.reqntid", std::to_string(kernel.threads));
    if (kernel.cluster > 1) function.addFnAttr("nvvm.cluster_dim", std::to_string(kernel.cluster));
  }

  int warp_;
  Processor processor_;
};

}  // namespace

std::unique_ptr<Dialect> nvptx_dialect(const ir::Program& program, const Target& target) {
  return std::make_unique<NvptxDialect>(program, target);
}

}  // namespace warpfold::codegen
