// The machine code of lowered operators.
#include <elf.h>

#include <cstring>
#include <future>
#include <nlohmann/json.hpp>

#include "backends/rig.hpp"
#include "backends/rocm/rocm.hpp"
#include "base/error.hpp"
#include "devices/installed.hpp"
#include "lowering/lower.hpp"
#include "space/space.hpp"
#include "toolkits/ptxas.hpp"

namespace warpfold::rig {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Case {
  std::string op;
  Extents shape;
  DType dtype = DType::f32;
  std::string config;
  std::set<std::string> dynamic;
  std::int64_t axis = -1;

  ir::Program lowered(const Target& target) const {
    const Operator loaded = load_operator(op);
    const ProblemRequest request{.layouts = {{"x", contiguous(dtype, shape)}},
                                 .dtype = dtype,
                                 .axes = Extents{axis},
                                 .dynamic = dynamic};
    const ScheduleSpace space(loaded, warpfold::bind(loaded.signature, request), target);
    return lower(space, space.complete(config));
  }
};

std::vector<Case> variety() {
  return {{"softmax", {64, 1000}, DType::bf16},
          {"log_softmax", {10, 37}, DType::f64},
          {"layer_norm", {33, 768}, DType::f16, "", {"m", "n"}},
          {"argmax", {5, 1027}, DType::i64},
          {"rms_norm", {16, 4096}, DType::f32, "stream=both"},
          {"max", {2, 1 << 20}, DType::f32, "reduce=grid"}};
}

// Where the kernels' parameters lie, from the records of a cubin's .nv.info sections.
std::multimap<int, int> cubin_offsets(const std::string& cubin) {
  const auto read = [&]<typename T>(T value, std::size_t offset) {
    std::memcpy(&value, &cubin.at(offset), sizeof value);
    return value;
  };
  constexpr Elf64_Word kInfoSection = SHT_LOPROC;
  constexpr char kSized = 4;
  constexpr char kParameter = 0x17;
  std::multimap<int, int> offsets;
  const auto file = read(Elf64_Ehdr{}, 0);
  for (int i = 0; i < file.e_shnum; ++i) {
    const auto section = read(Elf64_Shdr{}, file.e_shoff + i * file.e_shentsize);
    if (section.sh_type != kInfoSection) continue;
    for (std::size_t at = section.sh_offset; at < section.sh_offset + section.sh_size; at += 4) {
      if (cubin[at] != kSized) continue;
      if (cubin[at + 1] == kParameter) {
        offsets.emplace(read(std::uint16_t{}, at + 8), read(std::uint16_t{}, at + 10));
      }
      at += read(std::uint16_t{}, at + 2);
    }
  }
  return offsets;
}

std::multimap<int, int> planned_offsets(const Plan& plan) {
  std::multimap<int, int> offsets;
  for (std::size_t launch = 0; launch < plan.launches.size(); ++launch) {
    for (std::size_t i = 0; i < plan.parameters.size(); ++i) {
      offsets.emplace(i, plan.parameters[i].offset);
    }
  }
  return offsets;
}

class Cubin : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(, Cubin,
                         testing::Values("nvptx:sm_75", "nvptx:sm_80", "nvptx:sm_90",
                                         "nvptx:sm_100"),
                         OnTarget::label);

TEST_P(Cubin, AssemblesWithItsArgumentsWhereThePlanPutsThem) {
  if (!installed::has_ptxas(target.arch)) GTEST_SKIP() << "no ptxas for " << target.arch;
  for (const Case& sample : variety()) {
    SCOPED_TRACE(sample.op);
    const ir::Program program = sample.lowered(target);
    const Binary binary = assemble_ptx(emit(program, target, Form::assembly), target.arch).value();
    ASSERT_EQ(binary.format, BinaryFormat::cubin);
    EXPECT_GT(binary.resources.registers, 0);
    EXPECT_EQ(cubin_offsets(binary.bytes), planned_offsets(program.plan));
  }
}

class CodeObject : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(, CodeObject,
                         testing::Values("rocm:gfx90a", "rocm:gfx942", "rocm:gfx950",
                                         "rocm:gfx1100", "rocm:gfx1201"),
                         OnTarget::label);

TEST_P(CodeObject, LinksWithItsArgumentsWhereThePlanPutsThem) {
  for (const Case& sample : variety()) {
    SCOPED_TRACE(sample.op);
    const ir::Program program = sample.lowered(target);
    const Binary binary = compile(program, target);
    EXPECT_EQ(binary.bytes.at(EI_ABIVERSION), 3) << "which stands for code object v5";
    EXPECT_GT(binary.resources.registers, 0);
    EXPECT_EQ(binary.resources.spill_bytes, 0);

    const auto metadata = nlohmann::json::from_msgpack(codegen::amdgpu_metadata(binary.bytes));
    std::multimap<int, int> offsets;
    std::size_t launch = 0;
    for (const auto& kernel : metadata.at("amdhsa.kernels")) {
      EXPECT_EQ(kernel.at(".wavefront_size"), target.warp);
      EXPECT_EQ(kernel.at(".max_flat_workgroup_size"), program.plan.launches.at(launch++).threads);
      int i = 0;
      for (const auto& argument : kernel.at(".args")) offsets.emplace(i++, argument.at(".offset"));
    }
    EXPECT_EQ(offsets, planned_offsets(program.plan));
  }
}

TEST(Code, AWarpSoftmaxUsesShufflesWideLoadsAndNothingElse) {
  const Target target = find_target("nvptx:sm_90");
  const auto program =
      Case{"softmax", {4096, 1024}, DType::f32, "reduce=warp,vector=4"}.lowered(target);
  const std::string ptx = emit(program, target, Form::assembly);
  EXPECT_THAT(ptx, HasSubstr("shfl.sync.bfly"));
  EXPECT_THAT(ptx, HasSubstr("ex2.approx.ftz"));
  // The read-only path is only for an input that no output may overwrite.
  EXPECT_THAT(ptx, HasSubstr("ld.global.v4.b32"));
  EXPECT_EQ(occurrences(ptx, "ld.global"), occurrences(ptx, "ld.global.v4.b32"));
  const auto sum = Case{"sum", {4096, 1024}, DType::f32, "reduce=warp,vector=4"}.lowered(target);
  EXPECT_THAT(emit(sum, target, Form::assembly), HasSubstr(".nc.v4.b32"));
  EXPECT_THAT(ptx, Not(ContainsRegex("\\.shared|\\.local|bar\\.|barrier")));
  if (!installed::has_ptxas(target.arch)) GTEST_SKIP() << "no ptxas to count the spills";
  const Resources resources = compile(program, target).resources;
  EXPECT_EQ(resources.spill_bytes, 0);
  EXPECT_EQ(resources.shared_bytes, 0);
}

TEST(Code, TheCpuGetsFullVectorsAndMakesNoCalls) {
  for (const auto& [spelling, multiply] : {std::pair{"cpu:sse2", "\tmulps\t"},
                                           {"cpu:avx2", "\tvmulps\t[^\n]*%ymm"},
                                           {"cpu:avx512", "\tvmulps\t[^\n]*%zmm"},
                                           {"cpu:neon", "\tfmul\tv[0-9]+\\.4s"}}) {
    SCOPED_TRACE(spelling);
    const Target target = find_target(spelling);
    const std::string code =
        emit(Case{"softmax", {4096, 1000}, DType::f16}.lowered(target), target, Form::assembly);
    EXPECT_THAT(code, ContainsRegex(multiply));
    EXPECT_THAT(code, Not(ContainsRegex("\t(callq?|blr?)\t")));
    // The linker refuses any reference to a library.
    for (const Case& sample : variety()) {
      EXPECT_NO_THROW(compile(sample.lowered(target), target)) << sample.op;
    }
  }
}

std::string avx512_code(const Case& sample) {
  const Target target = find_target("cpu:avx512");
  return emit(sample.lowered(target), target, Form::assembly);
}

TEST(Code, TheCpuPrefetchesIntoItsSecondLevel) {
  EXPECT_THAT(avx512_code({"sum", {64, 50000}, DType::f32, "prefetch=8"}), HasSubstr("prefetcht1"));
  EXPECT_THAT(avx512_code({"sum", {64, 50000}, DType::f32, "prefetch=0"}),
              Not(HasSubstr("prefetch")));
}

TEST(Code, TheOutputsOfShortRowsAreStreamed) {
  const auto column_sums = [](std::int64_t length) {
    return avx512_code({"sum", {length, 1 << 16}, DType::f32, "stream=stores", {}, 0});
  };
  EXPECT_THAT(column_sums(4), HasSubstr("vmovnt"));
  EXPECT_THAT(column_sums(400), Not(HasSubstr("vmovnt")));
}

TEST(Code, AMultiplyAndAnAddStayApart) {
  // Without the .rn, ptxas would fuse them.
  for (const auto& [spelling, multiply, add] :
       {std::tuple{"nvptx:sm_90", "mul.rn.f32", "add.rn.f32"},
        {"rocm:gfx942", "v_mul_f32", "v_add_f32"},
        {"rocm:gfx1030", "v_mul_f32", "v_add_f32"},
        {"cpu:avx512", "vmulss", "vaddss"},
        {"cpu:neon", "fmul", "fadd"}}) {
    const auto program = make_program(DType::f32, DType::f32, 1, [&](ir::Builder& b) {
      const ir::Expr zero = b.integer(DType::i32, 0);
      const ir::Expr x = b.load({DType::f32}, at(kIn, zero, 4));
      b.store(x * x + x, at(kOut, zero, 4));
    });
    EXPECT_THAT(emit(program, find_target(spelling), Form::assembly),
                testing::AllOf(HasSubstr(multiply), HasSubstr(add)));
  }
}

TEST(Code, HundredsOfModulesComeOutTheSameOnSeveralThreads) {
  std::vector<std::pair<ir::Program, Target>> jobs;
  for (const char* spelling : {"cpu", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"}) {
    const Target target = find_target(spelling);
    for (const char* op : {"softmax", "sum", "argmax"}) {
      jobs.emplace_back(Case{op, {10, 37}}.lowered(target), target);
    }
  }
  const auto build = [&](std::size_t job) {
    const auto& [program, target] = jobs[job % jobs.size()];
    return emit(program, target, target.backend == Backend::nvptx ? Form::assembly : Form::binary);
  };
  std::vector<std::string> expected;
  for (std::size_t job = 0; job < jobs.size(); ++job) expected.push_back(build(job));

  std::vector<std::future<int>> threads;
  for (std::size_t thread = 0; thread < 4; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      int different = 0;
      for (std::size_t job = 3 * thread; job < 3 * thread + 60; ++job) {
        different += build(job) != expected[job % jobs.size()];
      }
      return different;
    }));
  }
  for (std::future<int>& thread : threads) EXPECT_EQ(thread.get(), 0);
}

TEST(Code, WhatABackEndLacksIsRefusedWithTheWayOut) {
  const auto program = make_program(DType::f32, DType::f32, 1, [](ir::Builder&) {});
  const auto refused = [](const char* text) {
    return testing::ThrowsMessage<InputError>(HasSubstr(text));
  };
  EXPECT_THAT([&] { emit(program, find_target("cpu"), Form::source); },
              refused("ir, llvm, asm and binary"));
  EXPECT_THAT([&] { emit(program, find_target("opencl"), Form::assembly); },
              refused("ir and source"));
  EXPECT_THAT([&] { compile_for_emulator(program, find_target("cpu")); },
              refused("nvptx and rocm"));
  EXPECT_THAT([&] { compile(program, nearest_target(Backend::rocm, "gfx1999", "")); },
              refused("does not know gfx1999"));
}

}  // namespace
}  // namespace warpfold::rig
