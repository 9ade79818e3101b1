#pragma once

#include <string_view>

// Device names, as drivers spell them and as users type them.
namespace warpfold {

// Whole words must spell the model: "NVIDIA A100-SXM4" and "rtx4090" do, "RTX A1000" does not.
bool mentions_model(std::string_view text, std::string_view model);

// Whether `text` is that very model and no variant of it. Beside the model, it may name only the
// maker, the memory and the usual package: "NVIDIA H100 80GB HBM3" is an "H100", and "H100 PCIe" is
// not.
bool is_exactly_model(std::string_view text, std::string_view model);

// Whether two drivers could give these names to one device: makers' and brands' words aside, one
// name only adds to the other. The caller compares the architectures.
bool may_be_renamed(std::string_view a, std::string_view b);

}  // namespace warpfold
