#include <set>

#include "base/files.hpp"
#include "operator/typing.hpp"
#include "problem/support.hpp"

namespace warpfold {
namespace {

using testing::StartsWith;

constexpr std::string_view kFile = R"toml(name = "mine"
inputs = ["x[m, n]", "mask[m, n]: bool", "w[n] = 1"]
outputs = ["y[m]"]
axis = "n"
scalars = { eps = 1e-5, cut = 3 }
compute = [
  "t[m, n] = x[m, n] * w[n]",
  "y[m] = sum(n: t[m, n]) + eps",
]
)toml";

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  EXPECT_NE(text.find(from), std::string::npos) << from;
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string as_windows_saves(std::string_view text) {
  return "\xef\xbb\xbf" + replaced(text, "\n", "\r\n");
}

std::string with_formula(std::string_view formula) {
  return replaced(kFile, "sum(n: t[m, n]) + eps", formula);
}

Operator parse(std::string_view text) { return parse_operator(text, "mine.toml"); }

// A backquote in `marked` stands just before the place that the error must point at.
void expect_error(const std::string& marked, const std::string& message) {
  SCOPED_TRACE(marked);
  const std::size_t at = marked.find('`');
  const std::string before = marked.substr(0, at);
  const std::string_view last_line = std::string_view(before).substr(before.rfind('\n') + 1);
  const auto column =
      1 + std::ranges::count_if(last_line, [](char c) { return (c & 0xc0) != 0x80; });
  const std::string place =
      fmt::format("mine.toml:{}:{}: ", 1 + std::ranges::count(before, '\n'), column);
  const std::string text = before + marked.substr(at + 1);
  EXPECT_THAT(refusal_of([&] { parse(text); }), StartsWith(place + message));
  EXPECT_THAT(refusal_of([&] { parse(as_windows_saves(text)); }), StartsWith(place + message));
}

TEST(Errors, InFormulas) {
  const std::pair<const char*, const char*> cases[] = {
      {"1 +`", "expected a value, found the end"},
      {"1 + `* 2", "expected a value, found '*'"},
      {"(1 + 2`", "expected ')', found the end"},
      {"sum(n: t[m, n`)", "expected ']', found ')'"},
      {"1 `2", "expected an operator or the end, found '2'"},
      {"1 < 2 `< 3", "comparisons do not chain"},
      {"`1.5f", "this is not a number"},
      {"`1e999", "this is not a number"},
      {"`9007199254740993", "a whole number must be below 2^53"},
      {"`'a", "this quote is never closed"},
      {"`'a'", "a formula cannot hold quoted text"},
      {"eps `** 2", "there is no power operator"},
      {"eps `^ 2",
       "'^' is the exclusive or of integers, but gets floating point; for a power, write pow(x, "
       "y)"},
      {"exp(cut) `>> 1", "'>>' takes integers, but gets floating point"},
      {"cut `& 1.0", "'&' takes integers"},
      {"x[m, `floor(eps)]", "a position must be a whole number"},
      {"eps `× 2", "unexpected character '×'"},
      {"`epsilon", "unknown name 'epsilon'"},
      {"`y[m]", "the output 'y' is used before it is defined"},
      {"sum(`k: 1)", "unknown index 'k'; this operator has m and n"},
      {"sum(n, `n: 1)", "index 'n' is repeated"},
      {"sum(`0: 1)", "expected the name of an index"},
      {"x[m, `0.5]", "a position must be a whole number"},
      {"x[m, `eps]", "a position must be a whole number"},
      {"x[m, m `< 1]", "a position must be a whole number"},
      {"x[m, `q]", "unknown index 'q'"},
      {"t[m, `0]", "only an input with no default can be gathered"},
      {"w[`0]", "only an input with no default can be gathered"},
      {"`(m n)", "this names indices, and is not a value"},
      {"`sum(n: 1, 2)", "sum reduces 1 value, not 2"},
      {"sum(`n in w[m]: 1)", "a segment needs an input such as offsets[i + 1]: offsets(e)"},
      {"sum(n: `x[n, m])", "'x' must be written as it was declared: x[m, n]"},
      {"sum(n: `t)", "'t' must be written as it was declared: t[m, n]"},
      {"x[m, `n]", "index 'n' is not on the left of '='"},
      {"`n", "index 'n' is not on the left of '='"},
      {"`sum(x[m, n])", "name the index to reduce over, as in sum(n: x[m, n])"},
      {"`max(x[m, n])", "name the index to reduce over"},
      {"`median(n: x[m, n])", "unknown reducer 'median'; there are sum, prod"},
      {"`cumsum(x[m, n])", "name the index to scan along, as in cumsum(n: x[m, n])"},
      {"cumsum(`n: x[m, n])", "cumsum gives a value for each n, so that index must be on the left"},
      {"sum(n: `cummax(m, n: x[m, n]))", "cummax runs along one index"},
      {"`cumprod(m: 1, 2)", "cumprod takes 1 value, not 2"},
      {"`tan(eps)", "unknown function 'tan'; there are abs, exp"},
      {"`exp(1, 2)", "exp takes 1 argument, not 2"},
      {"`select(1 < 2, 3)", "select takes 3 arguments, not 2"},
      {"select(`eps, 1, 2)", "expected a condition"},
      {"1 < 2 and `3", "expected a condition"},
      {"not `cut", "expected a condition"},
      {"cast(eps, `f8)", "unknown type 'f8'"},
      {"size(`eps)", "unknown index 'eps'"},
  };
  for (const auto& [formula, message] : cases) expect_error(with_formula(formula), message);
}

TEST(Errors, InDeclarations) {
  struct Case {
    const char *from, *to, *message;
  };
  const Case cases[] = {
      {"name = \"mine\"", "`", "the key 'name' is missing"},
      {"\"mine\"", "\"`\"", "the name is empty"},
      {"\"mine\"", "`7", "expected text in quotes"},
      {"axis", "`axes", "unknown key 'axes'; an operator has name, description"},
      {"axis = ", "axis `: ", "Error while parsing key-value pair"},
      {"[\"y[m]\"]", "`[]", "this list is empty"},
      {"{ eps = 1e-5, cut = 3 }", "`5", "'scalars' must be a table"},
      {"1e-5", "`\"small\"", "a scalar's default must be a number"},
      {"cut = 3", "cut = `9007199254740993", "a scalar's default must be a number"},
      {"cut =", "`x =", "the name 'x' is already taken"},
      {"cut =", "`inf =", "the name 'inf' is already taken"},
      {"cut =", "`cut-off =", "a scalar's name must be a plain word"},
      {"w[n] = 1", "`x[n]", "the name 'x' is already taken"},
      {"w[n] = 1", "w[`mask]", "the name 'mask' is already taken"},
      {"w[n] = 1", "`w(n)", "declare a tensor as name[indices]"},
      {"w[n] = 1", "`[n]", "expected a name, found '['"},
      {"w[n] = 1", "w[n] = 1 `+ 1", "a default must be a number"},
      {"w[n] = 1", "w[n], `z[n]", "give each tensor its own quotes"},
      {"w[n] = 1", "`w.a[n]", "a name must be a plain word"},
      {"w[n] = 1", "w[`n...]", "only one index can take further axes"},
      {"w[n] = 1", "w[(n `n)]", "index 'n' is repeated"},
      {"axis = \"n\"", "dynamic = ['m', '`k']", "unknown index 'k'"},
      {"axis = \"n\"", "empty = `0", "'empty' is the value of an empty segment, but none"},
      {": bool", ": `boolean", "unknown type 'boolean'"},
      {"\"x[m, n]\"", "\"x[m, n] = `0\"", "the first input gives the shape"},
      {"\"y[m]\"", "\"y[m] = `0\"", "an output has no default"},
      {"\"y[m]\"", "\"y[`k]\"",
       "unknown index 'k'; this operator has m and n, and an output may add one only if a formula "
       "computes a position from it"},
      {"\"y[m]\"", "\"y[m]\", \"`z[m]\"", "no formula in 'compute' defines the output 'z'"},
      {"\"n\"", "\"`k\"", "unknown index 'k'"},
      {"t[m, n] = x[m, n] * w[n]", "`x[m, n]", "write a formula as name[indices] = expression"},
      {"t[m, n] =", "`x[m, n] =", "the name 'x' is already taken"},
      {"y[m] =", "`y[m, n] =", "this output is declared as y[m]"},
      {"eps\",", "eps\", \"`y[m] = 1\"", "the name 'y' is already taken"},
      {",\n]\n", "]\n[space]\nvector = [1, `2.5]", "a knob's value is a whole number"},
  };
  for (const auto& [from, to, message] : cases) expect_error(replaced(kFile, from, to), message);
  expect_error(replaced(replaced(kFile, "\"x[m, n]\"", "\"x[m, n, k]\""), "\"n\"", "\"`n\""),
               "with 'axis', the first input must have index 'n' and at most one other");
}

constexpr std::string_view kGraph = R"toml(name = "mine"
inputs = ["at[i + 1]: offsets(e)", "col[e]: index(j)", "x[j, k]", "u[i, k]"]
outputs = ["y[i, k]", "z[e]"]
empty = 0
compute = [
  "a[e in at[i], k] = x[col[e], k] * u[i, k]",
  "y[i, k], n[i, k] = both(e in at[i]: a[e, k], 1)",
  "z[e in at[i]] = sum(k: a[e, k])",
]
[reducers.both]
tuple = ["total", "count: i32"]
identity = [0.0, "0"]
combine = ["total = a.total + b.total", "count = a.count + b.count"]
)toml";

