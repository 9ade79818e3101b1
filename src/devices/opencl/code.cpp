#include "devices/opencl/code.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "devices/opencl/discovery.hpp"

namespace warpfold::opencl {

OpenclCode::OpenclCode(const Driver& driver, Context context, DeviceId device,
                       const DeviceInfo& info, const Binary& binary)
    : driver_(driver),
      device_(device),
      info_(info),
      shuffles_(uses_sub_groups(binary.bytes) && !binary.bytes.starts_with(kOpenclOptionsLine)),
      address_bits_(ask<int>(driver.device_info, device, DeviceQuery::address_bits)) {
  check_format(binary, {BinaryFormat::opencl_source}, "an OpenCL device");
  const char* source = binary.bytes.c_str();
  program_ = own(driver.create_program(context, 1, &source, nullptr), driver.release_program);
  const std::string options =
      build_options(binary.bytes, ask_text(driver.device_info, device, DeviceQuery::version),
                    ask<Flags>(driver.device_info, device, DeviceQuery::f32_config));
  const int code =
      driver.build.unchecked(program_.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (code != 0) {
    fail<DeviceError>(
        "{}\n{}",
        driver.error(options.empty() ? "building" : "building with " + options, code).what(),
        ask_text(driver.build_info, program_.get(), device, BuildQuery::log));
  }
}

OpenclCode::LoadedKernel& OpenclCode::find(const std::string& name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  int code = 0;
  const Kernel handle = driver_.create_kernel.unchecked(program_.get(), name.c_str(), &code);
  if (code == kInvalidKernelName) fail<DeviceError>("the binary has no kernel '{}'", name);
  driver_.check("loading " + name, code);

  LoadedKernel kernel{own(handle, driver_.release_kernel)};
  kernel.parameters = ask<unsigned>(driver_.kernel_info, handle, KernelQuery::parameters);
  const std::size_t threads = max_threads_of(driver_, device_, handle);
  // Before any argument is set, the local memory in use is the static part alone.
  kernel.limits = {.threads = std::min(static_cast<int>(threads), info_.max_threads),
                   .static_shared_bytes = ask<std::int64_t>(driver_.group_info, handle, device_,
                                                            GroupQuery::local_bytes),
                   .shared_bytes = info_.max_shared_bytes};
  return kernels_.emplace(name, std::move(kernel)).first->second;
}

Resources OpenclCode::resources(const std::string& name) {
  return {.shared_bytes = static_cast<int>(find(name).limits.static_shared_bytes)};
}

void* OpenclCode::admit(const Dispatch& launch) {
  const std::int64_t most_threads = address_bits_ < 64 ? std::numeric_limits<std::uint32_t>::max()
                                                       : std::numeric_limits<std::int64_t>::max();
  LoadedKernel& kernel = find(launch.kernel);
  LaunchLimits limits = kernel.limits;
  limits.blocks = most_threads / std::max(launch.threads, 1);
  check_launch(launch, limits);
  if (shuffles_ && !wide_enough_.contains(launch.kernel)) {
    check_sub_groups(driver_, device_, kernel.handle.get(), launch);
    wide_enough_.insert(launch.kernel);
  }
  return &kernel;
}

void OpenclCode::bind(const Dispatch& launch, void* kernel, const RawArguments& arguments) const {
  const auto& [handle, parameters, limits] = *static_cast<const LoadedKernel*>(kernel);
  const bool plain = launch.form.plain_pointers;
  const auto is_pointer = [](std::int64_t offset) { return offset != RawArguments::kNoPointer; };
  const std::size_t given = arguments.slots.size() + (launch.shared_bytes > 0 ? 1 : 0) +
                            (plain ? 0 : std::ranges::count_if(arguments.offsets, is_pointer));
  if (given != parameters) {
    fail<DeviceError>("cannot launch {}: it has {} parameters, and the launch fills {}",
                      launch.kernel, parameters, given);
  }

  unsigned index = 0;
  const auto set = [&](std::size_t size, const void* value) {
    if (const int code = driver_.set_argument.unchecked(handle.get(), index, size, value);
        code != 0) {
      throw driver_.error(fmt::format("setting parameter {} of {}", index, launch.kernel), code);
    }
    ++index;
  };
  for (std::size_t i = 0; i < arguments.slots.size(); ++i) {
    const std::int64_t offset = arguments.offsets[i];
    if (plain && offset > 0) {
      fail("{} takes whole buffers, so a byte_offset must be 0; pass a sub-buffer", launch.kernel);
    }
    set(arguments.sizes[i], &arguments.slots[i]);
    if (is_pointer(offset) && !plain) set(sizeof offset, &offset);
  }
  if (launch.shared_bytes > 0) set(launch.shared_bytes, nullptr);
}

void OpenclCode::enqueue(const Dispatch& launch, void* kernel, Queue queue, Event* event) const {
  const LaunchForm::Axes grid = launch.form.grid(launch.blocks);
  const LaunchForm::Axes block = launch.form.block(launch.threads);
  std::array<std::size_t, 3> global{}, local{};
  unsigned axes = 1;
  for (unsigned a = 0; a < global.size(); ++a) {
    local[a] = block[a];
    global[a] = grid[a] * block[a];
    if (global[a] > 1) axes = a + 1;
  }
  const int code =
      driver_.launch.unchecked(queue, static_cast<const LoadedKernel*>(kernel)->handle.get(), axes,
                               nullptr, global.data(), local.data(), 0, nullptr, event);
  if (code != 0) throw driver_.error("launching " + launch.kernel, code);
}

void OpenclCode::start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
                       const LaunchQueue& queue) const {
  const auto handle = static_cast<Queue>(queue.stream);
  if (handle == nullptr) fail("OpenCL has no default queue; pass a cl_command_queue as `stream`");
  // A plan's kernels must run one after another.
  if ((ask<Flags>(driver_.queue_info, handle, QueueQuery::properties) & kOutOfOrder) != 0) {
    fail("the OpenCL queue runs commands out of order; pass one that keeps their order");
  }
  const std::scoped_lock lock(starting_);
  bind(launch, kernel, arguments);
  enqueue(launch, kernel, handle, nullptr);
}

}  // namespace warpfold::opencl
