#include <bit>
#include <cmath>
#include <cstdlib>
#include <future>
#include <limits>

#include "base/files.hpp"
#include "emulator/rig.hpp"

namespace warpfold {

INSTANTIATE_TEST_SUITE_P(Emulator, EveryGpu, testing::Values(kSm90, kGfx942, kGfx1100),
                         testing::PrintToStringParamName());

namespace {

using testing::ElementsAre;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kTiny = 0x1p-130F;  // Subnormal.

// Thread t gives the sum of its block's words, by a tree in the given array.
Kernel tree_sum(std::string_view array) {
  return {.body = replaced(R"(
      %x = load i32, global %src
      %mine = getelementptr i32, shared @ARRAY, i32 %t
      store i32 %x, shared %mine
      br label %step
    step:
      %span = phi i32 [64, %entry], [%half, %next]
      BARRIER
      %active = icmp ult i32 %t, %span
      br i1 %active, label %add, label %next
    add:
      %theirs = getelementptr i32, shared %mine, i32 %span
      %p = load i32, shared %mine
      %q = load i32, shared %theirs
      %sum = add i32 %p, %q
      store i32 %sum, shared %mine
      br label %next
    next:
      %half = lshr i32 %span, 1
      %done = icmp eq i32 %half, 0
      br i1 %done, label %end, label %step
    end:
      BARRIER
      %total = load i32, shared @ARRAY
      store i32 %total, global %dst)",
                           "ARRAY", array),
          .threads = 128,
          .blocks = 3,
          .shared_bytes = 512};
}

std::vector<int> block_sums() {
  return tabulate(384, [](int i) { return i / 128 * 128 * 128 + 127 * 64; });
}

TEST_P(EveryGpu, SumsThroughStaticAndDynamicSharedMemory) {
  EXPECT_EQ(Rig(GetParam()).run(tree_sum("tile")), block_sums());
  EXPECT_EQ(Rig(GetParam()).run(tree_sum("dynamic")), block_sums());
}

TEST(Emulator, RunsOnSeveralThreadsAtOnce) {
  std::vector<std::future<std::vector<int>>> results;
  for (const Gpu& gpu : {kSm90, kGfx942, kGfx1100, kSm90}) {
    results.push_back(std::async(std::launch::async, [gpu] {
      Rig rig(gpu);
      EXPECT_THROW(rig.run({"call void @llvm.trap()"}), EmulatorFault);
      rig.run(tree_sum("tile"));
      return rig.run(tree_sum("dynamic"));
    }));
  }
  for (auto& result : results) EXPECT_EQ(result.get(), block_sums());
}

TEST(Emulator, RunsAModuleOnAnotherThreadThanLoadedIt) {
  Rig rig;
  const Kernel kernel = tree_sum("tile");
  const auto module =
      std::async(std::launch::async, [&] { return rig.load(module_text(kSm90, kernel)); }).get();
  module->run(std::vector{rig.dispatch(kernel)});
  EXPECT_EQ(rig.get(384), block_sums());
}

TEST(Emulator, PassesEachTypeOfArgumentAndOrdersLaunches) {
  Rig rig;
  const auto module = rig.load(R"(target triple = "nvptx64-nvidia-cuda"
    define ptx_kernel void @exp2f(ptr %to, i32 %a, i64 %b, float %c, double %d) {
      %aa = sitofp i32 %a to double
      %bb = sitofp i64 %b to double
      %power = call float @llvm.exp2.f32(float %c)
      %cc = fpext float %power to double
      %ab = fadd double %aa, %bb
      %cd = fadd double %cc, %d
      %sum = fadd double %ab, %cd
      store double %sum, ptr %to
      ret void
    }
    define ptx_kernel void @negate(ptr %at) {
      %x = load double, ptr %at
      %y = fneg double %x
      store double %y, ptr %at
      ret void
    })");
  const Pointer second{rig.out.get(), 8};
  module->run(std::vector<Dispatch>{
      {.kernel = "exp2f", .arguments = {second, -3, std::int64_t{1} << 40, -1.0F, 0.25}},
      {.kernel = "negate", .arguments = {second}}});
  EXPECT_THAT(rig.get<double>(2), ElementsAre(0, 2.25 - 0x1p40));
}

TEST(Emulator, GivesTheSpecialRegisters) {
  const std::vector<std::pair<std::string, std::function<int(int)>>> registers = {
      {"ntid.x", [](int) { return 40; }},
      {"nctaid.x", [](int) { return 6; }},
      {"laneid", [](int i) { return i % 40 % 32; }},
      {"clusterid.x", [](int i) { return i / 80; }},
      {"cluster.ctarank", [](int i) { return i / 40 % 2; }},
      {"cluster.nctarank", [](int) { return 2; }}};
  for (const auto& [name, value] : registers) {
    const std::string body =
        "%r = call i32 @llvm.nvvm.read.ptx.sreg." + name + "()\n store i32 %r, global %dst";
    EXPECT_EQ(Rig().run({body, 40, 6, 2}), tabulate(240, value)) << name;
  }
}

TEST_P(EveryGpu, MovesVectorsOfEveryType) {
  for (const char* type : {"<8 x half>", "<8 x bfloat>", "<4 x float>", "<2 x double>", "<16 x i8>",
                           "<4 x i32>", "<2 x i64>"}) {
    Rig rig(GetParam());
    rig.run({.body = replaced(R"(
        %from = getelementptr TYPE, global %in, i32 %t
        %to = getelementptr TYPE, global %out, i32 %t
        %x = load TYPE, global %from, align 16, !invariant.load !0, !nontemporal !1
        store TYPE %x, global %to, align 16, !nontemporal !1)",
                              "TYPE", type),
             .globals = "!0 = !{}\n!1 = !{i32 1}"});
    EXPECT_EQ(rig.get(257), tabulate(257, [](int i) { return i % 256; })) << type;
  }
}

