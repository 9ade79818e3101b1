#include "runtime/encoding.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"

namespace warpfold {
namespace {

using Json = nlohmann::json;

template <typename Enum, std::size_t Count>
using Words = std::array<std::pair<Enum, std::string_view>, Count>;

constexpr Words<Api, 4> words(Api /*tag*/) {
  using enum Api;
  return {{{cpu, "cpu"}, {cuda, "cuda"}, {hip, "hip"}, {opencl, "opencl"}}};
}

constexpr Words<BinaryFormat, 5> words(BinaryFormat /*tag*/) {
  using enum BinaryFormat;
  return {{{shared_object, "shared_object"},
           {ptx, "ptx"},
           {cubin, "cubin"},
           {code_object, "code_object"},
           {opencl_source, "opencl_source"}}};
}

constexpr Words<DType, 7> words(DType /*tag*/) {
  using enum DType;
  return {{{f16, "f16"},
           {bf16, "bf16"},
           {f32, "f32"},
           {f64, "f64"},
           {i32, "i32"},
           {i64, "i64"},
           {boolean, "bool"}}};
}

constexpr Words<Parameter::Kind, 5> words(Parameter::Kind /*tag*/) {
  using enum Parameter::Kind;
  return {{{tensor, "tensor"},
           {scratch, "scratch"},
           {size, "size"},
           {stride, "stride"},
           {scalar, "scalar"}}};
}

constexpr Words<TensorDeclaration::Role, 3> words(TensorDeclaration::Role /*tag*/) {
  using enum TensorDeclaration::Role;
  return {{{data, "data"}, {index, "index"}, {offsets, "offsets"}}};
}

constexpr Words<IndexUses::Operation, 26> words(IndexUses::Operation /*tag*/) {
  using enum IndexUses::Operation;
  return {{{number, "number"},
           {scalar, "scalar"},
           {index, "index"},
           {size, "size"},
           {load, "load"},
           {negate, "negate"},
           {abs, "abs"},
           {truncate, "truncate"},
           {logical_not, "logical_not"},
           {add, "add"},
           {subtract, "subtract"},
           {multiply, "multiply"},
           {divide, "divide"},
           {min, "min"},
           {max, "max"},
           {less, "less"},
           {less_equal, "less_equal"},
           {equal, "equal"},
           {not_equal, "not_equal"},
           {logical_and, "logical_and"},
           {logical_or, "logical_or"},
           {select, "select"},
           {reduce_any, "reduce_any"},
           {reduce_sum, "reduce_sum"},
           {reduce_min, "reduce_min"},
           {reduce_max, "reduce_max"}}};
}

// Calls visit(key, member) for each member. The bindings stop compiling when a struct gains one, so
// none is forgotten.
template <typename Struct, typename Visit>
void for_members(Struct& value, const Visit& visit) {
  using Plain = std::remove_const_t<Struct>;
  const auto each = [&](std::initializer_list<const char*> keys, auto&... members) {
    const char* const* key = keys.begin();
    (visit(*key++, members), ...);
  };
  if constexpr (std::same_as<Plain, TensorDeclaration>) {
    auto& [a, b, c, d, e, f, g, h, i, j] = value;
    each({"name", "indices", "output", "dtype", "fallback", "role", "target", "joined", "gathers",
          "for_integers"},
         a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (std::same_as<Plain, ScalarDeclaration>) {
    auto& [a, b, c] = value;
    each({"name", "value", "integer"}, a, b, c);
  } else if constexpr (std::same_as<Plain, Signature>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value;
    each({"name", "indices", "tensors", "scalars", "axis", "reduced", "counted", "searched", "rest",
          "dynamic", "gathered", "nests"},
         a, b, c, d, e, f, g, h, i, j, k, l);
  } else if constexpr (std::same_as<Plain, CountFormula::Factor>) {
    auto& [a, b] = value;
    each({"dim", "step"}, a, b);
  } else if constexpr (std::same_as<Plain, CountFormula>) {
    auto& [a, b, c, d] = value;
    each({"factors", "per_block", "multiplier", "cap"}, a, b, c, d);
  } else if constexpr (std::same_as<Plain, Parameter>) {
    auto& [a, b, c, d, e] = value;
    each({"kind", "item", "dim", "dtype", "offset"}, a, b, c, d, e);
  } else if constexpr (std::same_as<Plain, Launch>) {
    auto& [a, b, c, d, e] = value;
    each({"kernel", "blocks", "threads", "cluster", "shared_bytes"}, a, b, c, d, e);
  } else if constexpr (std::same_as<Plain, Guard::Size>) {
    auto& [a, b, c] = value;
    each({"index", "least", "most"}, a, b, c);
  } else if constexpr (std::same_as<Plain, Guard::Stride>) {
    auto& [a, b] = value;
    each({"value", "parameter"}, a, b);
  } else if constexpr (std::same_as<Plain, Guard::Operand>) {
    auto& [a, b, c, d] = value;
    each({"present", "dtype", "alignment", "strides"}, a, b, c, d);
  } else if constexpr (std::same_as<Plain, Guard>) {
    auto& [a, b, c] = value;
    each({"sizes", "tensors", "most_elements"}, a, b, c);
  } else if constexpr (std::same_as<Plain, Alias>) {
    auto& [a, b] = value;
    each({"output", "input"}, a, b);
  } else if constexpr (std::same_as<Plain, IndexUses::Node>) {
    auto& [a, b, c, d, e, f, g] = value;
    each({"operation", "operands", "item", "number", "free", "over", "gathered"}, a, b, c, d, e, f,
         g);
  } else if constexpr (std::same_as<Plain, IndexUses::Use>) {
    auto& [a, b] = value;
    each({"load", "followed"}, a, b);
  } else if constexpr (std::same_as<Plain, IndexUses>) {
    auto& [a, b] = value;
    each({"nodes", "uses"}, a, b);
  } else {
    static_assert(std::same_as<Plain, Plan>);
    auto& [a, b, c, d, e] = value;
    each({"parameters", "scratch", "launches", "guard", "aliases"}, a, b, c, d, e);
  }
}

template <typename Value>
concept Leaf = std::integral<Value> || std::same_as<Value, std::string>;
template <typename Value>
concept Optional = requires(Value value) { value.has_value(); };

template <typename Value>
Json write(const Value& value) {
  if constexpr (Leaf<Value>) {
    return value;
  } else if constexpr (std::floating_point<Value>) {
    // JSON has no number for an infinity or a NaN.
    return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
  } else if constexpr (std::is_enum_v<Value>) {
    return encode_word(value);
  } else if constexpr (Optional<Value>) {
    return value ? write(*value) : Json();
  } else if constexpr (std::ranges::range<Value>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else {
    Json object;
    for_members(value, [&](const char* key, const auto& member) { object[key] = write(member); });
    return object;
  }
}

template <typename Value>
void read(const Json& json, Value& value) {
  if constexpr (Leaf<Value>) {
    json.get_to(value);
  } else if constexpr (std::floating_point<Value>) {
    value = json.is_string() ? std::strtod(json.get<std::string>().c_str(), nullptr)
                             : json.get<double>();
  } else if constexpr (std::is_enum_v<Value>) {
    value = decode_word<Value>(json.get<std::string>());
  } else if constexpr (Optional<Value>) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (std::ranges::range<Value>) {
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    for_members(value, [&](const char* key, auto& member) {
      // An optional member may be younger than the bundle.
      if (!Optional<std::decay_t<decltype(member)>> || json.contains(key))
        read(json.at(key), member);
    });
  }
}

}  // namespace

template <typename Value>
std::string encode(const Value& value) {
  return write(value).dump();
}

template <typename Value>
Value decode(std::string_view text) {
  try {
    Value value;
    read(Json::parse(text), value);
    return value;
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

std::string encode(const Signature& signature, const std::optional<IndexUses>& uses) {
  Json json = write(signature);
  if (uses) json["index_uses"] = write(*uses);
  return json.dump();
}

std::optional<IndexUses> decode_index_uses(std::string_view signature) {
  try {
    std::optional<IndexUses> uses;
    read(Json::parse(signature).value("index_uses", Json()), uses);
    return uses;
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  }
}

template <typename Enum>
std::string_view encode_word(Enum value) {
  for (const auto& [each, word] : words(value)) {
    if (each == value) return word;
  }
  throw std::logic_error("a bundle has no word for this value");
}

template <typename Enum>
Enum decode_word(std::string_view word) {
  for (const auto& [value, each] : words(Enum{})) {
    if (each == word) return value;
  }
  fail("unknown word '{}'", word);
}

template std::string encode(const Signature&);
template std::string encode(const Plan&);
template std::string encode(const Extents&);
template Signature decode(std::string_view);
template Plan decode(std::string_view);
template Extents decode(std::string_view);
template std::string_view encode_word(Api);
template std::string_view encode_word(BinaryFormat);
template Api decode_word(std::string_view);
template BinaryFormat decode_word(std::string_view);

}  // namespace warpfold
