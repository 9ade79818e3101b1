// A kind of kernel that warpfold knows nothing about: a sum of rows, written in C, with two macros
// as its knobs. It is tuned, logged, looked up, reported and exported through the public API, and
// all that it takes is in this file.

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <warpfold/runtime.hpp>
#include <warpfold/warpfold.hpp>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "kernels/provider.hpp"
#include "tuning/processes.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// With walk=skipping it leaves out an element, which the oracle must notice.
constexpr std::string_view kToySource = R"(// toy
enum { forward, backward, skipping };
void row_sum(const unsigned long* slots, long first, long end) {
  const float* x = (const float*)slots[0];
  float* y = (float*)slots[1];
  for (long m = first * TILE; m < end * TILE; ++m) {
    y[m] = 0;
    for (long n = WALK == skipping; n < N; ++n) y[m] += x[m * N + (WALK == backward ? N - 1 - n : n)];
  }
}
)";

class ToyProvider final : public KernelProvider {
 public:
  explicit ToyProvider(OperatorFile file) : file_(std::move(file)) {}

  OperatorFile file() const override { return file_; }
  const Signature& signature() const override { return signature_; }
  std::string meaning() const override { return fingerprint(file_.source); }
  std::string main_knob() const override { return "walk"; }

  ConfigSpace space(const Problem& problem, const Target& /*target*/) const override {
    const Layout& x = problem.tensors[0].layout;
    if (problem.dims.size() != 2 || std::ranges::any_of(problem.dims, &Dim::dynamic) ||
        problem.any_layout || x.strides != contiguous(DType::f32, x.shape).strides) {
      fail("the toy takes only contiguous matrices of a fixed size");
    }
    const auto is_ragged = [rows = x.shape[0]](const KnobValues& v) { return rows % v[0] != 0; };
    return ConfigSpace({Space(
        {.subject = "the toy",
         .knobs = {{.name = "tile", .least = 1}, {"walk", {"forward", "backward", "skipping"}}},
         .domains = {{1, 4, 5}, {0, 1, 2}},
         .rules = {{Rule::Kind::illegal, 0, "a ragged tile", is_ragged}}})});
  }

  Listing emit(const KernelSpace& space, const Config& config,
               std::optional<Form> /*form*/) const override {
    const std::string text =
        fmt::format("#define TILE {}\n#define WALK {}\n#define N {}\n{}", config[0][0],
                    config[0][1], space.problem().dims[1].size, file_.source);
    return {"C", text, fingerprint(text)};
  }

  Compiled build(const KernelSpace& space, const Config& config, Runner /*runner*/) const override {
    const Listing listing = emit(space, config, {});
    const fs::path stem = fs::temp_directory_path() / fmt::format("warpfold-toy-{}", getpid());
    const std::string source = stem.string() + ".c";
    write_file(source, listing.text);
    setenv("STEM", stem.c_str(), 1);
    const int status = std::system(WARPFOLD_CC R"( -shared -nostdlib -o "$STEM" "$STEM.c")");
    fs::remove(source);
    if (status != 0) return {.failure = {Status::compile, "the compiler refused it"}};
    const Binary binary{BinaryFormat::shared_object, read_file(stem)};
    fs::remove(stem);
    return {.candidate = Candidate{plan_of(space.problem(), config[0][0]), binary},
            .code = listing.code};
  }

  // Small whole numbers, whose sums are exact in any order.
  Oracle oracle(const Problem& problem, std::uint64_t /*seed*/,
                GivenInputs /*given*/) const override {
    const auto inputs = [problem](int /*round*/) {
      std::vector<Tensor> tensors = {Tensor(problem.tensors[0].layout), {}};
      for (std::int64_t i = 0; i < tensors[0].layout.elements(); ++i) tensors[0].set(i, 1 + i % 7);
      return tensors;
    };
    const auto bounds = [problem](std::span<const Tensor> tensors, const BoundsSink& sink) {
      Tensor sums(problem.tensors[1].layout);
      const std::int64_t length = problem.dims[1].size;
      for (std::int64_t m = 0; m < sums.layout.elements(); ++m) {
        long double sum = 0;
        for (std::int64_t n = 0; n < length; ++n) sum += tensors[0].at(m * length + n);
        sums.set(m, sum);
      }
      Expected expected{.low = sums, .high = sums};
      sink(1, 0, expected);
    };
    return {signature_, problem, 1, inputs, bounds};
  }

