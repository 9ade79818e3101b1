// How the GPU devices use their drivers, and what users see when a driver is amiss.
#include <cstdlib>
#include <iostream>
#include <set>
#include <thread>

#include "devices/code.hpp"
#include "devices/cuda/version.hpp"
#include "devices/rig.hpp"
#include "devices/shared_library.hpp"

namespace warpfold::testing {
namespace {

using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

class OnDouble : public ::testing::Test {
 protected:
  explicit OnDouble(Api which) : api(which), fake(start_double(which)) {}
  void TearDown() override { EXPECT_THAT(fake.violations, IsEmpty()); }

  // Touches every part of a device.
  void exercise() const {
    const auto device = open_device(api);
    const auto data = device->allocate(8 << 20);
    std::vector<std::byte> bytes(8 << 20);
    data->write(0, bytes);
    data->fill(0, 4, std::byte{});
    const auto module = device->load(scale_binary(api));
    const std::array launches = {scale({data.get()}, {data.get()}, 1)};
    module->run(launches);
    module->time(launches, 1);
    device->time_copies(std::array{Copy{{data.get(), 4}, {data.get(), 0}, 4}}, 1);
    data->read(0, std::span(bytes).first(4));
  }

  Api api;
  fake_gpu::Control& fake;
};

struct Gpu : OnDouble, ::testing::WithParamInterface<Api> {
  Gpu() : OnDouble(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(, Gpu, ::testing::Values(Api::cuda, Api::hip),
                         [](const auto& test) { return test.index == 0 ? "cuda" : "hip"; });

TEST_P(Gpu, AFailureOfAnyCallIsReportedAndLeaksNothing) {
  exercise();
  int injected = 0;
  for (const std::string& call : std::set(fake.calls.begin(), fake.calls.end())) {
    // These are also called by destructors, which have nobody to tell.
    const std::array undoing = {"Free", "Destroy", "Unload", "Release", "CtxP"};
    const auto in_name = [&](const char* word) { return call.find(word) != std::string::npos; };
    if (std::ranges::any_of(undoing, in_name)) continue;
    SCOPED_TRACE(call);
    start_double(api).faults[call] = {.code = 2};
    EXPECT_THROW(exercise(), std::runtime_error);
    // A wait that fails leaves work queued, and a capture that cannot end stays open.
    if (!call.ends_with("Synchronize") && !call.ends_with("EndCapture")) {
      EXPECT_THAT(fake.violations, IsEmpty());
      EXPECT_EQ(fake.live_objects, 0);
    }
    ++injected;
  }
  start_double(api);
  EXPECT_GE(injected, 18);
}

TEST_P(Gpu, ALaunchHasThreeAxesAndFillsItsSymbolsFirst) {
  const auto device = open_device(api);
  const auto data = device->allocate(256);
  data->fill(0, 256, std::byte{7});
  Dispatch launch = scale({data.get()}, {data.get()}, 1);
  launch.blocks = 5 * 3 * 2;
  launch.threads = 4 * 2 * 4;
  launch.form = {.grid_yz = {3, 2}, .block_yz = {2, 4}, .symbols = {{"filter", 64}}};
  launch.arguments.emplace_back(Pointer{data.get()});
  std::vector<std::int64_t> seen;
  fake.execute = [&](const fake_gpu::Launch& got) {
    seen = {got.blocks, got.threads, static_cast<const char*>(fake.filter)[63]};
    seen.insert(seen.end(), got.yz.begin(), got.yz.end());
    return 0;
  };
  const auto module = device->load(scale_binary(api));
  EXPECT_GT(module->time_once({&launch, 1}), 0);
  EXPECT_THAT(seen, ElementsAre(5, 4, 7, 3, 2, 2, 4));

  launch.form.symbols = {{"filter", 68}};
  EXPECT_THROW(module->run({&launch, 1}), DeviceError);
  launch.form.symbols = {{"absent", 4}};
  EXPECT_THROW(module->run({&launch, 1}), DeviceError);
}

TEST_P(Gpu, OnlyAKernelsFaultIsSticky) {
  const auto device = open_device(api);
  const auto sticky = [](bool is) {
    return ::testing::Throws<DeviceError>(::testing::Property(&DeviceError::sticky, is));
  };
  EXPECT_THAT([&] { device->allocate(std::size_t{1} << 50); }, sticky(false));
  const auto module = device->load(scale_binary(api));
  fake.execute = [](const fake_gpu::Launch&) { return 700; };
  EXPECT_THAT([&] { module->run(std::array{scale({}, {}, 1)}); }, sticky(true));
  EXPECT_THAT([&] { device->allocate(4); }, sticky(true));
}

TEST_P(Gpu, ASlowHostDoesNotShowInTheTimes) {
  const auto device = open_device(api);
  const auto data = device->allocate(4);
  const std::vector launches(1000, scale({data.get()}, {data.get()}, 1));
  const std::vector<double> times = device->load(scale_binary(api))->time(launches, 4);
  EXPECT_EQ(times.size(), 4);
  EXPECT_THAT(times, Each(DoubleNear(1000 * fake_gpu::kLaunchMicroseconds, 1e-3)));
}

TEST_P(Gpu, ARefusedBinaryIsUnfitEvenIfLoadedLazily) {
  const bool cuda = api == Api::cuda;
  const auto device = open_device(api);
  const auto run = [&] { device->load(scale_binary(api))->run(std::array{scale({}, {}, 1)}); };
  for (const char* call : {cuda ? "cuModuleLoadDataEx" : "hipModuleLoadData",
                           cuda ? "cuModuleGetFunction" : "hipModuleGetFunction"}) {
    for (const int code : {200, 209, 218, cuda ? 300 : 303}) {
      fake.faults[call] = {.code = code};
      EXPECT_THROW(run(), UnfitError) << call << ' ' << code;
    }
  }
}

TEST_P(Gpu, AnyThreadMayUseADeviceAndKeepsItsOwnCurrentOne) {
  fake.devices = 2;
  const auto second = open_device(api, 1);
  const auto data = second->allocate(4);
  std::thread([&] { data->fill(0, 4, std::byte{}); }).join();
  EXPECT_EQ(fake.current_device, api == Api::cuda ? -1 : 0);
  EXPECT_EQ(second->info().ordinal, 1);
}

TEST_P(Gpu, WithNoDeviceSaysWhatToDo) {
  fake.devices = 0;
  EXPECT_THAT([&] { list_devices(api); }, fails_with<InputError>("_VISIBLE_DEVICES"));
  EXPECT_THAT([&] { open_device(api); }, fails_with<InputError>("--target cpu"));
}

struct Cuda : OnDouble {
  Cuda() : OnDouble(Api::cuda) {
    fake.execute = [this](const fake_gpu::Launch& launch) {
      seen.push_back(launch);
      return 0;
    };
  }
  void run(const Dispatch& launch) const {
    open_device(api)->load(scale_binary(api))->run(std::array{launch});
  }
  std::vector<fake_gpu::Launch> seen;
};

TEST_F(Cuda, ListsWithoutAContext) {
  const DeviceInfo info = list_devices(api).at(0);
  EXPECT_THAT(fake.calls, Not(Contains("cuDevicePrimaryCtxRetain")));
  EXPECT_EQ(info.arch, "sm_90");
  EXPECT_EQ(info.driver, "CUDA 13.0");
  EXPECT_EQ(info.units, 132);
  EXPECT_EQ(info.max_shared_bytes, 227 << 10);
  EXPECT_EQ(info.cache_bytes, 50 << 20);
}

TEST_F(Cuda, OptsInToLargeSharedMemory) {
  run({.kernel = "tile", .shared_bytes = 47 << 10});
  EXPECT_THAT(fake.calls, Not(Contains("cuFuncSetAttribute")));
  run({.kernel = "tile", .shared_bytes = 48 << 10});
  run({.kernel = "tile", .shared_bytes = 226 << 10});
  EXPECT_EQ(seen.back().shared_bytes, 226 << 10);
  EXPECT_THAT([&] { run({.kernel = "tile", .shared_bytes = 227 << 10}); },
              fails_with("1024 static and 232448 dynamic bytes"));
}

TEST_F(Cuda, LaunchesClustersThatFit) {
  run({.kernel = "four", .blocks = 8, .cluster = 4});
  run({.kernel = "tile", .blocks = 16, .cluster = 16});
  EXPECT_EQ(seen.at(0).cluster, 4);
  EXPECT_EQ(seen.at(1).cluster, 16);
  EXPECT_THAT([&] { run({"four", 8, 1, 2}); }, fails_with("declares clusters of 4 blocks, not 2"));
  EXPECT_THAT([&] { run({"tile", 16, 1, 16, 200 << 10}); }, fails_with("no room for a cluster"));
  EXPECT_THAT([&] { run({"tile", 32, 1, 32}); }, fails_with("no room for a cluster"));
  fake.clusters = false;
  EXPECT_THAT([&] { run({"tile", 2, 1, 2}); }, fails_with("has no clusters"));
}

TEST_F(Cuda, RegistersLimitTheBlock) {
  fake.registers = 128;
  fake.local_bytes = 24;
  EXPECT_THAT([&] { run({"tile", 1, 1024}); }, fails_with("1 to 512, with 128 registers each"));
  const Resources used = open_device(api)->load(scale_binary(api))->resources("tile");
  EXPECT_THAT((std::array{used.registers, used.shared_bytes, used.spill_bytes}),
              ElementsAre(128, 1024, 24));
}

TEST_F(Cuda, ExplainsWhyPtxDoesNotLoad) {
  const auto device = open_device(api);
  EXPECT_THAT([&] { device->load({BinaryFormat::ptx, "garbage"}); }, fails_with("line 1:"));
  fake.version = 12080;
  EXPECT_THAT(
      [&] { device->load({BinaryFormat::ptx, ".version 9.0\n.target sm_90"}); },
      fails_with<UnfitError>("update the driver, which supports CUDA 12.8, to one for CUDA 13.0"));
}

TEST_F(Cuda, TheOldestDriverForPtxIsTheFirstThatLoadsIt) {
  const auto device = open_device(api);
  for (const char* isa : {"6.3", "7.8", "8.0", "8.1", "8.5", "8.6", "8.7", "8.8", "9.0", "9.1"}) {
    const Binary ptx{BinaryFormat::ptx, fmt::format("// 1.0\n.version {}\n.target sm_90", isa)};
    const cuda::Version oldest = cuda::oldest_driver_for(ptx.bytes);
    fake.version = 1000 * oldest.major + 10 * oldest.minor;
    EXPECT_NO_THROW(device->load(ptx)) << isa;
    if (oldest == cuda::kOldestDriver) continue;
    fake.version -= 10;
    EXPECT_THROW(device->load(ptx), UnfitError) << isa;
  }
}

TEST_F(Cuda, ExplainsWhyItCannotStart) {
  fake.faults["cuDevicePrimaryCtxRetain"] = {.code = 46};
  EXPECT_THAT([&] { open_device(api); }, fails_with<InputError>("another process"));
  fake.faults["cuInit"] = {.code = 803};
  EXPECT_THAT([&] { open_device(api); }, fails_with<InputError>("restart the machine"));
  fake.version = 11080;
  EXPECT_THAT([&] { open_device(api); }, fails_with<InputError>("supports only CUDA 11.8"));
}

struct HipDevice : OnDouble {
  HipDevice() : OnDouble(Api::hip) {}
};

TEST_F(HipDevice, DoesNotTakeL2ForTheLastLevel) {
  EXPECT_EQ(list_devices(api).at(0).cache_bytes, 0);
}

TEST_F(HipDevice, Release5HidesASlowHostWithoutAGraph) {
  fake.version = 50'700'000;
  const auto device = open_device(api);
  const auto data = device->allocate(4);
  const std::vector launches(300, scale({data.get()}, {data.get()}, 1));
  const std::vector<double> times = device->load(scale_binary(api))->time(launches, 4);
  EXPECT_EQ(times.size(), 4);
  EXPECT_THAT(times, Each(DoubleNear(300 * fake_gpu::kLaunchMicroseconds, 1e-3)));
}

TEST_F(HipDevice, Release5MayBeTooOldForTheCodeObject) {
  fake.version = 50'000'000;
  fake.faults["hipModuleLoadData"] = {.code = 209};
  EXPECT_THAT([&] { open_device(api)->load(scale_binary(api)); }, fails_with("install 6 or 7"));
}

// A library stays loaded, so each of the cases below has a fresh process. It prints what `list`
// gives, or its InputError.
template <typename List>
void expect_in_new_process(const List& list, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto child = [&] {
    try {
      const DeviceInfo info = list().at(0);
      std::cerr << "found " << info.model << ", " << info.arch << ", " << info.driver;
    } catch (const InputError& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(child(), ::testing::ExitedWithCode(0), pattern);
}

TEST(Hip, ReadsThePropertiesOfEachRelease) {
  if (std::filesystem::exists("/dev/kfd")) GTEST_SKIP() << "a real HIP may be found first";
  for (const int major : {5, 6, 7}) {
    const auto list = [&] {
      start_double(Api::hip, major).version = major * 10'000'000 + 200'000;
      return list_devices(Api::hip);
    };
    expect_in_new_process(list,
                          fmt::format("^found AMD Instinct MI300X, gfx942, HIP {}.2$", major));
  }
}

TEST(Hip, TakesTheCopyThatTheProcessHasLoaded) {
  const char* given = std::getenv("LD_LIBRARY_PATH");
  const std::string before = given == nullptr ? "" : given;
  setenv("LD_LIBRARY_PATH", built("fake_hip7:" + before).c_str(), 1);  // For the new process.
  for (const char* copy : {"fake_hip6/libamdhip64.so.6", "fake_hip_unversioned/libamdhip64.so"}) {
    const auto list = [&] {
      void* control = dlsym(dlopen(built(copy).c_str(), RTLD_NOW), "fake_hip_control");
      reinterpret_cast<decltype(&fake_hip_control)>(control)(true)->version = 60'400'000;
      return list_devices(Api::hip);
    };
    expect_in_new_process(list, "HIP 6.4$");
  }
  setenv("LD_LIBRARY_PATH", before.c_str(), 1);
}

TEST(RealDrivers, HipWithoutAGpuSaysWhatToDo) {
  if (std::filesystem::exists("/dev/kfd")) GTEST_SKIP() << "this machine has an AMD GPU";
#if __has_include(<hip/hip_runtime_api.h>)
  const char* advice = "finds no AMD GPU.*rocminfo.*--target cpu";
#else
  const char* advice = "(install the HIP runtime|rocminfo).*--target cpu";
#endif
  expect_in_new_process([] { return list_devices(Api::hip); }, advice);
}

TEST(RealDrivers, CudaWithoutAGpuSaysWhatToDo) {
  if (std::filesystem::exists("/dev/nvidiactl")) GTEST_SKIP() << "this machine has an NVIDIA GPU";
  expect_in_new_process([] { return list_devices(Api::cuda); },
                        "(install an NVIDIA driver|nvidia-smi).*--target cpu");
}

// This also shows that the vendor's library has every symbol that we ask for.
TEST(RealDrivers, TheToolkitsStubIsNamedAsSuch) {
  const char* stub = "/usr/local/cuda/lib64/stubs/libcuda.so";
  if (!std::filesystem::exists(stub)) GTEST_SKIP() << "no CUDA toolkit";
  const auto list = [&] {
    dlopen(stub, RTLD_NOW);
    return list_devices(Api::cuda);
  };
  expect_in_new_process(list, "toolkit's stub; take its folder off LD_LIBRARY_PATH");
}

TEST(RealDrivers, OpenclWithoutADriverSaysWhatToInstall) {
  const auto list = [] {
    setenv("OCL_ICD_VENDORS", WARPFOLD_BUILT "/fake_cuda", 1);  // A folder that lists no driver.
    return list_devices(Api::opencl);
  };
  expect_in_new_process(list, "install.*--target cpu");
}

TEST(SharedLibraries, AMissingLibraryOrSymbolComesWithAdvice) {
  EXPECT_THAT([] { SharedLibrary({"libabsent.so.1", "libabsent.so.2"}, "install it"); },
              fails_with<InputError>("libabsent.so.1: cannot open shared object file: No such file "
                                     "or directory; install it"));
  const SharedLibrary library({"libabsent.so.1", "libm.so.6"}, "update it");
  EXPECT_EQ(library.get<double(double)>("sqrt")(9), 3);
  EXPECT_THAT([&] { library.get<void()>("absent"); },
              fails_with<InputError>("libm.so.6 is too old, as it has no absent; update it"));
}

}  // namespace
}  // namespace warpfold::testing
