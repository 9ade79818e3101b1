// What the kernel IR means on each GPU, as the emulator runs the emitted code.
#include <cstring>

#include "backends/rig.hpp"
#include "base/numbers.hpp"
#include "devices/installed.hpp"
#include "toolkits/ptxas.hpp"

namespace warpfold::rig {
namespace {

using ir::Expr;
using ir::Op;
using testing::HasSubstr;
using testing::Not;
using Mode = ir::Shuffle::Mode;

Bytes noise(std::size_t size) {
  Random random(size);
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.next());
  return bytes;
}

Expr thread_id(ir::Builder& b) { return b.special(Op::thread_id, DType::i32); }

class Gpu : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(, Gpu, testing::Values("nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"),
                         OnTarget::label);

struct Exchange {
  Mode mode;
  int width;
  int operand;  // Negative: each thread has its own.

  int source(int thread) const {
    const int lane = operand >= 0 ? operand : thread * 3 % width;
    const int place = thread % width;
    switch (mode) {
      case Mode::index: return thread - place + lane;
      case Mode::up: return place >= lane ? thread - lane : thread;
      case Mode::down: return place + lane < width ? thread + lane : thread;
      default: return thread ^ lane;
    }
  }
};

std::vector<Exchange> exchanges(int warp) {
  std::vector<Exchange> all;
  for (int width = 1; width <= warp; width *= 2) {
    for (const Mode mode : {Mode::index, Mode::up, Mode::down, Mode::butterfly}) {
      for (const int operand : {-1, width / 2}) all.push_back({mode, width, operand});
    }
  }
  // AMD has a different instruction for many of these.
  for (int bits = 0; bits < warp; ++bits) all.push_back({Mode::butterfly, warp, bits});
  return all;
}

TEST_P(Gpu, ShufflesReadTheRightLaneInEveryModeWidthAndSize) {
  const int threads = 2 * target.warp;
  const std::vector<Exchange> all = exchanges(target.warp);
  for (const DType type : {DType::f16, DType::f32, DType::i64}) {
    const auto program = make_program(type, type, threads, [&](ir::Builder& b) {
      const Expr thread = thread_id(b);
      const Expr value = b.load({type}, at(kIn, thread, size_of(type)));
      Expr place = thread;
      for (const auto& [mode, width, operand] : all) {
        const Expr lane = operand >= 0 ? thread.like(operand) : thread * 3 % width;
        b.store(b.shuffle(mode, value, lane, width), at(kOut, place, size_of(type)));
        place = place + threads;
      }
    });
    const std::size_t size = size_of(type);
    const Bytes in = noise(threads * size);
    const Bytes out = run<std::byte>(program, target, in, all.size() * in.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (int thread = 0; thread < threads; ++thread) {
        ASSERT_EQ(std::memcmp(&out[(i * threads + thread) * size],
                              &in[all[i].source(thread) * size], size),
                  0)
            << name(type) << ", mode " << static_cast<int>(all[i].mode) << ", width "
            << all[i].width << ", operand " << all[i].operand << ", thread " << thread;
      }
    }
    EXPECT_FALSE(compile(program, target).bytes.empty());
  }
}

TEST_P(Gpu, TheActiveMaskHasABitForEachLaneInTheBranch) {
  const int threads = 2 * target.warp;
  const auto program = make_program(DType::i64, DType::i64, threads, [&](ir::Builder& b) {
    const Expr lane = b.special(Op::lane_id, DType::i32);
    const Expr place = thread_id(b) * 2;
    b.store(b.cast(lane, DType::i64), at(kOut, place, 8));
    b.when(
        equal(lane % 3, 0),
        [&] { b.store(b.special(Op::active_mask, DType::i64), at(kOut, place + 1, 8)); },
        [&] { b.store(b.integer(DType::i64, 0), at(kOut, place + 1, 8)); });
  });
  const std::uint64_t thirds = target.warp == 64 ? 0x9249249249249249 : 0x49249249;
  std::vector<std::uint64_t> expected;
  for (int thread = 0; thread < threads; ++thread) {
    expected.push_back(thread % target.warp);
    expected.push_back(thread % target.warp % 3 == 0 ? thirds : 0);
  }
  EXPECT_EQ(run<std::uint64_t>(program, target, noise(8), expected.size()), expected);
  EXPECT_FALSE(compile(program, target).bytes.empty());
}

// Three of four threads load a vector; all store it with its lanes reversed.
ir::Program reverse_lanes(ir::Type type, bool streaming) {
  return make_program(type.element, type.element, 4, [&](ir::Builder& b) {
    ir::Access access = at(kOut, thread_id(b) * type.lanes, type.bytes());
    access.streaming = streaming;
    ir::Access guarded = access;
    guarded.array = kIn;
    guarded.predicate = (thread_id(b) < 3).id;
    const Expr vector = b.load(type, guarded);
    std::vector<Expr> lanes;
    for (int lane = type.lanes; lane-- > 0;) lanes.push_back(b.extract(vector, lane));
    b.store(b.pack(lanes), access);
  });
}

constexpr std::array kStoredTypes = {DType::boolean, DType::f16, DType::bf16, DType::f32,
                                     DType::i32,     DType::f64, DType::i64};

TEST_P(Gpu, APredicatedLoadKeepsItsLanesInOrderOrGivesZero) {
  for (const DType element : {DType::boolean, DType::bf16, DType::f32, DType::f64}) {
    const int size = size_of(element);
    for (const int lanes : {1, 2, 16 / size}) {
      Bytes in = noise(3 * lanes * size);
      if (element == DType::boolean) {
        for (std::byte& byte : in) byte &= std::byte{1};
      }
      Bytes expected(4 * lanes * size);
      for (int i = 0; i < 3 * lanes; ++i) {
        std::memcpy(&expected[(i ^ (lanes - 1)) * size], &in[i * size], size);
      }
      EXPECT_EQ(run<std::byte>(reverse_lanes({element, lanes}, true), target, in, expected.size()),
                expected)
          << name(element) << " x " << lanes;
    }
  }
}

TEST_P(Gpu, SixteenBytesOfAnyTypeAreOneInstruction) {
  const auto [load, store] = target.backend == Backend::nvptx
                                 ? std::pair("\tld.global", "\tst.global")
                                 : std::pair("\tglobal_load", "\tglobal_store");
  for (const DType element : kStoredTypes) {
    const std::string code =
        emit(reverse_lanes({element, 16 / size_of(element)}, false), target, Form::assembly);
    EXPECT_EQ(occurrences(code, load), 1) << code;
    EXPECT_EQ(occurrences(code, store), 1) << code;
  }
}

TEST_P(Gpu, ABarrierOrdersSharedMemoryWhetherDeclaredOrGiven) {
  for (const bool dynamic : {false, true}) {
    auto program = make_program(DType::i32, DType::i32, 128, [&](ir::Builder& b) {
      b.kernel().dynamic_shared = dynamic;
      b.add_shared(DType::f16, 3);
      const int array = b.add_shared(DType::i32, 128);
      const Expr thread = thread_id(b);
      b.store(thread, {.shared = true, .array = array, .offset = thread.id, .alignment = 4});
      b.barrier();
      const Expr other = thread.like(127) - thread;
      b.store(b.load({DType::i32},
                     {.shared = true, .array = array, .offset = other.id, .alignment = 4}),
              at(kOut, thread, 4));
    });
    program.plan.launches[0].shared_bytes = dynamic ? 576 : 0;
    const auto out = run<int>(program, target, noise(4), 128);
    for (int thread = 0; thread < 128; ++thread) ASSERT_EQ(out[thread], 127 - thread);
    const Binary binary = compile(program, target);
    if (binary.format != BinaryFormat::ptx) EXPECT_EQ(binary.resources.shared_bytes, 576);
  }
}

TEST_P(Gpu, TooMuchSharedMemoryIsAnErrorAndNotAnExit) {
  if (target.backend == Backend::nvptx && !installed::has_ptxas(target.arch))
    GTEST_SKIP() << "no ptxas";
  const auto program = make_program(DType::i32, DType::i32, 64, [&](ir::Builder& b) {
    const ir::Access access{.shared = true,
                            .array = b.add_shared(DType::i32, 1 << 18),
                            .offset = thread_id(b).id,
                            .alignment = 4};
    b.store(thread_id(b), access);
    b.barrier();
    b.store(b.load({DType::i32}, access), at(kOut, thread_id(b), 4));
  });
  EXPECT_THROW(compile(program, target), CompileError);
}

TEST(Nvptx, ABlockStoresIntoAnotherOfItsCluster) {
  using Kind = ir::Barrier::Kind;
  const Target target = find_target("nvptx:sm_90");
  const auto program = make_program(DType::i32, DType::i32, 1, [&](ir::Builder& b) {
    b.kernel().cluster = 4;
    const Expr block = b.special(Op::block_id, DType::i32);
    const ir::Access own{.shared = true,
                         .array = b.add_shared(DType::i32, 1),
                         .offset = block.like(0).id,
                         .alignment = 4};
    ir::Access next = own;
    next.rank = ((block + 1) % 4).id;
    next.mbarrier = b.add_shared(DType::i64, 1);
    b.mbarrier(ir::Mbarrier::Kind::init, next.mbarrier, block.like(1));
    b.barrier(Kind::cluster_start);
    b.barrier(Kind::cluster_wait);
    b.mbarrier(ir::Mbarrier::Kind::expect, next.mbarrier, block.like(4));
    b.store(block, next);
    b.mbarrier(ir::Mbarrier::Kind::wait, next.mbarrier, block.like(0));
    b.store(b.load({DType::i32}, own), at(kOut, block, 4));
  });
  EXPECT_THAT(run<int>(program, target, noise(4), 8, 8),
              testing::ElementsAre(3, 0, 1, 2, 7, 4, 5, 6));
  EXPECT_THAT(emit(program, target, Form::assembly), HasSubstr(".reqnctapercluster 4"));
  EXPECT_FALSE(compile(program, target).bytes.empty());
}

TEST(Nvptx, StreamingAccessesOfEverySizeCarryTheHint) {
  const Target target = find_target("nvptx:sm_80");
  for (const ir::Type type :
       {ir::Type{DType::f16, 1}, {DType::f32, 1}, {DType::f64, 1}, {DType::bf16, 8}}) {
    const ir::Program program = reverse_lanes(type, true);
    const std::string ptx = emit(program, target, Form::assembly);
    EXPECT_EQ(occurrences(ptx, "ld.global.cs.nc"), 1) << ptx;
    EXPECT_EQ(occurrences(ptx, "st.global.cs"), 1) << ptx;
    EXPECT_FALSE(compile(program, target).bytes.empty());
  }
}

TEST(Nvptx, HalvesAreRoundedInPairs) {
  const Target target = find_target("nvptx:sm_80");
  const std::vector<float> in = {1.00390625F, -2.5F, 3e-6F, 70000};
  for (const DType half : {DType::f16, DType::bf16}) {
    const auto program = make_program(DType::f32, half, 1, [&](ir::Builder& b) {
      const Expr vector = b.load({DType::f32, 4}, at(kIn, thread_id(b), 16));
      std::vector<Expr> lanes;
      for (int lane = 0; lane < 4; ++lane) lanes.push_back(b.cast(b.extract(vector, lane), half));
      b.store(b.pack(lanes), at(kOut, thread_id(b), 8));
    });
    const auto out = run<std::uint16_t>(program, target, bytes_of(in), 4);
    for (int lane = 0; lane < 4; ++lane) EXPECT_EQ(out[lane], to_half(half, in[lane]));
    const std::string ptx = emit(program, target, Form::assembly);
    EXPECT_EQ(occurrences(ptx, "f16x2.f32"), 2) << ptx;
    EXPECT_EQ(occurrences(ptx, "cvt.rn"), 2) << ptx;
  }
}

TEST(Nvptx, ThePtxIsAsOldAsTheGpuAllows) {
  const ir::Program program = reverse_lanes({DType::f32, 4}, false);
  EXPECT_THAT(emit(program, find_target("nvptx:sm_80"), Form::assembly), HasSubstr(".version 7.0"));
  EXPECT_THAT(emit(program, find_target("nvptx:sm_90"), Form::assembly), HasSubstr(".version 7.8"));
}

TEST(Nvptx, AGpuNewerThanTheToolsGetsPtxForItsDriver) {
  const Binary binary =
      compile(reverse_lanes({DType::f32, 4}, false), nearest_target(Backend::nvptx, "sm_990", ""));
  EXPECT_EQ(binary.format, BinaryFormat::ptx);
  EXPECT_THAT(binary.bytes, HasSubstr(".target sm_90"));
}

TEST(Nvptx, TheLogGivesTheLargestFiguresOverTheKernels) {
  const Resources both = parse_ptxas_log(
      "ptxas info    : Function properties for a\n"
      "    24 bytes stack frame, 20 bytes spill stores, 36 bytes spill loads\n"
      "ptxas info    : Used 32 registers, used 1 barriers, 4096 bytes smem, 368 bytes cmem[0]\n"
      "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
      "ptxas info    : Used 128 registers, used 0 barriers\n");
  EXPECT_EQ(both.registers, 128);
  EXPECT_EQ(both.shared_bytes, 4096);
  EXPECT_EQ(both.spill_bytes, 20);
  EXPECT_EQ(parse_ptxas_log("ptxas info    : Used 8 registers").shared_bytes, 0);
  EXPECT_EQ(parse_ptxas_log("warning: too many registers").registers, std::nullopt);
}

TEST(Rocm, LoadsOfInputsDoNotWaitForEarlierStores) {
  const auto program = make_program(DType::f32, DType::f32, 64, [&](ir::Builder& b) {
    for (int turn = 0; turn < 4; ++turn) {
      const Expr place = thread_id(b) + 64 * turn;
      b.store(-b.load({DType::f32}, at(kIn, place, 4)), at(kOut, place, 4));
    }
  });
  const std::string code = emit(program, find_target("rocm:gfx942"), Form::assembly);
  EXPECT_EQ(occurrences(code.substr(0, code.find("global_store")), "global_load"), 4) << code;
}

TEST(Rocm, ConstantButterfliesAvoidThePermuteInstruction) {
  const auto program = make_program(DType::f32, DType::f32, 64, [&](ir::Builder& b) {
    Expr sum = b.load({DType::f32}, at(kIn, thread_id(b), 4));
    for (int bits = 16; bits > 0; bits /= 2) {
      sum = sum + b.shuffle(Mode::butterfly, sum, b.integer(DType::i32, bits), 32);
    }
    b.store(sum, at(kOut, thread_id(b), 4));
  });
  for (const char* target : {"rocm:gfx90a", "rocm:gfx1201"}) {
    EXPECT_THAT(emit(program, find_target(target), Form::assembly),
                testing::AllOf(HasSubstr("_dpp"), Not(HasSubstr("bpermute"))));
  }
}

}  // namespace
}  // namespace warpfold::rig