TEST(Errors, InGathersSegmentsAndReducers) {
  struct Case {
    const char *from, *to, *message;
  };
  const Case cases[] = {
      {"at[i + 1]", "`at[i]", "declare offsets as offsets[i + 1]: offsets(e)"},
      {"at[i + 1]", "`at[i + 2]", "declare offsets as"},
      {"\"u[i, k]", "\"`u[i + 1]", "declare offsets as"},
      {"offsets(e)", "offsets(`i)", "offsets cut another index than their own"},
      {"\"u[i, k]", "\"u[k + 1]: `offsets(j)", "an operator has only one input of offsets"},
      {"index(j)", "index(`q)", "unknown index 'q'"},
      {"index(j)", "`place(j)", "expected an element type, index(j) or offsets(e)"},
      {"index(j)", "index(j) = `0", "an index or offsets input cannot be optional"},
      {"z[e]", "z[e]: `index(j)", "an output has an element type"},
      {"z[e]", "z[`e in at[i]]", "declare the plain index here"},
      {"empty = 0", "axis = '`i'", "with 'axis', each subscript of the first input must be"},
      {"empty = 0", "empty = `'zero'", "'empty' must be a number"},
      {"* u[i, k]", "* u[`col[e], k]", "'col' holds positions along j, but here it stands for i"},
      {"* u[i, k]", "* `at[i]", "offsets are not values; a segment's length is sum(e in at[i]: 1)"},
      {"a[e in at[i], k]", "a[`e in at[k], k]", "this operator's segments are written e in at[i]"},
      {"a[e in at[i], k]", "a[e in at[`i], i]", "index 'i' is repeated"},
      {"z[e in at[i]] = sum(k: ", "z[e] = sum(k: `", "'a' is defined by segment"},
      {"z[e in at[i]] = sum(k: a[e, k])", "z[e] = sum(e in at[`i]: 1)",
       "index 'i' is not on the left"},
      {"sum(k: a[e, k])", "`argmax(e in at[i]: 1)", "argmax does not work over a segment"},
      {"sum(k: a[e, k])", "sum(e in at[i], `k: 1)", "a segment is reduced alone"},
      {"sum(k: a[e, k])", "`sum(e, k: a[e, k])",
       "i and e go together only by segment; write e in at[i]"},
      {"sum(k: a[e, k])", "`both(k: 1, 1)",
       "both gives 2 values, so the left of '=' must name as many"},
      {"both(e in at[i]: a[e, k], 1)", "`both(e in at[i]: 1)", "both reduces 2 values, not 1"},
      {"both(e in at[i]: a[e, k], 1)", "`1", "only a reducer from [reducers] gives several values"},
      {"= both(", "= `bot(",
       "unknown reducer 'bot'; there are sum, prod, min, max, mean, argmin, argmax, cumsum, "
       "cumprod, cummin, cummax, both"},
      {"n[i, k] =", "`n[i] =", "the values of one reduction must have the same indices"},
      {"n[i, k] =", "`y[i, k] =", "the name 'y' is already taken"},
      {"reducers.both", "reducers.`sum", "there is already a reducer 'sum'"},
      {"reducers.both", "reducers.`a-b", "a reducer's name must be a plain word"},
      {"[reducers.both]", "reducers.one = `1\n[reducers.two]", "a reducer is a table"},
      {"[reducers.both]", "[reducers.`one]\n[reducers.both]", "the key 'tuple' is missing"},
      {"tuple =", "`state =", "unknown key 'state'; a reducer has tuple, identity, combine"},
      {"[0.0, \"0\"]", "`[0]", "the identity must have as many values as the tuple, 2"},
      {"\"0\"", "\"`a.count\"", "unknown name 'a.count'; a reducer sees scalars"},
      {"count: i32", "`total", "the name 'total' is already taken"},
      {"count: i32", "`count = 0", "name one value of the tuple"},
      {"count: i32\"]\nidentity = [", "count\", \"`size\"]\nidentity = [0, ",
       "no formula in 'combine' defines 'size'"},
      {"count = a", "`total = a", "the name 'total' is already taken"},
      {"count = a", "`count[i] = a", "write a reducer's formula as name = expression"},
      {"b.count", "`k", "unknown name 'k'; a reducer sees"},
      {"b.count", "`sum(k: 1)", "a reducer's formulas cannot hold a reduction"},
  };
  for (const auto& [from, to, message] : cases) expect_error(replaced(kGraph, from, to), message);
}

