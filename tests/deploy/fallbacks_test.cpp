#include <algorithm>
#include <numeric>
#include <random>

#include "base/files.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/fixture.hpp"
#include "kernels/generated/generated.hpp"
#include "measure/checker.hpp"
#include "measure/expected.hpp"
#include "measure/inputs.hpp"
#include "runtime/fit.hpp"
#include "tuning/processes.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

DLDataType dlpack_type(DType type) {
  const int code = type == DType::boolean  ? 6
                   : type == DType::f8e4m3 ? 10
                   : type == DType::u8     ? kDLUInt
                   : type == DType::bf16   ? kDLBfloat
                   : is_integer(type)      ? kDLInt
                                           : kDLFloat;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

// A copy of a tensor, whose origin has the layout's alignment and no more.
class Placed {
 public:
  explicit Placed(const Tensor& tensor)
      : layout_(tensor.layout), memory_(tensor.storage.size() + 4UL * kFullAlignment) {
    std::byte* origin = memory_.data() + layout_.bytes_before();
    while (reinterpret_cast<std::uintptr_t>(origin) % (2UL * layout_.alignment) !=
           static_cast<std::uintptr_t>(layout_.alignment)) {
      ++origin;
    }
    storage = {origin - layout_.bytes_before(), tensor.storage.size()};
    std::ranges::copy(tensor.storage, storage.begin());
    view = {.data = origin,
            .device = {kDLCPU, 0},
            .ndim = static_cast<int>(layout_.shape.size()),
            .dtype = dlpack_type(layout_.dtype),
            .shape = layout_.shape.data(),
            .strides = layout_.strides.data()};
  }

  std::span<std::byte> storage;
  DLTensor view{.device = {kDLCPU, 0}};

 private:
  Layout layout_;
  std::vector<std::byte> memory_;
};

class RandomRequests {
 public:
  RandomRequests(const Signature& signature, DType dtype) : signature_(signature), dtype_(dtype) {}

  // One with an index of size 0 and something to write, or none if such are rare for the operator.
  std::optional<ProblemRequest> next_empty() {
    may_be_empty_ = true;
    for (int round = 0; round < 100; ++round) {
      try {
        ProblemRequest request = next();
        const Problem problem = warpfold::bind(signature_, request);
        const auto has_elements = [](const BoundTensor& each) {
          return each.layout.elements() > 0;
        };
        bool writes = false;
        bool strays = false;  // No index can be in range.
        for (std::size_t t = 0; const TensorDeclaration& tensor : signature_.tensors) {
          if (!has_elements(problem.tensors[t++])) continue;
          writes |= tensor.output;
          strays |= tensor.role == Role::index && problem.extent(only(tensor.target)) == 0;
        }
        const auto is_empty = [&](IndexSet nest) { return problem.extent(nest) == 0; };
        if (writes && !strays && std::ranges::any_of(signature_.nests, is_empty)) return request;
      } catch (const InputError&) {  // Such as an argmax of nothing.
        continue;
      }
    }
    return std::nullopt;
  }

  ProblemRequest next() {
    ProblemRequest request{.dtype = dtype_};
    const TensorDeclaration& first = signature_.tensors.front();
    const DType index_type = pick({DType::i32, DType::i64});
    request.layouts[first.name] =
        contiguous(first.role == Role::data ? dtype_ : index_type, first_shape(request));
    for (const TensorDeclaration& tensor : signature_.tensors) {
      if (!tensor.output && tensor.dtype && is_wide_integer(*tensor.dtype))
        request.dtypes[tensor.name] = index_type;
      if (tensor.fallback && chance(2)) request.omitted.insert(tensor.name);
    }

    const Problem dense = warpfold::bind(signature_, request);
    const bool views = chance(2);
    for (std::size_t t = 0; const TensorDeclaration& tensor : signature_.tensors) {
      Layout layout = dense.tensors[t++].layout;
      if (views && tensor.role != Role::offsets && chance(2)) scatter(layout, !tensor.output);
      layout.alignment = pick({size_of(layout.dtype), 16, kFullAlignment});
      if (!request.omitted.contains(tensor.name)) request.layouts[tensor.name] = layout;
    }
    return request;
  }

 private:
  template <typename T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }
  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  // One size of a problem at most is large.
  std::int64_t size() {
    if (may_be_empty_ && chance(3)) return 0;
    if (!has_large_ && chance(3)) {
      has_large_ = true;
      return pick({16, 37, 64, 130, 1000});
    }
    return pick({1, 2, 3, 5});
  }

  Extents first_shape(ProblemRequest& request) {
    has_large_ = false;
    Extents shape;
    if (signature_.axis) {
      shape.resize(pick({1, 2, 2, 3, 4}));
      std::ranges::generate(shape, [&] { return size(); });
      Extents axes(shape.size());
      std::iota(axes.begin(), axes.end(), 0);
      std::ranges::shuffle(axes, random_);
      axes.resize(shape.size() > 1 && chance(3) ? 2 : 1);
      request.axes = axes;
      return shape;
    }
    const TensorDeclaration& first = signature_.tensors.front();
    for (int i = 0; i < std::ssize(signature_.indices); ++i) {
      const std::int64_t fixed = signature_.fixed_size(i);
      if (i != signature_.rest) request.dims[signature_.indices[i]] = fixed > 0 ? fixed : size();
    }
    for (const int index : first.indices) {
      if (index == signature_.rest) {
        for (int spare = pick({0, 1, 2}); spare > 0; --spare) shape.push_back(size());
        continue;
      }
      if (!contains(first.joined, index)) shape.push_back(1);
      shape.back() *= request.dims[signature_.indices[index]];
    }
    if (first.role == Role::offsets) ++shape.front();
    return shape;
  }

  // Transposes, slices, reverses and broadcasts.
  void scatter(Layout& layout, bool may_repeat) {
    std::vector<std::size_t> order(layout.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    std::int64_t stride = pick({1, 1, 2});
    for (const std::size_t a : order) {
      layout.strides[a] = stride * pick({1, 1, 1, -1, may_repeat ? 0 : 1});
      stride *= layout.shape[a] + pick({0, 1});
    }
  }

  const Signature& signature_;
  DType dtype_;
  bool has_large_ = false;
  bool may_be_empty_ = false;
  std::mt19937 random_{1};  // NOLINT(*-random-generator-seed,cert-*): seeded, to repeat.
};

void expect_all_right(const runtime::Bundle& bundle, const Operator& op, DType dtype) {
  RandomRequests requests(op.signature, dtype);
  for (int round = 0; round < 40 && !testing::Test::HasFailure(); ++round) {
    EXPECT_EQ(expect_right(bundle, op, requests.next())->match, WARPFOLD_DEFAULT);
  }
  for (int round = 0; round < 10 && !testing::Test::HasFailure(); ++round) {
    if (const auto request = requests.next_empty()) expect_right(bundle, op, *request);
  }
}

TEST_F(Export, FallbacksOfEveryOperatorServeAnyShapeAndView) {
  settings.ops = {"all"};
  settings.targets = {"cpu"};
  const ExportResult result = export_bundle(settings);
  for (const auto& [what, why] : result.left_out) ADD_FAILURE() << what << ": " << why;
  EXPECT_FALSE(exists(settings.log));
  const runtime::Bundle bundle(settings.bundle);
  for (const std::string& name : builtin_operators()) {
    expect_all_right(bundle, load_operator(name), DType::f32);
  }
}

TEST_F(Export, FallbacksServeAUsersOperatorInOtherTypes) {
  write_file(folder / "outer.toml", R"(name = "outer"
inputs = ["x[m, n]", "v[k]"]
outputs = ["y[m, k]"]
compute = "y[m, k] = sum(n: x[m, n]) * v[k]")");
  settings.ops = {folder / "outer.toml", "add"};
  settings.targets = {"cpu"};
  settings.dtypes = {DType::bf16};
  export_bundle(settings);
  for (const std::string& name : settings.ops) {
    expect_all_right(runtime::Bundle(settings.bundle), load_operator(name), DType::bf16);
  }
}

ProblemRequest linear_request(std::int64_t rows, std::map<std::string, Layout> views = {}) {
  views["x"] = contiguous(DType::f32, {rows, 96});
  return {.layouts = std::move(views), .dims = {{"n", 37}}};
}

// As a GGUF file holds 37 rows of three Q4_0 blocks.
std::map<std::string, Layout> q4_0_blocks() {
  return {{"quants", {DType::u8, {37, 3, 16}, {54, 18, 1}, 2}},
          {"scale", {DType::f16, {37, 3}, {27, 9}, 2}}};
}

// The keys are the first 37 positions of a cache that has room for 50.
ProblemRequest attention_request(std::int64_t group, std::int64_t width) {
  return {
      .layouts = {{"q", contiguous(DType::f32, {2, 2 * group, width})},
                  {"key", {DType::f32, {2, 2, 37, width}, {100 * width, 50 * width, width, 1}}}}};
}

TEST_F(Export, UsualProblemsGetTheFallbackThatIsMeantForThem) {
  settings.ops = {"linear", "linear_q4_0", "decode_attention", "swiglu", "batch_norm"};
  settings.targets = {"cpu"};
  export_bundle(settings);
  const runtime::Bundle bundle(settings.bundle);
  const auto label = [&](const std::string& op, const ProblemRequest& request) {
    return std::string(expect_right(bundle, load_operator(op), request)->label);
  };
  for (const auto& [rows, band] : std::map<int, std::string>{{1, "one row"},
                                                             {3, "few rows"},
                                                             {8, "some rows"},
                                                             {23, "some rows"},
                                                             {131, "many rows"}}) {
    const std::string dense = rows > 23 ? "few outputs" : band;
    EXPECT_EQ(label("linear", linear_request(rows)), dense + " f32");
    EXPECT_EQ(label("linear", linear_request(rows, {{"weight", {DType::f32, {37, 96}, {1, 37}}}})),
              band + " transposed f32");
    EXPECT_EQ(label("linear_q4_0", linear_request(rows)), dense + " f32");
    EXPECT_EQ(label("linear_q4_0", linear_request(rows, q4_0_blocks())), band + " interleaved f32");
  }
  ProblemRequest wide = linear_request(24);
  wide.dims["n"] = 513;
  EXPECT_EQ(label("linear", wide), "many rows f32");
  EXPECT_EQ(label("decode_attention", attention_request(1, 128)), "one row d=128 f32");
  EXPECT_EQ(label("decode_attention", attention_request(3, 64)), "few rows d=64 f32");
  EXPECT_EQ(label("decode_attention", attention_request(9, 80)), "many rows f32");
  EXPECT_EQ(label("swiglu", {.layouts = {{"gate", {DType::f32, {5, 37}, {74, 1}}}}}),
            "strided rows f32");
  EXPECT_EQ(label("swiglu", {.layouts = {{"gate", {DType::f32, {37}, {2}}}}}), "any layout f32");
  EXPECT_EQ(label("batch_norm", {.layouts = {{"x", contiguous(DType::f32, {5, 37})}}}),
            "no further axes f32");
}

TEST_F(Export, ShortRowsGetAFallbackThatHoldsThem) {
  settings.ops = {"softmax"};
  settings.targets = {"cpu"};
  export_bundle(settings);
  const runtime::Bundle bundle(settings.bundle);
  const Operator op = load_operator("softmax");
  std::int64_t shortest = 1;
  for (const auto& [longest, band] : std::map<std::int64_t, std::string>{{1, "rows of 1"},
                                                                         {4, "rows up to 4"},
                                                                         {16, "rows up to 16"},
                                                                         {64, "rows up to 64"},
                                                                         {1024, "rows up to 1024"},
                                                                         {3000, "contiguous"}}) {
    for (const std::int64_t width : {std::exchange(shortest, longest + 1), longest}) {
      const runtime::Plan plan =
          expect_right(bundle, op, {.layouts = {{"x", contiguous(DType::f32, {7, width})}}});
      EXPECT_EQ(plan->label, band + " f32");
      if (longest <= 1024) EXPECT_THAT(plan->config, testing::HasSubstr("stream=none"));
    }
  }
}

TEST(Fallbacks, OfLayersServeProductsOfOverABillionTerms) {
  const ProblemRequest layer{.layouts = {{"x", contiguous(DType::f32, {128, 4096})}},
                             .dims = {{"n", 128256}}};
  const ProblemRequest attention{.layouts = {{"q", contiguous(DType::f32, {64, 32, 128})}},
                                 .dims = {{"h", 8}, {"t", 32768}}};
  for (const Target& target : {find_target("cpu:avx2"), find_target("", "H100")}) {
    for (const std::string name : {"linear", "linear_q4_0", "decode_attention"}) {
      const Operator op = load_operator(name);
      std::vector<Plan> plans;
      for (const Fallback& fallback : list_fallbacks(
               op.signature, default_tensor_types(op.signature, DType::f32), target.is_gpu())) {
        if (fallback.limits.empty() || fallback.problem.label.starts_with("one row")) continue;
        const KernelSpace space(make_generated(op), fallback.problem, target);
        plans.push_back(build_candidate(space, space.default_config(),
                                        target.is_gpu() ? Runner::emulator : Runner::bundle)
                            .plan);
      }
      const Problem asked =
          warpfold::bind(op.signature, name.starts_with("linear") ? layer : attention);
      std::string refusal;
      EXPECT_TRUE(std::ranges::any_of(
          plans,
          [&](const Plan& plan) { return fit(plan, op.signature, asked, refusal).has_value(); }))
          << name << " on " << target.spelling() << ": " << refusal;
    }
  }
}

TEST(GpuFallbacks, OfContractionsAreRightInTheEmulator) {
  const Target target = find_target("", "H100");
  Emulator emulator(emulator_limits(target));
  const std::map<std::string, std::vector<ProblemRequest>> cases = {
      {"linear_q4_0",
       {linear_request(9), linear_request(9, q4_0_blocks()), linear_request(1),
        linear_request(1, q4_0_blocks())}},
      {"decode_attention",
       {attention_request(3, 64), attention_request(3, 128), attention_request(1, 64),
        attention_request(1, 128)}}};
  for (const auto& [name, requests] : cases) {
    const Operator op = load_operator(name);
    for (const Fallback& fallback :
         list_fallbacks(op.signature, default_tensor_types(op.signature, DType::f32), true)) {
      const KernelSpace space(make_generated(op), fallback.problem, target);
      const auto [plan, binary] = build_candidate(space, space.default_config(), Runner::emulator);
      const std::unique_ptr<Module> module = emulator.load(binary);
      bool checked = false;
      for (auto request = requests.begin(); request != requests.end() && !checked; ++request) {
        const Problem asked = warpfold::bind(op.signature, *request);
        std::string refusal;
        const std::optional<Problem> fitted = fit(plan, op.signature, asked, refusal);
        if (!fitted) continue;
        Oracle data = make_formula_oracle(op, asked);
        data.problem = *fitted;
        data.rounds = 1;
        Scanner scanner(emulator);
        const Outcome outcome = Checker(scanner, data, Bounds::exact).check(plan, *module);
        EXPECT_EQ(outcome.status, Status::correct) << fallback.problem.label << outcome.message;
        checked = true;
      }
      EXPECT_TRUE(checked) << name << " " << fallback.problem.label;
    }
  }
}

TEST_F(Export, FallbacksServeScansAndSlices) {
  write_file(folder / "shares.toml", R"toml(name = "shares"
inputs = ["x[m, n]"]
outputs = ["y[m, n]", "z[m]"]
axis = "n"
compute = ["y[m, n] = cumsum(n: x[m, size(n) - 1 - n])", "z[m] = max(n: cummin(n: x[m, n]))"])toml");
  write_file(folder / "odd.toml", R"(name = "odd"
inputs = ["x[m, k]"]
outputs = ["y[m, n]"]
compute = "y[m, n] = x[m, 2 * n + 1]")");
  settings.ops = {"cumsum", folder / "shares.toml", folder / "odd.toml"};
  settings.targets = {"cpu"};
  export_bundle(settings);
  for (const std::string& name : settings.ops) {
    expect_all_right(runtime::Bundle(settings.bundle), load_operator(name), DType::f32);
  }
}

// Their schedules were chosen for far larger problems, and the last has strides as arguments.
TEST(GpuFallbacks, AreRightInTheEmulatorAtOtherSizes) {
  const Target target = find_target("", "H100");
  Emulator emulator(emulator_limits(target));
  for (const std::string name : {"softmax", "spmm"}) {
    const Operator op = load_operator(name);
    RandomRequests requests(op.signature, DType::f32);
    for (const Fallback& fallback :
         list_fallbacks(op.signature, default_tensor_types(op.signature, DType::f32), true)) {
      const KernelSpace space(make_generated(op), fallback.problem, target);
      const auto [plan, binary] = build_candidate(space, space.default_config(), Runner::emulator);
      const std::unique_ptr<Module> module = emulator.load(binary);
      int checked = 0;
      for (int round = 0; round < 400 && checked < 3; ++round) {
        const Problem asked = warpfold::bind(op.signature, requests.next());
        std::string refusal;
        const std::optional<Problem> fitted = fit(plan, op.signature, asked, refusal);
        if (!fitted || plan.launches.front().blocks.evaluate(*fitted) > 600) continue;
        Oracle data = make_formula_oracle(op, asked);
        data.problem = *fitted;
        data.rounds = 1;
        Scanner scanner(emulator);
        const Outcome outcome = Checker(scanner, data, Bounds::exact).check(plan, *module);
        EXPECT_EQ(outcome.status, Status::correct) << fallback.problem.label << outcome.message;
        ++checked;
      }
      EXPECT_EQ(checked, 3) << name << " " << fallback.problem.label;
    }
  }
}

TEST(GpuFallbacks, ReduceNoElementsInTheEmulator) {
  const Target target = find_target("", "H100");
  Emulator emulator(emulator_limits(target));
  for (const std::string name : {"sum", "spmm", "layer_norm_backward"}) {
    const Operator op = load_operator(name);
    RandomRequests requests(op.signature, DType::f32);
    int checked = 0;
    for (const Fallback& fallback :
         list_empty_fallbacks(op.signature, default_tensor_types(op.signature, DType::f32))) {
      const KernelSpace space(make_generated(op), fallback.problem, target);
      const auto [plan, binary] = build_candidate(space, space.default_config(), Runner::emulator);
      const std::unique_ptr<Module> module = emulator.load(binary);
      for (int round = 0; round < 40; ++round) {
        const Problem asked =
            warpfold::bind(op.signature, requests.next_empty().value_or(ProblemRequest{}));
        std::string refusal;
        const std::optional<Problem> fitted = fit(plan, op.signature, asked, refusal);
        if (!fitted) continue;
        Oracle data = make_formula_oracle(op, asked);
        data.problem = *fitted;
        Scanner scanner(emulator);
        const Outcome outcome = Checker(scanner, data, Bounds::exact).check(plan, *module);
        EXPECT_EQ(outcome.status, Status::correct) << asked.label << outcome.message;
        ++checked;
        break;
      }
    }
    EXPECT_GT(checked, 0) << name;
  }
}

}  // namespace

