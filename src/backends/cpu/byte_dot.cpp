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

// If the parts end in the same operation with the same constant, that is done once, on the whole.
llvm::Value* join_lanes(Builder& b, llvm::ArrayRef<llvm::Value*> parts) {
  if (parts.size() == 1) return parts[0];
  const auto* first = llvm::dyn_cast<llvm::BinaryOperator>(parts[0]);
  const llvm::APInt* constant = nullptr;
  if (first == nullptr ||
      !llvm::PatternMatch::match(first->getOperand(1), llvm::PatternMatch::m_APInt(constant)))
    return llvm::concatenateVectors(b, parts);
  llvm::SmallVector<llvm::Value*> operands;
  for (llvm::Value* part : parts) {
    const auto* own = llvm::dyn_cast<llvm::BinaryOperator>(part);
    if (own == nullptr || own->getOpcode() != first->getOpcode() ||
        own->getOperand(1) != first->getOperand(1))
      return llvm::concatenateVectors(b, parts);
    operands.push_back(own->getOperand(0));
  }
  llvm::Value* whole = join_lanes(b, operands);
  return b.CreateBinOp(first->getOpcode(), whole,
                       llvm::ConstantInt::get(whole->getType(), *constant));
}

// One of each pair, joined into one vector.
llvm::Value* joined_factor(Builder& b, Operands pairs, std::size_t which, unsigned bits) {
  llvm::SmallVector<llvm::Value*> parts;
  for (std::size_t k = which; k < pairs.size(); k += 2)
    parts.push_back(narrowed(b, pairs[k], pairs[k]->getType()->getWithNewBitWidth(bits)));
  return join_lanes(b, parts);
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

llvm::Value* byte_dot(Builder& b, Operands pairs, unsigned lanes, ir::ByteRanges ranges,
                      unsigned widest) {
  namespace X86 = llvm::Intrinsic;
  const unsigned bytes = 4 * lanes;
  if (ranges == ir::ByteRanges::any || bytes < 16 || bytes > widest) {
    llvm::Value* x = joined_factor(b, pairs, 0, 16);
    llvm::Value* y = joined_factor(b, pairs, 1, 16);
    const auto half = [&](unsigned first) {
      const auto places = llvm::createSequentialMask(first, bytes / 2, 0);
      llvm::Value* own = b.CreateShuffleVector(x, places);
      return add_neighbouring_products(b, own, b.CreateShuffleVector(y, places));
    };
    llvm::Value* low = half(0);
    return b.CreateAdd(low, half(bytes / 2));
  }

  const auto by_width = [&](X86::ID sse, X86::ID avx2, X86::ID avx512) {
    return bytes == 16 ? sse : bytes == 32 ? avx2 : avx512;
  };
  const std::size_t in_row = 2 * bytes / lanes_of(pairs[0]);
  llvm::Value* sums = nullptr;
  for (std::size_t first = 0; first < pairs.size(); first += in_row) {
    llvm::Value* x = joined_factor(b, pairs.subspan(first, in_row), 0, 8);
    llvm::Value* y = joined_factor(b, pairs.subspan(first, in_row), 1, 8);
    if (ranges == ir::ByteRanges::signed_both) {
      // The instruction takes its first operand as unsigned, so the sign moves to the second.
      y = bytes == 64
              ? b.CreateSelect(b.CreateIsNeg(x), b.CreateNeg(y), y)
              : b.CreateIntrinsic(by_width(X86::x86_ssse3_psign_b_128, X86::x86_avx2_psign_b, {}),
                                  {y, x});
      x = b.CreateBinaryIntrinsic(X86::abs, x, b.getFalse());
    }
    llvm::Value* row =
        b.CreateIntrinsic(by_width(X86::x86_ssse3_pmadd_ub_sw_128, X86::x86_avx2_pmadd_ub_sw,
                                   X86::x86_avx512_pmaddubs_w_512),
                          {x, y});
    sums = sums != nullptr ? b.CreateAdd(sums, row) : row;
  }
  return b.CreateIntrinsic(
      by_width(X86::x86_sse2_pmadd_wd, X86::x86_avx2_pmadd_wd, X86::x86_avx512_pmaddw_d_512),
      {sums, llvm::ConstantInt::get(sums->getType(), 1)});
}

}  // namespace warpfold::codegen