TEST(Reducers, EachUseHasItsOwnArgumentsAndItsDeclaredTypes) {
  const std::string twice = replaced(
      replaced(kGraph, "  \"z[e in", "'p, q = both(k: 2, 3)', 'r, s = both(k: 2, 3)', \"z[e in"),
      "sum(k: a[e, k])", "s");
  const Operator op = parse(twice);
  ASSERT_EQ(op.combinations.size(), 2);
  EXPECT_NE(op.combinations[0].left, op.combinations[1].left);
  const Node& used = op.nodes[op.outputs[1].value];
  EXPECT_EQ(std::pair(used.item, used.part), std::pair(1, 1));
  EXPECT_EQ(op.meaning(), parse(replaced(twice, "'p, q = both(k: 2, 3)',", "")).meaning());

  ProblemRequest request{.layouts = {{"at", contiguous(DType::i32, {3})}},
                         .dtype = DType::bf16,
                         .dims = {{"e", 4}, {"j", 5}, {"k", 6}}};
  const std::vector<NodeType> types = infer_types(op, warpfold::bind(op.signature, request));
  EXPECT_EQ(types[op.outputs[0].value].result, DType::f32);
  EXPECT_EQ(types[op.outputs[1].value].result, DType::i32);
  request.dtype = DType::i32;
  EXPECT_REFUSED(infer_types(op, warpfold::bind(op.signature, request)),
                 "gives fractions to value 1 of a reducer's tuple, which is i32");
}

