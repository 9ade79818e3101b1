// Whole operators, from lowering to the reference.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>

#include "backends/source/runners.hpp"
#include "devices/dispatch.hpp"
#include "devices/fake_gpu/control.hpp"
#include "lowering/lower.hpp"
#include "measure/checker.hpp"
#include "space/space.hpp"
#include "toolkits/ptxas.hpp"

namespace warpfold::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

struct Case {
  Case(Operator which, const Extents& shape, DType dtype = DType::f32, ProblemRequest request = {})
      : op(std::move(which)) {
    request.dtype = dtype;
    request.layouts[op.signature.tensors[0].name] = contiguous(dtype, shape);
    problem = bind(op.signature, request);
  }

  ir::Program lowered(const Target& target, std::string_view config) const {
    const ScheduleSpace space(op, problem, target);
    return lower(space, space.complete(config));
  }

  Operator op;
  Problem problem;
};

class Operators : public OnRunner {
 protected:
  void check(const Case& given, const ir::Program& program) {
    SCOPED_TRACE(program.title);
    const Oracle data = make_formula_oracle(given.op, given.problem);
    const Bounds bounds = GetParam() == Runner::opencl ? Bounds::guard_bands : Bounds::exact;
    Scanner scanner(*device);
    const Outcome outcome = Checker(scanner, data, bounds).check(program.plan, *load(program));
    EXPECT_EQ(outcome.status, Status::correct) << outcome.message << "\n" << source;
  }
  void check(const Case& given, std::string_view config) {
    check(given, given.lowered(target, config));
  }
};

INSTANTIATE_TEST_SUITE_P(, Operators,
                         ::testing::Values(Runner::cuda_emulated, Runner::opencl_emulated,
                                           Runner::opencl),
                         runner_name);

TEST_P(Operators, DrawnSchedulesMatchTheReference) {
  std::mt19937 random(static_cast<int>(GetParam()));
  const auto pick = [&](const auto& items) { return items[random() % items.size()]; };
  const std::array names = {"softmax", "layer_norm", "add_rms_norm",
                            "argmax",  "sum",        "cross_entropy"};
  // PoCL takes seconds over each kernel.
  for (int draw = 0; draw < (GetParam() == Runner::opencl ? 4 : 16); ++draw) {
    ProblemRequest request{.axes = Extents{pick(std::array{-1, -1, 0})}};
    if (random() % 3 == 0) request.dynamic = {"m", "n"};
    const Case given(load_operator(pick(names)),
                     {pick(std::array{3, 8, 37}), pick(std::array{1, 31, 64, 129, 520})},
                     pick(std::array{DType::f32, DType::f16, DType::bf16, DType::f64}), request);
    const ScheduleSpace space(given.op, given.problem, target);
    check(given, lower(space, {pick(space.stages()[0].configs())}));
  }
}

TEST_P(Operators, EachWayToShareARowMatchesTheReference) {
  const Case softmax(load_operator("softmax"), {3, 1025}, DType::f16);
  check(softmax, "reduce=block,combine=tree,keep=shared");
  check(Case(load_operator("argmax"), {2, 4096}, DType::i32), "reduce=grid,vector=4");
  if (target.shuffles) check(softmax, "reduce=warp,combine=shuffle,passes=online,keep=reload");
  if (target.max_cluster > 1) check(softmax, "reduce=cluster,stream=both");
}

TEST_P(Operators, TheDefaultForHalvesNeedsNoExtension) {
  if (target.backend == Backend::opencl) target = find_target("opencl:adreno");
  const Case given(load_operator("mean"), {96, 49}, DType::f16);
  const ScheduleSpace space(given.op, given.problem, target);
  check(given, lower(space, space.default_config()));
  EXPECT_THAT(source, AllOf(Not(HasSubstr("double")), Not(HasSubstr("cl_khr"))));
}

TEST_P(Operators, KeywordsMayNameAnything) {
  const Operator op = parse_operator(R"toml(
    name = "float"
    inputs = ["int[global, local]", "half[local]"]
    outputs = ["kernel[global, local]"]
    axis = "local"
    scalars = { M_PI = 2.0 }
    compute = [
      "threadIdx[global] = sum(local: int[global, local] * half[local])",
      "kernel[global, local] = int[global, local] * M_PI + threadIdx[global]",
    ])toml",
                                     "keywords.toml");
  check(Case(op, {5, 40}, DType::f32, {.dynamic = {"global", "local"}}), "reduce=block");
}

