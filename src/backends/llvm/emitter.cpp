#include "backends/llvm/emitter.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <bit>
#include <numeric>

namespace warpfold::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using Masks = Dialect::Masks;

// The same on both vendors' GPUs.
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

class Emitter {
 public:
  Emitter(const ir::Program& program, const ir::Kernel& kernel, Dialect& dialect,
          llvm::Module& module)
      : program_(program),
        kernel_(kernel),
        dialect_(dialect),
        b_(module.getContext()),
        frame_(dialect.open_kernel(b_, module, program.plan, kernel)),
        values_(kernel.types.size()) {}

  void run() {
    function()->setDoesNotThrow();
    function()->addFnAttr("no-builtins");
    for (std::size_t i = 0; i < program_.parameters.size(); ++i) {
      Value* parameter = frame_.parameters[i];
      parameter->setName(program_.parameters[i].name);
      // Without these attributes, AMD's scheduler moves no load above a store, so loads cannot
      // overlap.
      auto* argument = llvm::dyn_cast<llvm::Argument>(parameter);
      if (argument && argument->getType()->isPointerTy() && program_.parameters[i].read_only) {
        argument->addAttr(llvm::Attribute::NoAlias);
        argument->addAttr(llvm::Attribute::ReadOnly);
      }
    }
    emit(kernel_.body);
    dialect_.close_kernel(b_);
  }

 private:
  llvm::Function* function() const { return b_.GetInsertBlock()->getParent(); }
  BasicBlock* new_block(const char* name) {
    return BasicBlock::Create(b_.getContext(), name, function());
  }
  // Keeps the blocks in the order of the source.
  void enter(BasicBlock* block) {
    block->moveAfter(b_.GetInsertBlock());
    b_.SetInsertPoint(block);
  }

  void define(ir::Value id, Value* value) {
    values_[id] = value;
    if (static_cast<std::size_t>(id) < kernel_.hints.size() &&
        llvm::isa<llvm::Instruction>(value) && !value->hasName()) {
      value->setName(kernel_.hints[id]);
    }
  }

  // An if-else. Either both arms return a value, which a phi merges, or both return null.
  Value* branch(Value* condition, llvm::function_ref<Value*()> then,
                llvm::function_ref<Value*()> otherwise, bool likely = false) {
    BasicBlock* first = new_block("then");
    BasicBlock* second = new_block("else");
    BasicBlock* join = new_block("join");
    b_.CreateCondBr(
        condition, first, second,
        likely ? llvm::MDBuilder(b_.getContext()).createBranchWeights(1000, 1) : nullptr);
    const auto arm = [&](BasicBlock* block, llvm::function_ref<Value*()> body) {
      enter(block);
      Value* value = body();
      b_.CreateBr(join);
      return std::pair(value, b_.GetInsertBlock());
    };
    const auto [if_true, true_end] = arm(first, then);
    const auto [if_false, false_end] = arm(second, otherwise);
    enter(join);
    if (if_true == nullptr) return nullptr;
    llvm::PHINode* merged = b_.CreatePHI(if_true->getType(), 2);
    merged->addIncoming(if_true, true_end);
    merged->addIncoming(if_false, false_end);
    return merged;
  }

  Value* emit(const ir::Block& block) {
    for (const ir::Statement& statement : block) {
      std::visit([this](const auto& node) { emit(node); }, statement.node);
    }
    return nullptr;
  }

  void emit(const ir::Compute& compute) {
    llvm::SmallVector<Value*, 4> operands;
    for (const ir::Value operand : compute.operands) operands.push_back(values_[operand]);
    Value* result = nullptr;
    if (compute.op == ir::Op::parameter) {
      result = frame_.parameters[compute.integer];
      if (result->getType()->isPointerTy()) result = b_.CreatePtrToInt(result, b_.getInt64Ty());
    } else if (compute.op == ir::Op::read) {
      result = b_.CreateLoad(type_of(b_, kernel_.types[compute.result]), operands[0]);
    } else {
      result = emit_compute(b_, dialect_, kernel_, compute, operands);
    }
    define(compute.result, result);
  }

