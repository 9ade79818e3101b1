#include "target/target.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "base/models.hpp"
#include "base/suggest.hpp"
#include "target/catalogue.hpp"

namespace warpfold {
namespace {

const TargetCatalogue& catalogue() {
  static const TargetCatalogue all = read_catalogue(embedded_targets());
  return all;
}

const Target* by_model(std::optional<Backend> backend, std::string_view model) {
  for (const Target& target : catalogue().models) {
    // Skip plain OpenCL, as many devices have "OpenCL" in their names, and CPUs, as a CPU's name
    // does not tell its vector width.
    if (target.arch.empty() || !target.is_gpu()) continue;
    if (backend.value_or(target.backend) == target.backend && mentions_model(model, target.model)) {
      return &target;
    }
  }
  return nullptr;
}

const Target* by_arch(Backend backend, std::string_view arch) {
  for (const auto* list : {&catalogue().models, &catalogue().related_archs}) {
    for (const Target& target : *list) {
      if (target.backend == backend && target.arch == arch) return &target;
    }
  }
  return nullptr;
}

std::string_view host_arch() {
#if defined(__x86_64__)
  // The back end compiles avx2 and avx512 as x86-64-v3 and v4, which need further features.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "sse2";
  const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? "avx512" : "avx2";
#else
  return "neon";
#endif
}

Target host_target() {
  Target target = *by_arch(Backend::cpu, host_arch());
  cpu_set_t allowed;
  target.units = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return target;
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// With no back end, one example of each; otherwise all of that back end's.
std::string target_choices(std::optional<Backend> backend) {
  if (!backend) return "cpu, nvptx:sm_90, cuda:sm_90, rocm:gfx942, opencl, opencl:adreno";
  std::vector<std::string> choices;
  if (backend == Backend::cpu) choices.emplace_back("cpu");
  for (const auto* list : {&catalogue().models, &catalogue().related_archs}) {
    for (const Target& target : *list) {
      if (target.backend == backend) add_once(choices, target.spelling());
    }
  }
  std::ranges::sort(choices, {}, [](const std::string& s) { return std::pair(s.size(), s); });
  return fmt::format("{}", fmt::join(choices, ", "));
}

std::string suggest_target(std::string_view typed) {
  std::vector<std::string> choices;
  for (const auto* list : {&catalogue().models, &catalogue().related_archs}) {
    for (const Target& target : *list) {
      add_once(choices, std::string(name(target.backend)));
      add_once(choices, target.spelling());
    }
  }
  return did_you_mean(typed, choices);
}

std::vector<std::string> model_choices() {
  std::vector<std::string> choices;
  for (const Target& target : catalogue().models) {
    if (target.is_gpu() && !target.arch.empty()) add_once(choices, target.model);
  }
  return choices;
}

}  // namespace

std::string Target::spelling() const {
  return fmt::format("{}{}{}", name(backend), arch.empty() ? "" : ":", arch);
}

Target find_target(std::string_view target, std::string_view model) {
  if (target.empty()) {
    if (model.empty()) return host_target();
    if (const Target* known = by_model(std::nullopt, model)) return *known;
    fail("unknown device '{}'; choose from {}, or give its --target too{}", model,
         fmt::join(model_choices(), ", "), did_you_mean(model, model_choices()));
  }
  const std::size_t colon = target.find(':');
  const std::string_view arch = colon == std::string_view::npos ? "" : target.substr(colon + 1);
  const std::optional<Backend> backend = find_backend(target.substr(0, colon));
  if (!backend)
    fail("unknown target '{}'; targets are like {}{}", target, target_choices(backend),
         suggest_target(target));

  // A device may be named with another back end than its own only if that is OpenCL, which runs on
  // every vendor's.
  const Target* known = by_model(backend, model);
  const Target* named = known != nullptr ? known : by_model(std::nullopt, model);
  if (known != nullptr && (arch.empty() || arch == known->arch)) return *known;
  if (named != nullptr && backend != Backend::opencl) {
    fail("the {} is {}, not {}; drop --target or --device", named->model, named->spelling(),
         target);
  }

  const Target* described = by_arch(*backend, arch);
  if (described == nullptr && target != "cpu") {
    fail("unknown target '{}'; choose from {}{}", target, target_choices(backend),
         suggest_target(target));
  }
  Target result = described != nullptr ? *described : host_target();
  if (!model.empty()) result.model = model;
  return result;
}

Target nearest_target(Backend backend, std::string_view arch, std::string_view model) {
  arch = arch.substr(0, arch.find(':'));  // HIP appends features: "gfx90a:sramecc+:xnack-".
  if (backend == Backend::cpu && arch.empty()) return host_target();
  const Target* known = by_model(backend, model);
  if (known != nullptr && (arch.empty() || arch == known->arch)) return *known;
  if (const Target* described = by_arch(backend, arch)) return *described;

  std::string_view cautious;
  switch (backend) {
    case Backend::cpu: return host_target();
    case Backend::opencl: return *by_arch(backend, "");
    case Backend::rocm: cautious = arch.starts_with("gfx1") ? "gfx1030" : "gfx908"; break;
    case Backend::nvptx:
    case Backend::cuda: cautious = "sm_75"; break;
  }
  Target target = *by_arch(backend, cautious);
  target.max_shared_bytes = target.static_shared_bytes;
  if (!arch.empty()) target.model = target.arch = arch;
  return target;
}

std::vector<Target> builtin_targets() { return catalogue().models; }

}  // namespace warpfold
