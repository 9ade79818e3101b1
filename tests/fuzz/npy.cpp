#include "formats/npy.hpp"

#include <cmath>

#include "fuzz/target.hpp"

namespace warpfold::fuzz {

void take(std::string_view input) {
  const Tensor tensor = parse_npy(input, "f");
  require(accepts([&] {
    const Tensor again = parse_npy(format_npy(tensor), "f");
    require(again.layout.shape == tensor.layout.shape && again.layout.dtype == tensor.layout.dtype);
    for (std::int64_t i = 0; i < tensor.layout.elements(); ++i) {
      require(again.at(i) == tensor.at(i) || (std::isnan(again.at(i)) && std::isnan(tensor.at(i))));
    }
  }));
}

}  // namespace warpfold::fuzz
