// What device.hpp promises, on every device.
#include <random>

#include "devices/cpu/host.hpp"
#include "devices/installed.hpp"
#include "devices/opencl/discovery.hpp"
#include "devices/rig.hpp"

namespace warpfold::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class DeviceTest : public ::testing::Test {
 protected:
  void open(Api api) {
    if (api == Api::cuda || api == Api::hip) fake = &start_double(api);
    if (api == Api::opencl && !installed::has_opencl_device()) GTEST_SKIP() << "no OpenCL device";
    device = open_device(api);
  }

  void TearDown() override {
    device.reset();
    if (fake == nullptr) return;
    EXPECT_THAT(fake->violations, IsEmpty());
    EXPECT_EQ(fake->live_objects, 0);
  }

  std::unique_ptr<Buffer> upload(const std::vector<float>& values) {
    auto buffer = device->allocate(values.size() * sizeof(float));
    buffer->write(0, std::as_bytes(std::span(values)));
    return buffer;
  }

  fake_gpu::Control* fake = nullptr;
  std::unique_ptr<Device> device;
};

class EveryDevice : public DeviceTest, public ::testing::WithParamInterface<Api> {
 protected:
  void SetUp() override { open(GetParam()); }
  std::unique_ptr<Module> load() { return device->load(scale_binary(GetParam())); }
};

constexpr std::array kApiNames = {"cpu", "cuda", "hip", "opencl"};
INSTANTIATE_TEST_SUITE_P(, EveryDevice,
                         ::testing::Values(Api::cpu, Api::cuda, Api::hip, Api::opencl),
                         [](const auto& test) { return kApiNames[test.index]; });

TEST_P(EveryDevice, IsListedAsItDescribesItself) {
  const DeviceInfo listed = list_devices(GetParam()).at(0);
  EXPECT_EQ(listed.api, GetParam());
  EXPECT_EQ(listed.model, device->info().model);
  EXPECT_THAT(listed.model, ::testing::Not(IsEmpty()));
  EXPECT_GT(listed.units, 0);
  EXPECT_GT(listed.memory_bytes, 0);
  EXPECT_THAT([&] { open_device(GetParam(), 99); }, fails_with<InputError>("device 99"));
}

