#include "operator/reference.hpp"

#include <cmath>
#include <fstream>
#include <limits>
#include <set>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "formats/npy.hpp"
#include "operator/indices.hpp"
#include "problem/support.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Values = std::vector<double>;
constexpr double kInf = std::numeric_limits<double>::infinity();

bool allows(const Expected& expected, std::int64_t i, long double value) {
  const long double low = expected.low.at(i);
  const long double high = expected.high.at(i);
  return std::isnan(low) ? std::isnan(value) : low > high || (low <= value && value <= high);
}

bool allows_anything(const Expected& expected, std::int64_t i) {
  return expected.low.at(i) > expected.high.at(i);
}

// The first output, with every input but the first left out.
Expected evaluate(const Operator& op, const Tensor& x, ProblemRequest request = {}) {
  request.layouts["x"] = x.layout;
  request.dtype = x.layout.dtype;
  for (const TensorDeclaration& tensor : op.signature.tensors) {
    if (tensor.fallback) request.omitted.insert(tensor.name);
  }
  std::vector<Tensor> tensors(op.signature.tensors.size());
  tensors[0] = x;
  return evaluate_reference(op, warpfold::bind(op.signature, request), tensors)[0];
}

Tensor row(const Values& values, DType dtype = DType::f32) {
  Tensor x(contiguous(dtype, {std::ssize(values)}));
  for (std::size_t i = 0; i < values.size(); ++i) x.set(i, values[i]);
  return x;
}

Expected of(const std::string& op, const Values& values, DType dtype = DType::f32) {
  return evaluate(load_operator(op), row(values, dtype));
}

Expected of_formula(const std::string& formula, const Values& values) {
  const std::string file = "name='own'\ninputs='x[n]'\noutputs='y'\ncompute='y = " + formula + "'";
  return evaluate(parse_operator(file, "own.toml"), row(values));
}

TEST(Power, OfWhatMayRoundToOneIsOpenForANanExponent) {
  const std::string formula = "sum(n: pow(x[n] + 1, nan))";
  EXPECT_TRUE(allows(of_formula(formula, {1e-10}), 0, 1));
  EXPECT_FALSE(allows(of_formula(formula, {0.5}), 0, 1));
}

Values drawn(std::size_t count, double low, double high) {
  Random random(count);
  Values values(count);
  for (double& value : values) value = low + (high - low) * 0x1p-20 * random.below(1 << 20);
  return values;
}

TEST(Steps, EitherNeighbourIsAllowedOnlyAtABoundary) {
  const auto bounds = [](const std::string& formula, const char* type, double x) {
    const std::string file = "name='own'\ninputs='x[n]'\noutputs='y[n]: " + std::string(type) +
                             "'\ncompute='y[n] = " + formula + "'";
    const Expected expected = evaluate(parse_operator(file, "own.toml"), row({x}));
    return Values{static_cast<double>(expected.low.at(0)),
                  static_cast<double>(expected.high.at(0))};
  };
  for (const char* formula : {"cast(x[n] / 3, i8)", "x[n] / 3", "round(x[n] / 3)"}) {
    EXPECT_EQ(bounds(formula, "i8", 7.5), (Values{2, 3})) << formula;
    EXPECT_EQ(bounds(formula, "i8", 7.501), (Values{3, 3})) << formula;
    EXPECT_EQ(bounds(formula, "i8", -900), (Values{-128, -128})) << formula;
    EXPECT_EQ(bounds(formula, "i8", std::nan("")), (Values{0, 0})) << formula;
  }
  EXPECT_EQ(bounds("cast(x[n], i8)", "i8", 2.5), (Values{2, 2}));
  EXPECT_EQ(bounds("floor(x[n] / 3)", "f32", 6), (Values{1, 2}));
  EXPECT_EQ(bounds("floor(x[n] / 3)", "f32", 6.001), (Values{2, 2}));
  EXPECT_EQ(bounds("cast(x[n] / 3, f8e4m3)", "f32", 51), (Values{16, 18}));
  EXPECT_EQ(bounds("cast(x[n] / 3, f8e4m3) + 1", "f32", 52), (Values{19, 19}));
  EXPECT_EQ(bounds("cast(x[n] / 3, i8) * 2", "i32", 7.4), (Values{4, 4}));
  EXPECT_EQ(bounds("x[n]", "f8e5m2", kInf), (Values{57344, 57344}));
}

