// The checker's own kernels, on each back end.

#include "measure/scanner.hpp"

#include <gmock/gmock.h>

#include <limits>
#include <set>

#include "backends/backend.hpp"
#include "lowering/fixture.hpp"
#include "measure/host.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;

// Passes everything on, and counts the bytes that the host reads.
class CountingDevice final : public Device {
 public:
  explicit CountingDevice(Rig& rig) : rig_(rig) {}

  const DeviceInfo& info() const override { return rig_.device->info(); }
  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_unique<Counted>(*this, rig_.device->allocate(bytes));
  }
  std::unique_ptr<Module> load(const Binary&) override {
    return std::make_unique<HostModule>(
        [this, module = std::shared_ptr(rig_.load(program_))](Dispatch launch) {
          for (Argument& argument : launch.arguments) {
            if (auto* pointer = std::get_if<Pointer>(&argument))
              pointer->buffer = dynamic_cast<Counted&>(*pointer->buffer).inner.get();
          }
          if (runs_kernels) module->run({&launch, 1});
        });
  }
  std::vector<double> time_copies(std::span<const Copy>, int) override { return {}; }

  Scanner::Compile compiler() {
    return [this](const Operator& op, const Problem& problem) {
      Target small = rig_.target;  // Its kernels have few blocks, which are quick to emulate.
      small.units = 1;
      const OperatorSpace space(op, problem, small);
      program_ = lower(space, space.default_config());
      return Candidate{program_.plan};
    };
  }

  std::size_t bytes_read = 0;
  bool runs_kernels = true;

 private:
  struct Counted final : Buffer {
    Counted(CountingDevice& of, std::unique_ptr<Buffer> buffer)
        : device(of), inner(std::move(buffer)) {}
    void write(std::size_t at, std::span<const std::byte> bytes) override {
      inner->write(at, bytes);
    }
    void read(std::size_t at, std::span<std::byte> bytes) const override {
      device.bytes_read += bytes.size();
      inner->read(at, bytes);
    }
    void fill(std::size_t at, std::size_t size, std::byte value) override {
      inner->fill(at, size, value);
    }
    CountingDevice& device;
    std::unique_ptr<Buffer> inner;
  };

  Rig& rig_;
  ir::Program program_;
};

using Scans = OnTarget;

TEST_P(Scans, FindTheFirstElementOutsideItsBoundsAndReadBackOnlyThat) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  CountingDevice device(*rig);
  Scanner scanner(device, device.compiler());
  const std::vector<DType> all = {DType::bf16, DType::f16,    DType::f32,
                                  DType::f64,  DType::f8e4m3, DType::f8e5m2};
  for (const DType dtype : std::span(all).first(rig->target.is_gpu() ? 1 : all.size())) {
    const std::int64_t count = (1 << 20) / size_of(dtype) + 5;
    std::vector<std::unique_ptr<Buffer>> buffers;
    for (int k = 0; k < 3; ++k) {
      buffers.push_back(device.allocate(count * size_of(dtype)));
      buffers.back()->fill(0, count * size_of(dtype), std::byte{0});
    }
    const auto set = [&](std::int64_t place, const std::array<double, 3>& got_low_high) {
      for (int k = 0; k < 3; ++k) View{{buffers[k].get()}, dtype}.set(place, got_low_high[k]);
    };
    const auto first = [&] {
      return scanner.find_outside(dtype, {buffers[0].get()}, {buffers[1].get()}, {buffers[2].get()},
                                  count);
    };
    set(1, {kNan, kNan, kNan});
    set(2, {kNan, 1, 0});
    set(3, {2, 2, 3});
    set(4, {-0.0, 0, 0});
    EXPECT_EQ(first(), std::nullopt);
    device.bytes_read = 0;
    set(count - 1, {kNan, 0, 1});
    EXPECT_EQ(first(), count - 1);
    set(777, {0, kNan, kNan});
    EXPECT_EQ(first(), 777);
    EXPECT_EQ(device.bytes_read, 2 * sizeof(std::int64_t));
  }
}

TEST_P(Scans, AChecksumSeesOneBitAndASwap) {
  CountingDevice device(*rig);
  Scanner scanner(device, device.compiler());
  constexpr std::int64_t kWords = (1 << 18) + 3;
  const auto buffer = device.allocate(4 * kWords);
  buffer->fill(0, 4 * kWords, std::byte{0});
  const View words{{buffer.get()}, DType::i32};
  std::set<std::uint64_t> sums = {scanner.checksum({buffer.get()}, 4 * kWords)};
  device.bytes_read = 0;
  for (const auto& [first, last] : {std::pair(0, 1), {1, 0}}) {
    words.set(0, first);
    words.set(kWords - 1, last);
    EXPECT_TRUE(sums.insert(scanner.checksum({buffer.get()}, 4 * kWords)).second);
  }
  EXPECT_EQ(device.bytes_read, 2 * sizeof(std::int64_t));
}

INSTANTIATE_TEST_SUITE_P(On, Scans, every_target(), target_name);

// A copy of 4 MiB and a few bytes, whose bounds come in more than one piece for a half.
struct LargeCopy {
  explicit LargeCopy(bool runs_kernels) {
    device.runs_kernels = runs_kernels;
    checker.emplace(scanner, make_formula_oracle(op, problem));
  }

  std::string fault(const HostKernel& after) {
    HostModule module([&](const Dispatch& launch) {
      std::vector<std::byte> bytes(problem.tensors[0].layout.bytes());
      const std::size_t before = device.bytes_read;
      view(launch, 0).origin.buffer->read(view(launch, 0).place(0), bytes);
      view(launch, 1).origin.buffer->write(view(launch, 1).place(0), bytes);
      device.bytes_read = before;
      after(launch);
    });
    Plan plan = plan_for(problem);
    plan.parameters.pop_back();
    plan.scratch.clear();
    return checker->check(plan, module).message;
  }

  static constexpr std::int64_t kCount = (1 << 21) + 7;
  Rig rig{"cpu"};
  CountingDevice device{rig};
  Scanner scanner{device, device.compiler()};
  const Operator op = load_operator("copy");
  const Problem problem = problem_of(op, contiguous(DType::f16, {kCount}));
  std::optional<Checker> checker;
};

// A device that runs no kernel fails the scanner's own test, and the host then stands in.
TEST(LargeProblems, HaveEveryPlantedFaultFoundOnTheDeviceOrElseOnTheHost) {
  for (const bool on_device : {true, false}) {
    LargeCopy copy(on_device);
    const auto writing = [&](int tensor, std::int64_t offset) {
      return copy.fault([=](const Dispatch& l) { view(l, tensor, DType::f16).set(offset, 77); });
    };
    EXPECT_THAT(writing(1, copy.kCount - 1), HasSubstr("y[2097158] is 77, but should be"));
    EXPECT_EQ(writing(1, copy.kCount + 1), "y was written 2 bytes past its end");
    EXPECT_EQ(writing(1, -1), "y was written 2 bytes before its start");
    EXPECT_EQ(writing(0, copy.kCount), "x was written 0 bytes past its end");
    EXPECT_EQ(writing(0, 1234567), "the input x was changed, at offset 1234567");
    copy.device.bytes_read = 0;
    EXPECT_EQ(copy.fault([](const Dispatch&) {}), "");
    EXPECT_EQ(copy.device.bytes_read < 100, on_device);
  }
}

}  // namespace
}  // namespace warpfold::testing
