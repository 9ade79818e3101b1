#include "backends/cpu/cpu.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "backends/cpu/byte_dot.hpp"
#include "backends/cpu/vnni.hpp"
#include "backends/llvm/emitter.hpp"
#include "backends/llvm/toolchain.hpp"

namespace warpfold::codegen {
namespace {

using ir::Op;
using llvm::Value;

// Code is compiled for an instruction-set level, never for this machine's model. A bundle thus
// holds exactly the code that was timed, wherever it is exported, and runs on any processor of that
// level.
Processor processor_for(const Target& target) {
  if (target.arch == "neon") return {"aarch64-unknown-linux-gnu", "generic", "+neon"};
  const char* level = target.arch == "avx512" ? "x86-64-v4"
                      : target.arch == "avx2" ? "x86-64-v3"
                                              : "x86-64";
  return {"x86_64-unknown-linux-gnu", level};
}

// Inline fallbacks for f16 conversions, rounding and FMA, for which LLVM would call a library on a
// processor that lacks the instructions.

// From this limit on, every float is whole. So adding it does the rounding.
Value* round_to_whole(Builder& b, Value* x, bool down) {
  llvm::Type* type = x->getType();
  Value* limit = llvm::ConstantFP::get(type, type->getScalarType()->isFloatTy() ? 0x1p23 : 0x1p52);
  Value* size = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  Value* rounded = b.CreateCopySign(b.CreateFSub(b.CreateFAdd(size, limit), limit), x);
  Value* nearest = b.CreateSelect(b.CreateFCmpOLT(size, limit), rounded, x);
  if (!down) return nearest;
  return b.CreateSelect(b.CreateFCmpOGT(nearest, x),
                        b.CreateFSub(nearest, llvm::ConstantFP::get(type, 1)), nearest);
}

Value* widen_f16(Builder& b, Value* half) {
  llvm::Type* words = half->getType()->getWithNewType(b.getInt32Ty());
  llvm::Type* floats = words->getWithNewType(b.getFloatTy());
  const auto word = [&](std::uint32_t bits) { return llvm::ConstantInt::get(words, bits); };
  Value* bits = b.CreateZExt(half, words);
  Value* magnitude = b.CreateAnd(bits, 0x7fff);
  Value* aligned = b.CreateShl(magnitude, 13);
  // The product moves the exponent's bias, and normalises a denormal.
  Value* finite =
      b.CreateFMul(b.CreateBitCast(aligned, floats), llvm::ConstantFP::get(floats, 0x1p112));
  Value* widened = b.CreateSelect(b.CreateICmpSLT(magnitude, word(0x7c00)),
                                  b.CreateBitCast(finite, words), b.CreateOr(aligned, 0x7f800000));
  return b.CreateBitCast(b.CreateOr(widened, b.CreateShl(b.CreateAnd(bits, 0x8000), 16)), floats);
}

Value* round_to_f16(Builder& b, Value* value) {
  llvm::Type* floats = value->getType();
  llvm::Type* words = floats->getWithNewType(b.getInt32Ty());
  const auto word = [&](std::uint32_t bits) { return llvm::ConstantInt::get(words, bits); };
  Value* bits = b.CreateBitCast(value, words);
  Value* magnitude = b.CreateAnd(bits, 0x7fffffff);
  const auto if_below = [&](std::uint32_t limit, Value* then, Value* otherwise) {
    return b.CreateSelect(b.CreateICmpSLT(magnitude, word(limit)), then, otherwise);
  };
  // One ulp of 0.5 is that of a denormal half, so adding 0.5 does the rounding.
  Value* sum = b.CreateFAdd(b.CreateBitCast(magnitude, floats), llvm::ConstantFP::get(floats, 0.5));
  Value* denormal = b.CreateSub(b.CreateBitCast(sum, words), word(0x3f000000));
  Value* odd = b.CreateAnd(b.CreateLShr(magnitude, 13), 1);
  Value* normal =
      b.CreateLShr(b.CreateAdd(b.CreateSub(magnitude, word((112U << 23) - 0xfff)), odd), 13);
  Value* rounded = if_below(113U << 23, denormal, normal);
  rounded = if_below(143U << 23, rounded, if_below(0x7f800001, word(0x7c00), word(0x7e00)));
  return b.CreateTrunc(b.CreateOr(rounded, b.CreateAnd(b.CreateLShr(bits, 16), 0x8000)),
                       floats->getWithNewType(b.getInt16Ty()));
}

// Both of these keep the product exact, but round the sum twice, which very rarely shows.
Value* fma_f32(Builder& b, Operands in) {
  llvm::Type* wide = in[0]->getType()->getWithNewType(b.getDoubleTy());
  Value* x = b.CreateFPExt(in[0], wide);
  Value* product = b.CreateFMul(x, b.CreateFPExt(in[1], wide));
  return b.CreateFPTrunc(b.CreateFAdd(product, b.CreateFPExt(in[2], wide)), in[0]->getType());
}

// Dekker's exact product and Knuth's exact sum.
Value* fma_f64(Builder& b, Operands in) {
  llvm::Type* type = in[0]->getType();
  const auto split = [&](Value* x) {
    Value* scaled = b.CreateFMul(x, llvm::ConstantFP::get(type, 0x1p27 + 1));
    Value* high = b.CreateFSub(scaled, b.CreateFSub(scaled, x));
    return std::array{high, b.CreateFSub(x, high)};
  };
  Value* product = b.CreateFMul(in[0], in[1]);
  Value* error = b.CreateFNeg(product);
  const auto right = split(in[1]);
  for (Value* x : split(in[0])) {
    for (Value* y : right) error = b.CreateFAdd(error, b.CreateFMul(x, y));
  }
  Value* sum = b.CreateFAdd(product, in[2]);
  Value* added = b.CreateFSub(sum, product);
  Value* lost = b.CreateFSub(product, b.CreateFSub(sum, added));
  error = b.CreateFAdd(error, b.CreateFAdd(lost, b.CreateFSub(in[2], added)));
  // Near overflow the error term is not finite, so it is left out.
  Value* finite = b.CreateFCmpOLT(b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, error),
                                  llvm::ConstantFP::getInfinity(type));
  return b.CreateSelect(finite, b.CreateFAdd(sum, error), sum);
}

constexpr unsigned kWideLanes = 16;

Value* wide_part(Builder& b, Value* vector, unsigned first) {
  return b.CreateShuffleVector(vector, llvm::createSequentialMask(first, kWideLanes, 0));
}

// Applies an instruction of AVX-512 to each register's worth of a vector of f32.
Value* by_register(Builder& b, Value* vector,
                   llvm::function_ref<Value*(llvm::function_ref<Value*(Value*)> part_of)> apply) {
  llvm::SmallVector<Value*> parts;
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
  for (unsigned first = 0; first < lanes; first += kWideLanes)
    parts.push_back(apply([&](Value* whole) { return wide_part(b, whole, first); }));
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b, parts);
}

