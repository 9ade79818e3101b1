#include "emulator/rig.hpp"

namespace warpfold {
namespace {

using enum FaultKind;

TEST_P(EveryGpu, CatchesAMissingTailGuard) {
  const Kernel kernel{R"(
      %inside = icmp slt i32 %i, 1024
      br i1 %inside, label %copy, label %end
    copy:
      %x = load i32, global %src
      store i32 %x, global %dst
      br label %end
    end:)",
                      96, 11};
  expect_twin_faults(
      GetParam(), kernel, "slt", "sle", out_of_bounds,
      "kernel k, block 10, thread 64: load %x (instruction 1 of %copy): the read of 4 "
      "bytes at offset 4096 of the buffer of argument 0 is outside its 4096 bytes");
}

TEST_P(EveryGpu, CatchesAccessesOutsideEachKindOfArray) {
  const auto at = [](std::string_view array, int index) {
    return Kernel{fmt::format("%p = getelementptr i32, {}, i32 {}\n store i32 1, {} %p", array,
                              index, array.substr(0, array.find(' '))),
                  1, 1, 1, 40};
  };
  const Gpu& gpu = GetParam();
  expect_twin_faults(gpu, at("global %out", 0), "i32 0", "i32 -1", out_of_bounds, "offset -4");
  expect_twin_faults(gpu, at("global %out", 0), "global %out", "ptr addrspace(1) null",
                     out_of_bounds, "in no array");
  expect_twin_faults(gpu, at("shared @tile", 127), "127", "128", out_of_bounds,
                     "shared array @tile");
  expect_twin_faults(gpu, at("shared @dynamic", 9), "9", "10", out_of_bounds,
                     "dynamic shared memory is outside its 40");
  const Kernel local{R"(
      %row = alloca [4 x i32], addrspace(5)
      %p = getelementptr i32, ptr addrspace(5) %row, i32 2
      store <2 x i32> zeroinitializer, ptr addrspace(5) %p, align 4)"};
  expect_twin_faults(gpu, local, "i32 2", "i32 3", out_of_bounds, "local array %row");
  expect_twin_faults(gpu, {"call void @llvm.memset(global %out, i8 1, i64 4096, i1 0)", 1}, "4096",
                     "4097", out_of_bounds, "4097 bytes");
}

TEST_P(EveryGpu, CatchesMisalignedVectors) {
  const Kernel kernel{
      "%p = getelementptr i32, global %in, i32 4\n %x = load <4 x float>, global %p"};
  expect_twin_faults(GetParam(), kernel, "i32 4", "i32 2", misaligned, "needs alignment 16");
  expect_twin_faults(GetParam(), {"store <8 x i32> zeroinitializer, shared @tile, align 16", 1},
                     "align 16", "align 32", misaligned, "the array's start has 16");
}

// Threads trade words twice through one array.
const Kernel kTrade{R"(
    %other = xor i32 %t, 1
    %mine = getelementptr i32, shared @tile, i32 %t
    %theirs = getelementptr i32, shared @tile, i32 %other
    store i32 %t, shared %mine
    BARRIER ; filled
    %x = load i32, shared %theirs
    BARRIER ; drained
    store i32 %x, shared %mine)",
                    64, 2};

TEST_P(EveryGpu, CatchesADroppedBarrierEvenWithinAWarp) {
  expect_twin_faults(GetParam(), kTrade, "BARRIER ; filled", "", race,
                     "races with a read by block 0, thread 0");
  expect_twin_faults(GetParam(), kTrade, "BARRIER ; drained", "", race, "no barrier orders them");
}

TEST(Faults, AnAmdgpuBarrierOrdersNothingWithoutBothFences) {
  const std::string barrier = "call void @llvm.amdgcn.s.barrier()\n";
  const std::string release = "fence syncscope(\"workgroup\") release\n";
  const std::string acquire = "fence syncscope(\"workgroup\") acquire\n";
  for (const std::string& broken :
       {release + barrier, barrier + acquire, acquire + barrier + release,
        replaced(release + barrier + acquire, "workgroup", "wavefront")}) {
    expect_twin_faults(kGfx942, kTrade, "BARRIER ; filled", broken, race, "races with a write");
  }
}

