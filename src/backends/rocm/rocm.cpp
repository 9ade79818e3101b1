#include "backends/rocm/rocm.hpp"

#include <elf.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/backend.hpp"
#include "backends/llvm/emitter.hpp"
#include "backends/llvm/toolchain.hpp"
#include "base/error.hpp"
#include "base/numbers.hpp"

namespace warpfold::codegen {
namespace {

using ir::Op;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// Unless told that a kernel does without these, LLVM spends registers and hidden arguments on them.
constexpr std::array kUnusedInputs = {"dispatch-ptr",    "dispatch-id",        "queue-ptr",
                                      "implicitarg-ptr", "heap-ptr",           "hostcall-ptr",
                                      "default-queue",   "multigrid-sync-arg", "completion-action",
                                      "lds-kernel-id",   "flat-scratch-init",  "workitem-id-y",
                                      "workitem-id-z",   "workgroup-id-y",     "workgroup-id-z",
                                      "cluster-id-y",    "cluster-id-z"};

class RocmDialect final : public GpuDialect {
 public:
  explicit RocmDialect(const Target& target)
      : warp_(target.warp),
        rdna_(target.arch.starts_with("gfx1")),
        spreads_nan_(target.arch.starts_with("gfx12")),
        processor_{"amdgcn-amd-amdhsa", target.arch, fmt::format("+wavefrontsize{}", warp_)} {
    if (!is_known(processor_)) {
      fail("this build's LLVM does not know {}; try --target opencl", target.arch);
    }
  }

  Processor processor() const override { return processor_; }

  Value* compute(Builder& b, Op op, DType /*from*/, DType /*to*/, Operands in) override {
    switch (op) {
      case Op::thread_id: return read_index(b, Intrinsic::amdgcn_workitem_id_x, threads());
      case Op::lane_id: return lane_id(b);
      case Op::block_id: return read_index(b, Intrinsic::amdgcn_workgroup_id_x, INT32_MAX);
      case Op::active_mask:
        return b.CreateZExt(
            b.CreateIntrinsic(Intrinsic::amdgcn_ballot, {b.getIntNTy(warp_)}, {b.getTrue()}),
            b.getInt64Ty());
      case Op::exp2: return b.CreateUnaryIntrinsic(Intrinsic::amdgcn_exp2, in[0]);
      // RDNA 4 has no IEEE mode to turn off, but has instructions that propagate NaN.
      case Op::fast_min: return spreads_nan_ ? b.CreateMinimum(in[0], in[1]) : nullptr;
      case Op::fast_max: return spreads_nan_ ? b.CreateMaximum(in[0], in[1]) : nullptr;
      default: return nullptr;
    }
  }

  Value* shuffle(Builder& b, const ir::Shuffle& shuffle, Value* word, Value* lane) override {
    using Mode = ir::Shuffle::Mode;
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(lane);
    if (known != nullptr && shuffle.mode == Mode::butterfly && known->getZExtValue() < 32) {
      return butterfly(b, word, static_cast<int>(known->getZExtValue()));
    }
    Value* self = lane_id(b);
    Value* place = b.CreateAnd(self, shuffle.width - 1);
    Value* source = nullptr;
    switch (shuffle.mode) {
      case Mode::index: source = b.CreateOr(b.CreateXor(self, place), lane); break;
      case Mode::butterfly: source = b.CreateXor(self, lane); break;
      case Mode::up: {
        Value* inside = b.CreateICmpSGE(place, lane);
        source = b.CreateSelect(inside, b.CreateSub(self, lane), self);
        break;
      }
      case Mode::down: {
        Value* inside = b.CreateICmpSLT(b.CreateAdd(place, lane), b.getInt32(shuffle.width));
        source = b.CreateSelect(inside, b.CreateAdd(self, lane), self);
        break;
      }
    }
    return b.CreateIntrinsic(Intrinsic::amdgcn_ds_bpermute, {b.CreateShl(source, 2), word});
  }

  // The instruction itself orders no memory. The fences name shared memory alone, so that loads
  // from global memory stay in flight across them.
  void barrier(Builder& b, ir::Barrier::Kind kind) override {
    if (kind != ir::Barrier::Kind::block) throw std::logic_error("ROCm has no clusters");
    llvm::LLVMContext& context = b.getContext();
    const auto fence = [&](llvm::AtomicOrdering ordering) {
      b.CreateFence(ordering, context.getOrInsertSyncScopeID("workgroup"))
          ->setMetadata(
              llvm::LLVMContext::MD_mmra,
              llvm::MDTuple::get(context, {llvm::MDString::get(context, "amdgpu-synchronize-as"),
                                           llvm::MDString::get(context, "local")}));
    };
    fence(llvm::AtomicOrdering::Release);
    b.CreateIntrinsic(Intrinsic::amdgcn_s_barrier, {});
    fence(llvm::AtomicOrdering::Acquire);
  }

