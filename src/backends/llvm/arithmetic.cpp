#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>

#include "backends/llvm/emitter.hpp"
#include "base/error.hpp"

namespace warpfold::codegen {
namespace {

using ir::Op;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Type* half_type(Builder& b, DType half, llvm::Type* shape) {
  return shape->getWithNewType(half == DType::f16 ? b.getHalfTy() : b.getBFloatTy());
}

Value* cast(Builder& b, Value* value, DType from, DType to, llvm::Type* type) {
  if (from == to) return value;
  if (saturates(to) || is_float8(from))
    fail<std::logic_error>("this back end has no cast from {} to {}", name(from), name(to));
  if (is_half(from)) return b.CreateFPExt(b.CreateBitCast(value, half_type(b, from, type)), type);
  if (is_half(to)) return b.CreateBitCast(b.CreateFPTrunc(value, half_type(b, to, type)), type);
  if (to == DType::boolean) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return is_float(from) ? b.CreateFCmpUNE(value, zero) : b.CreateICmpNE(value, zero);
  }
  if (is_float(from)) {
    // Out of range, LLVM's result is poison, which is worse than any value.
    return is_float(to) ? b.CreateFPCast(value, type) : b.CreateFreeze(b.CreateFPToSI(value, type));
  }
  if (!is_float(to))
    return b.CreateIntCast(value, type, from != DType::boolean && from != DType::u8);
  return from == DType::boolean ? b.CreateUIToFP(value, type) : b.CreateSIToFP(value, type);
}

// If the half was made by rounding an f32, returns that f32 and the half's type; otherwise nulls.
std::pair<Value*, llvm::Type*> unrounded(Value* half) {
  auto* bits = llvm::dyn_cast<llvm::BitCastInst>(half);
  auto* rounding = bits ? llvm::dyn_cast<llvm::FPTruncInst>(bits->getOperand(0)) : nullptr;
  if (rounding == nullptr) return {};
  return {rounding->getOperand(0), rounding->getType()};
}

Value* pack(Builder& b, Operands lanes) {
  Value* vector =
      llvm::PoisonValue::get(llvm::FixedVectorType::get(lanes[0]->getType(), lanes.size()));
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    vector = b.CreateInsertElement(vector, lanes[i], i);
  }
  return vector;
}

// A value in several lanes is inserted once, and then shuffled.
Value* pack_repeats(Builder& b, Operands lanes) {
  std::vector<Value*> distinct;
  llvm::SmallVector<int> places;
  for (Value* lane : lanes) {
    if (distinct.empty() || distinct.back() != lane) distinct.push_back(lane);
    places.push_back(static_cast<int>(distinct.size()) - 1);
  }
  Value* packed = pack(b, distinct);
  return distinct.size() == lanes.size() ? packed : b.CreateShuffleVector(packed, places);
}

// Packs in pairs, since one instruction rounds two floats into a 32-bit word.
Value* pack_halves(Builder& b, Operands lanes, llvm::Type* type) {
  llvm::SmallVector<Value*> words;
  for (std::size_t i = 0; i < lanes.size(); i += 2) {
    const auto [low, half] = unrounded(lanes[i]);
    Value* high = unrounded(lanes[i + 1]).first;
    Value* pair =
        low != nullptr && high != nullptr
            ? b.CreateFPTrunc(pack(b, std::array{low, high}), llvm::FixedVectorType::get(half, 2))
            : pack(b, lanes.subspan(i, 2));
    words.push_back(b.CreateBitCast(pair, b.getInt32Ty()));
  }
  return b.CreateBitCast(pack(b, words), type);
}

// Uses a shift, so that it folds with the shifts and masks that widen the element.
Value* extract_from_words(Builder& b, Value* vector, ir::Type type, int lane) {
  const int bits = 8 * size_of(type.element);
  const int per_word = 32 / bits;
  Value* words = b.CreateBitCast(vector, type_of(b, {DType::i32, type.lanes / per_word}));
  Value* word = type.lanes == per_word ? words : b.CreateExtractElement(words, lane / per_word);
  const int place = lane % per_word * bits;
  return b.CreateTrunc(place == 0 ? word : b.CreateLShr(word, place), b.getIntNTy(bits));
}