Value* lookup(Builder& b, Value* table, Value* places) {
  return by_register(b, places, [&](auto part_of) {
    Value* bits =
        b.CreateBitCast(part_of(places), llvm::FixedVectorType::get(b.getInt32Ty(), kWideLanes));
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_ps_512,
                             {wide_part(b, table, 0), bits, wide_part(b, table, kWideLanes)});
  });
}

Value* scale(Builder& b, Value* x, Value* exponent) {
  constexpr int kCurrentRounding = 4;
  return by_register(b, x, [&](auto part_of) {
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
                             {part_of(x), part_of(exponent), part_of(x), b.getInt16(0xffff),
                              b.getInt32(kCurrentRounding)});
  });
}

class CpuDialect final : public Dialect {
 public:
  explicit CpuDialect(const Target& target)
      : processor_(processor_for(target)),
        vector_bytes_(target.vector_bytes),
        x86_(target.arch != "neon"),
        has_fma_(!x86_ || has_feature(processor_, "fma")),
        has_round_(!x86_ || has_feature(processor_, "sse4.1")),
        has_f16_(!x86_ || has_feature(processor_, "f16c")) {}

  Processor processor() const override { return processor_; }

  Frame open_kernel(Builder& b, llvm::Module& module, const Plan& plan,
                    const ir::Kernel& kernel) override {
    if (kernel.threads != 1) throw std::logic_error("a block on the CPU is one thread");
    llvm::Type* i64 = b.getInt64Ty();
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), i64, i64}, false),
        llvm::Function::ExternalLinkage, kernel.name, module);
    // Most processors with AVX-512 are otherwise given vectors of half the width.
    function->addFnAttr("prefer-vector-width", std::to_string(8 * vector_bytes_));
    function->addFnAttr("min-legal-vector-width", std::to_string(8 * vector_bytes_));
    // A large frame must not step over the stack's guard page.
    function->addFnAttr("probe-stack", "inline-asm");

    auto* entry = llvm::BasicBlock::Create(b.getContext(), "entry", function);
    b.SetInsertPoint(entry);
    Frame frame;
    if (!kernel.shared.empty()) {
      auto* buffer = b.CreateAlloca(llvm::ArrayType::get(b.getInt8Ty(), kernel.shared_bytes));
      buffer->setAlignment(llvm::Align(kFullAlignment));
      frame.shared = buffer;
    }
    for (const Parameter& parameter : plan.parameters) {
      Value* slot = b.CreateConstInBoundsGEP1_64(i64, function->getArg(0), frame.parameters.size());
      frame.parameters.push_back(b.CreateLoad(
          parameter.is_pointer() ? b.getPtrTy() : type_of(b, {parameter.dtype}), slot));
    }

    auto* body = llvm::BasicBlock::Create(b.getContext(), "block", function);
    exit_ = llvm::BasicBlock::Create(b.getContext(), "exit", function);
    end_block_ = function->getArg(2);
    b.CreateCondBr(b.CreateICmpSLT(function->getArg(1), end_block_), body, exit_);
    b.SetInsertPoint(body);
    block_ = b.CreatePHI(i64, 2);
    block_->addIncoming(function->getArg(1), entry);
    streamed_ = loops_itself_ = false;
    return frame;
  }

  void close_kernel(Builder& b) override {
    if (loops_itself_) {
      b.CreateBr(exit_);
    } else {
      Value* next = b.CreateNSWAdd(block_, b.getInt64(1));
      block_->addIncoming(next, b.GetInsertBlock());
      b.CreateCondBr(b.CreateICmpSLT(next, end_block_), block_->getParent(), exit_);
    }
    b.SetInsertPoint(exit_);
    // Streaming stores are weakly ordered on x86, so without a fence the waiting thread might not
    // see them.
    if (streamed_ && x86_) b.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
    b.CreateRetVoid();
  }

  Value* compute(Builder& b, Op op, DType from, DType to, Operands in) override {
    switch (op) {
      case Op::thread_id:
      case Op::lane_id: return b.getInt32(0);
      case Op::block_id: return block_;
      case Op::block_end: loops_itself_ = true; return end_block_;
      case Op::active_mask: return b.getInt64(1);
      case Op::min:
      case Op::max:
      case Op::fast_min:
      case Op::fast_max: return is_float(to) ? extreme(b, op, in[0], in[1]) : nullptr;
      case Op::fma:
        if (has_fma_ || !is_float(to)) return nullptr;
        return to == DType::f32 ? fma_f32(b, in) : fma_f64(b, in);
      case Op::divide:
        if (!is_float(to) || !in[0]->getType()->isVectorTy()) return nullptr;
        // LLVM 22 for x86 would move a later blend with 0 onto the operands, and so give 0 / 0.
        return b.CreateArithmeticFence(b.CreateFDiv(in[0], in[1]), in[0]->getType());
      case Op::lookup: return lookup(b, in[0], in[1]);
      case Op::scale: return scale(b, in[0], in[1]);
      case Op::floor:
      case Op::round: return has_round_ ? nullptr : round_to_whole(b, in[0], op == Op::floor);
      case Op::cast:
        if (is_float8(from)) return widen_float8(b, in[0], from);
        if (has_f16_ || from == to) return nullptr;
        if (from == DType::f16) return widen_f16(b, in[0]);
        return to == DType::f16 ? round_to_f16(b, in[0]) : nullptr;
      default: return nullptr;
    }
  }

  // AVX2 masks only elements of 4 or 8 bytes, and its masked store takes dozens of cycles on AMD's
  // processors.
  Masks masks(DType element, bool store) const override {
    if (vector_bytes_ == 64) return Masks::as_fast;
    return vector_bytes_ == 32 && size_of(element) >= 4 && !store ? Masks::cheap : Masks::slow;
  }

  // Only aligned vector stores can bypass the caches; LLVM would split others into words.
  bool streams(int bytes, int alignment, bool store) override {
    const bool can = store && bytes >= 16 && alignment >= 16;
    streamed_ |= can;
    return can;
  }

  Value* byte_dot(Builder& b, Operands pairs, unsigned lanes, ir::ByteRanges ranges) override {
    return codegen::byte_dot(b, pairs, lanes, ranges, x86_ && has_fma_ ? vector_bytes_ : 0);
  }

  void barrier(Builder&, ir::Barrier::Kind) override {}

  void finish(llvm::Module& module) override { add_vnni_versions(module, vector_bytes_ == 64); }

 private:
  // As from_float8 in the pass expand_casts, but in 16-bit lanes, of which a register holds twice
  // as many.
  Value* widen_float8(Builder& b, Value* bytes, DType type) const {
    llvm::Type* shorts = bytes->getType()->getWithNewBitWidth(16);
    llvm::Type* floats = shorts->getWithNewType(b.getFloatTy());
    const auto widened = [&](Value* bits) {
      if (!has_f16_) return widen_f16(b, bits);
      return b.CreateFPExt(b.CreateBitCast(bits, shorts->getWithNewType(b.getHalfTy())), floats);
    };
    if (type == DType::f8e5m2) return widened(b.CreateShl(b.CreateZExt(bytes, shorts), 8));
    Value* bits = b.CreateShl(b.CreateSExt(bytes, shorts), 7);
    Value* flip = b.CreateAnd(b.CreateAdd(bits, llvm::ConstantInt::get(shorts, 0x80)), 0x4000);
    return b.CreateFMul(widened(b.CreateXor(bits, flip)), llvm::ConstantFP::get(floats, 256));
  }

  // On x86, llvm.maximum also orders the zeros, at three times the cost.
  Value* extreme(Builder& b, Op op, Value* x, Value* y) const {
    const bool least = op == Op::min || op == Op::fast_min;
    if (!x86_) return least ? b.CreateMinimum(x, y) : b.CreateMaximum(x, y);
    // Exactly minps or maxps, which give their second operand if either is NaN.
    const auto instruction = [&](Value* first, Value* second) {
      Value* wins = least ? b.CreateFCmpOLT(first, second) : b.CreateFCmpOGT(first, second);
      return b.CreateSelect(wins, first, second);
    };
    if (op == Op::fast_min || op == Op::fast_max) return instruction(x, y);
    // In a loop `x` is the running value, so testing `y` keeps the test off the critical path.
    Value* chosen = instruction(y, x);
    return b.CreateSelect(b.CreateFCmpORD(y, y), chosen, y);
  }

  Processor processor_;
  int vector_bytes_;
  bool x86_;
  bool has_fma_;
  bool has_round_;
  bool has_f16_;

  // The state of the kernel being emitted.
  llvm::PHINode* block_ = nullptr;
  Value* end_block_ = nullptr;
  llvm::BasicBlock* exit_ = nullptr;
  bool streamed_ = false;
  bool loops_itself_ = false;
};

}  // namespace

std::unique_ptr<Dialect> cpu_dialect(const Target& target) {
  return std::make_unique<CpuDialect>(target);
}

}  // namespace warpfold::codegen
