#include "target/machine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.hpp"
#include "devices/cuda/version.hpp"
#include "toolkits/nvrtc.hpp"

namespace warpfold {
namespace {

// In the order of preference. OpenCL comes after the CPU, so it is used only when asked for.
constexpr std::array kDefaultBackends = {Backend::nvptx, Backend::rocm, Backend::cpu,
                                         Backend::opencl};

// GPUs before CPUs, and those with the most units first. Throws InputError if the back end has no
// driver.
std::vector<Machine> machines_of(Backend backend) {
  std::vector<Machine> machines;
  for (const DeviceInfo& device : list_devices(api_of(backend))) {
    Target target = live_target(nearest_target(backend, device.arch, device.model), device);
    if (backend == Backend::cuda && nvrtc_lacks_clusters(target.arch)) target.max_cluster = 1;
    machines.push_back({std::move(target), device, device.model});
  }
  std::ranges::sort(machines, {}, [](const Machine& machine) {
    return std::tuple(machine.device->is_cpu, -machine.device->units, machine.device->ordinal);
  });
  return machines;
}

std::vector<Machine> machines_if_any(Backend backend) {
  try {
    return machines_of(backend);
  } catch (const InputError&) {
    return {};
  }
}

// Whether a device can run code for another target. An OpenCL device runs the code for any other,
// and an x86 CPU that for narrower vectors.
bool can_stand_in(const Target& own, const Target& wanted) {
  if (own.backend == Backend::opencl) return true;
  return own.backend == Backend::cpu && own.arch != "neon" && wanted.arch != "neon" &&
         wanted.vector_bytes <= own.vector_bytes;
}

// The device asked for, or why there is none.
struct Found {
  std::optional<Machine> machine;
  std::string reason;
};

bool fits(const Machine& machine, std::string_view model, std::optional<int> ordinal) {
  return (model.empty() || same_model(machine.name, model)) &&
         (!ordinal || (machine.device->ordinal == *ordinal && !machine.device->is_cpu));
}

Found find_by_model(std::string_view model, std::optional<int> ordinal) {
  for (const Backend backend : kDefaultBackends) {
    for (Machine& machine : machines_if_any(backend)) {
      if (fits(machine, model, ordinal)) return {std::move(machine)};
    }
  }
  return {.reason = fmt::format(
              "this machine has no {}; 'warpfold devices' lists what it has, and needs each "
              "GPU's driver to be installed",
              model)};
}

Found find_live(std::string_view target, std::string_view model, bool stand_ins,
                std::optional<int> ordinal = {}) {
  if (target.empty()) return find_by_model(model, ordinal);
  const std::string_view backend_name = target.substr(0, target.find(':'));
  const auto all = {Backend::cpu, Backend::nvptx, Backend::cuda, Backend::rocm, Backend::opencl};
  const auto backend =
      std::ranges::find(all, backend_name, [](Backend each) { return name(each); });
  if (backend == all.end()) return {};

  std::vector<Machine> machines;
  try {
    machines = machines_of(*backend);
  } catch (const InputError& error) {
    return {.reason = error.what()};
  }
  std::vector<std::string> present;
  for (Machine& machine : machines) {
    present.push_back(fmt::format("{} (--target {})", machine.name, machine.target.spelling()));
    if (!fits(machine, model, ordinal)) continue;
    if (target == backend_name || target == machine.target.spelling()) return {std::move(machine)};
    if (const Target wanted = find_target(target);
        stand_ins && can_stand_in(machine.target, wanted)) {
      // The code differs, so its times must not mix with the device's own.
      return {Machine{live_target(wanted, *machine.device), machine.device,
                      fmt::format("{} as {}", machine.name, wanted.arch)}};
    }
  }
  return {.reason = fmt::format("no device here is {}{}{}; this machine has {}", target,
                                model.empty() ? "" : " ", model, fmt::join(present, ", "))};
}

}  // namespace

Machine find_machine(std::string_view target, std::string_view model) {
  if (auto live = find_live(target, model, false).machine) return std::move(*live);
  return {.target = find_target(target, model), .name = std::string(model)};
}

Machine require_machine(std::string_view target, std::string_view model) {
  Found found = find_live(target, model, true);
  if (found.machine) return std::move(*found.machine);
  // Report a misspelt name first, as it is the likelier cause. A bare back end such as "nvptx" is
  // valid here, though find_target would reject it.
  if (found.reason.empty() || target.empty() || target.find(':') != std::string_view::npos) {
    find_target(target, model);
  }
  throw InputError(found.reason);
}

Machine require_cards(std::string_view target, std::string_view model,
                      const std::vector<int>& ordinals) {
  Machine machine = require_machine(target, model);
  std::vector<std::string> present;
  const std::vector<DeviceInfo> all = list_devices(machine.device->api);
  for (const DeviceInfo& card : all) {
    if (!card.is_cpu) present.push_back(fmt::format("{} ({})", card.ordinal, card.model));
  }
  if (!ordinals.empty() && present.empty()) {
    fail("--gpus does not apply, since the device is {}", machine.name);
  }
  const auto is_alike = [&](const DeviceInfo& card) {
    const DeviceInfo& first = *machine.device;
    return std::tie(card.model, card.arch, card.units) ==
           std::tie(first.model, first.arch, first.units);
  };
  for (const int ordinal : ordinals) {
    std::optional<Machine> chosen = find_live(target, model, true, ordinal).machine;
    if (!chosen || chosen->device->api != machine.device->api) {
      fail("--gpus: there is no GPU {}{}; this process sees {}", ordinal,
           target.empty() && model.empty() ? "" : " of that --target and --device",
           fmt::join(present, ", "));
    }
    if (std::ranges::count(ordinals, ordinal) > 1) fail("--gpus: {} is given twice", ordinal);
    if (ordinal == ordinals.front()) machine = *chosen;
    if (!is_alike(*chosen->device)) {
      fail("--gpus: {} and {} are not of one model, so tune each by itself; this process sees {}",
           ordinals.front(), ordinal, fmt::join(present, ", "));
    }
  }
  machine.cards = {*machine.device};
  for (const DeviceInfo& card : all) {
    if (card.is_cpu || card.ordinal == machine.device->ordinal || !is_alike(card)) continue;
    if (ordinals.empty() || std::ranges::count(ordinals, card.ordinal) > 0) {
      machine.cards.push_back(card);
    }
  }
  return machine;
}

std::vector<Machine> list_machines() {
  std::vector<Machine> all;
  for (const Backend backend : kDefaultBackends) {
    std::ranges::move(machines_if_any(backend), std::back_inserter(all));
  }
  return all;
}

Target live_target(Target description, const DeviceInfo& device) {
  Target target = std::move(description);
  const auto take = [](auto& field, auto reported) {
    if (reported > 0) field = reported;
  };
  // An OpenCL kernel's work-group limit may be below its device's, so a known model keeps its own.
  const bool keeps_limit = target.backend == Backend::opencl && !target.arch.empty();
  take(target.max_threads,
       keeps_limit ? std::min(target.max_threads, device.max_threads) : device.max_threads);
  // A cut-down GPU or a partition may be unable to hold clusters as large as the full model's.
  if (device.units < target.units)
    target.max_cluster = std::min(target.max_cluster, kPortableCluster);
  take(target.units, device.units);
  take(target.warp, device.warp);
  take(target.threads_per_unit, device.threads_per_unit);
  take(target.max_shared_bytes, device.max_shared_bytes);
  // HIP understates these, so it may only raise them. Releases 6.0 to 6.2 report 65,536 registers
  // for GPUs that have two or three times as many, and on RDNA it reports the shared memory of half
  // a unit.
  const auto take_size = [&](auto& field, auto reported) {
    if (target.backend != Backend::rocm || reported > field) take(field, reported);
  };
  take_size(target.registers_per_unit, device.registers_per_unit);
  take_size(target.shared_per_unit, device.shared_per_unit);
  take(target.cache_bytes, device.cache_bytes);
  if (const auto driver = cuda::version_after("CUDA ", device.driver);
      device.api == Api::cuda && driver && *driver < cuda::kOldestForClusters) {
    target.max_cluster = 1;
  }
  target.has_f64 = target.has_f64 && device.has_f64;
  if (target.backend == Backend::opencl) {
    target.shuffles = device.warp > 0;
    target.static_shared_bytes = target.max_shared_bytes;
  }
  target.static_shared_bytes = std::min(target.static_shared_bytes, target.max_shared_bytes);
  target.shared_per_unit = std::max(target.shared_per_unit, target.max_shared_bytes);
  target.threads_per_unit = std::max(target.threads_per_unit, target.max_threads);
  return target;
}

bool same_model(std::string_view a, std::string_view b) {
  const auto known_as = [](std::string_view text) {
    try {
      return find_target({}, text).model;
    } catch (const InputError&) {
      return std::string(text);
    }
  };
  return a == b || known_as(a) == known_as(b);
}

Api api_of(Backend backend) {
  switch (backend) {
    case Backend::cpu: return Api::cpu;
    case Backend::nvptx:
    case Backend::cuda: return Api::cuda;
    case Backend::rocm: return Api::hip;
    case Backend::opencl: break;
  }
  return Api::opencl;
}

std::string_view name(Api api) {
  constexpr std::array<std::string_view, 4> kNames = {"cpu", "cuda", "hip", "opencl"};
  return kNames[static_cast<std::size_t>(api)];
}

}  // namespace warpfold