TEST(Meaning, DiffersWithGathersSegmentsAndReducers) {
  std::set meanings = {parse(kGraph).meaning()};
  for (const auto& [from, to] : {std::pair{"empty = 0", ""},
                                 {"empty = 0", "empty = 1"},
                                 {"0.0", "1.0"},
                                 {"a.total +", "a.total *"},
                                 {"i32", "i64"},
                                 {"index(j)", "i64"},
                                 {"y[i, k], n[i, k]", "n[i, k], y[i, k]"},
                                 {"* u[i, k]", "* u[0, k]"},
                                 {"* u[i, k]", "* u[i, 0]"}}) {
    EXPECT_TRUE(meanings.insert(parse(replaced(kGraph, from, to)).meaning()).second) << to;
  }
  EXPECT_EQ(parse(replaced(replaced(kGraph, "both", "pair"), "total", "t")).meaning(),
            parse(kGraph).meaning());
}

TEST(Errors, CountColumnsInCharacters) {
  expect_error(std::string(kFile) + "space = { 'größe' = 1, vector = `1.5 }", "a knob's value");
  const Operator op = parse(std::string(kFile) + "space = { 'größe' = 1, constraints = '''ab''' }");
  EXPECT_REFUSED(op.space.constraints.at(0).fail_at(1, "no"), "mine.toml:10:42: no");
}

