#include "kernels/recipe.hpp"

#include <algorithm>

#include "problem/json.hpp"

namespace warpfold {

WARPFOLD_JSON_ENUM(Backend, {cpu, "cpu"}, {nvptx, "nvptx"}, {cuda, "cuda"}, {rocm, "rocm"},
                   {opencl, "opencl"})
WARPFOLD_JSON_WITH_DEFAULTS(Target, backend, arch, model, units, warp, shuffles, max_threads,
                            threads_per_unit, registers_per_unit, max_registers, vector_bytes,
                            max_cluster, max_blocks, max_grid_threads, max_shared_bytes,
                            static_shared_bytes, shared_per_unit, cache_bytes, has_f64, has_exp2,
                            has_lookup, rounds_bf16, cache_hints, serial_default)

namespace {

template <typename T>
T parse_part(const std::string& text) try {
  return Json::parse(text).get<T>();
} catch (const std::exception& error) {
  fail("its recipe is damaged: {}", error.what());
}

}  // namespace

Recipe make_recipe(const KernelSpace& space) {
  // What follows from the signature is left out.
  Json problem = space.problem();
  for (const char* key : {"scalars", "nests"}) problem.erase(key);
  for (Json& tensor : problem["tensors"]) {
    for (const char* key : {"output", "gathers"}) tensor.erase(key);
  }
  return {space.provider().file().source, problem.dump(), Json(space.target()).dump()};
}

KernelSpace load_recipe(const Recipe& recipe) {
  const Provider provider = read_provider(recipe);
  return {provider, read_problem(recipe, provider->signature()), read_target(recipe)};
}

Provider read_provider(const Recipe& recipe) {
  return parse_provider({recipe.source, "its logged operator"});
}

Problem read_problem(const Recipe& recipe, const Signature& signature) {
  auto problem = parse_part<Problem>(recipe.problem);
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
  auto target = parse_part<Target>(recipe.target);
  // The space divides by these.
  if (std::min({target.units, target.warp, target.max_threads, target.threads_per_unit,
                target.vector_bytes}) < 1) {
    fail("its recipe is damaged: a figure of the target is under 1");
  }
  return target;
}

}  // namespace warpfold