// Applies `code`, from %x to %y, to one value of each type.
template <typename Out, typename In>
std::vector<Out> apply(const Gpu& gpu, std::string_view from, std::string_view to,
                       std::string_view code, const std::vector<In>& values) {
  Rig rig(gpu);
  rig.set(values);
  rig.run(
      {fmt::format("%x = load {}, global %in\n {}\n store {} %y, global %out", from, code, to), 1});
  return rig.get<Out>(values.size());
}

TEST(Emulator, RoundsToHalvesToNearestEven) {
  using Half = std::uint16_t;
  EXPECT_THAT(
      apply<Half>(kSm90, "<4 x float>", "<4 x half>", "%y = fptrunc <4 x float> %x to <4 x half>",
                  std::vector{1 + 0x1p-11F, 1 + 0x3p-11F, 65520.0F, -0x1p-24F}),
      ElementsAre(0x3c00, 0x3c02, 0x7c00, 0x8001));
  EXPECT_THAT(apply<Half>(kSm90, "<4 x float>", "<4 x bfloat>",
                          "%y = fptrunc <4 x float> %x to <4 x bfloat>",
                          std::vector{1 + 0x1p-8F, 1 + 0x3p-8F, -kInf, kTiny}),
              ElementsAre(0x3f80, 0x3f82, 0xff80, 0x0008));
  // Rounding through a float would see a tie.
  EXPECT_THAT(apply<Half>(kSm90, "double", "half", "%y = fptrunc double %x to half",
                          std::vector{1 + 0x1p-11 + 0x1p-40}),
              ElementsAre(0x3c01));
  EXPECT_THAT(apply<Half>(kSm90, "double", "bfloat", "%y = fptrunc double %x to bfloat",
                          std::vector{1 + 0x1p-8 + 0x1p-40}),
              ElementsAre(0x3f81));
}