// A half is broadcast before it is widened, which saves x86 two instructions.
Value* splat(Builder& b, Value* value, llvm::Type* type) {
  const auto lanes = llvm::cast<llvm::VectorType>(type)->getElementCount();
  const auto* widened = llvm::dyn_cast<llvm::FPExtInst>(value);
  if (widened == nullptr || !widened->getSrcTy()->isHalfTy())
    return b.CreateVectorSplat(lanes, value);
  return b.CreateFPExt(b.CreateVectorSplat(lanes, widened->getOperand(0)), type);
}

Value* real_arithmetic(Builder& b, Op op, Operands in) {
  switch (op) {
    case Op::negate: return b.CreateFNeg(in[0]);
    case Op::abs: return b.CreateUnaryIntrinsic(Intrinsic::fabs, in[0]);
    case Op::sqrt: return b.CreateUnaryIntrinsic(Intrinsic::sqrt, in[0]);
    case Op::floor: return b.CreateUnaryIntrinsic(Intrinsic::floor, in[0]);
    case Op::round: return b.CreateUnaryIntrinsic(Intrinsic::rint, in[0]);
    case Op::add: return b.CreateFAdd(in[0], in[1]);
    case Op::subtract: return b.CreateFSub(in[0], in[1]);
    case Op::multiply: return b.CreateFMul(in[0], in[1]);
    case Op::divide: return b.CreateFDiv(in[0], in[1]);
    case Op::fma: return b.CreateFMA(in[0], in[1], in[2]);
    case Op::min: return b.CreateMinimum(in[0], in[1]);
    case Op::max: return b.CreateMaximum(in[0], in[1]);
    case Op::fast_min: return b.CreateMinNum(in[0], in[1]);
    case Op::fast_max: return b.CreateMaxNum(in[0], in[1]);
    case Op::less: return b.CreateFCmpOLT(in[0], in[1]);
    case Op::less_equal: return b.CreateFCmpOLE(in[0], in[1]);
    case Op::equal: return b.CreateFCmpOEQ(in[0], in[1]);
    case Op::not_equal: return b.CreateFCmpUNE(in[0], in[1]);
    default: return nullptr;
  }
}

Value* integer_arithmetic(Builder& b, Op op, Operands in, bool no_wrap) {
  // As a signed i1, true would be less than false.
  const bool is_signed = !in[0]->getType()->isIntOrIntVectorTy(1);
  switch (op) {
    case Op::negate: return b.CreateNeg(in[0], "", no_wrap);
    case Op::abs: return b.CreateBinaryIntrinsic(Intrinsic::abs, in[0], b.getFalse());
    case Op::add: return b.CreateAdd(in[0], in[1], "", false, no_wrap);
    case Op::subtract: return b.CreateSub(in[0], in[1], "", false, no_wrap);
    case Op::multiply: return b.CreateMul(in[0], in[1], "", false, no_wrap);
    case Op::fma: return b.CreateAdd(b.CreateMul(in[0], in[1]), in[2]);
    case Op::divide: return b.CreateUDiv(in[0], in[1]);
    case Op::remainder: return b.CreateURem(in[0], in[1]);
    case Op::signed_divide: return b.CreateSDiv(in[0], in[1]);
    case Op::min:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, in[0], in[1]);
    case Op::max:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, in[0], in[1]);
    case Op::bit_and: return b.CreateAnd(in[0], in[1]);
    case Op::bit_or: return b.CreateOr(in[0], in[1]);
    case Op::bit_xor: return b.CreateXor(in[0], in[1]);
    case Op::bit_not: return b.CreateNot(in[0]);
    case Op::shift_left: return b.CreateShl(in[0], in[1], "", false, no_wrap);
    case Op::shift_right: return b.CreateAShr(in[0], in[1]);
    case Op::less: return is_signed ? b.CreateICmpSLT(in[0], in[1]) : b.CreateICmpULT(in[0], in[1]);
    case Op::less_equal:
      return is_signed ? b.CreateICmpSLE(in[0], in[1]) : b.CreateICmpULE(in[0], in[1]);
    case Op::equal: return b.CreateICmpEQ(in[0], in[1]);
    case Op::not_equal: return b.CreateICmpNE(in[0], in[1]);
    default: return nullptr;
  }
}

}  // namespace