  void emit(const ir::Declare& declare) {
    BasicBlock& entry = function()->getEntryBlock();
    Value* initial = values_[declare.initial];
    define(declare.variable,
           llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial->getType()));
    b_.CreateStore(initial, values_[declare.variable]);
  }

  void emit(const ir::Assign& assign) {
    b_.CreateStore(values_[assign.value], values_[assign.variable]);
  }

  void emit(const ir::If& choice) {
    branch(
        values_[choice.condition], [&] { return emit(choice.then); },
        [&] { return emit(choice.otherwise); }, choice.likely);
  }

  // Tested at the bottom, so that LLVM need not rotate it.
  void emit(const ir::For& loop) {
    Value* begin = values_[loop.begin];
    Value* end = values_[loop.end];
    BasicBlock* before = b_.GetInsertBlock();
    BasicBlock* body = new_block("loop");
    BasicBlock* after = new_block("done");
    b_.CreateCondBr(b_.CreateICmpSLT(begin, end), body, after);

    enter(body);
    llvm::PHINode* counter = b_.CreatePHI(begin->getType(), 2);
    define(loop.counter, counter);
    emit(loop.body);
    Value* next = b_.CreateNSWAdd(counter, llvm::ConstantInt::get(begin->getType(), loop.step));
    counter->addIncoming(begin, before);
    counter->addIncoming(next, b_.GetInsertBlock());

    llvm::LLVMContext& context = b_.getContext();
    llvm::MDNode* hints = llvm::MDNode::getDistinct(
        context, {nullptr, llvm::MDNode::get(
                               context, llvm::MDString::get(context, "llvm.loop.unroll.disable"))});
    hints->replaceOperandWith(0, hints);
    b_.CreateCondBr(b_.CreateICmpSLT(next, end), body, after)
        ->setMetadata(llvm::LLVMContext::MD_loop, hints);
    enter(after);
  }

  void emit(const ir::Barrier& barrier) { dialect_.barrier(b_, barrier.kind); }

  void emit(const ir::Mbarrier& mbarrier) {
    dialect_.mbarrier(b_, mbarrier.kind, shared_array(mbarrier.array), values_[mbarrier.operand]);
  }

  // The hardware moves 32 bits at a time.
  void emit(const ir::Shuffle& shuffle) {
    Value* value = values_[shuffle.value];
    const auto bits = static_cast<unsigned>(value->getType()->getPrimitiveSizeInBits());
    const unsigned count = llvm::divideCeil(bits, 32);
    Value* whole =
        b_.CreateZExt(b_.CreateBitCast(value, b_.getIntNTy(bits)), b_.getIntNTy(32 * count));
    const auto move = [&](Value* word) {
      return dialect_.shuffle(b_, shuffle, word, values_[shuffle.lane]);
    };
    Value* moved = nullptr;
    if (count == 1) {
      moved = move(whole);
    } else {
      Value* words = b_.CreateBitCast(whole, llvm::FixedVectorType::get(b_.getInt32Ty(), count));
      moved = words;
      for (unsigned i = 0; i < count; ++i) {
        moved = b_.CreateInsertElement(moved, move(b_.CreateExtractElement(words, i)), i);
      }
      moved = b_.CreateBitCast(moved, whole->getType());
    }
    define(shuffle.result,
           b_.CreateBitCast(b_.CreateTrunc(moved, b_.getIntNTy(bits)), value->getType()));
  }

  Value* shared_array(int array) {
    return b_.CreateConstInBoundsGEP1_64(b_.getInt8Ty(), frame_.shared,
                                         kernel_.shared[array].offset);
  }

  Value* address(const ir::Access& access, llvm::GEPNoWrapFlags flags) {
    Value* base = access.shared ? shared_array(access.array) : frame_.parameters[access.array];
    const DType element = access.shared ? kernel_.shared[access.array].element
                                        : program_.plan.parameters[access.array].dtype;
    Value* offset = b_.CreateSExtOrTrunc(values_[access.offset],
                                         function()->getDataLayout().getIndexType(base->getType()));
    llvm::Type* type = b_.getIntNTy(8 * size_of(element));
    return dialect_.packs_words() ? b_.CreateGEP(type, base, offset, "", flags)
                                  : advance(type, base, offset);
  }

  // Adds the offset's terms to the pointer one by one, so that each row of a tile gets a pointer
  // that is hoisted from the loop, and constants become displacements. LLVM's strength reduction
  // gives up on that in an unrolled loop with symbolic strides.
  Value* advance(llvm::Type* type, Value* pointer, Value* offset) {
    using namespace llvm::PatternMatch;
    Value* first = nullptr;
    Value* second = nullptr;
    llvm::Constant* shift = nullptr;
    llvm::Constant* factor = nullptr;
    if (match(offset, m_Add(m_Value(first), m_Value(second))))
      return advance(type, advance(type, pointer, first), second);
    if (match(offset, m_Mul(m_Add(m_Value(first), m_Constant(shift)), m_Constant(factor)))) {
      pointer = advance(type, pointer, b_.CreateMul(first, factor));
      return b_.CreateGEP(type, pointer, b_.CreateMul(shift, factor));
    }
    return b_.CreateGEP(type, pointer, offset);
  }

  // A value as memory holds it: a bool is a byte.
  llvm::Type* stored_type(ir::Type type) {
    llvm::Type* plain = type_of(b_, type);
    return type.element == DType::boolean ? plain->getWithNewBitWidth(8) : plain;
  }

  // The type in which memory is accessed. On a GPU that is whole words, so that an access stays one
  // instruction whatever its elements, and nothing is unpacked inside a predicated load's branch,
  // where it would wait for the data.
  llvm::Type* moved_type(ir::Type type) {
    if (!dialect_.packs_words() || type.lanes == 1) return stored_type(type);
    if (type.bytes() <= 4) return b_.getIntNTy(8 * type.bytes());
    return type_of(b_, {DType::i32, type.bytes() / 4});
  }

  void add_hints(llvm::Instruction* instruction, const ir::Access& access, ir::Type type) {
    if (access.shared) return;
    llvm::LLVMContext& context = b_.getContext();
    const bool store = llvm::isa<llvm::StoreInst>(instruction);
    if (!store && program_.parameters[access.array].read_only) {
      instruction->setMetadata(llvm::LLVMContext::MD_invariant_load,
                               llvm::MDNode::get(context, {}));
    }
    if (access.streaming && dialect_.streams(type.bytes(), access.alignment, store)) {
      instruction->setMetadata(
          llvm::LLVMContext::MD_nontemporal,
          llvm::MDNode::get(context, llvm::ConstantAsMetadata::get(b_.getInt32(1))));
    }
  }

  // The ways to access the first lanes of a vector. For a store, each returns null.
  struct Ways {
    llvm::function_ref<Value*()> whole;
    llvm::function_ref<Value*(int lanes)> narrow;
    llvm::function_ref<Value*(Value* mask)> masked;
    llvm::function_ref<Value*(Value* count)> in_pieces;
  };

  Value* first_lanes(const ir::Access& access, ir::Type type, bool store, const Ways& ways) {
    if (access.count == ir::kNone || type.lanes == 1) return ways.whole();
    Value* count = values_[access.count];
    const Masks masks = dialect_.masks(type.element, store);
    const auto masked = [&] {
      if (masks == Masks::slow)
        return ways.in_pieces(
            b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, b_.getInt32(0)));
      Value* places = b_.CreateStepVector(type_of(b_, {DType::i32, type.lanes}));
      return ways.masked(b_.CreateICmpSLT(places, b_.CreateVectorSplat(type.lanes, count)));
    };
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count)) {
      const auto lanes = static_cast<int>(known->getSExtValue());
      if (lanes >= type.lanes) return ways.whole();
      const bool one_piece = std::has_single_bit(static_cast<unsigned>(lanes));
      return lanes > 0 && (one_piece || masks != Masks::as_fast) ? ways.narrow(lanes) : masked();
    }
    // A masked store cannot be non-temporal, so a streaming one branches to a whole store when it
    // can.
    if (masks != Masks::slow && !(store && access.streaming)) return masked();
    return branch(b_.CreateICmpSGE(count, b_.getInt32(type.lanes)), ways.whole, masked);
  }

  // These two access the first `count` lanes, which are fewer than all, in one piece for each bit
  // of `count`. Rows of one length predict all the branches.
  Value* load_in_pieces(llvm::Type* element, int lanes, Value* pointer, Value* count) {
    Value* rest = llvm::Constant::getNullValue(llvm::FixedVectorType::get(element, 1));
    for (int width = 1; width < lanes; width *= 2) {
      llvm::Type* type = rest->getType();
      rest = branch(
          b_.CreateIsNotNull(b_.CreateAnd(count, width)),
          [&] {
            Value* place = b_.CreateGEP(element, pointer, b_.CreateAnd(count, lanes - 2 * width));
            return llvm::concatenateVectors(
                b_, {b_.CreateAlignedLoad(type, place, llvm::Align(1)), rest});
          },
          [&] { return llvm::concatenateVectors(b_, {rest, llvm::Constant::getNullValue(type)}); });
    }
    return rest;
  }

  Value* store_in_pieces(Value* rest, int lanes, Value* pointer, Value* count) {
    llvm::Type* element = rest->getType()->getScalarType();
    for (int width = lanes / 2; width > 0; width /= 2) {
      const auto half = [&](int first) {
        return b_.CreateShuffleVector(rest, llvm::createSequentialMask(first, width, 0));
      };
      rest = branch(
          b_.CreateIsNotNull(b_.CreateAnd(count, width)),
          [&] {
            Value* place = b_.CreateGEP(element, pointer, b_.CreateAnd(count, lanes - 2 * width));
            b_.CreateAlignedStore(half(0), place, llvm::Align(1));
            return half(width);
          },
          [&] { return half(0); });
    }
    return nullptr;
  }

  // `untouched` is the result where the predicate is false.
  Value* predicated(const ir::Access& access, Value* untouched, llvm::function_ref<Value*()> body) {
    if (access.predicate == ir::kNone) return body();
    return branch(values_[access.predicate], body, [&] { return untouched; });
  }

  void emit(const ir::Load& load) {
    const ir::Access& access = load.access;
    const ir::Type type = kernel_.types[load.result];
    const llvm::Align alignment(access.alignment);
    llvm::Type* moved = moved_type(type);
    Value* zero = llvm::Constant::getNullValue(moved);
    Value* pointer = address(access, llvm::GEPNoWrapFlags::inBounds());

    const auto whole = [&]() -> Value* {
      llvm::LoadInst* value = b_.CreateAlignedLoad(moved, pointer, alignment);
      add_hints(value, access, type);
      return value;
    };
    const auto narrow = [&](int lanes) {
      // Given more alignment, LLVM would widen the load and read past the array's end.
      Value* part = b_.CreateAlignedLoad(llvm::FixedVectorType::get(moved->getScalarType(), lanes),
                                         pointer, llvm::Align(1));
      llvm::SmallVector<int> places(type.lanes, lanes);
      std::iota(places.begin(), places.begin() + lanes, 0);
      return b_.CreateShuffleVector(part, llvm::Constant::getNullValue(part->getType()), places);
    };
    const auto masked = [&](Value* mask) -> Value* {
      return b_.CreateMaskedLoad(moved, pointer, alignment, mask, zero);
    };
    const auto in_pieces = [&](Value* count) {
      return load_in_pieces(moved->getScalarType(), type.lanes, pointer, count);
    };
    Value* value = predicated(access, zero, [&] {
      return first_lanes(access, type, false, {whole, narrow, masked, in_pieces});
    });
    value = b_.CreateBitCast(value, stored_type(type));
    define(load.result, type.element == DType::boolean ? b_.CreateIsNotNull(value) : value);
  }

  void emit(const ir::Store& store) {
    const ir::Access& access = store.access;
    const ir::Type type = kernel_.types[store.value];
    const llvm::Align alignment(access.alignment);
    Value* value = values_[store.value];
    if (type.element == DType::boolean) value = b_.CreateZExt(value, stored_type(type));
    value = b_.CreateBitCast(value, moved_type(type));

    predicated(access, nullptr, [&] {
      Value* pointer = address(access, llvm::GEPNoWrapFlags::inBounds());
      const auto whole = [&]() -> Value* {
        if (access.rank == ir::kNone) {
          add_hints(b_.CreateAlignedStore(value, pointer, alignment), access, type);
        } else {
          dialect_.store_async(b_, value, pointer, shared_array(access.mbarrier),
                               values_[access.rank]);
        }
        return nullptr;
      };
      const auto narrow = [&](int lanes) -> Value* {
        Value* part = b_.CreateShuffleVector(value, llvm::createSequentialMask(0, lanes, 0));
        b_.CreateAlignedStore(part, pointer, alignment);
        return nullptr;
      };
      const auto masked = [&](Value* mask) -> Value* {
        b_.CreateMaskedStore(value, pointer, alignment, mask);
        return nullptr;
      };
      const auto in_pieces = [&](Value* count) {
        return store_in_pieces(value, type.lanes, pointer, count);
      };
      return first_lanes(access, type, true, {whole, narrow, masked, in_pieces});
    });
  }

  void emit(const ir::Prefetch& prefetch) {
    predicated(prefetch.access, nullptr, [&]() -> Value* {
      Value* pointer = address(prefetch.access, llvm::GEPNoWrapFlags::none());
      // L1 can track only a few misses at once, and prefetches into it compete with the loads for
      // them. Prefetching into L2 made gathers twice as fast.
      constexpr int kSecondLevel = 2;
      constexpr int kData = 1;
      b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {pointer->getType()},
                         {pointer, b_.getInt32(prefetch.for_writing ? 1 : 0),
                          b_.getInt32(kSecondLevel), b_.getInt32(kData)});
      return nullptr;
    });
  }

  const ir::Program& program_;
  const ir::Kernel& kernel_;
  Dialect& dialect_;
  llvm::IRBuilder<> b_;
  Frame frame_;
  std::vector<Value*> values_;
};

}  // namespace

