#include "formats/npy.hpp"

#include <bit>
#include <cmath>

#include "base/files.hpp"
#include "problem/support.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;

using Npy = NumPyTest;

TEST_F(Npy, ReadsWhatNumPyWritesAndWritesTheSameBytes) {
  ASSERT_TRUE(python("write_samples.py"));
  const auto rewritten = [&](const Tensor& tensor) {
    write_file(folder / "ours.npy", format_npy(tensor));
    return read_file(folder / "ours.npy");
  };
  const std::pair<std::string, DType> types[] = {
      {"f2", DType::f16}, {"f4", DType::f32},     {"f8", DType::f64}, {"i4", DType::i32},
      {"i8", DType::i64}, {"b1", DType::boolean}, {"i1", DType::i8},  {"u1", DType::u8}};
  for (const auto& [code, dtype] : types) {
    for (const std::string kind : {"c", "fortran", "swapped", "version2", "version3"}) {
      SCOPED_TRACE(kind + code);
      const Tensor tensor = read_npy(folder / (kind + "-" + code + ".npy"));
      EXPECT_EQ(tensor.layout.dtype, dtype);
      ASSERT_THAT(tensor.layout.shape, ElementsAre(2, 3, 4));
      for (int i = 0; i < 24; ++i) EXPECT_EQ(tensor.at(i), code == "b1" ? i % 2 : i);
      EXPECT_EQ(rewritten(tensor), read_file(folder / ("c-" + code + ".npy")));
    }
  }
  for (const char* file : {"scalar.npy", "vector.npy", "empty.npy"}) {
    EXPECT_EQ(rewritten(read_npy(folder / file)), read_file(folder / file)) << file;
  }
  EXPECT_EQ(rewritten(convert(read_npy(folder / "c-f8.npy"), DType::bf16)),
            read_file(folder / "c-f4.npy"));
}

TEST_F(Npy, RefusesWhatElseNumPyWrites) {
  ASSERT_TRUE(python("write_samples.py"));
  EXPECT_REFUSED(read_npy(folder / "bad-archive.npz"), "bad-archive.npz: it is an .npz archive");
  EXPECT_REFUSED(read_npy(folder / "bad-structured.npy"), "structured arrays");
  EXPECT_REFUSED(read_npy(folder / "bad-u2.npy"), "dtype '<u2' is not supported; save it as");
  EXPECT_REFUSED(read_npy(folder / "bad-c8.npy"), "dtype '<c8'");
  EXPECT_REFUSED(read_npy(folder / "bad-U3.npy"), "dtype '<U3'");
  EXPECT_REFUSED(read_npy(folder / "bad-O.npy"), "dtype '|O'");
  EXPECT_REFUSED(read_npy(folder / "absent.npy"), "absent.npy");
}

TEST_F(Npy, F16ConvertsAsInNumPy) {
  ASSERT_TRUE(python("write_samples.py"));
  const Tensor widened = read_npy(folder / "widened.npy");
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const float ours = from_half(DType::f16, bits);
    ASSERT_THAT(ours, testing::NanSensitiveFloatNear(widened.at(bits), 0)) << bits;
    ASSERT_EQ(std::signbit(ours), bits >= 0x8000);
  }
  EXPECT_TRUE(convert(read_npy(folder / "floats.npy"), DType::f16).storage ==
              read_npy(folder / "narrowed.npy").storage);
}

std::string npy(const std::string& header, std::size_t data_bytes) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, '\0');
}

std::string with_shape(const std::string& shape, std::size_t data_bytes) {
  return npy("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}", data_bytes);
}

// The codes are those that NumPy saves ml_dtypes' arrays with.
TEST(NpyBytes, Float8IsKnownFromTheFileOrTheDeclaration) {
  const auto saved = [](const std::string& code) {
    return npy("{'descr': '" + code + "', 'fortran_order': False, 'shape': (1,)}", 0) + '\xc4';
  };
  EXPECT_EQ(parse_npy(saved("<f1"), "x").at(0), -4);
  const Tensor raw = parse_npy(saved("<V1"), "x", DType::f8e4m3);
  EXPECT_EQ(raw.at(0), -3);
  EXPECT_EQ(format_npy(raw), format_npy(convert(raw, DType::f32)));
  EXPECT_REFUSED(parse_npy(saved("<V1"), "x"), "give its type with --dtype NAME=f8e4m3");
  EXPECT_REFUSED(parse_npy(saved("<V1"), "x", DType::bf16), "raw bytes");
}

TEST(NpyBytes, KeysMayComeInAnyOrderAndQuotes) {
  const auto bytes = npy(R"({"shape":(2,3),"fortran_order":True,"descr":"<i8"})", 48);
  EXPECT_THAT(parse_npy(bytes, "x").layout.strides, ElementsAre(1, 2));
}

TEST(NpyBytes, EachFaultIsNamed) {
  std::string future = with_shape("(2,)", 8);
  future[6] = 4;
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is not a .npy file"},
      {"1,2,3\n4,5,6\n", "it is not a .npy file"},
      {future, "its .npy version is 4"},
      {with_shape("(2,)", 8).substr(0, 30), "it is truncated inside its header"},
      {with_shape("(2, 3)", 20), "it is truncated: 2x3 f32 takes 24 bytes, and the file holds 20"},
      {with_shape("(2, 3)", 25), "it is too long"},
      {with_shape("(1099511627776,)", 0), "it is truncated"},
      {with_shape("(4294967296, 4294967296)", 0), "shape 4294967296x4294967296 has too many"},
      {with_shape("(-2,)", 0), "shape -2 has a negative size"},
      {with_shape("(two,)", 8), "shape '(two,)': 'two' is not a whole number"},
      {with_shape("2", 8), "the header's shape is not a tuple"},
      {npy("{'descr': '<f4', 'shape': ()}", 4), "the header has no 'fortran_order'"},
      {npy("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}", 4), "fortran_order is neither"},
  };
  for (const auto& [bytes, said] : cases)
    EXPECT_REFUSED(parse_npy(bytes, "x.npy"), "x.npy: " + said);
}

TEST(NpyBytes, EveryCutIsRefusedAndNoChangedByteDoesHarm) {
  const std::string whole = with_shape("(2, 3)", 24);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    EXPECT_REFUSED(parse_npy(whole.substr(0, i), "x.npy"), "x.npy: ");
    for (const char other : {'\0', '\'', ':', ')', '9', '\xff'}) {
      std::string changed = whole;
      changed[i] = other;
      refusal_of([&] { EXPECT_EQ(parse_npy(changed, "x.npy").storage.size(), 24); });
    }
  }
}

}  // namespace
}  // namespace warpfold
