#include "runtime/encoding.hpp"

#include <cmath>
#include <cstdlib>

#include "devices/json.hpp"
#include "problem/json.hpp"
#include "problem/size_limits.hpp"

namespace warpfold {

WARPFOLD_JSON(SizeLimits, least, most)

WARPFOLD_JSON_ENUM(TensorDeclaration::Role, {data, "data"}, {index, "index"}, {offsets, "offsets"})
WARPFOLD_JSON(TensorDeclaration, name, indices, output, dtype, fallback, role, target, joined,
              gathers, for_integers)
WARPFOLD_JSON(ScalarDeclaration, name, value, integer)
WARPFOLD_JSON_WITH_DEFAULTS(Signature, name, indices, tensors, scalars, axis, reduced, counted,
                            searched, rest, dynamic, gathered, nests, sizes)

WARPFOLD_JSON_ENUM(IndexUses::Operation, {number, "number"}, {scalar, "scalar"}, {index, "index"},
                   {size, "size"}, {load, "load"}, {negate, "negate"}, {abs, "abs"},
                   {truncate, "truncate"}, {logical_not, "logical_not"}, {add, "add"},
                   {subtract, "subtract"}, {multiply, "multiply"}, {divide, "divide"}, {min, "min"},
                   {max, "max"}, {less, "less"}, {less_equal, "less_equal"}, {equal, "equal"},
                   {not_equal, "not_equal"}, {logical_and, "logical_and"},
                   {logical_or, "logical_or"}, {select, "select"}, {reduce_any, "reduce_any"},
                   {reduce_sum, "reduce_sum"}, {reduce_min, "reduce_min"},
                   {reduce_max, "reduce_max"}, {floor, "floor"}, {round, "round"},
                   {floor_divide, "floor_divide"}, {modulo, "modulo"}, {shift_left, "shift_left"},
                   {shift_right, "shift_right"}, {bit_and, "bit_and"}, {bit_or, "bit_or"},
                   {bit_xor, "bit_xor"})
WARPFOLD_JSON(IndexUses::Node, operation, operands, item, number, free, over, gathered)
WARPFOLD_JSON(IndexUses::Use, load, followed)
WARPFOLD_JSON(IndexUses, nodes, uses)

namespace {

// JSON has no number for an infinity or a NaN, so a bundle writes them as strings.
void write_non_finite(Json& json) {
  if (json.is_number_float() && !std::isfinite(json.get<double>())) {
    json = fmt::format("{}", json.get<double>());
  } else if (json.is_structured()) {
    for (Json& member : json) write_non_finite(member);
  }
}

void read_non_finite(Json& objects, const char* key) {
  for (Json& object : objects) {
    Json& number = object.at(key);
    if (number.is_string()) number = std::strtod(number.get<std::string>().c_str(), nullptr);
  }
}

std::string dump_for_bundle(Json json) {
  write_non_finite(json);
  return json.dump();
}

}  // namespace

template <typename Value>
std::string encode(const Value& value) {
  return dump_for_bundle(value);
}

template <typename Value>
Value decode(std::string_view text) try {
  Json json = Json::parse(text);
  if constexpr (std::same_as<Value, Signature>) {
    read_non_finite(json.at("tensors"), "fallback");
    read_non_finite(json.at("scalars"), "value");
    // Older bundles lack this key.
    for (Json& tensor : json["tensors"]) tensor.emplace("for_integers", nullptr);
  }
  return json.get<Value>();
} catch (const Json::exception& error) {
  fail("{}", error.what());
}

std::string encode(const Signature& signature, const std::optional<IndexUses>& uses) {
  Json json = signature;
  if (uses) json["index_uses"] = *uses;
  return dump_for_bundle(std::move(json));
}

std::optional<IndexUses> decode_index_uses(std::string_view signature) try {
  Json uses = Json::parse(signature).value("index_uses", Json());
  if (uses.is_null()) return std::nullopt;
  read_non_finite(uses.at("nodes"), "number");
  return uses.get<IndexUses>();
} catch (const Json::exception& error) {
  fail("{}", error.what());
}

template <typename Enum>
std::string encode_word(Enum value) {
  return Json(value);
}

template <typename Enum>
Enum decode_word(std::string_view word) {
  return Json(word).get<Enum>();
}

template std::string encode(const Signature&);
template std::string encode(const Plan&);
template std::string encode(const Extents&);
template std::string encode(const std::vector<SizeLimits>&);
template std::vector<SizeLimits> decode(std::string_view);
template Signature decode(std::string_view);
template Plan decode(std::string_view);
template Extents decode(std::string_view);
template std::string encode_word(Api);
template std::string encode_word(BinaryFormat);
template Api decode_word(std::string_view);
template BinaryFormat decode_word(std::string_view);

}  // namespace warpfold