TEST(Errors, PointIntoEveryKindOfString) {
  for (const char* formula :
       {"'y[m] = `z'", "'''y[m] = `z'''", "\"\"\"\n  y[m] = `z\"\"\"", "'''y[m] = 1 +\n\n    `z'''",
        "\"y[m] =\\t1 +\\n`z\"", "\"\"\"y[m] = \\\n    1 + \\\n    `z\"\"\"",
        "\"y[m] = \\u0031 + `z\""}) {
    expect_error(replaced(kFile, "\"y[m] = sum(n: t[m, n]) + eps\"", formula), "unknown name 'z'");
  }
}

std::string repeated(int count, std::string_view pattern) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(pattern), i, i + 1);
  return text;
}

TEST(Limits, AreErrorsAndNotCrashes) {
  for (const char* piece : {"(", "-", "exp(", "1 + "}) {
    EXPECT_REFUSED(parse(with_formula(repeated(100000, piece) + "1")), "too deep") << piece;
  }
  EXPECT_REFUSED(parse(replaced(kFile, "\"w[n] = 1\"", repeated(70, "'w{}[n]',"))),
                 "too many tensors; the limit is 64");
  EXPECT_REFUSED(parse(replaced(kFile, "w[n] = 1", "w[" + repeated(20, "i{},") + "]")),
                 "too many indices; the limit is 16");
  EXPECT_REFUSED(parse(replaced(kFile, "\"y[m] =", repeated(2001, "'a{0} = {0}',") + "\"y[m] =")),
                 "too large; the limit is 2000 operations");
  const MemoryFile huge(std::string(kFile) + std::string(kMaxOperatorBytes, '#'));
  EXPECT_REFUSED(load_operator(huge.path()), huge.path());
}

TEST(Limits, SharedValuesAreNotExpanded) {
  const std::string chain = "'a0 = eps < 1'," + repeated(300, "'a{1} = select(a{0}, a{0}, a{0})',");
  const Operator op = parse(replaced(with_formula("a300"), "\"y[m] =", chain + "\"y[m] ="));
  EXPECT_EQ(op.nodes.size(), 303);
  EXPECT_EQ(op.signature.tensors.back().dtype, DType::boolean);
  EXPECT_EQ(op.meaning().size(), 16);
}

TEST(Meaning, IgnoresNamesCommentsLayoutAndTheSpace) {
  const std::string meaning = parse(kFile).meaning();
  for (const std::string& text :
       {as_windows_saves(kFile), replaced(kFile, "mine", "yours"), replaced(kFile, "eps", "a"),
        replaced(replaced(kFile, "x[", "data["), "[m", "[row"), replaced(kFile, "\n", "  # é\n\n"),
        with_formula("(sum(n:x[m,n]*w[n]))+(eps)"),
        replaced(kFile, "\"t[m, n] =", "'unused = exp(eps)', \"t[m, n] ="),
        std::string(kFile) + "[space]\nvector = 4"}) {
    EXPECT_EQ(parse(text).meaning(), meaning) << text;
  }
}