  void finish(llvm::Module& module) override {
    module.addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  }

 private:
  void mark_kernel(llvm::Function& function, const ir::Kernel& kernel) override {
    function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    function.setVisibility(llvm::GlobalValue::ProtectedVisibility);
    function.addFnAttr("target-features", processor_.features);
    function.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", kernel.threads));
    function.addFnAttr("uniform-work-group-size", "true");
    function.addFnAttr("denormal-fp-math-f32", "ieee,ieee");
    // IEEE mode only changes how min and max treat a signalling NaN, and LLVM would spend an
    // instruction on each of their operands to compensate.
    function.addFnAttr("amdgpu-ieee", "false");
    for (const char* input : kUnusedInputs) function.addFnAttr(fmt::format("amdgpu-no-{}", input));
  }

  Value* lane_id(Builder& b) const {
    Value* all = b.getInt32(~0U);
    Value* below = b.CreateIntrinsic(Intrinsic::amdgcn_mbcnt_lo, {all, b.getInt32(0)});
    return warp_ == 64 ? b.CreateIntrinsic(Intrinsic::amdgcn_mbcnt_hi, {all, below}) : below;
  }

  // The DPP control that makes lane i of each row of 16 read lane i ^ bits, if there is one.
  std::optional<int> dpp_control(int bits) const {
    if (bits < 4) return 0b11'10'01'00 ^ (bits * 0b01'01'01'01);  // quad_perm
    if (bits == 8) return 0x128;                                  // row_ror:8
    if (bits < 16 && rdna_) return 0x160 + bits;                  // row_xmask
    return std::nullopt;
  }

  // DPP and permlane stay in the vector unit. A swizzle goes through the shared memory's crossbar,
  // as ds_bpermute does, but needs no address.
  Value* butterfly(Builder& b, Value* word, int bits) const {
    llvm::Type* type = word->getType();
    Value* unused = llvm::PoisonValue::get(type);
    if (const std::optional<int> control = dpp_control(bits)) {
      Value* all = b.getInt32(0xf);
      return b.CreateIntrinsic(Intrinsic::amdgcn_update_dpp, {type},
                               {unused, word, b.getInt32(*control), all, all, b.getTrue()});
    }
    if (bits == 16 && rdna_) {
      return b.CreateIntrinsic(Intrinsic::amdgcn_permlanex16, {type},
                               {unused, word, b.getInt32(0x76543210), b.getInt32(0xfedcba98),
                                b.getFalse(), b.getTrue()});
    }
    return b.CreateIntrinsic(Intrinsic::amdgcn_ds_swizzle, {word, b.getInt32(bits << 10 | 0x1f)});
  }

  int warp_;
  bool rdna_;
  bool spreads_nan_;
  Processor processor_;
};

template <typename Header>
Header header_at(std::string_view bytes, std::size_t offset) {
  Header header;
  if (offset + sizeof header > bytes.size()) throw CompileError("the code object is cut short");
  std::memcpy(&header, bytes.data() + offset, sizeof header);
  return header;
}

}  // namespace

std::unique_ptr<Dialect> rocm_dialect(const Target& target) {
  return std::make_unique<RocmDialect>(target);
}

std::string_view amdgpu_metadata(std::string_view code_object) {
  constexpr Elf64_Word kMetadataNote = 32;
  const auto file = header_at<Elf64_Ehdr>(code_object, 0);
  for (std::size_t i = 0; i < file.e_phnum; ++i) {
    const auto segment = header_at<Elf64_Phdr>(code_object, file.e_phoff + i * file.e_phentsize);
    if (segment.p_type != PT_NOTE) continue;
    const auto note = header_at<Elf64_Nhdr>(code_object, segment.p_offset);
    if (note.n_type != kMetadataNote) continue;
    return code_object.substr(segment.p_offset + sizeof note + round_up(note.n_namesz, 4),
                              note.n_descsz);
  }
  throw CompileError("the code object has no metadata");
}

Resources amdgpu_resources(std::string_view code_object) {
  llvm::msgpack::Document document;
  if (!document.readFromBlob(amdgpu_metadata(code_object), false)) {
    throw CompileError("the code object's metadata cannot be read");
  }
  const auto largest = [&](const char* key) {
    std::uint64_t most = 0;
    for (auto& kernel : document.getRoot().getMap()["amdhsa.kernels"].getArray()) {
      most = std::max(most, kernel.getMap()[key].getUInt());
    }
    return static_cast<int>(most);
  };
  // Kernels have no arrays of their own, so all of their private memory is spills.
  return {.registers = largest(".vgpr_count"),
          .shared_bytes = largest(".group_segment_fixed_size"),
          .spill_bytes = largest(".private_segment_fixed_size")};
}

}  // namespace warpfold::codegen
