// Workload files, which docs/workloads.md describes.

#include <fmt/format.h>

#include <algorithm>

#include "api/boundary.hpp"
#include "api/notation.hpp"
#include "base/embedded.hpp"
#include "base/files.hpp"
#include "base/suggest.hpp"
#include "base/toml.hpp"
#include "problem/text.hpp"
#include "target/machine.hpp"

namespace warpfold {

std::span<const EmbeddedFile> embedded_workloads();  // The build generates it.

namespace tuning {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMostBytes = 1 << 20;
constexpr std::size_t kMostProblems = 50'000;
constexpr std::int64_t kMostMebibytes = 1 << 20;

void allow_keys(const toml::table& table, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : table) {
    if (std::ranges::find(keys, key.str()) == keys.end()) {
      fail_at(key.source(), fmt::format("unknown key '{}'; there are {}{}", key.str(),
                                        fmt::join(keys, ", "), did_you_mean(key.str(), keys)));
    }
  }
}

// Calls `read` on the key's value, if it has one, and puts its place before any error.
void with(const toml::table& table, std::string_view key, const auto& read) {
  const toml::node* node = table.get(key);
  try {
    if (node != nullptr) read(*node);
  } catch (const warpfold::InputError& error) {
    fail_at(node->source(), error.what());
  }
}

template <typename Value>
const auto& as(const toml::node& node, std::string_view key, std::string_view kind) {
  if (!node.is<Value>()) fail("{} should be {}", key, kind);
  return node.ref<Value>();
}

// A value as its flag would spell it. A list within a list, or in a table, is a list of sizes.
std::string spell(const toml::node& node, std::string_view key, bool nested = false) {
  if (node.is_string()) return node.ref<std::string>();
  if (node.is_integer()) return fmt::to_string(node.ref<std::int64_t>());
  if (node.is_floating_point()) return fmt::format("{:#}", node.ref<double>());
  std::vector<std::string> parts;
  if (const toml::array* list = node.as_array()) {
    for (const toml::node& each : *list) parts.push_back(spell(each, key, true));
    if (nested) return fmt::format("{{{}}}", fmt::join(parts, ","));
  } else if (const toml::table* table = node.as_table()) {
    for (const auto& [name, each] : *table) {
      parts.push_back(fmt::format("{}={}", name.str(), spell(each, key, true)));
    }
  } else {
    fail("{} should be a number, a string, a list or a table", key);
  }
  return fmt::to_string(fmt::join(parts, ","));
}

std::int64_t positive(const toml::node& node, std::string_view key, std::int64_t most) {
  const std::int64_t number = as<std::int64_t>(node, key, "a whole number");
  if (number < 1 || number > most) fail("{} must be from 1 to {}, not {}", key, most, number);
  return number;
}

// All but the sizes and the types.
Problem read_settings(const toml::table& entry, const fs::path& folder) {
  const auto text = [](const toml::node& node, std::string_view key) {
    return as<std::string>(node, key, "a string");
  };
  const auto& [line, column] = entry.source().begin;
  Problem problem{.origin = fmt::format("{}:{}:{}", *entry.source().path, line, column)};
  if (!entry.contains("op")) fail_at(entry.source(), "the entry has no op");
  with(entry, "op", [&](const auto& node) {
    const std::string op = text(node, "op");
    problem.op = op.find_first_of("/.") == std::string::npos ? op : (folder / op).string();
  });
  with(entry, "graph", [&](const auto& node) { problem.graph = folder / text(node, "graph"); });
  with(entry, "columns", [&](const auto& node) {
    const std::string columns = spell(node, "columns");
    for (const std::string_view column : split(columns)) problem.columns.emplace_back(column);
  });
  with(entry, "in", [&](const auto& node) {
    for (const auto& [name, file] : as<toml::table>(node, "in", R"(like { x = "x.npy" })")) {
      problem.inputs[std::string(name.str())] = folder / text(file, "a file of in");
    }
  });
  with(entry, "axis",
       [&](const auto& node) { problem.axes = parse_axes(spell(node, "axis"), "axis"); });
  with(entry, "strides", [&](const auto& node) {
    problem.strides = parse_extents(spell(node, "strides"), "strides");
  });
  with(entry, "alignment",
       [&](const auto& node) { problem.alignment = positive(node, "alignment", 1 << 30); });
  with(entry, "layout", [&](const auto& node) {
    for (const auto& [name, each] : as<toml::table>(node, "layout", R"(like { v = "f32:8:2" })")) {
      problem.layouts[std::string(name.str())] = parse_layout(text(each, "a layout"), "layout");
    }
  });
  with(entry, "set", [&](const auto& node) {
    for (const auto& [scalar, value] : parse_assignments(spell(node, "set"), "set")) {
      problem.scalars[scalar] = parse_number(value, "set " + scalar);
    }
  });
  with(entry, "dynamic", [&](const auto& node) {
    const std::string indices = spell(node, "dynamic");
    for (const std::string_view index : split(indices)) problem.dynamic.emplace(index);
  });
  with(entry, "without", [&](const auto& node) {
    const std::string inputs = spell(node, "without");
    for (const std::string_view input : split(inputs)) problem.without.emplace(input);
  });
  with(entry, "batch_invariant", [&](const auto& node) {
    problem.batch_invariant = as<bool>(node, "batch_invariant", "true or false");
  });
  with(entry, "count",
       [&](const auto& node) { problem.count = positive(node, "count", kMaxElements); });
  return problem;
}

std::vector<Shape> read_shapes(const toml::table& entry, const Problem& problem) {
  if (entry.contains("mebibytes") != entry.contains("widths") ||
      (entry.contains("widths") && entry.contains("shape"))) {
    fail_at(entry.source(), "give either shape, or both mebibytes and widths");
  }
  std::vector<Shape> shapes;
  with(entry, "shape",
       [&](const auto& node) { shapes = parse_shapes(spell(node, "shape"), "shape"); });
  std::int64_t elements = 0;
  with(entry, "mebibytes", [&](const auto& node) {
    elements = (positive(node, "mebibytes", kMostMebibytes) << 20) /
               size_of(static_cast<warpfold::DType>(problem.dtype.value_or(DType::f32)));
  });
  with(entry, "widths", [&](const auto& node) {
    for (const toml::node& each : as<toml::array>(node, "widths", "a list")) {
      const std::int64_t width = positive(each, "a width", elements);
      shapes.push_back({elements / width, width});
    }
  });
  return shapes;
}

// Each of the types as a problem that has nothing else. One string is a list of one.
std::vector<Problem> read_types(const toml::node& node, std::string_view key) {
  std::vector<Problem> typed;
  const auto add = [&](const toml::node& each) {
    parse_dtypes(as<std::string>(each, key, R"(like "f32", or a list of such)"), key,
                 typed.emplace_back());
  };
  if (node.is_array()) {
    std::ranges::for_each(*node.as_array(), add);
  } else {
    add(node);
  }
  return typed;
}

void read_entry(const toml::table& entry, const fs::path& folder, std::vector<Problem> types,
                std::vector<Problem>& problems) {
  allow_keys(entry, {"op", "shape", "dims", "dtype", "axis", "set", "strides", "alignment",
                     "dynamic", "without", "in", "graph", "columns", "batch_invariant", "count",
                     "mebibytes", "widths", "record", "layout"});
  Problem problem = read_settings(entry, folder);
  std::vector<Dims> dims;
  with(entry, "dims", [&](const auto& node) { dims = parse_dims({spell(node, "dims")}, "dims"); });
  with(entry, "dtype", [&](const auto& node) {
    types = read_types(node, "dtype");
    if (types.empty()) fail("dtype is empty");
  });
  for (const Problem& typed : types) {
    problem.dtype = typed.dtype;
    problem.dtypes = typed.dtypes;
    std::ranges::move(combine(problem, read_shapes(entry, problem), dims, problem.origin),
                      std::back_inserter(problems));
    if (problems.size() > kMostProblems) {
      fail_at(entry.source(),
              fmt::format("the workload has too many problems; the limit is {}", kMostProblems));
    }
  }
}

toml::table load(const std::string& name_or_path) {
  for (const EmbeddedFile& file : embedded_workloads()) {
    if (file.name == name_or_path) return parse_toml(file.text, name_or_path + ".toml");
  }
  if (name_or_path.find_first_of("/.") == std::string::npos && !fs::exists(name_or_path)) {
    fail("unknown workload '{}'; give the path of a workload file, or one of {}{}", name_or_path,
         fmt::join(workloads(), ", "), did_you_mean(name_or_path, workloads()));
  }
  return parse_toml(read_file(name_or_path, kMostBytes), name_or_path);
}

}  // namespace