llvm::Type* type_of(Builder& builder, ir::Type type) {
  llvm::Type* element = nullptr;
  switch (type.element) {
    case DType::f32: element = builder.getFloatTy(); break;
    case DType::f64: element = builder.getDoubleTy(); break;
    case DType::boolean: element = builder.getInt1Ty(); break;
    default: element = builder.getIntNTy(8 * size_of(type.element));
  }
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

Value* emit_compute(Builder& b, Dialect& dialect, const ir::Kernel& kernel,
                    const ir::Compute& compute, Operands in) {
  const ir::Type to = kernel.types[compute.result];
  const ir::Type from = in.empty() ? to : kernel.types[compute.operands[0]];
  if (Value* own = dialect.compute(b, compute.op, from.element, to.element, in)) return own;

  llvm::Type* type = type_of(b, to);
  const bool in_words = dialect.packs_words() && is_narrow(to.element);
  const auto lane = static_cast<int>(compute.integer);
  switch (compute.op) {
    case Op::constant:
      if (is_float(to.element)) return llvm::ConstantFP::get(type, compute.real);
      if (to.element == DType::boolean)
        return llvm::ConstantInt::getBool(type, compute.integer != 0);
      return llvm::ConstantInt::get(
          type, llvm::APInt(64, compute.integer).trunc(type->getScalarSizeInBits()));
    case Op::broadcast: return to.lanes == 1 ? in[0] : splat(b, in[0], type);
    case Op::pack:
      if (to.lanes == 1) return in[0];
      if (!dialect.packs_words()) return pack_repeats(b, in);
      return in_words && is_half(to.element) ? pack_halves(b, in, type) : pack(b, in);
    case Op::extract:
      if (to == from) return in[0];
      if (to.lanes > 1) {
        return b.CreateShuffleVector(in[0], llvm::createSequentialMask(lane, to.lanes, 0));
      }
      return in_words && from.bytes() % 4 == 0 ? extract_from_words(b, in[0], from, lane)
                                               : b.CreateExtractElement(in[0], lane);
    case Op::byte_dot:
      return dialect.byte_dot(b, in, to.lanes, static_cast<ir::ByteRanges>(compute.integer));
    case Op::even_runs:
    case Op::odd_runs: {
      llvm::SmallVector<int> places;
      const int skip = compute.op == Op::odd_runs ? lane : 0;
      for (int i = 0; i < to.lanes; ++i)
        places.push_back(skip + (i / lane % 2 == 0 ? i : to.lanes + i - lane));
      return b.CreateShuffleVector(in[0], in[1], places);
    }
    case Op::zip_low:
    case Op::zip_high: {
      llvm::SmallVector<int> places;
      const int skip = compute.op == Op::zip_high ? lane / 2 : 0;
      for (int i = 0; i < to.lanes; ++i)
        places.push_back(i % 2 * to.lanes + i / lane * lane + skip + i % lane / 2);
      return b.CreateShuffleVector(in[0], in[1], places);
    }
    case Op::iota:
      return to.lanes == 1 ? llvm::Constant::getNullValue(type) : b.CreateStepVector(type);
    case Op::cast: return cast(b, in[0], from.element, to.element, type);
    case Op::reinterpret:
      return from.bytes() == to.bytes() ? b.CreateBitCast(in[0], type)
                                        : b.CreateZExtOrTrunc(in[0], type);
    case Op::select: return b.CreateSelect(in[0], in[1], in[2]);
    default: break;
  }
  Value* result = nullptr;
  if (!in.empty() && !is_narrow(from.element)) {
    result = is_float(from.element) ? real_arithmetic(b, compute.op, in)
                                    : integer_arithmetic(b, compute.op, in, compute.no_wrap);
  }
  if (result == nullptr) {
    fail<std::logic_error>("this back end has no {} of {}", name(compute.op), name(from.element));
  }
  return result;
}

}  // namespace warpfold::codegen