using Reference = NumPyTest;

// Neighbours in `dtype` at most. In f64, NumPy's cancellations in long double differ from ours.
bool is_near(long double ours, long double theirs, DType dtype) {
  if (ours == theirs || (std::isnan(ours) && std::isnan(theirs))) return true;
  if (!is_float(dtype)) return false;
  const long double ulp = dtype == DType::f16 ? 0x1p-10 : dtype == DType::f32 ? 0x1p-23 : 0x1p-52;
  return std::abs(ours - theirs) <= ulp * (std::abs(theirs) + (dtype == DType::f64 ? 0.1 : 0));
}

TEST_F(Reference, AgreesWithNumPyAndAllowsItsRoundings) {
  ASSERT_TRUE(python("write_cases.py"));
  std::set<std::string> covered;
  std::ifstream cases(folder / "cases.txt");
  for (std::string name, op_name, axes, dims; cases >> name >> op_name >> axes >> dims;) {
    const std::filesystem::path here = folder / name;
    const Operator op = load_operator(op_name == "op.toml" ? (here / op_name).string() : op_name);
    covered.insert(op_name);
    ProblemRequest request{.axes = parse_extents(axes, "axes")};
    for (const auto& [index, size] : parse_assignments(dims == "-" ? "" : dims, "dims")) {
      request.dims[index] = parse_integer(size, "dims");
    }
    std::vector<Tensor> tensors;
    for (const TensorDeclaration& tensor : op.signature.tensors) {
      tensors.push_back(read_npy(here / (tensor.name + ".npy")));
      if (!tensor.output) request.layouts[tensor.name] = tensors.back().layout;
    }
    const auto& declared = op.signature.tensors;
    const auto lead = std::ranges::find_if(declared, [](const auto& each) { return !each.dtype; });
    request.dtype = tensors[lead - declared.begin()].layout.dtype;
    const Problem problem = warpfold::bind(op.signature, request);
    SCOPED_TRACE(op.source + "\n" + problem.label);

    EXPECT_EQ(find_bad_index(op, problem, tensors), std::nullopt);
    const std::vector<Expected> results = evaluate_reference(op, problem, tensors);
    for (std::size_t o = 0; o < results.size(); ++o) {
      const int t = op.outputs[o].tensor;
      const Tensor& truth = tensors[t];
      const Tensor working = read_npy(here / (op.signature.tensors[t].name + "-working.npy"));
      ASSERT_EQ(results[o].value.layout.shape, truth.layout.shape);
      ASSERT_EQ(results[o].value.layout.dtype, truth.layout.dtype);
      std::int64_t agreed = 0;
      for (std::int64_t i = 0; i == agreed && i < truth.layout.elements(); ++i) {
        const long double ours = results[o].value.at(i);
        agreed += is_near(ours, truth.at(i), truth.layout.dtype) &&
                  allows(results[o], i, working.at(i)) && !allows_anything(results[o], i);
        EXPECT_GT(agreed, i) << ours << " in " << results[o].low.at(i) << ".."
                             << results[o].high.at(i) << ", but NumPy has " << truth.at(i)
                             << " and " << working.at(i);
      }
    }
  }
  // The others are compared with PyTorch, GGUF's package or ONNX Runtime.
  const std::string layers = read_file(WARPFOLD_HERE "/../python/layers_test.py");
  for (const std::string& name : builtin_operators())
    EXPECT_TRUE(covered.contains(name) || layers.find('"' + name + '"') != layers.npos) << name;
}