void emit_kernels(const ir::Program& program, Dialect& dialect, llvm::Module& module) {
  for (const ir::Kernel& kernel : program.kernels) Emitter(program, kernel, dialect, module).run();
}

Frame GpuDialect::open_kernel(Builder& builder, llvm::Module& module, const Plan& plan,
                              const ir::Kernel& kernel) {
  std::vector<llvm::Type*> types;
  for (const Parameter& parameter : plan.parameters) {
    types.push_back(parameter.is_pointer() ? builder.getPtrTy(kGlobalSpace)
                                           : type_of(builder, {parameter.dtype}));
  }
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), types, false),
                             llvm::Function::ExternalLinkage, kernel.name, module);
  function->setConvergent();
  function->addFnAttr("target-cpu", processor().name);
  mark_kernel(*function, kernel);
  threads_ = kernel.threads;
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "entry", function));

  Frame frame;
  for (llvm::Argument& argument : function->args()) frame.parameters.push_back(&argument);
  if (kernel.shared.empty()) return frame;

  // Dynamic shared memory is declared as an external array of size 0.
  const bool given = kernel.dynamic_shared;
  auto* type = llvm::ArrayType::get(builder.getInt8Ty(), given ? 0 : kernel.shared_bytes);
  auto* buffer = new llvm::GlobalVariable(
      module, type, false,
      given ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
      given ? nullptr : llvm::UndefValue::get(type), kernel.name + "_shared", nullptr,
      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  buffer->setAlignment(llvm::Align(kFullAlignment));
  frame.shared = buffer;
  return frame;
}

void GpuDialect::close_kernel(Builder& builder) { builder.CreateRetVoid(); }

Value* GpuDialect::read_index(Builder& builder, unsigned intrinsic, std::uint32_t limit) {
  llvm::CallInst* index = builder.CreateIntrinsic(intrinsic, {});
  index->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, limit)});
  return index;
}

}  // namespace warpfold::codegen
