// The 8-bit types, the integer operators and the functions, against values that are known without
// the reference.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "base/numbers.hpp"
#include "lowering/fixture.hpp"
#include "operator/reference/estimate.hpp"
#include "problem/integer_operators.hpp"

namespace warpfold::testing {
namespace {

using Column = std::vector<long double>;

constexpr long double kInf = std::numeric_limits<long double>::infinity();
constexpr long double kNotANumber = std::numeric_limits<long double>::quiet_NaN();

Tensor column_of(DType type, const Column& values) {
  Tensor tensor(contiguous(type, {std::ssize(values)}));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, values[i]);
  return tensor;
}

// Each pair of the values.
std::pair<Column, Column> all_pairs(const Column& values) {
  std::pair<Column, Column> pairs;
  for (const long double x : values) {
    pairs.first.insert(pairs.first.end(), values.size(), x);
    pairs.second.insert(pairs.second.end(), values.begin(), values.end());
  }
  return pairs;
}

bool is_same(long double a, long double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// As the OCP's specification of 8-bit floating point defines it.
long double decode(DType type, int byte) {
  const int bits = type == DType::f8e4m3 ? 3 : 2;
  const int exponent = (byte & 0x7f) >> bits;
  const int fraction = byte & ((1 << bits) - 1);
  const int bias = (1 << (6 - bits)) - 1;
  long double size = exponent == 0 ? std::ldexp(fraction, 1 - bias - bits)
                                   : std::ldexp(fraction + (1 << bits), exponent - bias - bits);
  if (type == DType::f8e5m2 && exponent == 31) size = fraction == 0 ? kInf : kNotANumber;
  if ((byte & 0x7f) == 0x7f) size = kNotANumber;
  return byte >= 0x80 ? -size : size;
}

class Elementwise : public OnTarget {
 protected:
  // The results of each formula of x[n] and z[n], stored as `type`.
  std::vector<Tensor> compute(const std::vector<std::string>& formulas, DType type, const Tensor& x,
                              const Tensor& z) {
    std::vector<std::string> outputs;
    std::vector<std::string> definitions;
    for (std::size_t k = 0; k < formulas.size(); ++k) {
      outputs.push_back(fmt::format("'y{}[n]: {}'", k, name(type)));
      definitions.push_back(fmt::format("'y{}[n] = {}'", k, formulas[k]));
    }
    const Operator op = make_operator(
        fmt::format("name = 'f'\ninputs = ['x[n]', 'z[n]']\noutputs = [{}]\ncompute = [{}]",
                    fmt::join(outputs, ","), fmt::join(definitions, ",")));
    const DType own = x.layout.dtype;
    const OperatorSpace space(op, make_problem(op, x.layout.shape, {.dtype = own}), rig->target);
    return rig->run(space, space.complete(""), {x, z});
  }

  Tensor compute(const std::string& formula, DType type, const Tensor& x) {
    return compute({formula}, type, x, x).front();
  }

  // The largest error of a function of x[n] and z[n], in ulps. Zeros, infinities and NaN are exact.
  long double worst_error(const std::string& formula, DType type, const Column& xs,
                          const Column& zs, long double (*exact)(long double, long double)) {
    const Tensor x = column_of(type, xs);
    const Tensor z = column_of(type, zs);
    const Tensor y = compute({formula}, type, x, z).front();
    const bool single = type == DType::f32;
    long double worst = 0;
    for (std::int64_t i = 0; i < std::ssize(xs); ++i) {
      const long double wanted = exact(x.at(i), z.at(i));
      const long double rounded = single ? static_cast<float>(wanted) : static_cast<double>(wanted);
      if (is_same(y.at(i), rounded) && (rounded == 0 || !std::isfinite(rounded))) continue;
      const int exponent = std::max(std::ilogb(wanted), single ? -126 : -1022);
      const long double error = std::abs(y.at(i) - wanted) /
                                std::ldexp(1.0L, std::min(exponent, 2000) - (single ? 23 : 52));
      if (wanted == 0 || !(error < 100)) {
        ADD_FAILURE() << fmt::format("{} {} of {:a} and {:a} gave {:a}, not {:a}", name(type),
                                     formula, x.at(i), z.at(i), y.at(i), wanted);
        break;
      }
      worst = std::max(worst, error);
    }
    RecordProperty(fmt::format("{}_{}", formula.substr(0, 3), name(type)),
                   fmt::format("{:.2f}", worst));
    return worst;
  }

  int samples() const { return rig->target.is_gpu() ? 1000 : 100'000; }
  long double uniform(long double low, long double high) {
    return low +
           (high - low) * std::ldexp(static_cast<long double>(random_.below(1ULL << 60)), -60);
  }
  // Of any size and sign.
  long double any_of(DType type) {
    const long double reach = type == DType::f32 ? 127.9L : 1023.9L;
    return std::exp2(uniform(-reach - 20, reach)) * (random_.below(2) == 0 ? 1 : -1);
  }

  Random random_{3};
};

TEST_P(Elementwise, EveryByteWidensExactly) {
  for (const DType type : {DType::i8, DType::u8, DType::f8e4m3, DType::f8e5m2}) {
    Tensor x(contiguous(type, {256}));
    for (int byte = 0; byte < 256; ++byte) x.storage[byte] = static_cast<std::byte>(byte);
    const Tensor y = compute("x[n]", DType::f32, x);
    for (int byte = 0; byte < 256; ++byte) {
      const long double wanted = is_float8(type)                   ? decode(type, byte)
                                 : type == DType::i8 && byte > 127 ? byte - 256
                                                                   : byte;
      EXPECT_PRED2(is_same, y.at(byte), wanted) << name(type) << ' ' << byte;
      EXPECT_PRED2(is_same, x.at(byte), wanted) << name(type) << ' ' << byte;
    }
  }
}

TEST_P(Elementwise, AFloat8IsRoundedOnceAndSaturates) {
  for (const DType type : {DType::f8e4m3, DType::f8e5m2}) {
    const int last = type == DType::f8e4m3 ? 0x7e : 0x7b;
    for (const DType from : {DType::f32, DType::f64}) {
      const long double largest = decode(type, last);
      const long double nudge = from == DType::f32 ? 0x1p-23 : 0x1p-52;
      Column xs = {kNotANumber, kInf, 1e30, largest * 1.1L, 1e-40, 0};
      Column wanted = {kNotANumber, largest, largest, largest, 0, 0};
      for (int byte = 0; byte < last; ++byte) {
        const long double low = decode(type, byte);
        const long double high = decode(type, byte + 1);
        const long double middle = (low + high) / 2;
        xs.insert(xs.end(), {middle * (1 - nudge), middle, middle * (1 + nudge), high});
        wanted.insert(wanted.end(), {low, byte % 2 == 0 ? low : high, high, high});
      }
      const Tensor x = column_of(from, xs);
      const auto ys = compute({"x[n]", "-x[n]"}, type, x, x);
      for (std::int64_t i = 0; i < std::ssize(xs); ++i) {
        ASSERT_PRED2(is_same, ys[0].at(i), wanted[i]) << name(type) << " of " << xs[i];
        ASSERT_PRED2(is_same, ys[1].at(i), -wanted[i]) << name(type) << " of " << -xs[i];
        if (std::isinf(xs[i])) continue;
        ASSERT_PRED2(is_same, column_of(type, {x.at(i)}).at(0), wanted[i]);
      }
    }
  }
}

TEST_P(Elementwise, ASmallIntegerIsRoundedAndSaturates) {
  const auto expect = [&](DType from, const Column& xs, const Column& as_i8, const Column& as_u8) {
    const Tensor x = column_of(from, xs);
    const auto casts = compute({"cast(x[n], i8)", "cast(x[n], u8)"}, DType::i32, x, x);
    EXPECT_EQ(casts[0].storage, column_of(DType::i32, as_i8).storage) << name(from);
    EXPECT_EQ(casts[1].storage, column_of(DType::i32, as_u8).storage) << name(from);
    EXPECT_EQ(compute("x[n]", DType::i8, x).storage, column_of(DType::i8, as_i8).storage);
  };
  for (const DType from : {DType::f32, DType::f64}) {
    expect(from, {0.5, 1.5, 2.5, -2.5, -2.6, 127.5, 254.5, -128.6, 1e30, -kInf, kNotANumber},
           {0, 2, 2, -2, -3, 127, 127, -128, 127, -128, 0},
           {0, 2, 2, 0, 0, 128, 254, 0, 255, 0, 0});
  }
  expect(DType::i64, {5, -5, 200, 256, -129, 0x1p32, -0x1p63}, {5, -5, 127, 127, -128, 127, -128},
         {5, 0, 200, 255, 0, 255, 0});
}

TEST_P(Elementwise, IntegerOperatorsAreAsInPython) {
  const auto ys = compute({"x[n] // z[n]", "x[n] % z[n]", "x[n] << z[n]", "x[n] >> z[n]"},
                          DType::i32, column_of(DType::i32, {7, -7, 7, -7, -7, -0x1p31, -7}),
                          column_of(DType::i32, {2, 2, -2, -2, 0, -1, 32}));
  const Column wanted[] = {{3, -4, -4, 3, 0, -0x1p31, -1},
                           {1, 1, -1, -1, 0, 0, 25},
                           {28, -28, 0, 0, -7, 0, 0},
                           {1, -2, 0, -1, -7, -1, -1}};
  for (int k = 0; k < 4; ++k)
    EXPECT_EQ(ys[k].storage, column_of(DType::i32, wanted[k]).storage) << k;
}

TEST_P(Elementwise, IntegerOperatorsAreDefinedForEveryOperand) {
  using Function = std::int64_t (*)(std::int64_t, std::int64_t);
  const std::pair<const char*, Function> operators[] = {
      {"//", floor_divide},
      {"%", modulo},
      {"<<", shift_left},
      {">>", shift_right},
      {"^", [](std::int64_t a, std::int64_t b) { return a ^ b; }}};
  for (const DType type : {DType::i32, DType::i64, DType::u8}) {
    const long double top = type == DType::i64 ? 0x1p63 : 0x1p31;
    const auto [xs, zs] =
        all_pairs({0, 1, -1, 2, 3, -3, 8, -8, 31, 32, 63, 64, 200, -1001, top - 1, -top});
    const Tensor x = column_of(type, xs);
    const Tensor z = column_of(type, zs);
    const std::vector<std::string> rights = {"z[n]", "0", "1", "-1", "8", "7", "-4", "40"};
    std::vector<std::string> formulas;
    for (const auto& [sign, function] : operators) {
      for (const std::string& right : rights)
        formulas.push_back(fmt::format("x[n] {} {}", sign, right));
    }
    const auto ys = compute(formulas, arithmetic_type(type), x, z);
    for (std::size_t k = 0; k < formulas.size(); ++k) {
      const std::string& right = rights[k % rights.size()];
      for (std::int64_t i = 0; i < std::ssize(xs); ++i) {
        const auto b = right == "z[n]" ? static_cast<std::int64_t>(z.at(i)) : std::stol(right);
        const std::int64_t wide =
            operators[k / rights.size()].second(static_cast<std::int64_t>(x.at(i)), b);
        ASSERT_EQ(ys[k].at(i), type == DType::i64 ? wide : static_cast<std::int32_t>(wide))
            << formulas[k] << " of " << name(type) << ' ' << x.at(i) << " and " << b;
      }
    }
  }
}

// The lane after the last has a divisor of 0.
TEST_P(Elementwise, AMaskedLaneDoesNotDivideByZero) {
  const Tensor y = compute("100 // (size(n) - n)", DType::i32, column_of(DType::i32, Column(37)));
  for (int i = 0; i < 37; ++i) EXPECT_EQ(y.at(i), 100 / (37 - i));
}

TEST_P(Elementwise, FloorsAndRemaindersOfFloatsAreExact) {
  for (const DType type : {DType::f32, DType::f64}) {
    auto [xs, zs] = all_pairs(
        {0, -0.0, 0.1, -0.5, 1, 1.5, 2.5, -3.5, 7, -7, 8388607.5, 1e-30, kInf, -kInf, kNotANumber});
    for (int i = 0; i < 500; ++i) {
      xs.push_back(any_of(type));
      zs.push_back(any_of(type));
    }
    const Tensor x = column_of(type, xs);
    const Tensor z = column_of(type, zs);
    const auto ys =
        compute({"floor(x[n])", "round(x[n])", "x[n] % z[n]", "x[n] // z[n]"}, type, x, z);
    for (std::int64_t i = 0; i < std::ssize(xs); ++i) {
      SCOPED_TRACE(fmt::format("{} {:a} {:a}", name(type), x.at(i), z.at(i)));
      ASSERT_PRED2(is_same, ys[0].at(i), std::floor(x.at(i)));
      ASSERT_PRED2(is_same, ys[1].at(i), std::rint(x.at(i)));
      ASSERT_PRED2(
          is_same, ys[2].at(i),
          type == DType::f32 ? modulo<float>(x.at(i), z.at(i)) : modulo<double>(x.at(i), z.at(i)));
      const long double quotient = floor_divide(x.at(i), z.at(i));
      if (std::abs(quotient) > 0x1p19 && std::isfinite(quotient)) continue;
      ASSERT_PRED2(is_same, ys[3].at(i), quotient);
    }
  }
}

TEST_P(Elementwise, FunctionsKeepTheirErrorBounds) {
  for (const DType type : {DType::f32, DType::f64}) {
    // The last two are the nearest of their types to a multiple of pi / 2.
    Column xs = {0,
                 -0.0,
                 1,
                 -1,
                 kInf,
                 -kInf,
                 kNotANumber,
                 std::ldexp(16367173.0L, 72),
                 std::ldexp(6381956970095103.0L, 797)};
    for (int i = 0; i < samples(); i += 4) {
      const long double quarters = std::floor(std::exp2(uniform(0, type == DType::f32 ? 24 : 50)));
      xs.insert(xs.end(), {any_of(type), uniform(-7, 7), uniform(-3e6, 3e6),
                           quarters * std::numbers::pi_v<long double> / 2});
    }
    EXPECT_LE(worst_error("erf(x[n])", type, xs, xs, [](auto x, auto) { return std::erf(x); }),
              reference::kErfUlps);
    EXPECT_LE(worst_error("sin(x[n])", type, xs, xs, [](auto x, auto) { return std::sin(x); }),
              reference::kSineUlps);
    EXPECT_LE(worst_error("cos(x[n])", type, xs, xs, [](auto x, auto) { return std::cos(x); }),
              reference::kSineUlps);
  }
}

TEST_P(Elementwise, PowKeepsItsErrorBoundAndHasTheSpecialCasesOfC) {
  for (const DType type : {DType::f32, DType::f64}) {
    auto [xs, zs] = all_pairs(
        {0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, 1e30, -1e30, kInf, -kInf, kNotANumber});
    const long double reach = type == DType::f32 ? 128 : 1024;
    for (int i = 0; i < samples(); ++i) {
      xs.push_back(i % 3 == 0   ? std::abs(any_of(type))
                   : i % 3 == 1 ? uniform(0.5, 2)
                                : 1 + uniform(-1e-4, 1e-4));
      zs.push_back(uniform(-reach - 30, reach + 2) / std::log2(xs.back()));
    }
    EXPECT_LE(
        worst_error("pow(x[n], z[n])", type, xs, zs, [](auto x, auto y) { return std::pow(x, y); }),
        reference::kPowUlps);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Elementwise, every_target(), target_name);
#ifdef __x86_64__
// It has no instructions for rounding, FMA or f16.
INSTANTIATE_TEST_SUITE_P(Baseline, Elementwise, ::testing::Values("cpu:sse2"), target_name);
#endif

}  // namespace
}  // namespace warpfold::testing