Expected of_scan(const std::string& scan, const Values& values) {
  const std::string file =
      "name='own'\ninputs='x[n]'\noutputs='y[n]'\ncompute='y[n] = " + scan + "(n: x[n])'";
  return evaluate(parse_operator(file, "own.toml"), row(values));
}

TEST(Scans, AllowTheWorstOrderButNoDroppedOrDoubledTerm) {
  for (const Values& terms : {drawn(20000, -4, 4), Values(2000, 0.1F), drawn(2000, 1, 2)}) {
    const Expected expected = of_scan("cumsum", terms);
    const auto last = std::ssize(terms) - 1;
    float serial = 0;
    for (std::int64_t i = 0; i <= last; ++i)
      ASSERT_TRUE(allows(expected, i, serial += static_cast<float>(terms[i]))) << i;
    const double term = std::ranges::max(terms);
    EXPECT_FALSE(allows(expected, last, serial + term));
    EXPECT_FALSE(allows(expected, last, serial - term));
  }
}

TEST(Scans, OfSmallIntegersAreExactInALongRow) {
  Values terms(300000, 100);
  for (std::size_t i = 0; i < terms.size(); i += 2) terms[i] = -99;
  const Expected expected = of_scan("cumsum", terms);
  EXPECT_EQ(expected.low.at(299999), 150000);
  EXPECT_EQ(expected.high.at(299999), 150000);
}

TEST(Scans, AllowAnythingOnlyWhereSomeRunOverflows) {
  EXPECT_TRUE(allows_anything(of_scan("cumsum", {-3e38, 3e38, 3e38}), 2));
  EXPECT_TRUE(allows_anything(of_scan("cumprod", {1e-30, 1e30, 1e30}), 2));
  EXPECT_FALSE(allows(of_scan("cumprod", {1e30, 1e-30, 1e30, 1e-30}), 3, 2));
  // The last two underflow together.
  EXPECT_TRUE(allows(of_scan("cumprod", {1e30, 1e-30, 1e-30}), 2, 0));
  EXPECT_FALSE(allows(of_scan("cumprod", Values(500, 0.5)), 499, 1e-30));
}

TEST(ClosedForms, HalvesAccumulateWidely) {
  EXPECT_EQ(of("mean", Values(70000, 1), DType::f16).value.at(0), 1);
  EXPECT_EQ(of("sum", Values(1024, 1), DType::bf16).low.at(0), 1024);
  EXPECT_EQ(of("sum", Values(70000, 1), DType::f16).low.at(0), kInf);
}

TEST(ClosedForms, LeftOutInputsTakeTheirDefaultsAndScalarsTheirSettings) {
  EXPECT_NEAR(of("layer_norm", {10, 11, 12}).value.at(0), -1 / std::sqrt(2.0 / 3 + 1e-5), 1e-7);
  EXPECT_EQ(evaluate(load_operator("rms_norm"), row({3, 3}), {.scalars = {{"eps", 7}}}).value.at(1),
            0.75);
}

TEST(ClosedForms, AnEmptyAxisGivesTheIdentity) {
  EXPECT_EQ(of("sum", {}).value.at(0), 0);
  EXPECT_EQ(of_formula("prod(n: x[n])", {}).value.at(0), 1);
  EXPECT_EQ(of("max", {}).value.at(0), -kInf);
  EXPECT_EQ(of("min", {}, DType::i32).value.at(0), std::numeric_limits<std::int32_t>::max());
  EXPECT_TRUE(std::isnan(of("mean", {}).value.at(0)));
  EXPECT_EQ(of("softmax", {}).value.layout.elements(), 0);
  EXPECT_EQ(evaluate(load_operator("sum"), Tensor(contiguous(DType::f32, {0, 5}))).low.layout.shape,
            Extents{0});
}