TEST(Source, SaysHowToLaunch) {
  const Target target = find_target("cuda:sm_90");
  const auto text = [&](const ProblemRequest& request) {
    const Case given(load_operator("softmax"), {4096, 1024}, DType::f32, request);
    return render_source(
        given.lowered(target, "reduce=warp,vector=4,rows=4,rows_per_thread=1,waves=0"), target);
  };
  EXPECT_THAT(text({}), AllOf(HasSubstr(": 1024 blocks of 128 threads\n"),
                              HasSubstr("x_ptr: f32 with strides [1024, 1], aligned to 16 bytes"),
                              Not(HasSubstr("#include"))));
  EXPECT_THAT(text({.dynamic = {"m"}}), HasSubstr(": ceil(m_arg / 4) blocks of 128 threads\n"));
  EXPECT_THAT([] { render_source({}, find_target("cpu")); },
              ThrowsMessage<InputError>(HasSubstr("no source form")));
}

class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
  }
  Target target = find_target("cuda:sm_90");
};

TEST_F(Nvrtc, KeepsVectorsShufflesAndHints) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    const Case given(load_operator("softmax"), {4096, 1024}, dtype);
    const auto source = [&](std::string_view stream) {
      const std::string config = fmt::format("reduce=warp,keep=registers,vector={},stream={}",
                                             16 / size_of(dtype), stream);
      return render_source(given.lowered(target, config), target);
    };
    EXPECT_THAT(
        nvrtc_ptx(source("none"), target.arch),
        AllOf(HasSubstr("shfl.sync"), HasSubstr("ld.global.v4."), HasSubstr("st.global.v4."),
              Not(HasSubstr("bar.sync")), Not(HasSubstr(".local"))));
    EXPECT_THAT(nvrtc_ptx(source("both"), target.arch),
                AllOf(HasSubstr("ld.global.cs.v4."), HasSubstr("st.global.cs.v4."),
                      Not(HasSubstr(".local"))));
    const Resources used = nvrtc_cubin(source("none"), target.arch).resources;
    EXPECT_GE(used.registers, 16);
    EXPECT_EQ(used.spill_bytes, 0);
  }
}

TEST_F(Nvrtc, CompilesForEachGeneration) {
  for (const char* spelling : {"cuda:sm_75", "cuda:sm_80", "cuda:sm_100"}) {
    target = find_target(spelling);
    const Case given(load_operator("max"), {7, 300}, DType::bf16);
    EXPECT_THAT(compile(given.lowered(target, ""), target).bytes, ::testing::StartsWith("\177ELF"));
  }
}

TEST_F(Nvrtc, TellsBadCodeFromABadInstallation) {
  EXPECT_THAT([&] { nvrtc_cubin("__global__ void f() { misspelt(); }", target.arch); },
              ThrowsMessage<CompileError>(HasSubstr("misspelt")));
  target.arch = "sm_999";
  EXPECT_THAT([&] { nvrtc_cubin("", target.arch); },
              ThrowsMessage<InputError>(HasSubstr("CUDA_HOME")));
}

// The double holds each launch against the parameters, bounds and cluster that the cubin declares.
TEST_F(Nvrtc, CubinsLaunchAsTheirPlansSay) {
  ASSERT_NE(dlopen(WARPFOLD_FAKE_CUDA, RTLD_NOW | RTLD_LOCAL), nullptr);
  const auto device = open_device(Api::cuda);
  const auto buffer = device->allocate(1 << 20);
  const Case given(load_operator("rms_norm"), {4, 32768});
  const std::vector<Pointer> origins(given.problem.tensors.size(), {buffer.get()});
  for (const char* config : {"reduce=cluster", "reduce=block,keep=shared,rows=1"}) {
    const ir::Program program = given.lowered(target, config);
    const Launch& launch = program.plan.launches.at(0);
    EXPECT_TRUE(launch.cluster > 1 || launch.shared_bytes > target.static_shared_bytes);
    EXPECT_NO_THROW(device->load(compile(program, target))
                        ->run(make_dispatches(program.plan, given.problem, origins, origins[0])));
  }
}

// A CUDA toolkit beside a driver of another version.
class Toolkit : public ::testing::Test {
 protected:
  ~Toolkit() override { driver.version = 0; }

  fake_gpu::Control& driver = *reinterpret_cast<decltype(&fake_cuda_control)>(
      dlsym(dlopen(WARPFOLD_FAKE_CUDA, RTLD_NOW | RTLD_LOCAL), "fake_cuda_control"))(true);
  const Case given{load_operator("sum"), {7, 300}};
};