TEST(Emulator, CalculatesWithHalves) {
  for (const auto& [type, bits] : {std::pair{"half", std::vector<std::uint16_t>{0x3e00, 0xc000}},
                                   {"bfloat", {0x3fc0, 0xc000}}}) {
    const std::string code = replaced(R"(
        %square = fmul <2 x H> %x, %x
        %least = call <2 x H> @llvm.minimum(<2 x H> %square, <2 x H> %x)
        %sum = call <2 x H> @llvm.fma(<2 x H> %x, <2 x H> %x, <2 x H> %least)
        %y = fpext <2 x H> %sum to <2 x float>)",
                                      "H", type);
    EXPECT_THAT(apply<float>(kSm90, fmt::format("<2 x {}>", type), "<2 x float>", code, bits),
                ElementsAre(3.75, 2));
  }
}

// Compares bits, so that the sign of a zero counts. Any NaN stands for any other.
void expect_function(const Gpu& gpu, const std::string& call, const std::vector<float>& inputs,
                     const std::vector<float>& expected) {
  Rig rig(gpu);
  rig.set(inputs);
  rig.run({"%x = load float, global %src\n %y = call float @llvm." + call +
               "\n store float %y, global %dst",
           static_cast<int>(inputs.size())});
  const std::vector<float> got = rig.get<float>(inputs.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same = std::bit_cast<int>(got[i]) == std::bit_cast<int>(expected.at(i));
    EXPECT_TRUE(same || (std::isnan(got[i]) && std::isnan(expected[i])))
        << call << " of " << inputs[i] << " is " << got[i] << ", not " << expected[i];
  }
}

TEST(Emulator, GenericIntrinsicsKeepTheirMeaning) {
  const auto expect = [](const std::string& call, const std::vector<float>& inputs,
                         const std::vector<float>& expected) {
    expect_function(kGfx942, call, inputs, expected);
  };
  expect("fma(float %x, float %x, float -1.0)", {1 + 0x1p-12F}, {0x1p-11F + 0x1p-24F});
  expect("fmuladd(float %x, float %x, float -1.0)", {1 + 0x1p-12F}, {0x1p-11F + 0x1p-24F});
  expect("maximum(float %x, float 0.0)", {kNan, -0.0F, 2}, {kNan, 0, 2});
  expect("minimum(float %x, float 0.0)", {kNan, -0.0F, 2}, {kNan, -0.0F, 0});
  expect("maxnum(float %x, float 1.0)", {kNan, 2}, {1, 2});
  expect("fabs(float %x)", {-0.0F, -kInf}, {0, kInf});
  expect("sqrt(float %x)", {kTiny, -1}, {0x1p-65F, kNan});
  expect("exp2(float %x)", {-130, 3}, {kTiny, 8});
  expect("ldexp(float %x, i32 -130)", {1}, {kTiny});
  EXPECT_THAT(apply<int>(kGfx942, "i32", "i32", R"(
      %signed = call i32 @llvm.smin(i32 %x, i32 5)
      %unsigned = call i32 @llvm.umin(i32 %x, i32 5)
      %y = call i32 @llvm.fshl(i32 %unsigned, i32 %signed, i32 4))",
                         std::vector{-1}),
              ElementsAre(0x5f));
}

TEST(Emulator, ApproximateInstructionsFlushAsTheHardwareDoes) {
  const auto flushing = [](const char* nvptx, const char* amdgpu, const std::vector<float>& inputs,
                           const std::vector<float>& expected) {
    expect_function(kSm90, fmt::format("nvvm.{}(float %x)", nvptx), inputs, expected);
    expect_function(kGfx942, fmt::format("amdgcn.{}.f32(float %x)", amdgpu), inputs, expected);
  };
  flushing("ex2.approx.ftz.f32", "exp2", {3, -130, -kInf, 128, kNan}, {8, 0, 0, kInf, kNan});
  flushing("lg2.approx.ftz.f", "log", {8, kTiny, -kTiny, -1, kInf}, {3, -kInf, -kInf, kNan, kInf});
  flushing("rcp.approx.ftz.f", "rcp", {4, 0x1p-127F, -0x1p127F, -0.0F}, {0.25, kInf, -0.0F, -kInf});
  flushing("rsqrt.approx.ftz.f", "rsq", {4, kTiny, -0.0F, -1, kInf}, {0.5, kInf, -kInf, kNan, 0});
  flushing("sqrt.approx.ftz.f", "sqrt", {4, -kTiny, -1}, {2, -0.0F, kNan});

  expect_function(kSm90, "nvvm.ex2.approx.f32(float %x)", {-130}, {kTiny});
  expect_function(kSm90, "nvvm.lg2.approx.f(float %x)", {kTiny}, {-130});
  expect_function(kSm90, "nvvm.rsqrt.approx.f(float %x)", {kTiny}, {0x1p65F});
  expect_function(kSm90, "nvvm.sqrt.approx.f(float %x)", {kTiny}, {0x1p-65F});
}

