// ranges_bench FOLDER [ROWS LENGTH SHAPES]: holds the few kernels of a range against tuning each of
// some unseen shapes alone. Both run from bundles, in turns, with a cold cache. The logs in FOLDER
// are reused.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <warpfold/runtime.hpp>
#include <warpfold/warpfold.hpp>

#include "base/numbers.hpp"
#include "base/process.hpp"
#include "measure/statistics.hpp"

namespace {

using namespace warpfold;
using Shape = std::array<std::int64_t, 2>;

constexpr int kShapes = 30;
constexpr Shape kLeast = {1, 16};
constexpr Shape kMost = {4096, 16384};
constexpr std::int64_t kPoolFloats = kMost[0] * kMost[1];

// Even in the logarithm, so that short rows and small batches, the hard cases, get their share.
Shape draw_shape(Random& random, Shape most) {
  Shape shape;
  for (std::size_t a = 0; a < shape.size(); ++a) {
    const double share = static_cast<double>(random.next() >> 11) * 0x1p-53;
    shape[a] = std::llround(static_cast<double>(kLeast[a]) * std::pow(most[a] / kLeast[a], share));
  }
  return shape;
}

// Each launch takes the next part of two large arrays.
class Rig {
 public:
  Rig() {
    Random random(0);
    for (std::int64_t i = 0; i < kPoolFloats; ++i) {
      x_[i] = static_cast<float>(random.below(2000)) / 100 - 10;
      y_[i] = 0;
    }
  }

  // Microseconds for one launch. The last one's result is held against the formula.
  double time(const runtime::Bundle& bundle, Shape shape) {
    constexpr std::int64_t kSampleFloats = 1 << 21;
    const std::int64_t floats = round_up(shape[0] * shape[1], WARPFOLD_ALIGNMENT);
    const std::int64_t launches = ceil_div(kSampleFloats, floats + 256);
    DLTensor x{x_.get(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()};
    DLTensor y = x;
    y.data = y_.get();
    const runtime::Plan plan = bundle.prepare("softmax", {&x, &y});
    runtime::LaunchOptions options;
    options.scratch = scratch_.get();
    options.scratch_bytes = kPoolFloats * sizeof(float);

    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < launches; ++i, next_ += floats) {
      if (next_ + floats > kPoolFloats) next_ = 0;
      x.data = &x_[next_];
      y.data = &y_[next_];
      plan.launch({&x, &y}, options);
    }
    const Seconds spent = std::chrono::steady_clock::now() - start;
    last_ = next_ - floats;
    return 1e6 * spent.count() / static_cast<double>(launches);
  }

  bool is_right(const runtime::Bundle& bundle, Shape shape) {
    std::fill_n(y_.get(), kPoolFloats, -1.0F);
    time(bundle, shape);
    for (std::int64_t row = last_; row < last_ + shape[0] * shape[1]; row += shape[1]) {
      double total = 0;
      for (std::int64_t i = row; i < row + shape[1]; ++i) total += std::exp(double{x_[i]});
      for (std::int64_t i = row; i < row + shape[1]; ++i) {
        if (!(std::abs(y_[i] * total / std::exp(double{x_[i]}) - 1) < 1e-5)) return false;
      }
    }
    return true;
  }

 private:
  using Floats = std::unique_ptr<float[], decltype(&std::free)>;
  static Floats allocate() {
    return {
        static_cast<float*>(std::aligned_alloc(WARPFOLD_ALIGNMENT, kPoolFloats * sizeof(float))),
        &std::free};
  }

  Floats x_ = allocate();
  Floats y_ = allocate();
  Floats scratch_ = allocate();
  std::int64_t next_ = 0;
  std::int64_t last_ = 0;
};

// Each problem has a log of its own, so that none learns from another.
runtime::Bundle bundle_for(const std::filesystem::path& stem,
                           const std::vector<tuning::Size>& shape) {
  const std::string path = stem.string() + ".bundle";
  if (!std::filesystem::exists(path)) {
    const tuning::Setup setup{
        .target = "cpu", .db = stem.string() + ".db", .command = WARPFOLD_COMMAND};
    const tuning::Tuned tuned = tuning::tune({.op = "softmax", .shape = shape}, {}, setup);
    if (!tuned.points.empty())
      fmt::print("{} kernels from {} points\n", tuned.kernels.size(), tuned.points.size());
    tuning::export_bundle({.output = path}, setup);
  }
  return runtime::Bundle(path);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kRounds = 41;
  const Shape most = argc == 5 ? Shape{std::stoll(argv[2]), std::stoll(argv[3])} : kMost;
  const int shapes = argc == 5 ? std::stoi(argv[4]) : kShapes;
  if ((argc != 2 && argc != 5) || shapes < 1 || most[0] < kLeast[0] || most[0] > kMost[0] ||
      most[1] < kLeast[1] || most[1] > kMost[1]) {
    fmt::print(stderr, "usage: ranges_bench FOLDER [ROWS LENGTH SHAPES], up to {}x{}\n", kMost[0],
               kMost[1]);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  const runtime::Bundle range =
      bundle_for(folder / "range", {{kLeast[0], most[0]}, {kLeast[1], most[1]}});

  Random random(2);
  Rig rig;
  double logarithms = 0;
  int wrong = 0;
  for (int i = 0; i < shapes; ++i) {
    const Shape shape = draw_shape(random, most);
    const std::string name = fmt::format("{}x{}", shape[0], shape[1]);
    const runtime::Bundle alone = bundle_for(folder / name, {shape[0], shape[1]});
    const bool right = rig.is_right(range, shape);
    std::array<std::vector<double>, 2> times;
    for (int round = 0; round < 2 * kRounds; ++round)
      times[round % 2].push_back(rig.time(round % 2 == 0 ? range : alone, shape));
    const double kept_us = summarize(times[0]).time_us.value();
    const double alone_us = summarize(times[1]).time_us.value();
    fmt::print("{:>12} {:10.3f} us, alone {:10.3f} us: {:.3f}{}\n", name, kept_us, alone_us,
               kept_us / alone_us, right ? "" : " WRONG");
    logarithms += std::log(kept_us / alone_us);
    wrong += right ? 0 : 1;
  }
  fmt::print("geometric mean {:.3f}; {} wrong\n", std::exp(logarithms / shapes), wrong);
  return wrong == 0 ? 0 : 1;
}
