#include "backends/cpu/byte_dot.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

namespace warpfold::codegen {
namespace {

unsigned lanes_of(const llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

// The low bits of each lane. The arithmetic that unpacked them is done again on narrow lanes, of
// which a register holds more.
llvm::Value* narrowed(Builder& b, llvm::Value* value, llvm::Type* type, int depth = 8) {
  namespace match = llvm::PatternMatch;
  using llvm::Instruction;
  llvm::Value* source = nullptr;
  const llvm::APInt* count = nullptr;
  if (match::match(value,
                   match::m_AShr(match::m_ZExt(match::m_Value(source)), match::m_APInt(count))) &&
      source->getType()->getScalarSizeInBits() == 8 && count->ult(8)) {
    return b.CreateLShr(b.CreateZExt(source, type), count->getZExtValue());
  }
  auto* binary = llvm::dyn_cast<llvm::BinaryOperator>(value);
  if (depth == 0 || binary == nullptr ||
      !(binary->isBitwiseLogicOp() || binary->getOpcode() == Instruction::Add ||
        binary->getOpcode() == Instruction::Sub)) {
    return b.CreateTrunc(value, type);
  }
  llvm::Value* left = narrowed(b, binary->getOperand(0), type, depth - 1);
  return b.CreateBinOp(binary->getOpcode(), left,
                       narrowed(b, binary->getOperand(1), type, depth - 1));
}

// One of each pair, joined into one vector.
llvm::Value* joined_factor(Builder& b, Operands pairs, std::size_t which, unsigned bits) {
  llvm::SmallVector<llvm::Value*> parts;
  for (std::size_t k = which; k < pairs.size(); k += 2)
    parts.push_back(narrowed(b, pairs[k], pairs[k]->getType()->getWithNewBitWidth(bits)));
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b, parts);
}

// LLVM selects pmaddwd, or another processor's like of it, for this form.
llvm::Value* add_neighbouring_products(Builder& b, llvm::Value* x, llvm::Value* y) {
  llvm::Type* words = x->getType()->getWithNewBitWidth(32);
  llvm::Value* products = b.CreateMul(b.CreateSExt(x, words), b.CreateSExt(y, words));
  const unsigned half = lanes_of(x) / 2;
  llvm::Value* even = b.CreateShuffleVector(products, llvm::createStrideMask(0, 2, half));
  return b.CreateAdd(even, b.CreateShuffleVector(products, llvm::createStrideMask(1, 2, half)));
}

}  // namespace

llvm::Value* byte_dot(Builder& b, Operands pairs, ir::ByteRanges ranges, unsigned widest) {
  namespace X86 = llvm::Intrinsic;
  const unsigned bytes = lanes_of(pairs[0]) * pairs.size() / 2;
  if (ranges == ir::ByteRanges::any || bytes < 16 || bytes > widest) {
    llvm::Value* x = joined_factor(b, pairs, 0, 16);
    llvm::Value* y = joined_factor(b, pairs, 1, 16);
    const auto half = [&](unsigned first) {
      const auto lanes = llvm::createSequentialMask(first, bytes / 2, 0);
      llvm::Value* own = b.CreateShuffleVector(x, lanes);
      return add_neighbouring_products(b, own, b.CreateShuffleVector(y, lanes));
    };
    llvm::Value* low = half(0);
    return b.CreateAdd(low, half(bytes / 2));
  }

  const auto by_width = [&](X86::ID sse, X86::ID avx2, X86::ID avx512) {
    return bytes == 16 ? sse : bytes == 32 ? avx2 : avx512;
  };
  llvm::Value* x = joined_factor(b, pairs, 0, 8);
  llvm::Value* y = joined_factor(b, pairs, 1, 8);
  if (ranges == ir::ByteRanges::signed_both) {
    // The instruction takes its first operand as unsigned, so the sign moves to the second.
    y = bytes == 64 ? b.CreateSelect(b.CreateIsNeg(x), b.CreateNeg(y), y)
                    : b.CreateIntrinsic(
                          by_width(X86::x86_ssse3_psign_b_128, X86::x86_avx2_psign_b, {}), {y, x});
    x = b.CreateBinaryIntrinsic(X86::abs, x, b.getFalse());
  }
  llvm::Value* sums =
      b.CreateIntrinsic(by_width(X86::x86_ssse3_pmadd_ub_sw_128, X86::x86_avx2_pmadd_ub_sw,
                                 X86::x86_avx512_pmaddubs_w_512),
                        {x, y});
  return b.CreateIntrinsic(
      by_width(X86::x86_sse2_pmadd_wd, X86::x86_avx2_pmadd_wd, X86::x86_avx512_pmaddw_d_512),
      {sums, llvm::ConstantInt::get(sums->getType(), 1)});
}

}  // namespace warpfold::codegen