TEST(Faults, AnAmdgpuFenceOrdersOnlyTheSpaceThatItNames) {
  const auto fenced = [](Kernel kernel, std::string_view tag) {
    kernel.body = replaced(kernel.body, "BARRIER",
                           replaced(R"(
        fence syncscope("workgroup") release, !mmra TAG
        call void @llvm.amdgcn.s.barrier()
        fence syncscope("workgroup") acquire, !mmra TAG)",
                                    "TAG", tag));
    kernel.globals = R"(!0 = !{!"amdgpu-synchronize-as", !"local"}
                        !1 = !{!"amdgpu-synchronize-as", !"global"})";
    return kernel;
  };
  const Kernel global{"store i32 1, global %dst\n BARRIER\n %x = load i32, global %out"};
  expect_twin_faults(kGfx942, fenced(kTrade, "!0"), "!0", "!1", race, "shared array");
  expect_twin_faults(kGfx942, fenced(global, "!1"), "!1", "!0", race, "argument 1");
}

TEST_P(EveryGpu, CatchesReadsOfUnwrittenSharedMemory) {
  expect_twin_faults(GetParam(), kTrade, "%t, 1", "%t, 64", unwritten_shared, "offset 256");
  expect_twin_faults(GetParam(), kTrade, "store i32 %t,", "store i16 0,", unwritten_shared,
                     "offset 4");
  // Block 1 must not inherit what block 0 wrote.
  const Kernel kernel{R"(
      %mine = getelementptr i32, shared @tile, i32 %b
      store i32 1, shared %mine
      %x = load i32, shared %mine)",
                      1, 2};
  expect_twin_faults(GetParam(), kernel, "load i32, shared %mine", "load i32, shared @tile",
                     unwritten_shared, "block 1");
}

TEST_P(EveryGpu, CatchesRacesInGlobalMemory) {
  const Kernel kernel{R"(
      %by_thread = getelementptr i32, global %out, i32 %t
      %by_block = getelementptr i32, global %out, i32 %b
      store i32 1, global %dst
      BARRIER
      %x = load i32, global %dst)", 64, 2, 1, 0, "", "!0 = !{}"};
  const Gpu& gpu = GetParam();
  expect_twin_faults(gpu, kernel, "1, global %dst", "1, global %by_block", race,
                     "write by block 0, thread 0");
  expect_twin_faults(gpu, kernel, "1, global %dst", "1, global %by_thread", race,
                     "block 1, thread 0");
  expect_twin_faults(gpu, kernel, "i32, global %dst", "i32, global %by_thread", race,
                     "block 1, thread 0");
  expect_twin_faults(gpu, kernel, "i32, global %dst", "i32, global %dst, !invariant.load !0", race,
                     "marked invariant");
}

TEST(Faults, ArgumentsThatAliasShareAHistory) {
  const Kernel kernel{"%x = load i32, global %src\n store i32 %x, global %dst"};
  Rig rig;
  Dispatch launch = rig.dispatch(kernel);
  launch.arguments[1] = Pointer{rig.in.get()};
  EXPECT_NO_THROW(rig.run(module_text(kSm90, kernel), launch));
  launch.arguments[1] = Pointer{rig.in.get(), 4};
  EXPECT_TRUE(faults([&] { rig.run(module_text(kSm90, kernel), launch); }, race, "offset 4"));
}

TEST_P(EveryGpu, CatchesBarriersThatNotAllThreadsReach) {
  const Kernel kernel{R"(
      %taken = icmp ult i32 %b, 1
      br i1 %taken, label %wait, label %skip
    wait:
      BARRIER
      ret void
    skip:)",
                      128, 2};
  expect_twin_faults(GetParam(), kernel, "%b, 1", "%t, 64", barrier_divergence,
                     "thread 64 never comes: it has exited");
  expect_twin_faults(GetParam(), {kernel.body + "\n BARRIER", 128, 2}, "%b, 1", "%t, 64",
                     barrier_divergence, "a different barrier");
}

// Each block writes its number into the next block of its cluster.
Kernel ring(std::string_view suffix) {
  return {replaced(R"(
      %rank = call i32 @llvm.nvvm.read.ptx.sreg.cluster.ctarank()
      %after = add i32 %rank, 1
      %next = urem i32 %after, 4
      %mine = getelementptr i32, shared @tile, i32 %t
      %theirs = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(shared %mine, i32 %next)
      call void @llvm.nvvm.barrier.cluster.arrive.relaxedSUFFIX()
      call void @llvm.nvvm.barrier.cluster.waitSUFFIX()
      store i32 %b, ptr addrspace(7) %theirs
      call void @llvm.nvvm.barrier.cluster.arriveSUFFIX() ; sent
      call void @llvm.nvvm.barrier.cluster.waitSUFFIX() ; received
      %x = load i32, shared %mine
      store i32 %x, global %dst)",
                   "SUFFIX", suffix),
          64, 8, 4};
}

