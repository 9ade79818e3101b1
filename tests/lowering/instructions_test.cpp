// Counts and orders of instructions in the GPUs' code.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <regex>

#include "backends/backend.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {
namespace {

std::string code_of(std::string_view text, DType dtype, const char* target, const char* config,
                    Form form = Form::assembly) {
  const Operator op = make_operator(text);
  const OperatorSpace space(op, make_problem(op, {4096, 4096}, {.dtype = dtype}),
                            find_target(target));
  return emit(lower(space, space.complete(config)), space.target(), form);
}

std::ptrdiff_t count(const std::string& code, const char* pattern) {
  const std::regex expression(pattern);
  return std::distance(std::sregex_iterator(code.begin(), code.end(), expression), {});
}

constexpr const char* k64Each =
    "group=64,vector=4,rows_per_thread=1,keep=registers,passes=separate,waves=0";

TEST(Instructions, Bf16SoftmaxTakesAtMostSevenFloatOnesAnElement) {
  EXPECT_LE(count(code_of("softmax", DType::bf16, "nvptx:sm_90", k64Each),
                  R"(\t(add|sub|mul|fma|max|ex2|rcp|div|cvt)\S*\.f32)"),
            7 * 64);
  for (const char* target : {"rocm:gfx942", "rocm:gfx950", "rocm:gfx1100", "rocm:gfx1201"}) {
    EXPECT_LE(count(code_of("softmax", DType::bf16, target, k64Each), R"(\sv_\w*_f32)"), 7 * 64)
        << target;
  }
}

// The accurate exp has two FMAs or more for each ex2.
TEST(Instructions, ExpIsApproximatedOnlyWhereThatCannotShow) {
  const auto is_accurate = [](std::string_view op, DType dtype) {
    return count(code_of(op, dtype, "nvptx:sm_90", k64Each, Form::ir), "= fma") >= 2 * 64;
  };
  const auto with_output = [](const char* formula) {
    return fmt::format(
        "name = 'f'\naxis = 'n'\ninputs = 'x[m, n]'\noutputs = 'y[m, n]'\ncompute = ['e[m, n] = "
        "exp(x[m, n] - max(n: x[m, n]))', 'y[m, n] = {}']",
        formula);
  };
  EXPECT_FALSE(is_accurate("softmax", DType::f16));
  EXPECT_FALSE(is_accurate("log_softmax", DType::f32));
  EXPECT_TRUE(is_accurate("softmax", DType::f32));
  EXPECT_FALSE(is_accurate(with_output("select(n < 5, e[m, n], 0)"), DType::bf16));
  EXPECT_TRUE(is_accurate(with_output("e[m, n] * 1e30"), DType::bf16));
  EXPECT_TRUE(is_accurate(with_output("e[m, n] - 0.5"), DType::bf16));
}

TEST(Instructions, PreloadedWeightsAreLoadedOnceAndBeforeTheLastBarrier) {
  for (const bool preloads : {false, true}) {
    const std::string config = fmt::format("{},preload={}", k64Each, preloads ? "weights" : "none");
    const std::string ptx = code_of("layer_norm", DType::f32, "nvptx:sm_90", config.c_str());
    EXPECT_EQ(count(ptx, R"(ld\.global)"), 3 * 16);
    EXPECT_EQ(ptx.rfind("ld.global") < ptx.rfind("bar.sync"), preloads);
  }
}

std::string row_sum_of(std::string_view term) {
  return fmt::format(
      "name = 'f'\naxis = 'n'\ninputs = 'x[m, n]'\noutputs = 'y[m]: f32'\ncompute = 'y[m] = sum(n: "
      "cast({}, f32))'",
      term);
}

TEST(Instructions, SixteenBytesAreOneLoad) {
  constexpr const char* kConfig = "group=256,vector=16,unroll=1,rows_per_thread=1,waves=0";
  for (const DType type : {DType::i8, DType::u8, DType::f8e4m3, DType::f8e5m2}) {
    const std::string op = row_sum_of("x[m, n]");
    EXPECT_EQ(count(code_of(op, type, "nvptx:sm_90", kConfig), R"(ld\.global)"), 1) << name(type);
    EXPECT_EQ(count(code_of(op, type, "rocm:gfx942", kConfig), "global_load"), 1) << name(type);
  }
}

TEST(Instructions, TheCpuWidensBytesAsVectors) {
  for (const DType type : {DType::i8, DType::u8, DType::f8e4m3, DType::f8e5m2}) {
    const std::string code = code_of(row_sum_of("x[m, n]"), type, "cpu:avx2", "vector=16");
    EXPECT_GT(count(code, "vpmov[sz]xb"), 0) << name(type);
    EXPECT_EQ(count(code, "mov[sz]b|vpinsr|vpextr"), 0) << name(type);
  }
}

TEST(Instructions, DivisionIsFixedUpOnlyWhereASignMayBeNegative) {
  const auto ir = [](std::string_view term, DType type) {
    return code_of(row_sum_of(term), type, "cpu:avx2", "vector=8", Form::ir);
  };
  EXPECT_EQ(count(ir("x[m, n] // 16 + x[m, n] % 16", DType::i8), "divide|remainder|select"), 0);
  EXPECT_EQ(count(ir("x[m, n] // 3 + n % 5", DType::u8), "signed_divide|select|i64x8 = rem"), 0);
  EXPECT_GT(count(ir("x[m, n] // 3", DType::i8), "signed_divide"), 0);
}

}  // namespace
}  // namespace warpfold::testing
