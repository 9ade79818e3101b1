#include "target/catalogue.hpp"

#include <gmock/gmock.h>

#include <regex>

#include "base/error.hpp"

namespace warpfold {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string h100(const std::string& pattern = "^", const std::string& replacement = "") {
  const std::string text(std::ranges::find(embedded_targets(), "h100", &EmbeddedFile::name)->text);
  return std::regex_replace(text, std::regex(pattern), replacement);
}

Target read(const std::string& text) {
  return read_catalogue(std::vector<EmbeddedFile>{{"mine", text}}).models.at(0);
}

TEST(TargetFile, IsReadHoweverItWasSaved) {
  for (const std::string& text :
       {h100(), "\xEF\xBB\xBF" + h100(), h100("\n", "\r\n"), h100(" = ", "="), h100(" = ", "\t=\t"),
        h100("\n", "  \n\n  "), h100("\n$", ""), h100("\"", "'"), h100("52428800", "52_428_800"),
        h100("132", "132.0")}) {
    const Target target = read(text);
    EXPECT_EQ(target.spelling(), "nvptx:sm_90");
    EXPECT_EQ(target.units, 132);
    EXPECT_EQ(target.cache_bytes, 52428800);
    EXPECT_TRUE(target.rounds_bf16);
  }
}

TEST(TargetFile, NamesItsFault) {
  for (const auto& [text, cause] :
       {std::pair(h100("units", "unit"), "mine.toml:8:8: unknown key 'unit'"),
        {h100("132", "\"132\""), "mine.toml:8:9: 'units' has the wrong type"},
        {h100("52428800", "52,428,800"), "mine.toml:9:"},
        {h100("132", "0"), "'units' must be given, and be 1 or more"},
        {h100("max_blocks", "#"), "'max_blocks' must be given"},
        {h100("warp = 32", "warp = 48"), "'warp' must be a power of two"}}) {
    EXPECT_THAT([&] { read(text); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace warpfold