TEST_F(Toolkit, ANewerPtxasLeavesTheCompilingToTheDriver) {
  if (!installed::has_ptxas("sm_90")) GTEST_SKIP() << "no ptxas";
  const Target target = find_target("nvptx:sm_80");
  const ir::Program program = given.lowered(target, "");
  driver.version = 99'000;
  EXPECT_EQ(compile(program, target).format, BinaryFormat::cubin);
  driver.version = 10'000;  // Older than any ptxas that knows sm_80.
  EXPECT_EQ(compile(program, target).format, BinaryFormat::ptx);
  EXPECT_THAT(emit(program, target, Form::binary), ::testing::StartsWith("\177ELF"));
  EXPECT_THAT(driver.calls, Not(::testing::Contains("cuInit")));
}

TEST_F(Toolkit, ANewerNvrtcServesOnlyOtherMachines) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
  const Target target = find_target("cuda:sm_80");
  const ir::Program program = given.lowered(target, "");
  driver.version = 12'080;
  try {
    const Binary binary = compile(program, target);
    EXPECT_NO_THROW(open_device(Api::cuda)->load(binary));
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), HasSubstr("driver supports only CUDA 12"));
  }
  EXPECT_THAT(emit(program, target, Form::binary), ::testing::StartsWith("\177ELF"));
}

// Clang's own header declares Intel's and the standard's functions. Qualcomm's is declared here.
TEST(SubGroups, EachVendorsShufflesCompile) {
  Target target = find_target("opencl");
  target.shuffles = true;
  target.warp = 16;
  const auto compiled = [&](std::string_view declarations, DType dtype) {
    const Case given(load_operator("argmax"), {8, 64}, dtype);
    return through_clang(
               "-x cl -cl-std=CL2.0 --target=spir64 -cl-no-stdinc -include opencl-c.h "
               "-Werror=implicit-function-declaration",
               declarations, render_source(given.lowered(target, "reduce=warp"), target))
        .bytes;
  };
  constexpr std::string_view kIntel = "#define cl_intel_required_subgroup_size 1\n";
  constexpr std::string_view kOldIntel = R"(
    #define cl_intel_required_subgroup_size 1
    #undef cl_khr_subgroup_shuffle
  )";
  constexpr std::string_view kAdreno = R"(
    #undef cl_khr_subgroup_shuffle
    #undef cl_intel_subgroups
    #undef cl_intel_required_subgroup_size
    enum { CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM };
    uint qcom_sub_group_shuffle_xor(uint value, uint mask, int width, uint otherwise);
  )";
  for (const DType dtype : {DType::f16, DType::f64}) {
    const auto sized = HasSubstr("!intel_reqd_sub_group_size");
    EXPECT_THAT(compiled(kIntel, dtype), AllOf(sized, HasSubstr("@_Z21sub_group_shuffle_xorjj")));
    EXPECT_THAT(compiled(kOldIntel, dtype),
                AllOf(sized, HasSubstr("intel_sub_group_shuffle_xorjj")));
    EXPECT_THAT(compiled(kAdreno, dtype),
                AllOf(Not(sized), HasSubstr("@qcom_sub_group_shuffle_xor")));
  }
}

// Runs under Oclgrind, in a fresh process: the loader reads its list of drivers only once.
[[noreturn]] void run_under_oclgrind(const char* driver, bool drop_barriers) {
  setenv("OCL_ICD_VENDORS", driver, 1);
  setenv("OCLGRIND_DATA_RACES", "1", 1);
  setenv("OCLGRIND_MAX_ERRORS", "1", 1);
  const auto device = open_device(Api::opencl);
  const Target target = find_target("opencl");
  for (const auto& [name, config] : {std::pair("softmax", "reduce=block,keep=shared"),
                                     {"layer_norm", "reduce=block,group=32,rows=2,passes=online"},
                                     {"argmax", "reduce=grid,group=32"}}) {
    const Case given(load_operator(name), {3, 260}, DType::f16);
    const ir::Program program = given.lowered(target, config);
    Binary binary = compile(program, target);
    if (drop_barriers) binary.bytes.insert(0, "#define barrier(flags)\n");
    const Oracle data = make_formula_oracle(given.op, given.problem);
    Scanner scanner(*device);
    std::cerr << Checker(scanner, data).check(program.plan, *device->load(binary)).message;
    if (drop_barriers) break;
  }
  std::cerr << "ran on " << device->info().model;
  std::_Exit(0);
}

TEST(Oclgrind, FindsNoFaultUntilTheBarriersAreDropped) {
  const char* driver = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";
  if (!std::filesystem::exists(driver)) GTEST_SKIP() << "Oclgrind is not installed";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_under_oclgrind(driver, false), ::testing::ExitedWithCode(0),
              "^ran on Oclgrind Simulator$");
  EXPECT_EXIT(run_under_oclgrind(driver, true), ::testing::ExitedWithCode(0), "data race");
}

}  // namespace
}  // namespace warpfold::testing