runtime::Plan expect_right(const runtime::Bundle& bundle, const Operator& op,
                           const ProblemRequest& request) {
  const Signature& signature = op.signature;
  const Problem problem = warpfold::bind(signature, request);
  SCOPED_TRACE(signature.name + " " + problem.label + ": " + problem.key());
  std::vector<Tensor> tensors = random_inputs(signature, problem, 7);
  std::vector<Expected> expected = evaluate_reference(op, problem, tensors);

  std::vector<std::optional<Placed>> placed(tensors.size());
  std::vector<const DLTensor*> views(tensors.size());
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    if (problem.tensors[t].output) {
      tensors[t] = Tensor(problem.tensors[t].layout);
      std::ranges::fill(tensors[t].storage, kPoison);
    }
    if (problem.tensors[t].present) views[t] = &placed[t].emplace(tensors[t]).view;
  }
  std::vector<warpfold_dim> dims;
  for (const auto& [name, size] : request.dims) dims.push_back({name.c_str(), size});
  runtime::PrepareOptions options;
  options.dims = dims.data();
  options.dim_count = dims.size();
  if (request.axes) {
    options.axes = request.axes->data();
    options.axis_count = static_cast<int>(request.axes->size());
  }
  try {
    runtime::Plan plan = bundle.prepare(signature.name.c_str(), views, options);
    const Placed scratch(Tensor(contiguous(DType::boolean, {std::int64_t(plan->scratch_bytes)})));
    runtime::LaunchOptions launch;
    launch.scratch = scratch.view.data;
    launch.scratch_bytes = plan->scratch_bytes;
    plan.launch(views, launch);

    for (std::size_t t = 0; t < tensors.size(); ++t) {
      if (!problem.tensors[t].output) continue;
      const Expected& bounds = expected[t + expected.size() - tensors.size()];
      EXPECT_EQ(find_wrong_element(signature.tensors[t].name, bounds, placed[t]->storage), "")
          << plan->label << ": " << plan->config;
    }
    return plan;
  } catch (const runtime::Error& error) {
    ADD_FAILURE() << error.what();  // While the trace still names the problem.
    throw;
  }
}

}  // namespace warpfold

// The compilers are processes of this program.
int main(int argc, char** argv) {
  warpfold::serve_if_asked(std::vector<std::string>(argv + 1, argv + argc));
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