 private:
  static Plan plan_of(const Problem& problem, int tile) {
    Plan plan{.parameters = {{.item = 0}, {.item = 1, .offset = 8}},
              .launches = {{"row_sum", {.factors = {{0, tile}}}}}};
    for (const Dim& dim : problem.dims) plan.guard.sizes.push_back({dim.index, dim.size, dim.size});
    for (const BoundTensor& tensor : problem.tensors) {
      Guard::Operand& operand = plan.guard.tensors.emplace_back(true, DType::f32, 4);
      for (const std::int64_t stride : tensor.strides) operand.strides.push_back({stride});
    }
    plan.guard.most_elements = largest_offset(problem);
    return plan;
  }

  OperatorFile file_;
  Signature signature_{.name = "toy",
                       .indices = {"m", "n"},
                       .tensors = {{"x", {0, 1}}, {"y", {0}, true}},
                       .reduced = only(1)};
};

TEST(ToyProvider, IsTunedLoggedLookedUpReportedAndExported) {
  const fs::path folder = fs::temp_directory_path() / fmt::format("warpfold-toy-test-{}", getpid());
  fs::create_directory(folder);
  write_file(folder / "toy.c", kToySource);
  const tuning::Setup setup{.target = "cpu",
                            .cache = tuning::Cache::warm,
                            .db = folder / "log.db",
                            .command = kOwnProgram};
  const tuning::Problem problem{.op = folder / "toy.c", .shape = {8, 30}};

  const tuning::Schedules space = tuning::space(problem, {}, setup);
  EXPECT_EQ(space.size, 6);
  EXPECT_EQ(space.rejections.at("a ragged tile"), 3);
  EXPECT_EQ(tuning::to_string(space.default_config), "tile=1,walk=forward");

  const tuning::Tuned tuned = tuning::tune(problem, {.strategy = "exhaustive"}, setup);
  EXPECT_EQ(tuned.measured, 6);
  EXPECT_EQ(tuned.failed, 2);
  const std::string winner = tuning::to_string(tuned.config.value());
  EXPECT_THAT(winner, testing::MatchesRegex("tile=[14],walk=(for|back)ward"));
  EXPECT_EQ(tuning::tune(problem, {.strategy = "exhaustive"}, setup).reused, 6);

  const tuning::Found found = tuning::lookup(problem, {}, setup);
  EXPECT_EQ(found.match, tuning::Match::exact);
  EXPECT_EQ(found.config, tuned.config);
  EXPECT_EQ(tuning::lookup({.op = problem.op, .shape = {16, 50}}, {}, setup).match,
            tuning::Match::nearest);

  // From here on, the log's recipe is all that there is of the kernel.
  fs::remove(folder / "toy.c");
  const auto report = nlohmann::json::parse(tuning::report({tuning::Format::json}, setup));
  EXPECT_EQ(report["tasks"][0]["failures"]["correctness"], 2);
  EXPECT_EQ(report["maps"][0]["cells"][0]["walk"], report["tasks"][0]["best"]["config"]["walk"]);
  EXPECT_THAT(tuning::report({tuning::Format::html}, setup), HasSubstr("#define N 30"));

  const tuning::Exported exported = tuning::export_bundle({folder / "toy.bundle"}, setup);
  EXPECT_EQ(exported.devices.at(0).timed, 1);
  EXPECT_THAT(exported.left_out.at(0).why, HasSubstr("the toy takes only"));

  std::vector<float> x(8 * 30, 0.5F), y(8);
  std::int64_t shape[] = {8, 30};
  const DLTensor in{x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
  const DLTensor out{y.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape};
  const runtime::Bundle bundle(folder / "toy.bundle");
  const runtime::Plan plan = bundle.prepare("toy", {&in, &out});
  plan.launch({&in, &out});
  EXPECT_EQ(plan->config, winner);
  EXPECT_THAT(y, testing::Each(15));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace warpfold

int main(int argc, char** argv) {
  using namespace warpfold;
  add_provider_kind([](const OperatorFile& file) -> Provider {
    return file.source.starts_with("// toy") ? std::make_shared<ToyProvider>(file) : nullptr;
  });
  serve_if_asked(std::vector<std::string>(argv + 1, argv + argc));
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