TEST(Emulator, FastDivisionLosesTheLargestDivisors) {
  expect_function(kSm90, "nvvm.div.approx.f(float 8.0, float %x)",
                  {2, 0x1p126F, -0x1p127F, 0, kNan}, {4, 0x1p-123F, -0.0F, kInf, kNan});
  expect_function(kSm90, "nvvm.div.approx.f(float 0x7FF0000000000000, float %x)", {0x1p127F},
                  {kNan});
  expect_function(kSm90, "nvvm.div.approx.ftz.f(float %x, float 1.0)", {kTiny, 2}, {0, 2});
  expect_function(kSm90, "nvvm.div.full(float 1.0, float %x)", {0x1p127F}, {0x1p-127F});
  expect_function(kSm90, "nvvm.div.full.ftz(float 1.0, float %x)", {0x1p127F, 2}, {0, 0.5});
}

TEST_P(EveryGpu, CountsBytesAndSectors) {
  const auto read = [&](int stride, int offset) {
    Rig rig(GetParam());
    rig.run({fmt::format(R"(
        %scaled = mul i32 %t, {}
        %index = add i32 %scaled, {}
        %from = getelementptr i32, global %in, i32 %index
        %x = load i32, global %from
        store i32 %x, global %dst)",
                         stride, offset)});
    const Traffic in = rig.emulator.traffic(*rig.in);
    const Traffic out = rig.emulator.traffic(*rig.out);
    EXPECT_EQ(in.bytes_read, 256);
    EXPECT_EQ(out.bytes_written, 256);
    EXPECT_EQ(out.sectors_written, 8);
    EXPECT_EQ(in.bytes_written + in.sectors_written + out.bytes_read + out.sectors_read, 0);
    return in.sectors_read;
  };
  const int warps = 64 / GetParam().warp;
  EXPECT_EQ(read(1, 0), 8);
  EXPECT_EQ(read(1, 1), 8 + warps);
  EXPECT_EQ(read(8, 0), 64);
  EXPECT_EQ(read(0, 0), warps);
}

TEST_P(EveryGpu, CountsEachPassOfALoopAndEachLaunch) {
  const Kernel kernel{R"(
      br label %loop
    loop:
      %n = phi i32 [0, %entry], [%next, %loop]
      %x = load i32, global %src
      %next = add i32 %n, 1
      %more = icmp ult i32 %next, 300
      br i1 %more, label %loop, label %end
    end:)"};
  Rig rig(GetParam());
  rig.run(kernel);
  rig.run(kernel);
  EXPECT_EQ(rig.emulator.traffic(*rig.in).bytes_read, 600 * 256);
  EXPECT_EQ(rig.emulator.traffic(*rig.in).sectors_read, 600 * 8);
  rig.emulator.reset_traffic();
  EXPECT_EQ(rig.emulator.traffic(*rig.in).bytes_read, 0);
}

