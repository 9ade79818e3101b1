// ranges_untuned FOLDER [CASE...]: tunes each case briefly, and times its bundle against an untuned
// one at shapes in and around what was tuned, with a warm and with a cold cache. It exits 1 if a
// shape is over 1.15 times as slow. The bundles in FOLDER are reused.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <set>
#include <warpfold/runtime.hpp>
#include <warpfold/warpfold.hpp>

#include "api/work.hpp"
#include "base/numbers.hpp"
#include "base/process.hpp"
#include "measure/statistics.hpp"

namespace {

using namespace warpfold;

constexpr int kShapes = 40;
constexpr double kMostRatio = 1.15;

struct Case {
  std::string name;
  double seconds = 0;
  tuning::Problem tuned;
  std::optional<tuning::Size> rows;  // The first axis of the timed shapes, if it is not as tuned.
};

std::vector<Case> list_cases() {
  return {
      {"softmax", 5, {.op = "softmax", .shape = {{1, 256}, {16, 1024}}}},
      {"layer_norm", 12, {.op = "layer_norm", .shape = {{1, 1024}, {32, 512}}}},
      {"sum", 3, {.op = "sum", .shape = {{1, 4096}, 200}}},
      {"linear", 8, {.op = "linear", .shape = {{1, 128}, 512}, .dims = {{"n", 512}}}},
      {"attention",
       8,
       {.op = "decode_attention",
        .shape = {{1, 4}, 8, 64},
        .dims = {{"h", 2}, {"t", {16, 512}}},
        .without = {"mask"}}},
      {"exact_softmax", 3, {.op = "softmax", .shape = {64, 200}}, {{8, 512}}},
      {"exact_rms_norm", 3, {.op = "rms_norm", .shape = {8, 4096}}, {{1, 64}}},
      {"exact_linear", 4, {.op = "linear", .shape = {32, 512}, .dims = {{"n", 512}}}, {{8, 128}}},
  };
}

// Each size is even in its logarithm, so that the small ones, the hard cases, get their share.
tuning::Problem draw_problem(const Case& of, Random& random) {
  tuning::Problem problem = of.tuned;
  if (of.rows) problem.shape.front() = *of.rows;
  const auto draw = [&](tuning::Size& size) {
    const double share = static_cast<double>(random.next() >> 11) * 0x1p-53;
    const auto least = static_cast<double>(size.least), most = static_cast<double>(size.most);
    size = std::llround(least * std::pow(most / least, share));
  };
  for (tuning::Size& size : problem.shape) draw(size);
  for (auto& [index, size] : problem.dims) draw(size);
  return problem;
}

// Lays a problem's f32 tensors out in one large array. With a cold cache, each launch takes the
// next part of it.
class Rig {
 public:
  Rig() {
    Random random(0);
    for (float& value : period_) value = static_cast<float>(random.below(2000)) / 1000 - 1;
  }

  void set_problem(const Problem& problem) {
    tensors_.assign(problem.tensors.size(), {.device = {kDLCPU, 0}});
    pointers_.clear();
    offsets_.clear();
    floats_ = 0;
    for (std::size_t t = 0; t < tensors_.size(); ++t) {
      const Layout& layout = problem.tensors[t].layout;
      tensors_[t] = {pool_.get(),
                     {kDLCPU, 0},
                     static_cast<int>(layout.shape.size()),
                     {kDLFloat, 32, 1},
                     const_cast<std::int64_t*>(layout.shape.data())};
      pointers_.push_back(problem.tensors[t].present ? &tensors_[t] : nullptr);
      offsets_.push_back(floats_);
      if (problem.tensors[t].present) floats_ += round_up(layout.elements(), WARPFOLD_ALIGNMENT);
    }
    // The last problem's outputs lie where this one has inputs.
    for (std::int64_t i = 0; i < kPoolFloats; i += std::ssize(period_))
      std::ranges::copy(period_, &pool_[i]);
    next_ = 0;
  }

  runtime::Plan prepare(const runtime::Bundle& bundle, const std::string& op) const {
    return bundle.prepare(op.c_str(), pointers_);
  }

  // Microseconds for one launch.
  double time(const runtime::Plan& plan, bool cold, int launches) {
    runtime::LaunchOptions options;
    options.scratch = scratch_.get();
    options.scratch_bytes = kPoolFloats * sizeof(float);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) {
      next_ = cold && next_ + 2 * floats_ <= kPoolFloats ? next_ + floats_ : 0;
      for (std::size_t t = 0; t < tensors_.size(); ++t)
        tensors_[t].data = &pool_[next_ + offsets_[t]];
      plan.launch(pointers_, options);
    }
    return 1e6 * Seconds(std::chrono::steady_clock::now() - start).count() / launches;
  }

