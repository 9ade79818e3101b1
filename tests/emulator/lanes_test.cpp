#include "emulator/rig.hpp"

namespace warpfold {
namespace {

// Each of 128 threads gives what `call` makes of its own number.
Kernel exchange(const std::string& call, const std::string& before = "") {
  return {before + "\n %y = call i32 @llvm." + call + "\n store i32 %y, global %dst", 128};
}

void expect_sources(const Gpu& gpu, const std::string& call,
                    const std::function<int(int)>& source) {
  EXPECT_EQ(Rig(gpu).run(exchange(call)), tabulate(128, source)) << gpu.name << ": " << call;
}

// The expected values are the CUDA programming guide's, for __shfl_sync and its kin.
TEST(Lanes, NvptxShufflesWithinEachWidth) {
  for (const int width : {2, 8, 32}) {
    for (const int n : {1, 5, 16}) {
      const auto call = [&](const char* mode, int clamp) {
        return fmt::format("nvvm.shfl.sync.{}.i32(i32 -1, i32 %t, i32 {}, i32 {})", mode, n,
                           (32 - width) << 8 | clamp);
      };
      expect_sources(kSm90, call("idx", 31), [&](int t) { return t - t % width + n % width; });
      expect_sources(kSm90, call("up", 0), [&](int t) { return t % width >= n ? t - n : t; });
      expect_sources(kSm90, call("down", 31),
                     [&](int t) { return t % width + n < width ? t + n : t; });
      // A group may read an earlier group, but not a later one.
      expect_sources(kSm90, call("bfly", 31),
                     [&](int t) { return (t ^ n) / width > t / width ? t : t ^ n; });
    }
  }
}

TEST(Lanes, NvptxShufflesFloatsUnchanged) {
  for (const auto& [mode, clamp, lane] :
       {std::tuple{"idx", 31, 2}, {"up", 0, 3}, {"down", 31, 7}, {"bfly", 31, 7}}) {
    const Kernel kernel{fmt::format(R"(
        %bits = or i32 %t, u0x7f800100
        %nan = bitcast i32 %bits to float
        %y = call float @llvm.nvvm.shfl.sync.{}.f32(i32 -1, float %nan, i32 2, i32 {})
        store float %y, global %dst)",
                                    mode, clamp)};
    EXPECT_EQ(Rig().run(kernel)[5], 0x7f800100 | lane) << mode;
  }
}

// Each group of 8 lanes runs the loop a different number of times.
TEST(Lanes, GroupsOfAWarpShuffleApartUnderTheirOwnMasks) {
  const Kernel kernel{R"(
      %start = and i32 %t, 24
      %mask = shl i32 255, %start
      br label %loop
    loop:
      %n = phi i32 [0, %entry], [%next, %loop]
      %sum = phi i32 [0, %entry], [%more, %loop]
      %y = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 %mask, i32 %t, i32 1, i32 31)
      %more = add i32 %sum, %y
      %next = add i32 %n, 8
      %again = icmp ule i32 %next, %start
      br i1 %again, label %loop, label %end
    end:
      store i32 %more, global %dst)"};
  EXPECT_EQ(Rig().run(kernel), tabulate(64, [](int t) { return (t % 32 / 8 + 1) * (t ^ 1); }));
  expect_twin_faults(kSm90, kernel, "i32 %mask,", "i32 -1,", FaultKind::inactive_lane,
                     "lane 0 is in the member mask 0xffffffff, but has exited");
  expect_twin_faults(kSm90, kernel, "i32 %mask,", "i32 255,", FaultKind::inactive_lane,
                     "lane 8 is not in its own member mask");
  expect_twin_faults(kSm90, kernel, "i32 1, i32 31", "i32 8, i32 31", FaultKind::inactive_lane,
                     "lane 0 reads lane 8, which takes no part");
}

TEST(Lanes, APartialWarpHasNoLanesPastItsEnd) {
  Kernel kernel = exchange("nvvm.shfl.sync.bfly.i32(i32 -1, i32 %t, i32 4, i32 31)");
  kernel.threads = 40;
  expect_twin_faults(kSm90, kernel, "i32 4,", "i32 8,", FaultKind::inactive_lane,
                     "lane 0 reads lane 8, which does not exist");
}

constexpr const char* kLane = R"(
    %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
    %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low))";

Kernel reversal(int last_lane) {
  return exchange("amdgcn.ds.bpermute(i32 %address, i32 %t)",
                  fmt::format("{}\n %from = xor i32 %lane, {}\n %address = shl i32 %from, 2", kLane,
                              last_lane));
}

TEST(Lanes, AmdgpuPermutesByByteAddress) {
  EXPECT_EQ(Rig(kGfx942).run(reversal(63)), tabulate(128, [](int t) { return t ^ 63; }));
  EXPECT_EQ(Rig(kGfx1100).run(reversal(31)), tabulate(128, [](int t) { return t ^ 31; }));
  expect_twin_faults(kGfx1100, reversal(31), "%lane, 31", "%lane, 63", FaultKind::inactive_lane,
                     "does not exist");
  expect_twin_faults(kGfx1100Wide, reversal(31), "%lane, 31", "%lane, 63", FaultKind::inactive_lane,
                     "each half");
}

std::string dpp(int control, int rows = 15, int banks = 15, bool zero = false) {
  return fmt::format("amdgcn.update.dpp.i32(i32 -7, i32 %t, i32 {}, i32 {}, i32 {}, i1 {})",
                     control, rows, banks, zero);
}

std::string swizzle(int pattern) {
  return fmt::format("amdgcn.ds.swizzle(i32 %t, i32 {})", pattern);
}

