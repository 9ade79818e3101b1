#include "backends/backend.hpp"

#include <algorithm>

#include "backends/cpu/cpu.hpp"
#include "backends/llvm/toolchain.hpp"
#include "backends/nvptx/nvptx.hpp"
#include "backends/rocm/rocm.hpp"
#include "backends/source/source.hpp"
#include "base/error.hpp"
#include "toolkits/nvrtc.hpp"
#include "toolkits/ptxas.hpp"

namespace warpfold {
namespace {

using codegen::Output;

std::string through_llvm(const ir::Program& program, const Target& target, Output output) {
  const std::unique_ptr<codegen::Dialect> dialect =
      target.backend == Backend::cpu    ? codegen::cpu_dialect(target)
      : target.backend == Backend::rocm ? codegen::rocm_dialect(target)
                                        : codegen::nvptx_dialect(program, target);
  return codegen::generate(program, *dialect, output);
}

Binary build(const ir::Program& program, const Target& target) {
  switch (target.backend) {
    case Backend::cpu:
      return {BinaryFormat::shared_object,
              codegen::link(through_llvm(program, target, Output::object))};
    case Backend::nvptx: {
      std::string ptx = through_llvm(program, target, Output::assembly);
      if (std::optional<Binary> cubin = assemble_ptx(ptx, target.arch)) return *std::move(cubin);
      return {BinaryFormat::ptx, std::move(ptx)};
    }
    case Backend::rocm: {
      std::string object = codegen::link(through_llvm(program, target, Output::object));
      const Resources resources = codegen::amdgpu_resources(object);
      return {BinaryFormat::code_object, std::move(object), resources};
    }
    case Backend::cuda: return nvrtc_cubin(render_source(program, target), target.arch);
    case Backend::opencl: return {BinaryFormat::opencl_source, render_source(program, target)};
  }
  throw std::logic_error("unknown back end");
}

// An NVIDIA driver refuses the cubins of a toolkit whose major version is later than its own.
Binary build_for_driver(const ir::Program& program, const Target& target) {
  if (target.backend == Backend::cuda) {
    return nvrtc_cubin_for_driver(render_source(program, target), target.arch);
  }
  if (target.backend == Backend::nvptx) {
    const Binary ptx{BinaryFormat::ptx, through_llvm(program, target, Output::assembly)};
    return assemble_ptx_for_driver(ptx.bytes, target.arch).value_or(ptx);
  }
  return build(program, target);
}

std::string_view forms_of(Backend backend) {
  if (backend == Backend::cuda) return "ir, source, asm and binary";
  return backend == Backend::opencl ? "ir and source" : "ir, llvm, asm and binary";
}

}  // namespace

Binary compile(const ir::Program& program, const Target& target) {
  Binary binary = build_for_driver(program, target);
  // The toolchain reports only static shared memory, so account for the dynamic kind too.
  if (std::optional<int>& shared = binary.resources.shared_bytes) {
    for (const Launch& launch : program.plan.launches) {
      shared = std::max(*shared, launch.shared_bytes);
    }
  }
  return binary;
}

// A cubin loads fastest, and PTX serves the GPUs and drivers that cannot load the cubin.
std::vector<Binary> compile_portably(const ir::Program& program, const Target& target) {
  if (target.backend != Backend::nvptx && target.backend != Backend::cuda) {
    return {compile(program, target)};
  }
  // NVRTC stamps its PTX with its own version, which every older driver refuses. LLVM's has the
  // least version that the kernel needs, and the same parameters.
  Target as_nvptx = target;
  as_nvptx.backend = Backend::nvptx;
  const Binary ptx{BinaryFormat::ptx, through_llvm(program, as_nvptx, Output::assembly)};
  if (target.backend == Backend::cuda) return {build(program, target), ptx};
  if (const std::optional<Binary> cubin = assemble_ptx(ptx.bytes, target.arch))
    return {*cubin, ptx};
  return {ptx};
}

Binary compile_for_emulator(const ir::Program& program, const Target& target) {
  if (target.backend != Backend::nvptx && target.backend != Backend::rocm) {
    fail("the emulator runs nvptx and rocm targets, not {}; try --target nvptx:sm_90",
         target.spelling());
  }
  return {BinaryFormat::llvm_ir, through_llvm(program, target, Output::llvm)};
}

std::string emit(const ir::Program& program, const Target& target, Form form) {
  const bool from_source = target.backend == Backend::cuda || target.backend == Backend::opencl;
  switch (form) {
    case Form::ir: return ir::print(program);
    case Form::llvm:
      if (from_source) break;
      return through_llvm(program, target, Output::llvm);
    case Form::source:
      if (!from_source && target.backend != Backend::nvptx) break;
      return render_source(program, target);
    case Form::assembly:
      if (target.backend == Backend::opencl) break;
      return from_source ? nvrtc_ptx(render_source(program, target), target.arch)
                         : through_llvm(program, target, Output::assembly);
    case Form::binary:
      if (target.backend == Backend::opencl) break;
      return build(program, target).bytes;
  }
  fail("the {} back end lacks that form; it has {}", name(target.backend),
       forms_of(target.backend));
}

}  // namespace warpfold
