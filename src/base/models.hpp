#pragma once

#include <string_view>

// Matches the names of device models, as drivers report them and as users type them.
namespace warpfold {

// Whether consecutive whole words of `text` spell the model, ignoring case and punctuation. "NVIDIA
// A100-SXM4" mentions "A100", and "RTX A1000" does not.
bool mentions_model(std::string_view text, std::string_view model);

// Whether `text` is that very model and no variant of it. Beside the model, it may name only the
// maker, the memory and the usual package: "NVIDIA H100 80GB HBM3" is an "H100", and "H100 PCIe" is
// not.
bool is_exactly_model(std::string_view text, std::string_view model);

// Whether two drivers could give these names to the same device: apart from makers and brands, one
// name's words include the other's. The caller must compare the architectures.
bool may_be_renamed(std::string_view a, std::string_view b);

}  // namespace warpfold