 private:
  static constexpr std::int64_t kPoolFloats = 1 << 25;

  using Floats = std::unique_ptr<float[], decltype(&std::free)>;
  static Floats allocate() {
    return {
        static_cast<float*>(std::aligned_alloc(WARPFOLD_ALIGNMENT, kPoolFloats * sizeof(float))),
        &std::free};
  }

  std::array<float, 4096> period_{};
  Floats pool_ = allocate();
  Floats scratch_ = allocate();
  std::vector<DLTensor> tensors_;
  std::vector<const DLTensor*> pointers_;
  std::vector<std::int64_t> offsets_;
  std::int64_t floats_ = 0;
  std::int64_t next_ = 0;
};

// The tuned plan's time over the untuned one's, from turns.
double time_ratio(Rig& rig, const std::array<runtime::Plan, 2>& plans, bool cold) {
  constexpr int kRounds = 21;
  constexpr double kSampleUs = 500;
  for (const runtime::Plan& plan : plans) rig.time(plan, cold, 2);
  const int launches = 1 + static_cast<int>(kSampleUs / rig.time(plans[1], cold, 4));
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < 2 * kRounds; ++round)
    times[round % 2].push_back(rig.time(plans[round % 2], cold, launches));
  return summarize(times[0]).time_us.value() / summarize(times[1]).time_us.value();
}

runtime::Bundle bundle_for(const Case& of, const std::filesystem::path& folder, bool tuned) {
  const std::string stem = folder / (tuned ? of.name : "untuned_" + of.tuned.op);
  if (!std::filesystem::exists(stem + ".bundle")) {
    const tuning::Setup setup{.target = "cpu", .db = stem + ".db", .command = WARPFOLD_COMMAND};
    if (tuned) {
      const auto start = std::chrono::steady_clock::now();
      const auto regions = tuning::tune(of.tuned, {.seconds = of.seconds}, setup).regions;
      fmt::print(
          "{}: tuned for {:.1f} s of {:g}; {} of {} regions measured\n", of.name,
          Seconds(std::chrono::steady_clock::now() - start).count(), of.seconds,
          std::ranges::count_if(regions, [](auto& each) { return each.speedup.has_value(); }),
          regions.size());
    }
    tuning::export_bundle({.output = stem + ".bundle", .ops = {of.tuned.op}}, setup);
  }
  return runtime::Bundle(stem + ".bundle");
}

// Returns the number of shapes that are too slow.
int measure(const Case& of, const std::filesystem::path& folder, Rig& rig) {
  const runtime::Bundle tuned = bundle_for(of, folder, true);
  const runtime::Bundle untuned = bundle_for(of, folder, false);
  Random random(3);
  std::set<std::string> seen;
  std::array<double, 2> logarithms{}, worst = {1, 1};
  int served = 0, slow = 0;
  for (int i = 0; i < kShapes; ++i) {
    const Problem problem =
        read_work(load_provider(of.tuned.op), draw_problem(of, random), {}).problem;
    if (!seen.insert(problem.label).second) continue;
    rig.set_problem(problem);
    const std::array plans = {rig.prepare(tuned, of.tuned.op), rig.prepare(untuned, of.tuned.op)};
    if (plans[0]->match == WARPFOLD_DEFAULT) continue;  // Both run the same kernel.
    ++served;
    const std::array ratios = {time_ratio(rig, plans, false), time_ratio(rig, plans, true)};
    for (std::size_t cold = 0; cold < 2; ++cold) {
      logarithms[cold] += std::log(ratios[cold]);
      worst[cold] = std::max(worst[cold], ratios[cold]);
    }
    if (std::ranges::max(ratios) <= kMostRatio) continue;
    ++slow;
    fmt::print("  {}: {:.2f} warm, {:.2f} cold\n", problem.label, ratios[0], ratios[1]);
  }
  const auto count = static_cast<double>(seen.size());
  fmt::print(
      "{}: tuned kernels run {} of {} shapes. Geometric mean {:.2f} warm and {:.2f} cold, at worst "
      "{:.2f} and {:.2f}\n",
      of.name, served, seen.size(), std::exp(logarithms[0] / count),
      std::exp(logarithms[1] / count), worst[0], worst[1]);
  return slow;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    fmt::print(stderr, "usage: ranges_untuned FOLDER [CASE...]\n");
    return 2;
  }
  const std::set<std::string> asked(argv + 2, argv + argc);
  std::filesystem::create_directories(argv[1]);
  Rig rig;
  int slow = 0;
  for (const Case& each : list_cases()) {
    if (asked.empty() || asked.contains(each.name)) slow += measure(each, argv[1], rig);
  }
  return slow == 0 ? 0 : 1;
}