TEST(Meaning, DiffersWithWhatIsComputed) {
  std::set meanings = {parse(replaced(kFile, "w[n] = 1", "w[n] = 2")).meaning(),
                       parse(replaced(kFile, "1e-5", "1")).meaning()};
  for (const char* formula :
       {"sum(n: t[m, n]) + eps", "sum(n: t[m, n]) + cut", "sum(n: t[m, n]) - eps",
        "eps - sum(n: t[m, n])", "max(n: t[m, n]) + eps", "sum(m, n: t[m, n]) + eps",
        "sum(n: t[m, n] + eps)", "1", "1.0", "0.0", "-0.0", "cast(eps, f16)", "cast(eps, bf16)",
        "size(m)", "size(n)", "m"}) {
    EXPECT_TRUE(meanings.insert(parse(with_formula(formula)).meaning()).second) << formula;
  }
}

TEST(Meaning, FollowsTheUsualPrecedence) {
  const std::pair<const char*, const char*> cases[] = {
      {"m - eps - cut * -m / 2", "(m - eps) - ((cut * (-m)) / 2)"},
      {"m < 1 or not m + 1 > 2 and m != 3", "(m < 1) || ((!(2 < (m + 1))) && (m != 3))"}};
  for (const auto& [bare, grouped] : cases) {
    EXPECT_EQ(parse(with_formula(bare)).meaning(), parse(with_formula(grouped)).meaning()) << bare;
  }
}

TEST(Errors, AScanDoesNotWorkBySegment) {
  for (const char* scan : {"`cumsum(e in at[i]: x[col[e], k])", "`cumsum(e: u[i, k])"})
    expect_error(replaced(kGraph, "x[col[e], k] * u[i, k]", scan),
                 "cumsum does not work by segment");
}

TEST(Scans, AReducerOfTheSameNameHidesOne) {
  EXPECT_EQ(parse(replaced(kGraph, "both", "cumsum")).meaning(), parse(kGraph).meaning());
}

TEST(Outputs, MayAddAnIndexThatAPositionUses) {
  const Operator op = parse(
      "name = 'odd'\ninputs = ['x[m, k]']\noutputs = ['y[m, n]']\n"
      "compute = ['y[m, n] = x[m, 2 * n + 1]']");
  ProblemRequest request{.layouts = {{"x", contiguous(DType::f32, {3, 10})}}};
  EXPECT_REFUSED(warpfold::bind(op.signature, request),
                 "pass --dims n=N, or give the runtime the output y");
  request.dims["n"] = 5;
  EXPECT_EQ(warpfold::bind(op.signature, request).tensors[1].layout.shape, (Extents{3, 5}));
  request.dims.clear();
  request.layouts["y"] = contiguous(DType::f32, {3, 4});
  EXPECT_EQ(warpfold::bind(op.signature, request).extent(only(2)), 4);
}

TEST(Meaning, OfABuiltInIsTheOneThatLogsHold) {
  EXPECT_EQ(load_operator("softmax").meaning(), "c88595dbb1ada5f8");
}

TEST(Loading, BuiltInsAreNamedAsTheirFiles) {
  EXPECT_THAT(builtin_operators(), testing::IsSupersetOf({"softmax", "sum", "argmax"}));
  for (const std::string& name : builtin_operators()) {
    EXPECT_EQ(load_operator(name).signature.name, name);
    EXPECT_NE(load_operator(name).description, "");
  }
}

TEST(Loading, ByPathOrWithAListOfNames) {
  EXPECT_EQ(load_operator(MemoryFile(kFile).path()).signature.name, "mine");
  EXPECT_REFUSED(load_operator("sofmax"), "unknown operator 'sofmax'; give the path");
  EXPECT_REFUSED(load_operator("absent/mine.toml"), "absent/mine.toml");
}

TEST(Loading, TheSpaceKeepsItsPlaces) {
  const SpaceDeclaration space =
      parse(std::string(kFile) + "[space]\nvector = [2, 'a']\nconstraints = 'rows < 4'").space;
  ASSERT_EQ(space.knobs.size(), 1);
  EXPECT_EQ(space.knobs[0].values.at(0).text, "2");
  EXPECT_REFUSED(space.knobs[0].values.at(1).fail_at(0, "no"), "mine.toml:11:15: no");
  EXPECT_REFUSED(space.constraints.at(0).fail_at(5, "no"), "mine.toml:12:21: no");
}

