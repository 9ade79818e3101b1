// Kernel files, T1 files and their expressions. No other file is opened, and nothing is compiled.

#include "formats/kernels/definition.hpp"
#include "fuzz/target.hpp"

namespace warpfold::fuzz {

void take(std::string_view input) {
  const OperatorFile file{std::string(input), "f"};
  accepts([&] { Expression({file.source}, {}).evaluate({}, kMostStepsOnce); });

  const KernelDefinition kernel = input.starts_with('{') ? parse_t1(file) : parse_kernel_file(file);
  const Value size{64};
  const auto first = [&](std::size_t variable) -> const Value& {
    require(variable < kernel.knobs.size() + kernel.signature.indices.size());
    return variable < kernel.knobs.size() ? kernel.knobs[variable].values.front() : size;
  };
  for (const KernelKnob& knob : kernel.knobs) {
    for (const Value& value : knob.values) require(is_one_token(value.text()));
  }
  for (const auto* expressions : {&kernel.constraints, &kernel.grid, &kernel.block}) {
    for (const Expression& expression : *expressions) accepts([&] { expression.whole(first); });
  }
}

}  // namespace warpfold::fuzz
