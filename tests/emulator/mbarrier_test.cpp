#include "emulator/rig.hpp"

namespace warpfold {
namespace {

using enum FaultKind;

// Each thread sends its block's number to the next block of the cluster, `rounds` times. The
// mbarrier is the last 8 bytes of the tile.
Kernel ring(int rounds = 1) {
  return {replaced(R"ir(
      %rank = call i32 @llvm.nvvm.read.ptx.sreg.cluster.ctarank()
      %after = add i32 %rank, 1
      %next = urem i32 %after, 4
      %bar = getelementptr i32, shared @tile, i32 126
      %mine = getelementptr i32, shared @tile, i32 %t
      %theirs = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(shared %mine, i32 %next)
      %their_bar = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(shared %bar, i32 %next)
      %leads = icmp eq i32 %t, 0
      br i1 %leads, label %init, label %start
    init:
      call void @llvm.nvvm.mbarrier.init.shared(shared %bar, i32 1)
      br label %start
    start:
      call void @llvm.nvvm.fence.mbarrier_init.release.cluster()
      call void @llvm.nvvm.barrier.cluster.arrive.relaxed.aligned()
      call void @llvm.nvvm.barrier.cluster.wait.aligned()
      br label %round
    round:
      %r = phi i32 [0, %start], [%r1, %again]
      br i1 %leads, label %expect, label %send
    expect:
      %state = call i64 @llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta(shared %bar, i32 256)
      br label %send
    send:
      call void asm sideeffect "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [$0], $2, [$1];", "l,l,r"(ptr addrspace(7) %theirs, ptr addrspace(7) %their_bar, i32 %b)
      %parity = and i32 %r, 1
      ; sent
      %done = call i1 @llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta(shared %bar, i32 %parity)
      %x = load i32, shared %mine
      store i32 %x, global %dst
      %r1 = add i32 %r, 1
      %more = icmp ult i32 %r1, ROUNDS
      br i1 %more, label %again, label %end
    again:
      call void @llvm.nvvm.barrier.cluster.arrive()
      call void @llvm.nvvm.barrier.cluster.wait()
      br label %round
    end:)ir",
                   "ROUNDS", std::to_string(rounds)),
          64, 8, 4};
}

void expect_caught(std::string_view from, std::string_view to, FaultKind kind,
                   std::string_view words, int rounds = 1) {
  expect_twin_faults(kSm90, ring(rounds), from, to, kind, words);
}

TEST(Mbarrier, OrdersTheStoresThatItCounts) {
  for (const int rounds : {1, 3}) {
    EXPECT_EQ(Rig().run(ring(rounds)),
              tabulate(512, [](int i) { return i / 256 * 4 + (i / 64 + 3) % 4; }));
  }
}

TEST(Mbarrier, MustBeInitialisedAndPublishedFirst) {
  const char* early = "may not be initialised yet";
  expect_caught("call void @llvm.nvvm.mbarrier.init", ";", mbarrier, early);
  expect_caught("call void @llvm.nvvm.fence", ";", mbarrier, early);
  expect_caught("call void @llvm.nvvm.barrier.cluster.wait.aligned", ";", mbarrier, early);
  expect_caught("br i1 %leads, label %init", "br i1 true, label %init", mbarrier, "twice");
  expect_caught("i32 126", "i32 125", misaligned, "needs alignment 8");
  expect_caught("i32 126", "i32 62", mbarrier, "touches an mbarrier");
}

TEST(Mbarrier, MustCountRightly) {
  expect_caught("i32 256", "i32 260", mbarrier, "lacks 0 arrivals and 4 bytes");
  expect_caught("i32 256", "i32 254", mbarrier, "lacks 0 arrivals and -2 bytes");
  expect_caught("i32 256", "i32 252", race, "no wait at its mbarrier");
  expect_caught("(shared %bar, i32 1)", "(shared %bar, i32 2)", mbarrier, "lacks 1 arrivals");
  expect_caught("br i1 %leads, label %expect", "br i1 true, label %expect", mbarrier,
                "already had its 1 arrivals");
  expect_caught("(shared %bar, i32 %next)", "(shared %bar, i32 %rank)", mbarrier,
                "another block than its mbarrier");
}

TEST(Mbarrier, AloneMakesAStoreVisible) {
  const char* unordered = "no wait at its mbarrier orders them";
  const std::string wait = "%done = call i1";
  expect_caught(wait, ";", race, "races with");
  expect_caught("and i32 %r, 1", "and i32 1, 1", mbarrier, "phase 1 of the mbarrier never ends");
  // Not even a barrier of the whole cluster waits for an asynchronous store.
  expect_caught(wait,
                "call void @llvm.nvvm.barrier.cluster.arrive()\n"
                "call void @llvm.nvvm.barrier.cluster.wait() ;",
                race, unordered);
}

TEST(Mbarrier, ABlockMustWaitForWhatIsSentToIt) {
  expect_caught("; sent", "br label %end\n dead:", absent_block, "never waits for the store");
}

TEST(Mbarrier, ASecondRoundNeedsABarrierAndTheOtherParity) {
  expect_caught("cluster.arrive()", "cluster.arrive.relaxed()", race, "races with", 2);
  expect_caught("and i32 %r, 1", "and i32 %r, 0", mbarrier, "never ends", 2);
}

}  // namespace
}  // namespace warpfold
