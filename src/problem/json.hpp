#pragma once

#include "base/json.hpp"
#include "problem/plan.hpp"

// Problems and plans as JSON. Logs and bundles hold these forms, so a key or a word never changes.
namespace warpfold {

WARPFOLD_JSON_ENUM(DType, {f16, "f16"}, {bf16, "bf16"}, {f32, "f32"}, {f64, "f64"}, {i32, "i32"},
                   {i64, "i64"}, {boolean, "bool"}, {i8, "i8"}, {u8, "u8"}, {f8e4m3, "f8e4m3"},
                   {f8e5m2, "f8e5m2"})
WARPFOLD_JSON_WITH_DEFAULTS(Layout, dtype, shape, strides, alignment)
WARPFOLD_JSON_WITH_DEFAULTS(Dim, index, size, dynamic)

// The layout's members are written flat, in the same object as the tensor's own.
inline void to_json(Json& json, const BoundTensor& tensor) {
  const auto& [layout, strides, present, output, gathers] = tensor;
  json = layout;
  json.update(
      {{"dim_strides", strides}, {"present", present}, {"output", output}, {"gathers", gathers}});
}

inline void from_json(const Json& json, BoundTensor& tensor) {
  const BoundTensor defaults;
  tensor = {json, json.value("dim_strides", defaults.strides),
            json.value("present", defaults.present), json.value("output", defaults.output),
            json.value("gathers", defaults.gathers)};
}

WARPFOLD_JSON_WITH_DEFAULTS(Problem, dtype, dims, tensors, scalars, label, nests, batch_invariant,
                            any_layout)

WARPFOLD_JSON_ENUM(Parameter::Kind, {tensor, "tensor"}, {scratch, "scratch"}, {size, "size"},
                   {stride, "stride"}, {scalar, "scalar"}, {constant, "constant"})
WARPFOLD_JSON(CountFormula::Factor, dim, step)
WARPFOLD_JSON(CountFormula, factors, per_block, multiplier, cap)
WARPFOLD_JSON(Parameter, kind, item, dim, dtype, offset)
WARPFOLD_JSON(Symbol, name, bytes)
WARPFOLD_JSON(LaunchForm, grid_yz, block_yz, symbols, plain_pointers)
WARPFOLD_JSON(Guard::Size, index, least, most)
WARPFOLD_JSON_WITH_DEFAULTS(Guard::Stride, value, parameter, multiple)
WARPFOLD_JSON(Guard::Operand, present, dtype, alignment, strides)
WARPFOLD_JSON(Guard, sizes, tensors, most_elements)
WARPFOLD_JSON(Alias, output, input)

// What only users' kernels have is written only for them, since a plan's text is part of a
// generated kernel's fingerprint.
inline void to_json(Json& json, const Launch& launch) {
  const auto& [kernel, blocks, threads, cluster, shared_bytes, work, form] = launch;
  json = {{"kernel", kernel},
          {"blocks", blocks},
          {"threads", threads},
          {"cluster", cluster},
          {"shared_bytes", shared_bytes},
          {"work", work}};
  if (form != LaunchForm()) json["form"] = form;
}

inline void from_json(const Json& json, Launch& launch) {
  launch = {json.at("kernel"),
            json.at("blocks"),
            json.at("threads"),
            json.at("cluster"),
            json.at("shared_bytes"),
            json.value("work", std::vector<CountFormula>()),
            json.value("form", LaunchForm())};
}

inline void to_json(Json& json, const Plan& plan) {
  const auto& [parameters, scratch, launches, guard, aliases, updates, constants] = plan;
  json = {{"parameters", parameters},
          {"scratch", scratch},
          {"launches", launches},
          {"guard", guard},
          {"aliases", aliases}};
  if (!updates.empty()) json["updates"] = updates;
  if (!constants.empty()) json["constants"] = constants;
}

inline void from_json(const Json& json, Plan& plan) {
  plan = {json.at("parameters"),
          json.at("scratch"),
          json.at("launches"),
          json.at("guard"),
          json.at("aliases"),
          json.value("updates", std::vector<Alias>()),
          json.value("constants", std::vector<std::uint64_t>())};
}

}  // namespace warpfold
