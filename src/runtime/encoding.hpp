#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "devices/device.hpp"
#include "problem/index_uses.hpp"
#include "problem/plan.hpp"

// Converts signatures, plans and enums to and from the text that a bundle stores. Users' files hold
// this text, so it may change only with the bundle's format version. Decoding throws InputError.
namespace warpfold {

// As JSON, for a Signature, a Plan, Extents or a list of SizeLimits.
template <typename Value>
std::string encode(const Value& value);
template <typename Value>
Value decode(std::string_view text);

// A signature's JSON may also hold its operator's index uses.
std::string encode(const Signature& signature, const std::optional<IndexUses>& uses);
std::optional<IndexUses> decode_index_uses(std::string_view signature);

// As one word, for an Api or a BinaryFormat.
template <typename Enum>
std::string encode_word(Enum value);
template <typename Enum>
Enum decode_word(std::string_view word);

}  // namespace warpfold