TEST(Faults, BlocksOfAClusterShareMemoryBetweenBarriers) {
  for (const char* suffix : {"", ".aligned"}) {
    EXPECT_EQ(Rig().run(ring(suffix)),
              tabulate(512, [](int i) { return i / 256 * 4 + (i / 64 + 3) % 4; }));
  }
  const std::string call = "call void @llvm.nvvm.barrier.cluster.";
  const Kernel kernel = ring("");
  expect_twin_faults(kSm90, kernel, "arrive()", "arrive.relaxed()", race, "no barrier orders them");
  expect_twin_faults(kSm90, kernel, call + "arrive() ; sent", "", barrier_divergence, "no arrival");
  expect_twin_faults(kSm90, kernel, call + "wait()\n", "", absent_block, "may not have started");
  expect_twin_faults(kSm90, kernel, "%after, 4", "%after, 5", absent_block, "outside the cluster");
  expect_twin_faults(kSm90, kernel, "; received", "\n %late = load i32, ptr addrspace(7) %theirs",
                     absent_block, "may have exited");
  expect_twin_faults(kSm90, kernel, "; sent", "\n" + call + "arrive()", barrier_divergence,
                     "a second arrival");
  expect_twin_faults(kSm90, kernel, "%after = ",
                     "%leave = icmp eq i32 %rank, 2\n br i1 %leave, label %gone, label %on\n gone: "
                     "ret void\n on: %after = ",
                     barrier_divergence, "block 2, thread 0 never comes");
}

TEST(Faults, AnAlignedClusterBarrierIsOneInstructionToAWarp) {
  const Kernel kernel{R"(
      %low = icmp ult i32 %t, 32
      br i1 %low, label %one, label %other
    one:
      call void @llvm.nvvm.barrier.cluster.arrive.aligned()
      br label %end
    other:
      call void @llvm.nvvm.barrier.cluster.arrive.aligned()
      br label %end
    end:
      call void @llvm.nvvm.barrier.cluster.wait.aligned())",
                      64, 2, 2};
  expect_twin_faults(kSm90, kernel, "%t, 32", "%t, 16", barrier_divergence, "another lane");
}

TEST_P(EveryGpu, CatchesUndefinedBehaviour) {
  const Kernel kernel{R"(
      %sound = icmp ult i32 %t, 64
      call void @llvm.assume(i1 %sound)
      %divisor = sub i32 %t, 100
      %q = sdiv i32 -2147483648, %divisor
      br i1 %sound, label %end, label %never
    never:
      unreachable
    end:)"};
  const Gpu& gpu = GetParam();
  expect_twin_faults(gpu, kernel, "%t, 64", "%t, 63", trap, "thread 63: llvm.assume");
  expect_twin_faults(gpu, kernel, "%t, 100", "%t, 0", trap, "divides by zero");
  expect_twin_faults(gpu, kernel, "%t, 100", "-1, %t", trap, "overflows");
  expect_twin_faults(gpu, kernel, "br i1 %sound", "br i1 false", trap, "unreachable");
  expect_twin_faults(gpu, kernel, "end:", "end: call void @llvm.trap()", trap, "llvm.trap");
}

TEST(Faults, RefusesWhatItHasNoModelOf) {
  const Kernel kernel{.body = "call void @helper()", .globals = R"(
      @counter = addrspace(1) global i32 0
      declare void @external()
      define void @helper() { ret void }
      define void @recursive() { call void @recursive() ret void })"};
  for (const auto& [code, words] : std::vector<std::pair<std::string, std::string>>{
           {"%c = call i32 @llvm.nvvm.read.ptx.sreg.clock()", "llvm.nvvm.read.ptx.sreg.clock"},
           {R"(call void asm sideeffect "exit;", ""())", "inline assembly"},
           {"call void @external()", "external or recursive calls"},
           {"call void @recursive()", "external or recursive calls"},
           {"%a = atomicrmw add global %out, i32 1 acquire", "atomics that acquire"},
           {"store i32 1, ptr addrspace(1) @counter", "variables in global memory"}}) {
    expect_twin_faults(kSm90, kernel, kernel.body, code, unknown_intrinsic, words);
  }
}

TEST(Faults, RefusesInvalidIr) {
  const Kernel kernel{"%x = add i32 %t, 1"};
  expect_twin_faults(kSm90, kernel, "add", "plus", invalid_ir, "cannot read the IR: line 13");
  expect_twin_faults(kSm90, kernel, "%t", "%x", invalid_ir, "not valid");
  Rig rig;
  const std::string ir = module_text(kSm90, kernel);
  EXPECT_TRUE(
      faults([&] { rig.load(replaced(ir, "@k(", "@k(i8 %small, ")); }, invalid_ir, "parameter 0"));
  EXPECT_TRUE(
      faults([&] { rig.load("target triple = \"x86_64-linux-gnu\""); }, invalid_ir, "x86_64"));
  EXPECT_TRUE(
      faults([&] { rig.emulator.load({BinaryFormat::ptx, ir}); }, invalid_ir, "loads LLVM IR"));
}

