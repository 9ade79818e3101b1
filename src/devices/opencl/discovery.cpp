#include "devices/opencl/discovery.hpp"

#include <algorithm>
#include <iterator>

#include "base/error.hpp"

namespace warpfold::opencl {
namespace {

bool has_extension(const Driver& driver, DeviceId device, const std::string& name) {
  const std::string all = ask_text(driver.device_info, device, DeviceQuery::extensions);
  return (" " + all + " ").find(" " + name + " ") != std::string::npos;
}

// Every Intel GPU has sub-groups of 16, which leave a thread twice the registers of those of 32.
constexpr std::size_t kIntelSubGroup = 16;

// Adreno's compiler gives each kernel a half or a whole wave, which is 64 or 128 threads.
constexpr int kAdrenoSubGroup = 64;

// How many threads can shuffle among themselves, or 0. The standard lets each kernel have its own
// sub-group size, so only a vendor can promise one. The drivers of AMD and NVIDIA have no shuffles.
int shuffle_width(const Driver& driver, DeviceId device) {
  const auto has = [&](const char* name) { return has_extension(driver, device, name); };
  if (has("cl_qcom_subgroup_shuffle") && has("cl_khr_subgroups")) return kAdrenoSubGroup;
  if (!has("cl_intel_required_subgroup_size")) return 0;
  if (!has("cl_khr_subgroup_shuffle") && !has("cl_intel_subgroups")) return 0;
  const auto sizes =
      ask_list<std::size_t>(driver.device_info, device, DeviceQuery::intel_sub_group_sizes);
  if (sizes.empty()) return 0;
  return static_cast<int>(std::ranges::count(sizes, kIntelSubGroup) > 0 ? kIntelSubGroup
                                                                        : std::ranges::min(sizes));
}

}  // namespace

std::vector<DeviceId> find_devices(const Driver& driver) {
  // The loader returns an error if there is no platform, and so does a platform with no device.
  unsigned count = 0;
  if (driver.platforms.unchecked(0, nullptr, &count) != 0) count = 0;
  std::vector<Platform> platforms(count);
  if (count > 0) driver.platforms(count, platforms.data(), nullptr);
  std::vector<DeviceId> devices;
  for (const Platform platform : platforms) {
    if (driver.devices.unchecked(platform, kAllTypes, 0, nullptr, &count) != 0) continue;
    if (count == 0) continue;
    devices.resize(devices.size() + count);
    driver.devices(platform, kAllTypes, count, &devices[devices.size() - count], nullptr);
  }
  if (devices.empty()) {
    fail(
        "OpenCL finds no device; install your GPU's OpenCL driver, or PoCL for the CPU "
        "(pocl-opencl-icd on Debian), or use --target cpu");
  }
  const auto is_gpu = [&](DeviceId device) {
    return (ask<Flags>(driver.device_info, device, DeviceQuery::type) & kGpuType) != 0;
  };
  std::vector<DeviceId> ordered;
  std::ranges::copy_if(devices, std::back_inserter(ordered), is_gpu);
  std::ranges::remove_copy_if(devices, std::back_inserter(ordered), is_gpu);
  return ordered;
}

DeviceInfo describe(const Driver& driver, DeviceId device, int ordinal) {
  const auto& info = driver.device_info;
  const std::size_t threads =
      std::min(ask<std::size_t>(info, device, DeviceQuery::max_threads),
               ask_list<std::size_t>(info, device, DeviceQuery::max_threads_by_dimension).at(0));
  const bool is_cpu = (ask<Flags>(info, device, DeviceQuery::type) & kGpuType) == 0;
  return {.api = Api::opencl,
          .ordinal = ordinal,
          .model = ask_text(info, device, DeviceQuery::name),
          .driver = fmt::format("{}, driver {}", ask_text(info, device, DeviceQuery::version),
                                ask_text(info, device, DeviceQuery::driver_version)),
          .units = ask<int>(info, device, DeviceQuery::units),
          // On a CPU, PoCL shuffles through a barrier of the whole work-group, and so goes wrong
          // where only some of its sub-groups have a row.
          .warp = is_cpu ? 0 : shuffle_width(driver, device),
          .max_threads = static_cast<int>(threads),
          .max_shared_bytes = ask<std::int64_t>(info, device, DeviceQuery::local_bytes),
          // For a GPU, AMD's and NVIDIA's drivers report a cache far smaller than the last level.
          .cache_bytes = is_cpu ? ask<std::int64_t>(info, device, DeviceQuery::cache_bytes) : 0,
          .memory_bytes = ask<std::int64_t>(info, device, DeviceQuery::memory_bytes),
          .has_f64 = has_extension(driver, device, "cl_khr_fp64"),
          .is_cpu = is_cpu};
}

std::size_t max_threads_of(const Driver& driver, DeviceId device, Kernel kernel) {
  // NVIDIA's driver reports 256 even for kernels that run with more, so use the device's limit. It
  // still refuses a launch that is too large.
  if (has_extension(driver, device, "cl_nv_device_attribute_query")) {
    return ask<std::size_t>(driver.device_info, device, DeviceQuery::max_threads);
  }
  return ask<std::size_t>(driver.group_info, kernel, device, GroupQuery::max_threads);
}

void check_sub_groups(const Driver& driver, DeviceId device, Kernel kernel,
                      const Dispatch& launch) {
  // On other devices, a kernel declares its sub-group size, and fails to build if it cannot have
  // it.
  if (!has_extension(driver, device, "cl_qcom_subgroup_shuffle")) return;
  constexpr const char* kName = "clGetKernelSubGroupInfoKHR";
  const auto platform = ask<Platform>(driver.device_info, device, DeviceQuery::platform);
  auto* info = reinterpret_cast<SubGroupInfo*>(driver.extension(platform, kName));
  if (info == nullptr)
    fail<DeviceError>("cannot launch {}: the driver has no {}", launch.kernel, kName);
  const std::size_t threads = launch.threads;
  std::size_t size = 0;
  driver.check(kName, info(kernel, device, SubGroupQuery::size, sizeof threads, &threads,
                           sizeof size, &size, nullptr));
  if (size < std::min<std::size_t>(threads, kAdrenoSubGroup)) {
    fail<DeviceError>(
        "cannot launch {}: its shuffles need sub-groups of {} threads, and the driver gave it {}; "
        "use combine=tree",
        launch.kernel, kAdrenoSubGroup, size);
  }
}

bool uses_sub_groups(std::string_view source) {
  return source.find("sub_group_shuffle") != std::string_view::npos;
}

std::string build_options(std::string_view source, std::string_view version, Flags f32_config) {
  if (source.starts_with(kOpenclOptionsLine)) {
    return std::string(source.substr(0, source.find('\n')).substr(kOpenclOptionsLine.size()));
  }
  std::string_view standard = "1.2";
  if (uses_sub_groups(source) && !version.starts_with("OpenCL 1.")) {
    // A device of version 3 need not know the language of version 2.
    standard = version.starts_with("OpenCL 2.") ? "2.0" : "3.0";
  }
  const bool exact = (f32_config & kCorrectlyRoundedDivideSqrt) != 0;
  return fmt::format("-cl-std=CL{}{}", standard,
                     exact ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

}  // namespace warpfold::opencl