TEST_P(EveryDevice, WritesFillsAndReadsRanges) {
  // The last size takes three chunks of pinned memory, the third ragged.
  for (const std::size_t size : {9, 70'001, (17 << 20) + 3}) {
    std::vector<std::byte> expected(size);
    std::minstd_rand random(size);
    for (std::byte& byte : expected) byte = static_cast<std::byte>(random());
    const auto buffer = device->allocate(size + 5);
    buffer->write(5, expected);
    buffer->fill(6, 3, std::byte{0xab});
    std::fill_n(expected.begin() + 1, 3, std::byte{0xab});
    std::vector<std::byte> seen(size);
    buffer->read(5, seen);
    EXPECT_TRUE(seen == expected) << size << " bytes";
  }
}

TEST_P(EveryDevice, RefusesRangesPastABuffer) {
  const auto empty = device->allocate(0);
  empty->write(0, {});
  empty->fill(0, 0, std::byte{});
  std::array<std::byte, 4> bytes{};
  const auto buffer = device->allocate(8);
  EXPECT_THAT([&] { empty->read(0, bytes); }, fails_with("pass the end"));
  EXPECT_THAT([&] { buffer->write(5, bytes); }, fails_with("pass the end"));
  EXPECT_THAT([&] { buffer->fill(SIZE_MAX, 2, std::byte{}); }, fails_with("pass the end"));
  EXPECT_THAT([&] { device->allocate(std::size_t{1} << 60); }, fails_with("1152921504606846976"));
}

TEST_P(EveryDevice, RunsLaunchesInOrderWithEveryKindOfArgument) {
  const auto in = upload({0, 1, 2, 3, 4, 5});
  const auto out = upload(std::vector<float>(7, -1));
  const auto module = load();
  module->run(std::array{scale({out.get(), 4}, {in.get(), 4}, 5),
                         scale({out.get(), 0}, {out.get(), 20}, 1)});
  EXPECT_THAT(read_floats(*out, 7), ElementsAre(51.5, 12.5, 14.5, 16.5, 18.5, 20.5, -1));
}

TEST_P(EveryDevice, TimingRunsOneWarmUpAndEachSample) {
  const auto data = upload({0});
  const std::vector<double> times =
      load()->time(std::array{scale({data.get()}, {data.get()}, 1)}, 2);
  EXPECT_EQ(times.size(), 2);
  EXPECT_THAT(times, Each(::testing::Ge(0)));
  EXPECT_THAT(read_floats(*data, 1), ElementsAre((10.5 * 2 + 10.5) * 2 + 10.5));
}

TEST_P(EveryDevice, TimedCopiesCopy) {
  const auto from = upload({1, 2, 3});
  const auto to = upload({0, 0, 0});
  EXPECT_EQ(device->time_copies(std::array{Copy{{to.get(), 4}, {from.get(), 0}, 8}}, 3).size(), 3);
  EXPECT_THAT(read_floats(*to, 3), ElementsAre(0, 1, 2));
  const std::array past = {Copy{{to.get(), 4}, {from.get(), 0}, 12}};
  EXPECT_THAT([&] { device->time_copies(past, 1); }, fails_with("pass the end"));
  EXPECT_THAT(read_floats(*to, 3), ElementsAre(0, 1, 2));
}

TEST_P(EveryDevice, ABadLaunchRunsNothingAndLeavesTheDeviceUsable) {
  const auto data = upload({1});
  const auto module = load();
  const Dispatch good = scale({data.get()}, {data.get()}, 1);
  const auto refused = [&](const std::string& cause, const auto& spoil) {
    std::array launches = {good, good};
    spoil(launches[1]);
    EXPECT_THAT([&] { module->run(launches); }, fails_with(cause));
    EXPECT_THAT([&] { module->time(launches, 1); }, fails_with(cause));
  };
  refused("no kernel 'absent'", [](Dispatch& launch) { launch.kernel = "absent"; });
  refused("0 blocks", [](Dispatch& launch) { launch.blocks = 0; });
  refused("cluster", [](Dispatch& launch) { launch.cluster = 3; });
  refused("pass the end", [&](Dispatch& launch) { launch.arguments[0] = Pointer{data.get(), 5}; });
  if (GetParam() != Api::cpu) {
    refused("threads to a block", [](Dispatch& launch) { launch.threads = 1 << 20; });
    refused("shared memory", [](Dispatch& launch) { launch.shared_bytes = 1 << 30; });
    refused("a grid takes", [](Dispatch& launch) { launch.blocks = std::int64_t{1} << 62; });
  }
  module->run(std::array{good});
  EXPECT_THAT(read_floats(*data, 1), ElementsAre(12.5));
}

TEST_P(EveryDevice, RefusesBinariesThatAreNotItsOwn) {
  const BinaryFormat own = scale_binary(GetParam()).format;
  EXPECT_THAT([&] { device->load({BinaryFormat::llvm_ir, "x"}); }, fails_with("load LLVM IR"));
  EXPECT_THAT([&] { device->load({own, ""}); }, fails_with("empty"));
  EXPECT_THROW(device->load({own, "garbage"}), DeviceError);
}

using Cpu = DeviceTest;

TEST_F(Cpu, KeepsModulesApartThoughTheirFilesShareAPath) {
  open(Api::cpu);
  const auto two = device->load(scale_binary(Api::cpu));
  const auto three =
      device->load({BinaryFormat::shared_object, read_file(built("libcpu_kernels3.so"))});
  const auto out = device->allocate(4000);
  const std::array launch = {Dispatch{"factor", 1000, 1, 1, 0, {Pointer{out.get()}}}};
  three->run(launch);
  EXPECT_THAT(read_floats(*out, 1000), Each(3));
  two->run(launch);
  EXPECT_THAT(read_floats(*out, 1000), Each(2));
}

class Host : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }
  void put(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root / file).parent_path());
    write_file(root / file, text);
  }
  std::filesystem::path root = ::testing::TempDir() + fmt::format("warpfold-host-{}", getpid());
};

