#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "emulator/emulator.hpp"
#include "ir/builder.hpp"

namespace warpfold::rig {

using Bytes = std::vector<std::byte>;

template <typename T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto view = std::as_bytes(std::span(values));
  return {view.begin(), view.end()};
}

inline int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline constexpr int kIn = 0;
inline constexpr int kOut = 1;

// One kernel, whose parameters are the arrays kIn and kOut.
inline ir::Program make_program(DType in, DType out, int threads,
                                const std::function<void(ir::Builder&)>& body) {
  ir::Program program;
  program.plan.parameters = {{.item = kIn, .dtype = in}, {.item = kOut, .dtype = out, .offset = 8}};
  program.plan.launches = {{.kernel = "sample", .threads = threads}};
  program.parameters = {{"in", true}, {"out", false}};
  ir::Kernel& kernel = program.kernels.emplace_back();
  kernel.name = "sample";
  kernel.threads = threads;
  ir::Builder builder(kernel);
  body(builder);
  ir::verify(kernel, program.plan, "the test");
  return program;
}

inline ir::Access at(int array, ir::Expr offset, int alignment) {
  return {.array = array, .offset = offset.id, .alignment = alignment};
}

inline constexpr std::byte kUnwritten{0x55};

// Runs it on the CPU or the emulator, and gives kOut's first `outputs` elements.
template <typename Out>
std::vector<Out> run(const ir::Program& program, const Target& target, const Bytes& input,
                     std::size_t outputs, std::int64_t blocks = 1) {
  const std::unique_ptr<Device> device =
      target.is_gpu() ? std::make_unique<Emulator>(
                            EmulatorLimits{.warp = target.warp, .max_cluster = target.max_cluster})
                      : open_device(Api::cpu);
  const auto in = device->allocate(input.size());
  const auto out = device->allocate(outputs * sizeof(Out));
  in->write(0, input);
  out->fill(0, outputs * sizeof(Out), kUnwritten);
  const ir::Kernel& kernel = program.kernels[0];
  const Dispatch launch{
      .kernel = kernel.name,
      .blocks = blocks,
      .threads = kernel.threads,
      .cluster = kernel.cluster,
      .shared_bytes = kernel.dynamic_shared ? static_cast<int>(kernel.shared_bytes) : 0,
      .arguments = {Pointer{in.get()}, Pointer{out.get()}}};
  device->load(target.is_gpu() ? compile_for_emulator(program, target) : compile(program, target))
      ->run({&launch, 1});
  std::vector<Out> result(outputs);
  out->read(0, std::as_writable_bytes(std::span(result)));
  return result;
}

// The CPU targets that this machine can run.
inline std::vector<std::string> runnable_cpus() {
  const std::string host = find_target("cpu").arch;
  if (host == "neon") return {"cpu:neon"};
  std::vector<std::string> all = {"cpu:sse2"};
  if (host != "sse2") all.emplace_back("cpu:avx2");
  if (host == "avx512") all.emplace_back("cpu:avx512");
  return all;
}

class OnTarget : public testing::TestWithParam<std::string> {
 public:
  static std::string label(const testing::TestParamInfo<std::string>& info) {
    return info.param.substr(info.param.find(':') + 1);
  }

 protected:
  const Target target = find_target(GetParam());
};

}  // namespace warpfold::rig
