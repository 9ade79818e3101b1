#include "target/target.hpp"

#include <gmock/gmock.h>

#include <bit>

#include "base/error.hpp"

#include "target/machine.hpp"

namespace warpfold {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(std::string_view target, std::string_view model = {}) {
  try {
    return "accepted as " + find_target(target, model).spelling();
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Target, EveryDescriptionIsConsistentAndIsFoundByItsNames) {
  for (const Target& target : builtin_targets()) {
    SCOPED_TRACE(target.spelling() + " " + target.model);
    const Target found = find_target(target.spelling(), target.model);
    EXPECT_EQ(found.model, target.model);
    EXPECT_EQ(found.units, target.units);
    EXPECT_TRUE(std::has_single_bit(static_cast<unsigned>(target.warp)));
    EXPECT_EQ(target.max_threads % target.warp, 0);
    EXPECT_LE(target.max_threads, target.threads_per_unit);
    EXPECT_GT(target.static_shared_bytes, 0);
    EXPECT_LE(target.static_shared_bytes, target.max_shared_bytes);
    EXPECT_LE(target.max_shared_bytes, target.shared_per_unit);
    EXPECT_GT(target.max_blocks, 0);
    EXPECT_GE(target.max_grid_threads, target.max_blocks);
    EXPECT_GT(target.max_registers, 0);
    EXPECT_GT(target.cache_bytes, 0);
    EXPECT_EQ(target.registers_per_unit > 0, target.is_gpu());
  }
}

TEST(Target, AModelIsNamedByWholeWords) {
  EXPECT_EQ(find_target("nvptx:sm_90").model, "H100");
  EXPECT_EQ(find_target("cuda:sm_90", "NVIDIA H200 NVL").model, "H200");
  EXPECT_EQ(find_target("", "h200").spelling(), "nvptx:sm_90");
  EXPECT_EQ(find_target("cuda", "rtx4090").units, 128);
  EXPECT_EQ(find_target("", "AMD Instinct MI300X").spelling(), "rocm:gfx942");
  EXPECT_EQ(find_target("opencl", "QUALCOMM Adreno(TM) 740").spelling(), "opencl:adreno");
  EXPECT_EQ(find_target("nvptx:sm_86", "RTX A1000").model, "RTX A1000");
}

TEST(Target, AnArchitectureWithNoFileTakesItsKinsFigures) {
  EXPECT_EQ(find_target("nvptx:sm_86").max_shared_bytes, 99 * 1024);
  EXPECT_EQ(find_target("nvptx:sm_86").max_cluster, 1);
  EXPECT_EQ(find_target("cuda:sm_120").max_shared_bytes, 99 * 1024);
  EXPECT_EQ(find_target("cuda:sm_120").max_cluster, 8);
  EXPECT_EQ(find_target("rocm:gfx1101").warp, 32);
}

TEST(Target, ALiveDeviceAlwaysGetsADescription) {
  EXPECT_EQ(nearest_target(Backend::nvptx, "sm_90", "NVIDIA H200").model, "H200");
  EXPECT_EQ(nearest_target(Backend::rocm, "gfx90a:sramecc+:xnack-", "").model, "MI250X");
  EXPECT_EQ(nearest_target(Backend::rocm, "gfx1300", "").warp, 32);
  EXPECT_EQ(nearest_target(Backend::opencl, "", "NVIDIA H100").spelling(), "opencl");
  EXPECT_TRUE(nearest_target(Backend::opencl, "", "Adreno(TM) 640").serial_default);
  EXPECT_EQ(nearest_target(Backend::cpu, "", "any").arch, find_target("cpu").arch);
  const Target future = nearest_target(Backend::cuda, "sm_150", "NVIDIA X1");
  EXPECT_EQ(future.spelling(), "cuda:sm_150");
  EXPECT_EQ(future.max_shared_bytes, 48 * 1024);
}

TEST(Target, ARefusalListsTheChoices) {
  EXPECT_THAT(refusal("metal"), AllOf(HasSubstr("'metal'"), HasSubstr("rocm:gfx942")));
  EXPECT_THAT(refusal("nvptx:sm_999"), AllOf(HasSubstr("sm_999'"), HasSubstr("nvptx:sm_100")));
  EXPECT_THAT(refusal("rocm"), HasSubstr("rocm:gfx1201"));
  EXPECT_THAT(refusal("cpu:mmx"), HasSubstr("cpu:avx512"));
  EXPECT_THAT(refusal("", "Z9"), AllOf(HasSubstr("'Z9'"), HasSubstr("RX 7900 XTX")));
  EXPECT_THAT(refusal("nvptx:sm_80", "H100"), HasSubstr("the H100 is nvptx:sm_90"));
  EXPECT_THAT(refusal("cpu", "MI300X"), HasSubstr("the MI300X is rocm:gfx942"));
}

TEST(LiveTarget, TakesWhatTheDeviceReportsAndKeepsTheRest) {
  const Target target = live_target(find_target("nvptx:sm_90"),
                                    {.units = 16, .max_shared_bytes = 1024, .cache_bytes = 5});
  EXPECT_EQ(target.units, 16);
  EXPECT_EQ(target.cache_bytes, 5);
  EXPECT_EQ(target.static_shared_bytes, 1024);
  EXPECT_EQ(target.warp, 32);
  EXPECT_EQ(target.max_cluster, 8);
}

}  // namespace
}  // namespace warpfold