TEST_F(Host, NamesTellProcessorsApart) {
  EXPECT_EQ(cpu::model_name(root), std::nullopt);
  put("proc/cpuinfo", "cpu family\t: 25\nmodel\t: 1\nmodel name\t: AMD EPYC 7763\n");
  EXPECT_EQ(cpu::model_name(root), "AMD EPYC 7763");
  put("proc/cpuinfo", "cpu family\t: 6\nmodel\t: 143\nmodel name\t: Intel Xeon Processor\n");
  EXPECT_EQ(cpu::model_name(root), "Intel Xeon Processor (family 6 model 143)");
  put("proc/cpuinfo", "CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n");
  EXPECT_EQ(cpu::model_name(root), "Arm Neoverse V2");
}

TEST_F(Host, CountsEachLastLevelCacheOnce) {
  for (int cpu = 0; cpu < 4; ++cpu) {
    for (int index = 0; index < 2; ++index) {
      const auto cache = fmt::format("sys/devices/system/cpu/cpu{}/cache/index{}/", cpu, index);
      put(cache + "level", index == 0 ? "2\n" : "3\n");
      put(cache + "size", index == 0 ? "512K\n" : "32768K\n");
      put(cache + "shared_cpu_list", cpu < 2 ? "0-1\n" : "2-3\n");
    }
  }
  EXPECT_EQ(cpu::last_level_cache_bytes(root, std::array{0, 1}), 32 << 20);
  EXPECT_EQ(cpu::last_level_cache_bytes(root, std::array{0, 1, 2}), 64 << 20);
}

TEST_F(Host, TakesTheTightestMemoryLimit) {
  put("proc/self/cgroup", "0::/jobs/mine\n");
  put("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  EXPECT_EQ(cpu::memory_limit(root), std::nullopt);
  put("sys/fs/cgroup/jobs/memory.max", "1000\n");
  put("sys/fs/cgroup/memory.max", "2000\n");
  EXPECT_EQ(cpu::memory_limit(root), 1000);
}

class Opencl : public DeviceTest {
  void SetUp() override { open(Api::opencl); }
};

TEST_F(Opencl, PassesDynamicSharedMemoryLast) {
  const auto data = upload({1, 2, 3, 4});
  const auto module = device->load(scale_binary(Api::opencl));
  std::array launch = {Dispatch{"reverse", 1, 4, 1, 16, {Pointer{data.get()}}}};
  module->run(launch);
  EXPECT_THAT(read_floats(*data, 4), ElementsAre(4, 3, 2, 1));
  launch[0].shared_bytes = 0;
  EXPECT_THAT([&] { module->run(launch); }, fails_with("has 3 parameters, and the launch fills 2"));
}

TEST_F(Opencl, ABuildErrorCarriesTheCompilersLog) {
  const Binary binary{BinaryFormat::opencl_source, "kernel void f() { misspelt = 1; }"};
  EXPECT_THAT([&] { device->load(binary); }, fails_with("misspelt"));
}

TEST(OpenclOptions, AskForNoNewerLanguageThanTheSourceNeeds) {
  EXPECT_EQ(opencl::build_options("barrier", "OpenCL 3.0 x", 0), "-cl-std=CL1.2");
  EXPECT_EQ(opencl::build_options("sub_group_shuffle", "OpenCL 2.1 x", 0), "-cl-std=CL2.0");
  EXPECT_EQ(opencl::build_options("sub_group_shuffle", "OpenCL 3.0 x", 1 << 7),
            "-cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt");
}

}  // namespace
}  // namespace warpfold::testing
