#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <ostream>
#include <string>
#include <vector>

#include "emulator/emulator.hpp"

namespace warpfold {

struct Gpu {
  std::string name;
  int warp;
  bool is_amd() const { return name.starts_with("gfx"); }
};

inline const Gpu kSm90{"sm_90", 32};
inline const Gpu kGfx942{"gfx942", 64};
inline const Gpu kGfx1100{"gfx1100", 32};
inline const Gpu kGfx1100Wide{"gfx1100", 64};

inline void PrintTo(const Gpu& gpu, std::ostream* out) { *out << gpu.name; }

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// The body of a kernel @k(%in, %out). It is given %t, the thread; %b, the block; %i, the thread's
// number in the grid; and %src and %dst, word %i of each buffer. BARRIER is the vendor's barrier,
// and `global` and `shared` are the pointer types.
struct Kernel {
  std::string body;
  int threads = 64;
  std::int64_t blocks = 1;
  int cluster = 1;
  int shared_bytes = 0;
  std::string attributes;
  std::string globals;
};

inline std::string module_text(const Gpu& gpu, const Kernel& kernel) {
  const bool amd = gpu.is_amd();
  std::string attributes = fmt::format(R"("target-cpu"="{}" {})", gpu.name, kernel.attributes);
  if (amd) attributes += fmt::format(R"( "target-features"="+wavefrontsize{}")", gpu.warp);
  if (kernel.cluster > 1) attributes += fmt::format(R"( "nvvm.cluster_dim"="{}")", kernel.cluster);
  std::string text = fmt::format(
      R"(target triple = "{}"
      @tile = internal addrspace(3) global [128 x i32] undef, align 16
      @dynamic = external addrspace(3) global [0 x i8], align 16
      {}
      define {}_kernel void @k(global %in, global %out) {} {{
      entry:
        %t = call i32 @llvm.{}.x()
        %b = call i32 @llvm.{}.x()
        %first = mul i32 %b, {}
        %i = add i32 %first, %t
        %src = getelementptr i32, global %in, i32 %i
        %dst = getelementptr i32, global %out, i32 %i
        {}
        ret void
      }})",
      amd ? "amdgcn-amd-amdhsa" : "nvptx64-nvidia-cuda", kernel.globals, amd ? "amdgpu" : "ptx",
      attributes, amd ? "amdgcn.workitem.id" : "nvvm.read.ptx.sreg.tid",
      amd ? "amdgcn.workgroup.id" : "nvvm.read.ptx.sreg.ctaid", kernel.threads, kernel.body);
  text = replaced(text, "BARRIER",
                  amd ? R"(fence syncscope("workgroup") release
                           call void @llvm.amdgcn.s.barrier()
                           fence syncscope("workgroup") acquire)"
                      : "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)");
  text = replaced(text, "shared %", "ptr addrspace(3) %");
  text = replaced(text, "shared @", "ptr addrspace(3) @");
  return replaced(text, "global %", "ptr addrspace(1) %");
}

// An emulator with two buffers. `in` starts as the words 0, 1, 2, ...
struct Rig {
  static constexpr int kWords = 1024;

  explicit Rig(Gpu target = kSm90)
      : gpu(std::move(target)), emulator({.warp = gpu.warp, .max_cluster = gpu.is_amd() ? 1 : 8}) {
    std::vector<int> words(kWords);
    std::iota(words.begin(), words.end(), 0);
    set(words);
  }

  template <typename T>
  void set(const std::vector<T>& values) {
    in->write(0, std::as_bytes(std::span(values)));
  }

  template <typename T = int>
  std::vector<T> get(std::size_t count) const {
    std::vector<T> values(count);
    out->read(0, std::as_writable_bytes(std::span(values)));
    return values;
  }

  std::unique_ptr<Module> load(const std::string& ir) {
    return emulator.load({BinaryFormat::llvm_ir, ir});
  }

  Dispatch dispatch(const Kernel& kernel) const {
    return {"k",
            kernel.blocks,
            kernel.threads,
            kernel.cluster,
            kernel.shared_bytes,
            {Pointer{in.get()}, Pointer{out.get()}}};
  }

  void run(const std::string& ir, const Dispatch& launch) { load(ir)->run({&launch, 1}); }

  // Gives a word for each thread.
  std::vector<int> run(const Kernel& kernel) {
    run(module_text(gpu, kernel), dispatch(kernel));
    return get(std::min<std::int64_t>(kernel.blocks * kernel.threads, kWords));
  }

  Gpu gpu;
  Emulator emulator;
  std::unique_ptr<Buffer> in = emulator.allocate(kWords * sizeof(int));
  std::unique_ptr<Buffer> out = emulator.allocate(kWords * sizeof(int));
};

inline std::vector<int> tabulate(int count, const std::function<int(int)>& value) {
  std::vector<int> values;
  for (int i = 0; i < count; ++i) values.push_back(value(i));
  return values;
}

inline testing::AssertionResult faults(const std::function<void()>& action, FaultKind kind,
                                       std::string_view words) {
  try {
    action();
  } catch (const EmulatorFault& fault) {
    if (fault.kind() == kind && std::string_view(fault.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "fault of kind " << int(fault.kind()) << ": " << fault.what();
  }
  return testing::AssertionFailure() << "no fault";
}

// The kernel is sound, and its twin with `from` changed to `to` is caught.
inline void expect_twin_faults(const Gpu& gpu, Kernel kernel, std::string_view from,
                               std::string_view to, FaultKind kind, std::string_view words) {
  SCOPED_TRACE(fmt::format("'{}' changed to '{}'", from, to));
  Rig rig(gpu);
  const std::string sound = module_text(gpu, kernel);
  kernel.body = replaced(kernel.body, from, to);
  EXPECT_TRUE(faults([&] { rig.run(kernel); }, kind, words));
  // Second, to show that the emulator survives the fault.
  EXPECT_NO_THROW(rig.run(sound, rig.dispatch(kernel)));
}

class EveryGpu : public testing::TestWithParam<Gpu> {};

}  // namespace warpfold