constexpr const char* kSwapRows =
    "amdgcn.permlanex16.i32(i32 poison, i32 %t, i32 u0x76543210, i32 u0xfedcba98, i1 0, i1 0)";

TEST(Lanes, AmdgpuMovesByFixedPatterns) {
  for (const Gpu& gpu : {kGfx942, kGfx1100}) {
    expect_sources(gpu, dpp(0xb1), [](int t) { return t ^ 1; });
    expect_sources(gpu, dpp(0x4e), [](int t) { return t ^ 2; });
    expect_sources(gpu, dpp(0x140), [](int t) { return t / 16 * 16 + 15 - t % 16; });
    expect_sources(gpu, dpp(0x141), [](int t) { return t / 8 * 8 + 7 - t % 8; });
    expect_sources(gpu, dpp(0x123), [](int t) { return t / 16 * 16 + (t + 13) % 16; });
    expect_sources(gpu, dpp(0x112), [](int t) { return t % 16 >= 2 ? t - 2 : -7; });
    expect_sources(gpu, dpp(0x102, 15, 15, true), [](int t) { return t % 16 < 14 ? t + 2 : 0; });
    expect_sources(gpu, dpp(0xb1, 5, 2), [](int t) { return t % 32 / 4 == 1 ? t ^ 1 : -7; });
    expect_sources(gpu, swizzle(0x401f), [](int t) { return t ^ 16; });
    expect_sources(gpu, swizzle(0x0078), [](int t) { return t / 8 * 8 + 3; });
    expect_sources(gpu, swizzle(0x801b), [](int t) { return t ^ 3; });
    expect_sources(gpu, "amdgcn.readlane.i32(i32 %t, i32 19)",
                   [&](int t) { return t - t % gpu.warp + 19; });
    expect_sources(gpu, "amdgcn.readfirstlane.i32(i32 %t)",
                   [&](int t) { return t - t % gpu.warp; });
  }
  expect_sources(kGfx1100, dpp(0x164), [](int t) { return t ^ 4; });
  expect_sources(kGfx1100, dpp(0x155), [](int t) { return t / 16 * 16 + 5; });
  expect_sources(kGfx1100, kSwapRows, [](int t) { return t ^ 16; });
  expect_sources(kGfx1100, "amdgcn.permlane64.i32(i32 %t)", [](int t) { return t; });
  expect_sources(kGfx1100Wide, "amdgcn.permlane64.i32(i32 %t)", [](int t) { return t ^ 32; });
}

TEST(Lanes, AmdgpuMovesWideValues) {
  Rig rig(kGfx942);
  rig.run({R"(
      %from = getelementptr double, global %in, i32 %t
      %to = getelementptr double, global %out, i32 %t
      %x = load double, global %from
      %y = call double @llvm.amdgcn.update.dpp.f64(double poison, double %x, i32 177, i32 15, i32 15, i1 1)
      store double %y, global %to)"});
  EXPECT_EQ(rig.get(128), tabulate(128, [](int word) { return word ^ 2; }));
}

TEST(Lanes, AmdgpuRefusesWhatTheProcessorLacks) {
  for (const std::string& call : {dpp(0x164), std::string(kSwapRows)}) {
    EXPECT_TRUE(faults([&] { Rig(kGfx942).run(exchange(call)); }, FaultKind::unknown_intrinsic,
                       "needs gfx10"));
  }
  EXPECT_TRUE(faults([] { Rig(kGfx942).run(exchange(dpp(0x130))); }, FaultKind::unknown_intrinsic,
                     "pattern 0x130"));
  expect_twin_faults(kGfx942, exchange("amdgcn.readlane.i32(i32 %t, i32 3)"), "i32 3", "i32 %t",
                     FaultKind::inactive_lane, "all lanes must name one source");
}

// The first pair of each quad takes a branch; all lanes meet again after it.
TEST(Lanes, AmdgpuLanesDivergeAndMeetAgain) {
  const Kernel kernel{R"(
      %pair = and i32 %t, 2
      %taken = icmp eq i32 %pair, 0
      br i1 %taken, label %some, label %all
    all:
      %x = phi i32 [%t, %entry], [%swapped, %some]
      %y = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 u0x0c1f)
      store i32 %y, global %dst
      ret void
    some:
      %swapped = call i32 @llvm.amdgcn.ds.swizzle(i32 %t, i32 u0x041f)
      br label %all
    never:)"};
  for (const Gpu& gpu : {kGfx942, kGfx1100}) {
    EXPECT_EQ(Rig(gpu).run(kernel), tabulate(64, [](int t) { return t & 2 ? t ^ 2 : t ^ 3; }));
    expect_twin_faults(gpu, kernel, "u0x041f", "u0x081f", FaultKind::inactive_lane,
                       "lane 0 reads lane 2, which takes no part");
  }
}

// Odd lanes skip the body in pass 0, and must not run ahead to join the even ones there in pass 1.
TEST(Lanes, AmdgpuLanesStayInOnePassOfALoop) {
  const Kernel kernel{R"(
      %odd = and i32 %t, 1
      br label %loop
    loop:
      %n = phi i32 [0, %entry], [%next, %latch]
      %mine = icmp eq i32 %n, %odd
      br i1 %mine, label %body, label %latch
    body:
      %y = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %t)
      store i32 %y, global %dst
      br label %latch
    latch:
      %next = add i32 %n, 1
      %again = icmp ult i32 %next, 2
      br i1 %again, label %loop, label %end
    end:)"};
  EXPECT_EQ(Rig(kGfx942).run(kernel), tabulate(64, [](int t) { return t % 2; }));
}

}  // namespace
}  // namespace warpfold
