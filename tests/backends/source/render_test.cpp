// Kernels written by hand in the IR, for what lowering seldom or never asks of the renderer.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "backends/source/runners.hpp"

namespace warpfold::testing {
namespace {

using enum DType;
using ir::Op;
using ir::Value;
using ::testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Builds a kernel of one warp, with one pointer parameter for each type. Each `expect` has thread t
// store a value, and notes what that must be.
class HandWritten : public OnRunner {
 protected:
  static constexpr int kThreads = 32;
  static constexpr int kElements = 8192;

  HandWritten() {
    for (int item = 0; item <= static_cast<int>(boolean); ++item) {
      program.plan.parameters.push_back({.item = item, .dtype = static_cast<DType>(item)});
      program.plan.guard.tensors.emplace_back();
      program.parameters.push_back({"out", false});
    }
  }

  Value fresh(ir::Type type, const std::string& hint = "") {
    kernel.types.push_back(type);
    kernel.hints.push_back(hint);
    return static_cast<Value>(kernel.types.size()) - 1;
  }
  template <typename Node>
  Node add(Node node) {
    block->push_back({node});
    return node;
  }
  Value op(Op which, ir::Type type, std::vector<Value> operands = {}, std::int64_t number = 0) {
    return add(ir::Compute{fresh(type), which, std::move(operands), number}).result;
  }
  Value op(Op which, Value a, Value b) { return op(which, kernel.types[a], {a, b}); }
  Value integer(std::int64_t value, DType type = i32) {
    return op(Op::constant, {type}, {}, value);
  }
  Value real(double value, DType type = f32) {
    return add(ir::Compute{.result = fresh({type}), .real = value}).result;
  }
  ir::Access at(ir::Type type, Value offset) {
    return {.array = static_cast<int>(type.element), .offset = offset, .alignment = type.bytes()};
  }
  Value load_from(ir::Type type, const ir::Access& access) {
    return add(ir::Load{fresh(type), access}).result;
  }

  // A value that the compiler cannot know.
  Value input(long double value, DType type = f32) {
    cells.push_back({type, kElements - 1 - std::ssize(cells), value, true});
    return load_from({type}, at({type}, integer(cells.back().index)));
  }

  void expect(Value value, const std::function<long double(int thread)>& wanted) {
    const ir::Type type = kernel.types[value];
    add(ir::Store{value, at(type, op(Op::add, thread, integer(used)))});
    for (int t = 0; t < kThreads; ++t) cells.push_back({type.element, used++, wanted(t)});
  }
  void expect(Value value, long double wanted) {
    expect(value, [=](int) { return wanted; });
  }

  void run() {
    program.kernels = {kernel};
    program.plan.launches = {{.kernel = kernel.name, .threads = kThreads}};
    std::vector<std::unique_ptr<Buffer>> buffers;
    Dispatch launch{kernel.name, kernel.cluster, kThreads, kernel.cluster,
                    kernel.dynamic_shared ? static_cast<int>(kernel.shared_bytes) : 0};
    for (const Parameter& parameter : program.plan.parameters) {
      buffers.push_back(device->allocate(64 + kElements * size_of(parameter.dtype)));
      buffers.back()->fill(0, 64 + kElements * size_of(parameter.dtype), std::byte{0x55});
      launch.arguments.emplace_back(Pointer{buffers.back().get(), 64});
    }
    std::array<std::byte, 8> storage{};
    const auto bytes = [&](const Cell& cell) {
      return std::span(storage).first(size_of(cell.type));
    };
    const auto offset = [](const Cell& cell) { return 64 + cell.index * size_of(cell.type); };
    for (const Cell& cell : cells) {
      if (!cell.given) continue;
      write_element(cell.type, storage.data(), cell.value);
      buffers[static_cast<int>(cell.type)]->write(offset(cell), bytes(cell));
    }
    load(program)->run(std::array{launch});
    for (const Cell& cell : cells) {
      buffers[static_cast<int>(cell.type)]->read(offset(cell), bytes(cell));
      const auto seen = read_element<long double>(cell.type, storage.data());
      ASSERT_TRUE(seen == cell.value || (std::isnan(seen) && std::isnan(cell.value)))
          << name(cell.type) << " element " << cell.index << " is " << seen << ", not "
          << cell.value << ", from\n"
          << source;
    }
  }

  struct Cell {
    DType type;
    std::int64_t index;
    long double value;
    bool given = false;
  };

