#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "base/error.hpp"

// How values are serialised: in logs, in bundles, and between processes. Each type names its
// members once, with one of these macros. This header is slow to compile, so only the files that
// read or write JSON include it.

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& to, const std::optional<T>& value) {
    if (value) to = *value;
  }
  static void from_json(const json& from, std::optional<T>& value) {
    value = from.is_null() ? std::nullopt : std::optional(from.get<T>());
  }
};

namespace warpfold {
using Json = nlohmann::json;
}

// The structured binding fails to compile if the struct gains a member, so none can be forgotten.
#define WARPFOLD_JSON_NAMES_ALL(Type, ...)                                   \
  [[maybe_unused]] inline void names_all_members(const Type& whole_struct) { \
    [[maybe_unused]] const auto& [__VA_ARGS__] = whole_struct;               \
  }

// Serialises a struct as an object. Reading requires every member.
#define WARPFOLD_JSON(Type, ...)             \
  WARPFOLD_JSON_NAMES_ALL(Type, __VA_ARGS__) \
  NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, __VA_ARGS__)

// The same, but a missing member keeps its default, so that older data can be read.
#define WARPFOLD_JSON_WITH_DEFAULTS(Type, ...) \
  WARPFOLD_JSON_NAMES_ALL(Type, __VA_ARGS__)   \
  NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Type, __VA_ARGS__)

// Serialises an enum as a word, from pairs such as {cpu, "cpu"}. An unknown word is an InputError;
// the library's own macro would read it as the first value.
#define WARPFOLD_JSON_ENUM(Enum, ...)                                            \
  inline const auto& json_words(Enum) {                                          \
    using enum Enum;                                                             \
    static constexpr std::pair<Enum, std::string_view> kWords[] = {__VA_ARGS__}; \
    return kWords;                                                               \
  }                                                                              \
  inline void to_json(Json& json, Enum value) {                                  \
    for (const auto& [each, word] : json_words(value)) {                         \
      if (each == value) json = word;                                            \
    }                                                                            \
  }                                                                              \
  inline void from_json(const Json& json, Enum& value) {                         \
    for (const auto& [each, word] : json_words(value = {})) {                    \
      if (json.get_ref<const std::string&>() == word) return void(value = each); \
    }                                                                            \
    fail("unknown word '{}'", json.get<std::string>());                          \
  }