TEST(ClosedForms, LogSumExpKeepsInfinitiesAndVarianceSmallDifferences) {
  const std::pair<Values, double> cases[] = {
      {{}, -kInf}, {{-kInf, -kInf}, -kInf}, {{1, kInf, -kInf}, kInf}};
  for (const auto& [values, result] : cases) {
    EXPECT_EQ(of("logsumexp", values).low.at(0), result);
    EXPECT_EQ(of("logsumexp", values).high.at(0), result);
  }
  EXPECT_EQ(of("variance", {10000, 10001, 10002, 10003}).value.at(0), 1.25);
}

TEST(ClosedForms, AViewGivesWhatItsCopyGives) {
  for (const Extents& strides : {Extents{1, 5}, {-9, 1}, {20, -2}, {0, 1}}) {
    Tensor view(Layout{DType::f32, {5, 7}, strides});
    const Values values = drawn(35, -3, 3);
    for (int i = 0; i < 35; ++i) view.set(i, values[i]);
    for (const char* name : {"softmax", "argmax"}) {
      const Operator op = load_operator(name);
      EXPECT_EQ(evaluate(op, view).value.storage,
                evaluate(op, convert(view, DType::f32)).value.storage);
    }
  }
}

// Such a row is cut up among the threads.
TEST(ClosedForms, OneLongRowIsJoinedInOrder) {
  Values values(100000, 1);
  values[30000] = values[90000] = 2;
  EXPECT_EQ(of("argmax", values).high.at(0), 30000);
  EXPECT_EQ(of("argmin", values).high.at(0), 0);
  EXPECT_EQ(of("sum", values).high.at(0), 100002);
  EXPECT_EQ(of("prod", values, DType::i32).high.at(0), 4);
  const Operator top_two = load_operator(WARPFOLD_HERE "/../../examples/top_two.toml");
  EXPECT_EQ(evaluate(top_two, row(values)).low.at(0), 2);
  values[70000] = std::nan("");
  EXPECT_EQ(of("argmax", values).high.at(0), 70000);
  EXPECT_TRUE(std::isnan(of("max", values).low.at(0)));
}

TEST(ClosedForms, IntegersStayExactPast2To53) {
  EXPECT_EQ(of("sum", {0x1p52, 0x1p52, 1, -0x1p52}, DType::i64).low.at(0), 0x1p52L + 1);
  EXPECT_EQ(of("sum_squares", {0x1p30 + 1}, DType::i64).low.at(0), 0x1p60L + 0x1p31L + 1);
  EXPECT_EQ(of("prod", {0x1p32, 0x1p32, 3}, DType::i64).low.at(0), 0);
}

TEST(Tolerance, RejectsAFewMillionthsInSoftmax) {
  const Expected expected = of("softmax", drawn(1000, -4, 4));
  for (int i = 0; i < 1000; ++i) {
    const long double value = expected.value.at(i);
    ASSERT_TRUE(allows(expected, i, value * (1 + 3e-7)));
    ASSERT_FALSE(allows(expected, i, value * (1 + 5e-6)));
    ASSERT_FALSE(allows(expected, i, value * (1 - 5e-6)));
    ASSERT_FALSE(allows(expected, i, std::nan("")));
  }
}

TEST(Tolerance, FollowsTheElementType) {
  for (const auto& [dtype, wrong] :
       {std::pair{DType::f64, 1e-13}, {DType::f16, 0x1p-9}, {DType::bf16, 0x1p-6}}) {
    const Expected expected = of("log_softmax", drawn(300, -4, 4), dtype);
    for (int i = 0; i < 300; ++i) {
      ASSERT_FALSE(allows(expected, i, expected.value.at(i) * (1 + wrong))) << name(dtype);
    }
  }
}