  ir::Program program;
  ir::Kernel kernel{.name = "by_hand", .threads = kThreads};
  ir::Block* block = &kernel.body;
  Value thread = op(Op::thread_id, {i32});
  std::vector<Cell> cells;
  int used = 0;
};

INSTANTIATE_TEST_SUITE_P(, HandWritten,
                         ::testing::Values(Runner::cuda_emulated, Runner::opencl_emulated,
                                           Runner::opencl),
                         runner_name);

TEST_P(HandWritten, LiteralsAreExact) {
  for (const double value :
       {kInfinity, -kInfinity, kNan, 1.0, -3.0, 0.1, 1e30, 1e-40, 0x1.fffffep127}) {
    expect(real(value), static_cast<float>(value));
    expect(op(Op::negate, {f64}, {real(value, f64)}), -value);
  }
  expect(op(Op::reinterpret, {i32}, {real(-0.0)}), INT32_MIN);
  expect(op(Op::shift_right, integer(INT32_MIN), integer(31)), -1);
  expect(op(Op::min, integer(INT64_MIN, i64), integer(1, i64)), INT64_MIN);
  expect(op(Op::shift_left, integer(1, i64), integer(40, i64)), 0x1p40);
  run();
}

TEST_P(HandWritten, ArithmeticFollowsTheIr) {
  for (const DType type : {f32, f64}) {
    const auto in = [&](double value) { return input(value, type); };
    for (const Op which : {Op::min, Op::max}) {
      expect(op(which, in(kNan), in(1)), kNan);
      expect(op(which, in(1), in(kNan)), kNan);
      expect(op(which, in(1), in(2)), which == Op::min ? 1 : 2);
    }
    expect(op(Op::fast_max, op(Op::fast_min, in(5), in(3)), in(2)), 3);
    expect(op(Op::subtract, in(10), op(Op::subtract, in(4), in(1))), 7);
    expect(op(Op::divide, in(24), op(Op::multiply, in(4), in(2))), 3);
    expect(op(Op::sqrt, {type}, {op(Op::abs, {type}, {in(-16)})}), 4);
    expect(op(Op::not_equal, {boolean}, {in(kNan), in(kNan)}), 1);
    // Only a fused operation keeps the square's last bit.
    const double step = type == f32 ? 0x1p-13 : 0x1p-28;
    const auto x = [&] { return in(1 + step); };
    expect(op(Op::add, op(Op::multiply, x(), x()), in(-1 - 2 * step)), 0);
    expect(op(Op::fma, {type}, {x(), x(), in(-1 - 2 * step)}), step * step);
    expect(op(Op::cast, {i64}, {in(-2.75)}), -2);
    expect(op(Op::cast, {boolean}, {in(0.25)}), 1);
    const DType bits = type == f32 ? i32 : i64;
    expect(op(Op::reinterpret, {type}, {op(Op::reinterpret, {bits}, {in(1.5)})}), 1.5);
  }
  for (const DType type : {i32, i64}) {
    const auto in = [&](long double value) { return input(value, type); };
    const Value most = in(type == i32 ? INT32_MAX : INT64_MAX);
    expect(op(Op::less, {boolean}, {op(Op::add, most, integer(1, type)), most}), 1);
    expect(op(Op::multiply, most, in(2)), -2);
    expect(op(Op::abs, {type}, {op(Op::negate, {type}, {in(7)})}), 7);
    expect(op(Op::remainder, in(17), op(Op::divide, in(11), in(2))), 2);
    expect(op(Op::bit_and, op(Op::bit_or, in(8), in(3)), op(Op::bit_not, {type}, {in(9)})), 2);
  }
  const Value yes = input(1, boolean);
  const Value no = op(Op::bit_not, {boolean}, {yes});
  expect(op(Op::bit_and, op(Op::bit_or, yes, no), no), 0);
  const Value choice = op(Op::select, {boolean}, {yes, no, yes});
  expect(op(Op::select, {i32}, {choice, integer(1), integer(2)}), 2);
  run();
}

TEST_P(HandWritten, HalvesRoundToNearestEven) {
  expect(op(Op::cast, {f16}, {input(2049)}), 2048);
  expect(op(Op::cast, {f16}, {input(2051)}), 2052);
  expect(op(Op::cast, {f16}, {input(1e6)}), kInfinity);
  expect(op(Op::cast, {f32}, {input(-0x1p-24, f16)}), -0x1p-24);
  expect(op(Op::reinterpret, {i32}, {input(-1, bf16)}), 0xbf80);
  expect(op(Op::reinterpret, {bf16}, {input(0x4040, i32)}), 3);
  if (target.rounds_bf16) expect(op(Op::cast, {bf16}, {input(259)}), 260);
  if (target.has_exp2) expect(op(Op::exp2, {f32}, {input(-3)}), 0.125);
  run();
}

TEST_P(HandWritten, VectorsOfEveryTypeMoveWhole) {
  for (const DType element : {f16, f32, f64, i32, i64, boolean}) {
    const ir::Type type{element, 16 / size_of(element)};
    std::vector<Value> lanes(type.lanes, input(0, element));
    lanes.back() = input(1, element);
    ir::Access access =
        at(type, op(Op::add, op(Op::multiply, thread, integer(type.lanes)), integer(2048)));
    access.streaming = element != f32;
    add(ir::Store{op(Op::pack, type, lanes), access});
    access.predicate = op(Op::less, {boolean}, {thread, integer(5)});
    const Value back = load_from(type, access);
    const Value upper = op(Op::extract, {element, type.lanes / 2}, {back}, type.lanes / 2);
    expect(op(Op::extract, {element}, {upper}, type.lanes / 2 - 1), [](int t) { return t < 5; });
    expect(op(Op::extract, {element}, {back}, 0), 0);
    expect(op(Op::extract, {element}, {op(Op::broadcast, type, {lanes.back()})}, 1), 1);
  }
  run();
}

TEST_P(HandWritten, AReadKeepsTheValueThatItSaw) {
  const auto variable = [&](int initial) {
    return add(ir::Declare{fresh({i32}), integer(initial)}).variable;
  };
  const auto read = [&](Value which) { return op(Op::read, {i32}, {which}); };
  const Value a = variable(1);
  const Value b = variable(2);
  const Value old_a = op(Op::add, read(a), integer(10));
  add(ir::Assign{a, read(b)});
  add(ir::Assign{b, old_a});
  expect(read(b), 11);

  // The bound and the step are read before the loop, which changes both variables after using them.
  ir::For loop{fresh({i32}), integer(0), op(Op::add, read(a), integer(1))};
  const Value step = read(b);
  block = &loop.body;
  add(ir::Assign{b, op(Op::add, read(b), step)});
  add(ir::Assign{a, integer(0)});
  block = &kernel.body;
  add(loop);
  expect(read(b), 44);
  run();
}

TEST_P(HandWritten, ShufflesStayWithinTheirRun) {
  using Mode = ir::Shuffle::Mode;
  const auto shuffle = [&](Mode mode, Value value, int lane) {
    return add(ir::Shuffle{fresh(kernel.types[value]), mode, value, integer(lane), 8}).result;
  };
  for (const DType type : {f32, f64, i32, i64, f16}) {
    Value own = op(Op::cast, {arithmetic_type(type)}, {op(Op::lane_id, {i32})});
    if (type == f16) own = op(Op::cast, {f16}, {own});
    expect(shuffle(Mode::index, own, 3), [](int t) { return t / 8 * 8 + 3; });
    expect(shuffle(Mode::up, own, 3), [](int t) { return t % 8 >= 3 ? t - 3 : t; });
    expect(shuffle(Mode::down, own, 3), [](int t) { return t % 8 < 5 ? t + 3 : t; });
    expect(shuffle(Mode::butterfly, own, 5), [](int t) { return t ^ 5; });
  }
  expect(shuffle(Mode::butterfly, op(Op::cast, {boolean}, {thread}), 1),
         [](int t) { return t != 1; });
  if (target.shuffles) return run();
  EXPECT_THAT([&] { run(); }, ::testing::ThrowsMessage<CompileError>(HasSubstr("no shuffles")));
}

TEST_P(HandWritten, SharedArraysLieInOneBuffer) {
  kernel.shared = {{i32, kThreads, 0}, {f64, kThreads, 128}};
  kernel.shared_bytes = 384;
  const auto shared = [&](int array, Value offset) {
    return ir::Access{.shared = true, .array = array, .offset = offset, .alignment = 4 << array};
  };
  add(ir::Store{thread, shared(0, thread)});
  add(ir::Store{op(Op::cast, {f64}, {thread}), shared(1, thread)});
  add(ir::Barrier{});
  const Value mirror = op(Op::subtract, integer(31), thread);
  expect(load_from({i32}, shared(0, mirror)), [](int t) { return 31 - t; });
  expect(load_from({f64}, shared(1, mirror)), [](int t) { return 31 - t; });
  run();
  kernel.dynamic_shared = true;
  if (GetParam() != Runner::opencl_emulated) run();
}

TEST_P(HandWritten, UsersNamesAndTitleAreOnlyText) {
  program.title = "*/ a\nb\r\xff ?\?/ \\";
  const std::array names = {"float", "__shared__", "x", "X", "NAN", "2 é", ""};
  for (std::size_t i = 0; i < names.size(); ++i) program.parameters[i].name = names[i];
  for (const char* hint :
       {"int", "int", "int_1", "x_ptr", "M_PI", "M_PI", "M_PI", "threadIdx", "fmax"}) {
    const Value value = op(Op::fast_max, input(1), input(2));
    kernel.hints[value] = hint;
    expect(value, 2);
  }
  run();
  EXPECT_THAT(source, HasSubstr("const float int_1 = fmax("));
}

}  // namespace
}  // namespace warpfold::testing