TEST_P(EveryGpu, RunsChosenBlocksOverAHugeBuffer) {
  constexpr std::int64_t kBlocks = 1 << 26;
  Rig rig(GetParam());
  rig.out = rig.emulator.allocate(kBlocks * 256);
  rig.out->fill(0, kBlocks * 256, std::byte{0});
  rig.emulator.choose_blocks({5, -1, kBlocks});
  rig.run({R"(
      %wide = zext i32 %i to i64
      %to = getelementptr i32, global %out, i64 %wide
      store i32 %b, global %to)",
           64, kBlocks});
  for (const auto [block, expected] :
       {std::pair<std::int64_t, int>{4, 0}, {5, 5}, {kBlocks - 1, kBlocks - 1}}) {
    int last = -1;
    rig.out->read(block * 256 + 252, std::as_writable_bytes(std::span(&last, 1)));
    EXPECT_EQ(last, expected);
  }
  EXPECT_EQ(rig.emulator.traffic(*rig.out).bytes_written, 2 * 256);
  // The same kernel with a 32-bit offset.
  EXPECT_TRUE(faults([&] { rig.run({"store i32 %b, global %dst", 64, kBlocks}); },
                     FaultKind::out_of_bounds, "offset -256"));
}

TEST(Emulator, AChosenBlockBringsItsCluster) {
  Rig rig;
  rig.emulator.choose_blocks({3});
  EXPECT_THAT(rig.run({"store i32 %b, global %dst", 1, 6, 2}), ElementsAre(0, 0, 2, 3, 0, 0));
}

TEST(Emulator, GivesNoTimes) {
  Rig rig;
  EXPECT_THROW(rig.emulator.time_copies({}, 1), DeviceError);
  EXPECT_THROW(rig.load(module_text(kSm90, {}))->time({}, 1), DeviceError);
}

// Generic pointers, local arrays, a constant table, a call that is not inlined, and builtins.
constexpr std::string_view kCudaSource = R"(
#define __device__ __attribute__((device))
struct alignas(16) Quad { int at[4]; };

template <typename T>
__device__ __attribute__((noinline)) void warp_sum(T& x) {
  for (int step = 16; step > 0; step /= 2) x += __nvvm_shfl_sync_bfly_i32(~0u, x, step, 31);
}

extern "C" __attribute__((global, launch_bounds(64))) void k(const Quad* __restrict__ in, int* out) {
  __attribute__((shared)) int partial[2];
  extern __attribute__((shared)) int spare[];
  const int weights[4] = {1, 10, 100, 1000};
  const int t = __nvvm_read_ptx_sreg_tid_x();
  const Quad quad = in[t];
  int sum = quad.at[t % 4];
  warp_sum(sum);
  if (t % 32 == 0) partial[t / 32] = sum;
  spare[t] = __nvvm_ldg_i(&in->at[t % 4]) * weights[t % 4];
  __syncthreads();
  const int* from = t < 2 ? partial + t : spare + (63 - t);
  out[t] = *from + int(__nvvm_sqrt_rn_d(double(__nvvm_ex2_approx_ftz_f(t % 2 * 2.f))));
})";

TEST(Emulator, RunsWhatClangMakesOfCudaC) {
  if (std::system("command -v clang-22 >/dev/null") != 0) GTEST_SKIP() << "clang-22 is absent";
  std::vector<int> expected =
      tabulate(64, [](int t) { return std::array{3000, 200, 10, 0}[t % 4] + 1 + t % 2; });
  expected[0] = 4 * 496 + 48 + 1;
  expected[1] = 4 * 1520 + 48 + 2;
  const MemoryFile source(kCudaSource);
  for (const char* level : {"-O0", "-O1", "-O3 -g"}) {
    const MemoryFile bitcode;
    const std::string command = fmt::format(
        "clang-22 -x cuda --cuda-device-only --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80 "
        "-nocudainc -nocudalib -w -emit-llvm -c {} {} -o - > {}",
        level, source.path(), bitcode.path());
    ASSERT_EQ(std::system(command.c_str()), 0);
    Rig rig;
    rig.run(bitcode.read(), rig.dispatch({.shared_bytes = 256}));
    EXPECT_EQ(rig.get(64), expected) << level;
  }
}

}  // namespace
}  // namespace warpfold