TEST(Tolerance, AllowsAnyOrderOfASumButNoDroppedElement) {
  const Values values = drawn(20000, 0.5, 1.5);
  const Expected expected = of("sum", values);
  for (const std::size_t lanes : {1, 8, 1024}) {
    std::vector<float> partial(lanes);
    for (std::size_t i = 0; i < values.size(); ++i)
      partial[i % lanes] += static_cast<float>(values[i]);
    float total = 0;
    for (const float part : partial) total += part;
    EXPECT_TRUE(allows(expected, 0, total)) << lanes;
    EXPECT_FALSE(allows(expected, 0, total - 0.5)) << lanes;
  }
}

// Folds `values` in `lanes` chains of floats, by the formulas of examples/moments.toml.
float spread_in_lanes(const Values& values, std::size_t lanes) {
  struct Moments {
    float count, centre, squares;
  };
  const auto merge = [](Moments a, Moments b) {
    const float share = b.count / std::max(a.count + b.count, 1.0F);
    const float step = b.centre - a.centre;
    return Moments{a.count + b.count, a.centre + step * share,
                   a.squares + b.squares + step * step * a.count * share};
  };
  std::vector<Moments> partial(lanes);
  for (std::size_t i = 0; i < values.size(); ++i) {
    partial[i % lanes] = merge(partial[i % lanes], {1, static_cast<float>(values[i]), 0});
  }
  Moments total{};
  for (const Moments& part : partial) total = merge(part, total);
  return total.squares / total.count;
}

TEST(Tolerance, AllowsAnyOrderOfAUsersReducerButNoDroppedElement) {
  Operator op = load_operator(WARPFOLD_HERE "/../../examples/moments.toml");
  op.outputs.erase(op.outputs.begin());
  for (const std::size_t count : {2, 3, 5, 100, 1000, 5000}) {
    Values values = drawn(count, -1, 3);
    const Expected expected = evaluate(op, row(values));
    for (int order = 0; order < 20; ++order) {
      order == 0 ? void(std::ranges::sort(values)) : Random(order).shuffle(values);
      for (const std::size_t lanes : {1, 8, 1024}) {
        EXPECT_TRUE(allows(expected, 0, spread_in_lanes(values, lanes))) << count << " " << lanes;
      }
    }
    values.erase(std::ranges::max_element(values));
    EXPECT_FALSE(allows(expected, 0, spread_in_lanes(values, 1))) << count;
  }
}

TEST(Tolerance, OfAUsersReducerIsOpenWhereTheOrderDecidesBetweenInfinityAndNaN) {
  const Operator moments = load_operator(WARPFOLD_HERE "/../../examples/moments.toml");
  EXPECT_TRUE(allows(evaluate(moments, row({1, 2, kInf})), 0, kInf));
  EXPECT_FALSE(allows(evaluate(moments, row({1, 2, std::nan("")})), 0, kInf));
  const Operator top_two = load_operator(WARPFOLD_HERE "/../../examples/top_two.toml");
  EXPECT_FALSE(allows(evaluate(top_two, row({1, 2, kInf})), 0, 2));
}

TEST(Tolerance, OfASumOfProductsCoversAFusedProductThatWouldOverflow) {
  const std::string formula = "sum(n: x[n] * abs(x[n]))";
  for (const int length : {2, 1000}) {
    const auto of_ends = [&](double first, double last) {
      Values values(length);
      values.front() = first;
      values.back() = last;
      return of_formula(formula, values);
    };
    EXPECT_TRUE(allows(of_ends(-kInf, 1e30), 0, -kInf));
    EXPECT_TRUE(allows(of_ends(-1.8e19, 1.9e19), 0, 3.7e37));
    EXPECT_FALSE(allows(of_ends(-kInf, kInf), 0, -kInf));
  }
  EXPECT_FALSE(allows(of_formula("sum(n: x[n] * x[n])", {1, 1e30}), 0, 1));
}