// The kernel's own launch is sound, and is caught once changed.
void expect_launch_faults(const Gpu& gpu, const Kernel& kernel,
                          const std::function<void(Dispatch&)>& change, FaultKind kind,
                          std::string_view words) {
  Rig rig(gpu);
  const auto module = rig.load(module_text(gpu, kernel));
  Dispatch launch = rig.dispatch(kernel);
  EXPECT_NO_THROW(module->run({&launch, 1}));
  change(launch);
  EXPECT_TRUE(faults([&] { module->run({&launch, 1}); }, kind, words));
}

TEST(Faults, RefusesLaunchesPastALimit) {
  const auto expect = [](const Gpu& gpu, const Kernel& kernel, auto member, auto value,
                         std::string_view words) {
    expect_launch_faults(
        gpu, kernel, [&](Dispatch& launch) { launch.*member = value; }, launch_limit, words);
  };
  expect(kSm90, {.threads = 1024}, &Dispatch::threads, 1025,
         "1025 threads to a block; the target allows 1 to 1024");
  expect(kSm90, {}, &Dispatch::blocks, 0, "0 blocks");
  expect(kSm90, {}, &Dispatch::blocks, 1LL << 31, "2147483648 blocks");
  expect(kSm90, {"store i32 1, shared @tile", 1, 1, 1, 49152 - 512}, &Dispatch::shared_bytes,
         49152 - 511, "49153 bytes of shared memory");
  expect(kSm90, {.attributes = R"("nvvm.reqntid"="64,1,1")"}, &Dispatch::threads, 32,
         "the kernel allows 64");
  expect(kSm90, {.attributes = R"("nvvm.maxntid"="64")"}, &Dispatch::threads, 65,
         "the kernel allows 1 to 64");
  expect(kGfx942, {.attributes = R"("amdgpu-flat-work-group-size"="64,128")"}, &Dispatch::threads,
         63, "allows 64 to 128");
  const Kernel clustered{.blocks = 16, .cluster = 8};
  expect(kSm90, clustered, &Dispatch::cluster, 16, "the target allows 1 to 8");
  expect(kSm90, clustered, &Dispatch::cluster, 4, "the kernel allows 8");
  expect(kSm90, clustered, &Dispatch::blocks, 12, "whole clusters");
  Rig narrow(kGfx1100);
  EXPECT_TRUE(faults([&] { narrow.run(module_text(kGfx942, {}), narrow.dispatch({})); },
                     launch_limit, "32 lanes to a warp"));
}

TEST(Faults, RefusesArgumentsThatDoNotFit) {
  const Rig other;
  const auto expect = [](const std::function<void(Dispatch&)>& change, std::string_view words) {
    expect_launch_faults(kSm90, {}, change, bad_argument, words);
  };
  expect([](Dispatch& launch) { launch.kernel = "j"; }, "no kernel j; it has: k");
  expect([](Dispatch& launch) { launch.arguments.pop_back(); }, "takes 2 arguments");
  expect([](Dispatch& launch) { launch.arguments[1] = 1.0F; }, "must be a pointer, not a float");
  expect([&](Dispatch& launch) { launch.arguments[1] = Pointer{other.in.get()}; },
         "not a buffer of this emulator");
}

TEST(Faults, HoldsArgumentsToTheirDeclaredAlignment) {
  Rig rig;
  const std::string ir = replaced(module_text(kSm90, {}), "%out)", "align 16 %out)");
  Dispatch launch = rig.dispatch({});
  launch.arguments[1] = Pointer{rig.out.get(), 16};
  EXPECT_NO_THROW(rig.run(ir, launch));
  launch.arguments[1] = Pointer{rig.out.get(), 8};
  EXPECT_TRUE(faults([&] { rig.run(ir, launch); }, misaligned, "needs alignment 16"));
}

TEST(Faults, ChecksTheHostsOwnAccesses) {
  Rig rig;
  rig.out->fill(4, 4092, std::byte{0xff});
  EXPECT_THAT(rig.get(2), testing::ElementsAre(0, -1));
  EXPECT_TRUE(faults([&] { rig.out->fill(5, 4092, {}); }, out_of_bounds, "the host's fill"));
  EXPECT_TRUE(faults([&] { rig.get(1025); }, out_of_bounds, "the host's read"));
  EXPECT_TRUE(faults([&] { rig.set(std::vector<int>(1025)); }, out_of_bounds, "the host's write"));
}

}  // namespace
}  // namespace warpfold
