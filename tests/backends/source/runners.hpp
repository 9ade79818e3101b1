#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <variant>

#include "backends/source/emulate.hpp"
#include "backends/source/source.hpp"
#include "base/error.hpp"
#include "devices/installed.hpp"
#include "emulator/emulator.hpp"
#include "toolkits/nvrtc.hpp"

namespace warpfold::testing {

// The ways to run generated source with no GPU.
enum class Runner { cuda_emulated, opencl_emulated, opencl };

inline std::string runner_name(const ::testing::TestParamInfo<Runner>& test) {
  constexpr std::array kNames = {"cuda_emulated", "opencl_emulated", "opencl"};
  return kNames[static_cast<int>(test.param)];
}

// Passes pointers as the OpenCL device does, but with the offset already added.
class WithOffsets final : public Module {
 public:
  explicit WithOffsets(std::unique_ptr<Module> inner) : inner_(std::move(inner)) {}

  void run(std::span<const Dispatch> launches) override {
    for (Dispatch launch : launches) {
      for (const Argument& argument : std::exchange(launch.arguments, {})) {
        launch.arguments.push_back(argument);
        if (std::holds_alternative<Pointer>(argument))
          launch.arguments.emplace_back(std::int64_t{0});
      }
      inner_->run(std::array{launch});
    }
  }
  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    return inner_->time(launches, samples);
  }

 private:
  std::unique_ptr<Module> inner_;
};

using installed::has_nvrtc;

class OnRunner : public ::testing::TestWithParam<Runner> {
 protected:
  void SetUp() override {
    target = find_target(GetParam() == Runner::cuda_emulated ? "cuda:sm_90" : "opencl");
    if (GetParam() != Runner::opencl) {
      target.shuffles = true;
      device = std::make_unique<Emulator>(EmulatorLimits{
          .max_shared_bytes = target.max_shared_bytes, .max_cluster = target.max_cluster});
      return;
    }
    if (!installed::has_opencl_device()) GTEST_SKIP() << "no OpenCL device";
    device = open_device(Api::opencl);
  }

  // CUDA C also goes through NVRTC, if that is installed.
  std::unique_ptr<Module> load(const ir::Program& program) {
    source = render_source(program, target);
    if (GetParam() == Runner::opencl) return device->load({BinaryFormat::opencl_source, source});
    if (GetParam() == Runner::opencl_emulated) {
      return std::make_unique<WithOffsets>(device->load(opencl_c_for_emulator(source)));
    }
    if (has_nvrtc()) EXPECT_GT(nvrtc_cubin(source, target.arch).resources.registers, 0);
    return device->load(cuda_c_for_emulator(source));
  }

  Target target;
  std::unique_ptr<Device> device;
  std::string source;
};

}  // namespace warpfold::testing
