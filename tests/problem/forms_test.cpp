// Element types, tensors, and the forms that they take in flags.
#include <bit>
#include <cmath>
#include <limits>

#include "problem/support.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(Text, ExtentsTakeTheUsualSpellings) {
  for (const char* text : {"4096x1024", "4096X1024", "4096,1024", "(4096, 1024)", "[4096,1024]",
                           " 4096 x +1024\r\n", "(4096, 1024,)"}) {
    EXPECT_THAT(parse_extents(text, "--shape"), ElementsAre(4096, 1024)) << text;
  }
  EXPECT_THAT(parse_extents("0x10", "--shape"), ElementsAre(0, 10));
  EXPECT_THAT(parse_extents("-3,1", "--strides"), ElementsAre(-3, 1));
  EXPECT_THAT(parse_extents("()", "--shape"), ElementsAre());
}

TEST(Text, BadExtentsNameTheFlagAndThePart) {
  EXPECT_REFUSED(parse_extents("4xa", "--shape"), "--shape '4xa': 'a' is not a whole number");
  EXPECT_REFUSED(parse_extents("4x1.5", "--shape"), "'1.5' is not a whole number");
  EXPECT_REFUSED(parse_extents("4 5", "--shape"), "'4 5' is not a whole number");
  EXPECT_REFUSED(parse_extents("99999999999999999999", "--shape"), "is out of range");
  for (const char* text : {"", " ", "4x", "x4", "4xx5", "4,,5", "(4x)", ","}) {
    EXPECT_REFUSED(parse_extents(text, "--shape"), "a number is missing") << text;
  }
}

TEST(Text, NumbersAreReadWhole) {
  EXPECT_EQ(parse_number(" 1e-6 ", "eps"), 1e-6);
  EXPECT_EQ(parse_number("+.5", "eps"), 0.5);
  EXPECT_EQ(parse_number("-inf", "eps"), -std::numeric_limits<double>::infinity());
  EXPECT_REFUSED(parse_number("1e-6f", "eps"), "eps: '1e-6f' is not a number");
  EXPECT_REFUSED(parse_number("1e999", "eps"), "out of range");
  EXPECT_REFUSED(parse_integer("+-3", "--axis"), "'+-3' is not a whole number");
  EXPECT_REFUSED(parse_integer("", "--axis"), "not a whole number");
}

TEST(Text, Assignments) {
  EXPECT_THAT(parse_assignments(" a = 1, b=x=y,", "--set"),
              ElementsAre(Pair("a", "1"), Pair("b", "x=y")));
  EXPECT_THAT(parse_assignments("", "--set"), ElementsAre());
  EXPECT_REFUSED(parse_assignments("a=1,b", "--set"), "--set: 'b' should be name=value");
  EXPECT_REFUSED(parse_assignments("=1", "--set"), "'=1' should be name=value");
  EXPECT_REFUSED(parse_assignments("a=1,a =2", "--set"), "'a' is given twice");
}

TEST(Text, ElementTypes) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) {
    EXPECT_EQ(parse_dtype(name(static_cast<DType>(i))), static_cast<DType>(i));
  }
  EXPECT_EQ(parse_dtype(" FP16 "), DType::f16);
  EXPECT_EQ(parse_dtype("bfloat16"), DType::bf16);
  EXPECT_REFUSED(parse_dtype("f8"), "unknown element type 'f8'");
  EXPECT_REFUSED(parse_dtype(""), "unknown element type ''");
}

TEST(Halves, Bf16RoundsToNearestEven) {
  for (std::uint32_t bits = 0; bits < 0x7f80; ++bits) {
    const auto rounded = [&](std::uint32_t low) {
      return to_half(DType::bf16, std::bit_cast<float>(bits << 16 | low));
    };
    ASSERT_EQ(to_half(DType::bf16, -from_half(DType::bf16, bits)), bits | 0x8000);
    ASSERT_EQ(rounded(0x7fff), bits);
    ASSERT_EQ(rounded(0x8000), bits + bits % 2);
    ASSERT_EQ(rounded(0x8001), bits + 1);
  }
}

TEST(Halves, ANaNWithOnlyLowBitsStaysNaN) {
  for (const DType type : {DType::f16, DType::bf16}) {
    EXPECT_TRUE(std::isnan(from_half(type, to_half(type, std::bit_cast<float>(0x7f800001)))));
  }
}

TEST(Tensor, IntegersAreExactAndSaturate) {
  Tensor wide(contiguous(DType::i64, {2}));
  wide.set(0, 0x1p62L + 1);
  wide.set(1, -1e30L);
  EXPECT_EQ(wide.at(0), 0x1p62L + 1);
  EXPECT_EQ(wide.at(1), -0x1p63L);
  EXPECT_EQ(convert(wide, DType::i32).at(0), 0x1p31L - 1);
}

TEST(Tensor, AReversedViewLiesBelowItsOrigin) {
  Tensor tensor(Layout{DType::i32, {2, 3}, {-4, 1}});
  EXPECT_EQ(tensor.layout.bytes_before(), 16);
  EXPECT_EQ(tensor.layout.bytes(), 28);
  tensor.set(3, 9);
  EXPECT_EQ(tensor.storage.front(), std::byte{9});
}

}  // namespace
}  // namespace warpfold
