#include "target/catalogue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <variant>

#include "base/toml.hpp"

namespace warpfold {
namespace {

constexpr std::array<std::string_view, 5> kBackendNames = {"cpu", "nvptx", "cuda", "rocm",
                                                           "opencl"};

void read_fields(const toml::table& table, Target& target) {
  using Field = std::variant<std::string*, int*, std::int64_t*, bool*>;
  const std::map<std::string_view, Field> fields = {
      {"arch", &target.arch},
      {"model", &target.model},
      {"units", &target.units},
      {"warp", &target.warp},
      {"shuffles", &target.shuffles},
      {"max_threads", &target.max_threads},
      {"threads_per_unit", &target.threads_per_unit},
      {"registers_per_unit", &target.registers_per_unit},
      {"max_registers", &target.max_registers},
      {"vector_bytes", &target.vector_bytes},
      {"max_cluster", &target.max_cluster},
      {"max_blocks", &target.max_blocks},
      {"max_grid_threads", &target.max_grid_threads},
      {"max_shared_bytes", &target.max_shared_bytes},
      {"static_shared_bytes", &target.static_shared_bytes},
      {"shared_per_unit", &target.shared_per_unit},
      {"cache_bytes", &target.cache_bytes},
      {"has_f64", &target.has_f64},
      {"has_lookup", &target.has_lookup},
      {"has_exp2", &target.has_exp2},
      {"rounds_bf16", &target.rounds_bf16},
      {"cache_hints", &target.cache_hints},
      {"serial_default", &target.serial_default}};
  for (const auto& [key, node] : table) {
    if (key == "backends" || key == "like" || key == "kin") continue;
    const auto field = fields.find(key.str());
    if (field == fields.end()) fail_at(node.source(), fmt::format("unknown key '{}'", key.str()));
    std::visit(
        [&]<typename T>(T* place) {
          const std::optional<T> value = node.value<T>();
          if (!value) fail_at(node.source(), fmt::format("'{}' has the wrong type", key.str()));
          *place = *value;
        },
        field->second);
  }
}

// The schedule space divides by these figures.
void check_figures(const Target& target, std::string_view stem) {
  for (const auto& [key, value] : {std::pair<std::string_view, std::int64_t>("units", target.units),
                                   {"max_threads", target.max_threads},
                                   {"threads_per_unit", target.threads_per_unit},
                                   {"max_registers", target.max_registers},
                                   {"max_blocks", target.max_blocks},
                                   {"shared_per_unit", target.shared_per_unit},
                                   {"cache_bytes", target.cache_bytes}}) {
    if (value < 1) fail("{}.toml: '{}' must be given, and be 1 or more", stem, key);
  }
  for (const auto& [key, value] :
       {std::pair("warp", target.warp), {"vector_bytes", target.vector_bytes}}) {
    if (value > 0 && std::has_single_bit(static_cast<unsigned>(value))) continue;
    fail("{}.toml: '{}' must be a power of two, not {}", stem, key, value);
  }
}

}  // namespace

std::string_view name(Backend backend) { return kBackendNames[static_cast<std::size_t>(backend)]; }

std::optional<Backend> find_backend(std::string_view text) {
  const auto found = std::ranges::find(kBackendNames, text);
  if (found == kBackendNames.end()) return std::nullopt;
  return static_cast<Backend>(found - kBackendNames.begin());
}

TargetCatalogue read_catalogue(std::span<const EmbeddedFile> texts) {
  std::map<std::string_view, toml::table> files;
  for (const EmbeddedFile& file : texts) {
    files[file.name] = parse_toml(file.text, fmt::format("{}.toml", file.name));
  }
  TargetCatalogue all;
  std::vector<Target> variants;
  for (const auto& [stem, file] : files) {
    const std::string_view like = file["like"].value_or(stem);
    if (!files.contains(like)) fail("{}.toml: there is no {}.toml to be like", stem, like);
    const toml::table& base = files.at(like);
    const toml::array* backends = base["backends"].as_array();
    if (backends == nullptr) fail("{}.toml: 'backends' must be a list", like);

    Target target{.max_grid_threads = std::numeric_limits<std::int64_t>::max()};
    read_fields(base, target);
    read_fields(file, target);
    check_figures(target, stem);
    for (const toml::node& node : *backends) {
      const std::optional<Backend> backend = find_backend(node.value_or(std::string_view()));
      if (!backend) fail_at(node.source(), "unknown back end");
      target.backend = *backend;
      (like == stem ? all.models : variants).push_back(target);
      if (!file["kin"].is_table()) continue;
      for (const auto& [arch, changes] : *file["kin"].as_table()) {
        if (!changes.is_table()) fail_at(changes.source(), "expected a table of figures");
        Target& relative = all.related_archs.emplace_back(target);
        relative.model = relative.arch = arch.str();
        read_fields(*changes.as_table(), relative);
        check_figures(relative, stem);
      }
    }
  }
  all.models.insert(all.models.end(), variants.begin(), variants.end());
  return all;
}

}  // namespace warpfold
