#include "toolkits/clang.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "problem/text.hpp"
#include "toolkits/clang_prelude.hpp"
#include "toolkits/subprocess.hpp"
#include "toolkits/user_source.hpp"

namespace warpfold {

Binary clang_for_emulator(const std::string& source, const std::string& arch, int warp,
                          const std::vector<std::string>& options) {
  const MemoryFile input(
      fmt::format("{}#line 1 \"kernel\"\n{}", kClangPrelude, without_runtime_headers(source)));
  const MemoryFile output;
  const bool is_amd = arch.starts_with("gfx");
  // With no contraction, results do not depend on what Clang happens to fuse.
  std::vector<std::string> command = {"clang-22",
                                      "-x",
                                      is_amd ? "hip" : "cuda",
                                      "-std=c++17",
                                      "--cuda-device-only",
                                      "--offload-arch=" + arch,
                                      "-nogpuinc",
                                      "-nogpulib",
                                      "-O1",
                                      "-fno-strict-aliasing",
                                      "-ffp-contract=off",
                                      "-fno-math-errno",
                                      "-gline-tables-only",
                                      "-fno-discard-value-names",
                                      "-w",
                                      fmt::format("-DWARPFOLD_WARP={}", warp),
                                      "-S",
                                      "-emit-llvm",
                                      "-fno-temp-file",
                                      input.path(),
                                      "-o",
                                      output.path()};
  if (!is_amd) command.emplace_back("--cuda-feature=+ptx88");
  command.insert(command.end(), options.begin(), options.end());

  Finished finished;
  try {
    finished = run_program(command);
  } catch (const InputError& error) {
    fail("{}; emulating CUDA or HIP source needs Clang 22 (clang-22 on Debian)", error.what());
  }
  if (finished.status != 0) {
    const bool may_be_ours = finished.output.find("undeclared") != std::string::npos ||
                             finished.output.find("not found") != std::string::npos;
    fail<CompileError>("Clang failed\n{}{}", trim(finished.output),
                       may_be_ours ? "\nThe emulator models only a part of CUDA and HIP, and none "
                                     "of their headers; see docs/emulator.md"
                                   : "");
  }

  // Clang leaves its own cluster_dims out of the IR, so the prelude passes it in a section's name.
  std::string ir = output.read();
  const std::string_view mark = "section \"cluster ";
  for (std::size_t at = 0; (at = ir.find(mark, at)) != std::string::npos;) {
    ir.replace(at, mark.size(), R"("nvvm.cluster_dim"=")");
  }
  return {BinaryFormat::llvm_ir, std::move(ir)};
}

}  // namespace warpfold