std::vector<std::string> workloads() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_workloads()) names.emplace_back(file.name);
  return names;
}

std::vector<Problem> read_workload(const std::string& name_or_path, const Setup& setup) try {
  const toml::table file = load(name_or_path);
  allow_keys(file, {"workloads", "dtypes", "kit"});
  const std::string_view kind =
      find_machine(setup.target, setup.device).target.backend == Backend::cpu ? "cpu" : "gpu";
  std::vector<Problem> types(1);
  if (const toml::node* node = file.get("dtypes")) {
    if (!node->is_table()) fail_at(node->source(), R"(dtypes should be like { gpu = ["bf16"] })");
    allow_keys(*node->as_table(), {"cpu", "gpu"});
    types.clear();
    with(*node->as_table(), kind, [&](const auto& list) { types = read_types(list, "dtypes"); });
  }

  const toml::array* entries = file["workloads"].as_array();
  if (entries == nullptr || entries->empty()) {
    fail(R"({} has no workloads; list them as workloads = [{{ op = "sum", shape = "8x16" }}])",
         name_or_path);
  }
  std::vector<Problem> problems;
  for (const toml::node& entry : *entries) {
    if (!entry.is_table()) {
      fail_at(entry.source(), R"(an entry should be like { op = "sum", shape = "8x16" })");
    }
    read_entry(*entry.as_table(), fs::path(name_or_path).parent_path(), types, problems);
  }
  if (problems.empty()) {
    fail("{0} has no element types for a {1}; add {1} to its dtypes, or choose another --target",
         name_or_path, kind);
  }
  if (std::ranges::count(workloads(), name_or_path) == 0) {
    for (Problem& problem : problems) problem.workload = name_or_path;
  }
  return problems;
} catch (...) {
  rethrow_as_public();
}

}  // namespace tuning
}  // namespace warpfold
