#include "kernels/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace warpfold {
namespace {

using Json = nlohmann::json;

// Each of these names a type's stored fields once, for writing and for reading.

void fields(Dim& dim, const auto& field) {
  field("index", dim.index);
  field("size", dim.size);
  field("dynamic", dim.dynamic);
}

void fields(BoundTensor& tensor, const auto& field) {
  field("present", tensor.present);
  field("dtype", tensor.layout.dtype);
  field("shape", tensor.layout.shape);
  field("strides", tensor.layout.strides);
  field("alignment", tensor.layout.alignment);
  field("dim_strides", tensor.strides);
}

void fields(Problem& problem, const auto& field) {
  field("dtype", problem.dtype);
  field("dims", problem.dims);
  field("tensors", problem.tensors);
  field("label", problem.label);
  field("batch_invariant", problem.batch_invariant);
  field("any_layout", problem.any_layout);
}

void fields(Target& target, const auto& field) {
  field("backend", target.backend);
  field("arch", target.arch);
  field("model", target.model);
  field("units", target.units);
  field("warp", target.warp);
  field("shuffles", target.shuffles);
  field("max_threads", target.max_threads);
  field("threads_per_unit", target.threads_per_unit);
  field("registers_per_unit", target.registers_per_unit);
  field("max_registers", target.max_registers);
  field("vector_bytes", target.vector_bytes);
  field("max_cluster", target.max_cluster);
  field("max_blocks", target.max_blocks);
  field("max_grid_threads", target.max_grid_threads);
  field("max_shared_bytes", target.max_shared_bytes);
  field("static_shared_bytes", target.static_shared_bytes);
  field("shared_per_unit", target.shared_per_unit);
  field("cache_bytes", target.cache_bytes);
  field("has_f64", target.has_f64);
  field("has_lookup", target.has_lookup);
  field("has_exp2", target.has_exp2);
  field("rounds_bf16", target.rounds_bf16);
  field("cache_hints", target.cache_hints);
  field("serial_default", target.serial_default);
}

template <typename T>
concept Record = std::same_as<T, Dim> || std::same_as<T, BoundTensor> || std::same_as<T, Problem> ||
                 std::same_as<T, Target>;
template <typename T>
concept Records = Record<typename T::value_type>;

template <typename T>
Json write(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return name(value);
  } else if constexpr (Record<T>) {
    Json object;
    T copy = value;
    fields(copy, [&](const char* key, const auto& field) { object[key] = write(field); });
    return object;
  } else if constexpr (Records<T>) {
    Json array = Json::array();
    for (const auto& each : value) array.push_back(write(each));
    return array;
  } else {
    return value;
  }
}

void read(const Json& json, DType& dtype) {
  const std::optional<DType> found = find_dtype(json.get<std::string>());
  if (!found) fail("its recipe has the unknown type {}", json.dump());
  dtype = *found;
}

void read(const Json& json, Backend& backend) {
  for (const Backend each :
       {Backend::cpu, Backend::nvptx, Backend::cuda, Backend::rocm, Backend::opencl}) {
    backend = each;
    if (json.get<std::string>() == name(each)) return;
  }
  fail("its recipe has the unknown back end {}", json.dump());
}

template <typename T>
void read(const Json& json, T& value) {
  if constexpr (Record<T>) {
    fields(value, [&](const char* key, auto& field) {
      if (json.contains(key)) read(json[key], field);
    });
  } else if constexpr (Records<T>) {
    for (const Json& each : json) read(each, value.emplace_back());
  } else {
    json.get_to(value);
  }
}

template <typename T>
T parse(const std::string& text) {
  T value;
  try {
    read(Json::parse(text), value);
  } catch (const Json::exception& error) {
    fail("its recipe is damaged: {}", error.what());
  }
  return value;
}

}  // namespace

Recipe make_recipe(const Operator& op, const Problem& problem, const Target& target) {
  return {op.source, write_problem(problem), write(target).dump()};
}

Use make_use(const OperatorSpace& space) {
  const Signature& signature = space.op().signature;
  std::vector<std::string> changed;
  for (std::size_t s = 0; s < signature.scalars.size(); ++s) {
    const double value = space.problem().scalars[s];
    if (is_default(signature.scalars[s], value)) continue;
    changed.push_back(fmt::format("{}={}", signature.scalars[s].name, value));
  }
  return {0, signature.name, space.problem().label, space.op().source,
          fmt::to_string(fmt::join(changed, ","))};
}

bool is_default(const ScalarDeclaration& scalar, double value) {
  return value == scalar.value || (std::isnan(value) && std::isnan(scalar.value));
}

std::string write_problem(const Problem& problem) { return write(problem).dump(); }

Problem read_problem(const Recipe& recipe, const Signature& signature) {
  auto problem = parse<Problem>(recipe.problem);
  bool fits = problem.tensors.size() == signature.tensors.size();
  for (std::size_t t = 0; t < problem.tensors.size() && fits; ++t) {
    BoundTensor& tensor = problem.tensors[t];
    tensor.output = signature.tensors[t].output;
    tensor.gathers = signature.tensors[t].gathers;
    fits = tensor.strides.size() == problem.dims.size() &&
           tensor.layout.strides.size() == tensor.layout.shape.size();
  }
  for (const Dim& dim : problem.dims) {
    fits = fits && dim.index >= 0 && dim.index < std::ssize(signature.indices);
  }
  if (!fits) fail("its recipe is damaged: the problem is not one of {}", signature.name);
  for (const ScalarDeclaration& scalar : signature.scalars) problem.scalars.push_back(scalar.value);
  problem.nests = signature.nests;
  return problem;
}

Target read_target(const Recipe& recipe) {
  auto target = parse<Target>(recipe.target);
  // The space divides by these.
  if (std::min({target.units, target.warp, target.max_threads, target.threads_per_unit,
                target.vector_bytes}) < 1) {
    fail("its recipe is damaged: a figure of the target is under 1");
  }
  return target;
}

}  // namespace warpfold
