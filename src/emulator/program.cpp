#include "emulator/program.hpp"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>
#include <mutex>

#include "emulator/fault.hpp"
#include "emulator/rewrite.hpp"
#include "emulator/signature.hpp"

namespace warpfold::emulator {
namespace {

void check(llvm::Error error) {
  if (error) {
    fault(FaultKind::invalid_ir, "the emulator cannot compile the module for the host: {}",
          llvm::toString(std::move(error)));
  }
}

template <typename T>
T checked(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

// The architecture's baseline, so that results do not depend on the host's model: some hosts'
// bfloat instructions flush subnormals. An FMA that the baseline lacks becomes libm's, which fuses.
llvm::orc::JITTargetMachineBuilder host_description() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  llvm::orc::JITTargetMachineBuilder host{llvm::Triple(llvm::sys::getProcessTriple())};
  host.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  host.setRelocationModel(llvm::Reloc::PIC_);
  host.setCodeModel(llvm::CodeModel::Small);
  host.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return host;
}

// Kept, since its tables take longer to build than a small kernel takes to compile.
llvm::TargetMachine& host_machine() {
  thread_local const std::unique_ptr<llvm::TargetMachine> machine =
      checked(host_description().createTargetMachine());
  return *machine;
}

struct Diagnostics {
  std::size_t frame_bytes = 0;
  std::string errors;

  static void receive(const llvm::DiagnosticInfo* info, void* opaque) {
    auto& self = *static_cast<Diagnostics*>(opaque);
    if (const auto* stack = llvm::dyn_cast<llvm::DiagnosticInfoStackSize>(info)) {
      self.frame_bytes = std::max<std::size_t>(self.frame_bytes, stack->getStackSize());
    } else if (info->getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream stream(self.errors);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info->print(printer);
    }
  }
};

std::unique_ptr<llvm::Module> parse(std::string_view ir, llvm::LLVMContext& context) {
  // The text parser needs a null terminator, which the copy has.
  const auto buffer = llvm::MemoryBuffer::getMemBufferCopy(ir);
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> module = llvm::parseIR(*buffer, problem, context);
  if (!module) {
    fault(FaultKind::invalid_ir, "the emulator cannot read the IR: line {}: {}",
          problem.getLineNo(), problem.getMessage().str());
  }
  std::string errors;
  if (llvm::raw_string_ostream stream(errors); llvm::verifyModule(*module, &stream)) {
    fault(FaultKind::invalid_ir, "the IR is not valid: {}", errors);
  }
  if (!module->getTargetTriple().isNVPTX() && !module->getTargetTriple().isAMDGCN()) {
    fault(FaultKind::invalid_ir, "the emulator runs NVPTX and AMDGPU IR, not IR for '{}'",
          module->getTargetTriple().str());
  }
  if (!module->getModuleInlineAsm().empty()) {
    fault(FaultKind::unknown_intrinsic, "the emulator has no model of inline assembly");
  }
  return module;
}

// A recursive call stays, and is refused later.
void inline_calls(llvm::Function& function, llvm::SmallPtrSetImpl<llvm::Function*>& callers) {
  callers.insert(&function);
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    llvm::Function* callee = call ? call->getCalledFunction() : nullptr;
    if (callee && !callee->isDeclaration() && !callers.contains(callee)) calls.push_back(call);
  }
  for (llvm::CallInst* call : calls) {
    inline_calls(*call->getCalledFunction(), callers);
    llvm::InlineFunctionInfo info;
    llvm::InlineFunction(*call, info);
  }
  callers.erase(&function);
}

// Leaves only host functions in the module, and gives their names in the order of the kernels.
std::vector<std::string> retarget(llvm::Module& module, Program& program) {
  module.setTargetTriple(host_machine().getTargetTriple());
  module.setDataLayout(host_machine().createDataLayout());

  std::vector<llvm::Function*> functions;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) functions.push_back(&function);
  }
  for (llvm::Function* function : functions) {
    llvm::SmallPtrSet<llvm::Function*, 8> callers;
    if (function->hasKernelCallingConv()) inline_calls(*function, callers);
  }

  // Each kernel numbers its own shared arrays, which constant expressions would hide.
  llvm::SmallVector<llvm::Constant*> globals(llvm::make_pointer_range(module.globals()));
  llvm::convertUsersOfConstantsToInstructions(globals);

  std::vector<std::string> names;
  for (llvm::Function* function : functions) {
    if (!function->hasKernelCallingConv()) continue;
    HostKernel& kernel = program.kernels.emplace_back(HostKernel{read_signature(*function)});
    llvm::Function& host = rewrite(*function, kernel);
    // This warning is how we get each frame's size out of the code generator.
    host.addFnAttr("warn-stack-size", "0");
    names.push_back(host.getName().str());
  }
  for (llvm::Function* function : functions) function->deleteBody();
  llvm::StripDebugInfo(module);  // Only now, since the sites' labels have their lines from it.
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    if (global.use_empty()) global.eraseFromParent();
  }
  return names;
}

std::unique_ptr<llvm::orc::LLJIT> link(std::unique_ptr<llvm::MemoryBuffer> object) {
  std::unique_ptr<llvm::orc::LLJIT> jit =
      checked(llvm::orc::LLJITBuilder()
                  .setJITTargetMachineBuilder(host_description())
                  .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                  .create());
  llvm::orc::SymbolMap symbols;
  for (const Libcall& libcall : libcalls()) {
    symbols[jit->mangleAndIntern(libcall.name)] = {llvm::orc::ExecutorAddr(libcall.address),
                                                   llvm::JITSymbolFlags::Callable};
  }
  check(jit->getMainJITDylib().define(llvm::orc::absoluteSymbols(std::move(symbols))));
  check(jit->addObjectFile(std::move(object)));
  return jit;
}

}  // namespace

Program compile(std::string_view ir) {
  Diagnostics diagnostics;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(Diagnostics::receive, &diagnostics);
  const std::unique_ptr<llvm::Module> module = parse(ir, context);

  Program program;
  const std::vector<std::string> names = retarget(*module, program);
  auto object = checked(llvm::orc::SimpleCompiler(host_machine())(*module));
  if (!diagnostics.errors.empty()) check(llvm::createStringError(diagnostics.errors));
  program.frame_bytes = diagnostics.frame_bytes;

  std::unique_ptr<llvm::orc::LLJIT> jit = link(std::move(object));
  for (std::size_t i = 0; i < names.size(); ++i) {
    program.kernels[i].entry = checked(jit->lookup(names[i])).toPtr<decltype(HostKernel::entry)>();
  }
  program.code = std::move(jit);
  return program;
}

}  // namespace warpfold::emulator
