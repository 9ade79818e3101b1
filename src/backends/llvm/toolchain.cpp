#include "backends/llvm/toolchain.hpp"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "backends/backend.hpp"
#include "backends/llvm/emitter.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

LLD_HAS_DRIVER(elf)

namespace warpfold::codegen {
namespace {

// lld has global state of its own, and it also resets LLVM's options and registers its targets
// anew. So a link excludes all other work, while compilations share the lock.
std::shared_mutex global_state;

const llvm::Target& llvm_target(const llvm::Triple& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();  // For inline assembly.
  });
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) fail("this build of LLVM lacks {}: {}", triple.str(), error);
  return *target;
}

// Cached per thread: a TargetMachine takes longer to create than a small kernel takes to compile,
// and is not thread-safe.
llvm::TargetMachine& machine_for(const Processor& processor) {
  thread_local std::map<Processor, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[processor];
  if (!machine) {
    const llvm::Triple triple(processor.triple);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    options.MCOptions.AsmVerbose = true;
    machine.reset(llvm_target(triple).createTargetMachine(
        triple, processor.name, processor.features, options, llvm::Reloc::PIC_));
  }
  return *machine;
}

// Without a handler, an error such as too much shared memory would end the process.
void collect_error(const llvm::DiagnosticInfo* info, void* errors) {
  if (info->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream out(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(out);
  info->print(printer);
  out << '\n';
}

// Lowering has already unrolled, vectorised and simplified, so little is left to do. InstCombine
// would do harm: it moves conversions into the branches of predicated loads, which then wait on
// one another.
void optimise(llvm::Module& module, const llvm::TargetMachine& machine) {
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.run(module);
}

std::string machine_code(llvm::Module& module, llvm::TargetMachine& machine, Output output) {
  llvm::SmallString<0> bytes;
  {
    llvm::raw_svector_ostream out(bytes);
    llvm::legacy::PassManager passes;
    const auto kind = output == Output::object ? llvm::CodeGenFileType::ObjectFile
                                               : llvm::CodeGenFileType::AssemblyFile;
    if (machine.addPassesToEmitFile(passes, out, nullptr, kind)) {
      throw std::logic_error("LLVM cannot write this kind of file for the target");
    }
    passes.run(module);
  }
  return std::string(bytes);
}

// Returns what `write` writes to the path that it is given, which is a pipe. lld cannot write to a
// MemoryFile, as it first creates a temporary file beside any regular one. A pipe leaves nothing on
// disk either.
std::string piped(llvm::function_ref<void(const std::string&)> write) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  llvm::SmallString<0> bytes;
  {
    std::jthread reader;
    // Closed before the reader is joined, which ends its input.
    const llvm::scope_exit closer([&] { close(ends[1]); });
    reader = std::jthread(
        [&] { llvm::consumeError(llvm::sys::fs::readNativeFileToEOF(ends[0], bytes)); });
    write(fmt::format("/proc/self/fd/{}", ends[1]));
  }
  close(ends[0]);
  return std::string(bytes);
}

}  // namespace

std::string generate(const ir::Program& program, Dialect& dialect, Output output) {
  const Processor processor = dialect.processor();
  const std::shared_lock lock(global_state);
  llvm::TargetMachine& machine = machine_for(processor);

  std::string errors;
  llvm::LLVMContext context;
  context.setDiscardValueNames(output != Output::llvm);
  context.setDiagnosticHandlerCallBack(collect_error, &errors);
  llvm::Module module("warpfold", context);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());

  emit_kernels(program, dialect, module);
  if (llvm::raw_string_ostream out(errors); llvm::verifyModule(module, &out)) {
    fail<CompileError>("invalid LLVM IR: {}", errors);
  }
  optimise(module, machine);

  std::string result;
  if (output == Output::llvm) {
    llvm::raw_string_ostream(result) << module;
  } else {
    dialect.finish(module);
    result = machine_code(module, machine, output);
  }
  if (!errors.empty()) fail<CompileError>("LLVM: {}", llvm::StringRef(errors).trim().str());
  return result;
}

std::string link(const std::string& object) {
  const MemoryFile input(object);
  std::string errors;
  llvm::raw_string_ostream messages(errors);
  lld::Result result{};
  std::string linked = piped([&](const std::string& output) {
    const std::unique_lock lock(global_state);
    result = lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--threads=1", "-o",
                           output.c_str(), input.path().c_str()},
                          messages, messages, {{lld::Gnu, &lld::elf::link}});
  });
  if (result.retCode != 0) fail<CompileError>("{}", llvm::StringRef(errors).trim().str());
  return linked;
}

bool is_known(const Processor& processor) {
  const std::shared_lock lock(global_state);
  const llvm::Triple triple(processor.triple);
  const std::unique_ptr<llvm::MCSubtargetInfo> generic(
      llvm_target(triple).createMCSubtargetInfo(triple, "", ""));
  return generic->isCPUStringValid(processor.name);
}

bool has_feature(const Processor& processor, const std::string& feature) {
  const std::shared_lock lock(global_state);
  return machine_for(processor).getMCSubtargetInfo()->checkFeatures("+" + feature);
}

}  // namespace warpfold::codegen