TEST(Tolerance, OfAUsersSumCoversAnOrderThatCancelsLate) {
  const Operator op = parse_operator(
      "name='own'\ninputs='x[n]'\noutputs='y'\ncompute='y = add(n: x[n])'\n"
      "reducers.add = {tuple='s', identity=0, combine='s = a.s + b.s'}",
      "own.toml");
  EXPECT_TRUE(allows(evaluate(op, row({1e6, -1e6, 0.01, 0})), 0, (1e6F + 0.01F) - 1e6F));
  EXPECT_EQ(evaluate(op, row({1, 2, 4})).high.at(0), 7);
  EXPECT_EQ(evaluate(op, row({})).high.at(0), 0);
}

TEST(Tolerance, RejectsTheVarianceOverOneTooFewAndALostEpsilon) {
  const Expected wide = of("layer_norm", drawn(4096, -1, 1));
  EXPECT_FALSE(allows(wide, 0, wide.value.at(0) * std::sqrt(4095.0 / 4096)));
  EXPECT_FALSE(allows(of("rms_norm", {1, 1}), 0, 1));
}

TEST(Tolerance, IsZeroWhereTheAnswerIsExact) {
  const std::pair<Expected, double> cases[] = {{of("max", {0.25, 0.5}), 0.5},
                                               {of("argmax", {1, 7, 7}), 1},
                                               {of("argmax", {-kInf, -kInf}), 0},
                                               {of("sum", Values(100000, 3)), 300000},
                                               {of("layer_norm", Values(4096, 777.7)), 0},
                                               {of("variance", Values(4096, 777.7)), 0}};
  for (const auto& [expected, value] : cases) {
    EXPECT_EQ(expected.low.at(0), value);
    EXPECT_EQ(expected.high.at(0), value);
  }
  EXPECT_FALSE(allows(of("softmax", {-kInf, 0}), 0, 1e-40));
}

TEST(Tolerance, IsOpenOnlyWhereRoundingDecides) {
  EXPECT_TRUE(
      allows_anything(of_formula("inf * (mean(n: x[n]) - max(n: x[n]))", {0.1, 0.1, 0.1}), 0));
  EXPECT_FALSE(allows_anything(of_formula("inf * mean(n: x[n])", {0.1, 0.1, 0.1}), 0));
  EXPECT_TRUE(allows_anything(of("sum", {3e38, 3e38, -3e38}), 0));
  EXPECT_TRUE(allows(of_formula("argmax(n: tanh(x[n]))", {20, 21}), 0, 0));
  EXPECT_FALSE(allows(of_formula("argmax(n: tanh(x[n]))", {1, 2}), 0, 0));
}

// The outputs are larger than a piece.
TEST(StreamedReference, HasTheSameBoundsWhereverTheRowsLie) {
  const Operator op = load_operator("softmax");
  const Layout matrix = contiguous(DType::f16, {2100, 1001});
  const Layout transposed{DType::f16, {2100, 1001}, {1, 2100}};
  for (const auto& [x, axis] :
       {std::pair(matrix, 1), {matrix, 0}, {transposed, 1}, {transposed, 0}}) {
    const Problem problem = warpfold::bind(
        op.signature, {.layouts = {{"x", x}}, .dtype = DType::f16, .axes = Extents{axis}});
    std::vector<Tensor> tensors = {Tensor(problem.tensors[0].layout), {}};
    for (std::int64_t i = 0; i < x.elements(); ++i) tensors[0].set(i, i % 13);
    Tensor low(problem.tensors[1].layout);
    stream_reference(op, problem, tensors, [&](int, std::int64_t first_byte, Expected& piece) {
      ASSERT_LE(first_byte + piece.low.storage.size(), low.storage.size());
      std::ranges::copy(piece.low.storage, low.storage.begin() + first_byte);
    });
    EXPECT_TRUE(low.storage == evaluate_reference(op, problem, tensors)[0].low.storage)
        << problem.label;
  }
}

}  // namespace
}  // namespace warpfold