TEST(Loading, TheSpaceNamesAnotherStagesKnobs) {
  const SpaceDeclaration space =
      parse(std::string(kFile) + "[space]\ndweight.reduce = ['grid']").space;
  ASSERT_EQ(space.knobs.size(), 1);
  EXPECT_EQ(space.knobs[0].name.text, "dweight.reduce");
  EXPECT_EQ(space.knobs[0].values.at(0).text, "grid");
}

DType type_of(const char* formula, DType dtype, std::map<std::string, DType> dtypes = {}) {
  const Operator op = parse(with_formula(formula));
  const Problem problem = warpfold::bind(
      op.signature,
      {.layouts = {{"x", contiguous(dtype, {2, 3})}}, .dtype = dtype, .dtypes = std::move(dtypes)});
  return infer_types(op, problem)[op.outputs[0].value].result;
}

TEST(Types, HalvesWidenAndWrittenNumbersAdapt) {
  EXPECT_EQ(type_of("sum(n: x[m, n])", DType::bf16), DType::f32);
  EXPECT_EQ(type_of("sum(n: x[m, n] * 0.1) / size(n)", DType::f64), DType::f64);
  EXPECT_EQ(type_of("max(n: x[m, n] * 2)", DType::i32), DType::i32);
  EXPECT_EQ(type_of("sum(n: x[m, n] * 2)", DType::i32), DType::i64);
  EXPECT_EQ(type_of("mean(n: x[m, n])", DType::i32), DType::f64);
  EXPECT_EQ(type_of("sum(n: x[m, n] * 4294967296)", DType::i32), DType::i64);
  EXPECT_EQ(type_of("sum(n: mask[m, n])", DType::f32), DType::i64);
  EXPECT_EQ(type_of("argmin(n: x[m, n])", DType::f16), DType::i64);
  EXPECT_REFUSED(type_of("mean(n: x[m, n])", DType::i32, {{"y", DType::i32}}),
                 "gives fractions, which y cannot hold as i32; pass --dtype y=f32");
}

TEST(Types, BytesWidenAndStayInI32WhereThatHoldsThem) {
  EXPECT_EQ(type_of("max(n: x[m, n])", DType::f8e4m3), DType::f32);
  EXPECT_EQ(type_of("sum(n: x[m, n] * x[m, n])", DType::i8), DType::i32);
  EXPECT_EQ(type_of("sum(n: x[m, n] << 24)", DType::u8), DType::i64);
  EXPECT_EQ(type_of("sum(n: x[m, n] >> 4 & 15)", DType::i32), DType::i32);
  EXPECT_EQ(type_of("max(n: round(x[m, n]) // 2)", DType::f16), DType::f32);
  EXPECT_EQ(type_of("max(n: pow(x[m, n], 2))", DType::i32), DType::i32);
  EXPECT_EQ(type_of("max(n: pow(x[m, n], 2.0))", DType::i32), DType::f64);
  EXPECT_REFUSED(type_of("sum(n: x[m, n] ^ 2)", DType::f32), "for a power, write pow(x, y)");
}

TEST(Operators, BindAsInPython) {
  const auto meaning = [](const char* formula) { return parse(with_formula(formula)).meaning(); };
  for (const auto& [plain, spelled_out] :
       {std::pair{"1 | cut ^ 2 & m << 3 + cut // 4", "1 | (cut ^ (2 & (m << (3 + (cut // 4)))))"},
        {"m // 2 * 3 % 4 >> 1 << 2", "((((m // 2) * 3) % 4) >> 1) << 2"},
        {"-m // 2", "(-m) // 2"},
        {"select(m & 1 == 0, 1, 2)", "select((m & 1) == 0, 1, 2)"},
        {"select((m < 1) & (m < 2) | (m < 3), 1, 2)", "select(m < 1 and m < 2 or m < 3, 1, 2)"},
        {"pow(eps, 3)", "eps * (eps * eps)"}}) {
    EXPECT_EQ(meaning(plain), meaning(spelled_out)) << plain;
  }
  EXPECT_NE(meaning("m >> 1"), meaning("1 >> m"));
}

}  // namespace
}  // namespace warpfold
