// What the kernel IR means on each vector unit that this machine can run.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "backends/rig.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"

namespace warpfold::rig {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kLanes = 16;

class Cpu : public OnTarget {
 protected:
  // Applies `body` to vectors from each of the equally long columns.
  template <typename Out, typename In>
  std::vector<Out> map(DType from, DType to, const std::vector<std::vector<In>>& columns,
                       const std::function<Expr(const std::vector<Expr>&)>& body) const {
    const auto size = static_cast<int>(columns[0].size());
    std::vector<In> joined;
    for (const auto& column : columns) joined.insert(joined.end(), column.begin(), column.end());
    const auto program = make_program(from, to, 1, [&](ir::Builder& b) {
      const Expr first = b.special(Op::block_id, DType::i64) * kLanes;
      std::vector<Expr> operands;
      for (std::size_t i = 0; i < columns.size(); ++i) {
        operands.push_back(b.load({from, kLanes}, at(kIn, first + i * size, size_of(from))));
      }
      b.store(body(operands), at(kOut, first, size_of(to)));
    });
    return run<Out>(program, target, bytes_of(joined), size, size / kLanes);
  }

  template <typename Real>
  void expect_fused(DType type) const {
    Random random(1);
    std::vector<std::vector<Real>> in(3);
    for (int i = 0; i < 64; ++i) {
      in[0].push_back(static_cast<Real>(random.next()) * 0x1p-60F);
      in[1].push_back(static_cast<Real>(random.next()) * -0x1p-66F);
      in[2].push_back(i % 2 == 0 ? -in[0][i] * in[1][i] : static_cast<Real>(i));
    }
    in[0][1] = std::numeric_limits<Real>::infinity();
    in[0][3] = std::numeric_limits<Real>::max() / 2;
    const auto fused = map<Real>(type, type, in, [](auto& x) { return fma(x[0], x[1], x[2]); });
    const auto plain = map<Real>(type, type, in, [](auto& x) { return x[0] * x[1] + x[2]; });
    for (int i = 0; i < 64; ++i) {
      EXPECT_EQ(fused[i], std::fma(in[0][i], in[1][i], in[2][i])) << i;
      EXPECT_EQ(plain[i], in[0][i] * in[1][i] + in[2][i]) << i;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Cpu, testing::ValuesIn(runnable_cpus()), OnTarget::label);

TEST_P(Cpu, OnlyFmaIsFused) {
  expect_fused<float>(DType::f32);
  expect_fused<double>(DType::f64);
}

TEST_P(Cpu, NanSpreadsThroughMinAndMaxFromEitherSide) {
  const std::array values = {NAN, -INFINITY, -1.0F, 2.0F};
  std::vector<std::vector<float>> in(2);
  for (int i = 0; i < 16; ++i) {
    in[0].push_back(values[i / 4]);
    in[1].push_back(values[i % 4]);
  }
  for (const Op op : {Op::min, Op::max, Op::fast_min, Op::fast_max}) {
    const auto out =
        map<float>(DType::f32, DType::f32, in, [&](auto& x) { return binary(op, x[0], x[1]); });
    for (int i = 0; i < 16; ++i) {
      const float x = in[0][i];
      const float y = in[1][i];
      if (!std::isunordered(x, y)) {
        EXPECT_EQ(out[i], op == Op::min || op == Op::fast_min ? std::min(x, y) : std::max(x, y));
      } else if (op == Op::min || op == Op::max) {
        EXPECT_TRUE(std::isnan(out[i])) << name(op) << " of " << x << " and " << y;
      }
    }
  }
}

TEST_P(Cpu, EveryF16WidensExactlyAndEveryTieRoundsToEven) {
  std::vector<std::uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  const auto wide = map<float, std::uint16_t>(DType::f16, DType::f32, {halves}, [](auto& x) {
    return x[0].builder->cast(x[0], DType::f32);
  });
  std::vector<float> floats;
  for (const std::uint16_t half : halves) {
    const float expected = from_half(DType::f16, half);
    ASSERT_THAT(wide[half], testing::NanSensitiveFloatNear(expected, 0)) << half;
    const float next = (half & 0x7fff) == 0x7bff ? std::copysign(65536.0F, expected)
                                                 : from_half(DType::f16, half + 1);
    const float tie = (expected + next) / 2;
    floats.insert(floats.end(),
                  {expected * 3, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  const auto narrow = map<std::uint16_t, float>(DType::f32, DType::f16, {floats}, [](auto& x) {
    return x[0].builder->cast(x[0], DType::f16);
  });
  for (std::size_t i = 0; i < floats.size(); ++i) {
    if (std::isnan(floats[i])) {
      ASSERT_GT(narrow[i] & 0x7fff, 0x7c00);
    } else {
      ASSERT_EQ(narrow[i], to_half(DType::f16, floats[i])) << floats[i];
    }
  }
}

// A page whose next neighbour faults.
class FencedPage {
 public:
  FencedPage() { mprotect(end(), size_, PROT_NONE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(start_, 2 * size_); }
  std::uint8_t* end() const { return static_cast<std::uint8_t*>(start_) + size_; }

 private:
  std::size_t size_ = sysconf(_SC_PAGESIZE);
  void* start_ =
      mmap(nullptr, 2 * size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST_P(Cpu, ACountedAccessTouchesOnlyItsFirstLanes) {
  for (const DType type : {DType::boolean, DType::f16, DType::f32, DType::i64}) {
    for (const bool constant : {false, true}) {
      // Block `count` copies that many elements from the end of one page to the end of another,
      // and puts the whole vector that it loaded further down.
      const auto program = make_program(type, type, 1, [&](ir::Builder& b) {
        const Expr block = b.cast(b.special(Op::block_id, DType::i64), DType::i32);
        const auto copy = [&](Expr count) {
          ir::Access access = at(kIn, -count, size_of(type));
          access.count = count.id;
          const Expr vector = b.load({type, kLanes}, access);
          access.array = kOut;
          b.store(vector, access);
          b.store(vector, at(kOut, block.like(-2 * kLanes), size_of(type)));
        };
        if (!constant) return copy(block);
        for (int count = 1; count <= kLanes; ++count) {
          b.when(equal(block, count), [&] { copy(block.like(count)); });
        }
      });
      const MemoryFile file(compile(program, target).bytes);
      const std::unique_ptr<void, int (*)(void*)> library(dlopen(file.path().c_str(), RTLD_NOW),
                                                          dlclose);
      ASSERT_NE(library, nullptr) << dlerror();
      auto* kernel = reinterpret_cast<void (*)(std::uint8_t* const*, std::int64_t, std::int64_t)>(
          dlsym(library.get(), "sample"));

      const int whole = kLanes * size_of(type);
      for (int count = 1; count <= kLanes; ++count) {
        const FencedPage in;
        const FencedPage out;
        const int part = count * size_of(type);
        std::vector<std::uint8_t> expected(2 * whole);
        for (int i = 0; i < part; ++i) {
          expected[i] = expected[2 * whole - part + i] = in.end()[i - part] =
              type == DType::boolean ? i % 3 != 1 : i + 1;
        }
        std::fill_n(out.end() - 2 * whole, whole, 0xff);
        kernel(std::array{in.end(), out.end()}.data(), count, count + 1);
        ASSERT_EQ(std::vector(out.end() - 2 * whole, out.end()), expected)
            << count << " of " << name(type) << (constant ? ", constant" : "");
      }
    }
  }
}

TEST_P(Cpu, LoopsVariablesAndALargeStackArrayNeedNoLibrary) {
  constexpr int kSize = 1 << 17;
  const auto program = make_program(DType::i32, DType::i32, 1, [&](ir::Builder& b) {
    const Expr zero = b.integer(DType::i32, 0);
    const int array = b.add_shared(DType::i32, kSize);
    const auto place = [&](Expr i) {
      return ir::Access{.shared = true, .array = array, .offset = i.id, .alignment = 4};
    };
    const Expr end = b.load({DType::i32}, at(kIn, zero, 4));
    b.loop(zero, zero.like(kSize), 1, [&](Expr i) { b.store(zero, place(i)); });
    b.loop(zero, end, 3, [&](Expr i) { b.store(i, place(i)); });
    b.loop(end, zero, 1, [&](Expr) { b.store(end, place(zero)); });
    const Expr sum = b.declare(zero);
    b.loop(zero, zero.like(kSize), 1,
           [&](Expr i) { b.assign(sum, b.read(sum) + b.load({DType::i32}, place(i))); });
    b.store(b.read(sum), at(kOut, zero, 4));
  });
  EXPECT_EQ(run<int>(program, target, bytes_of(std::vector{12}), 1)[0], 3 + 6 + 9);
}

TEST(X86, StreamingStoresAreFencedOnceAndOnlyIfAligned) {
  for (const int alignment : {4, 32}) {
    const auto program = make_program(DType::f32, DType::f32, 1, [&](ir::Builder& b) {
      ir::Access access = at(kOut, b.special(Op::block_id, DType::i64) * 16, alignment);
      access.streaming = true;
      b.store(b.broadcast(b.number(DType::f32, 1), 16), access);
    });
    const std::string code = emit(program, find_target("cpu:avx2"), Form::assembly);
    EXPECT_EQ(occurrences(code, "movnt"), alignment == 32 ? 2 : 0) << code;
    EXPECT_EQ(occurrences(code, "sfence"), alignment == 32 ? 1 : 0) << code;
  }
}

}  // namespace
}  // namespace warpfold::rig
