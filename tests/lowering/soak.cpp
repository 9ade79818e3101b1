// soak FIRST COUNT [--gpu] TARGET...: checks the draws of so many seeds, taking the targets in
// turn. The seed also chooses the kind: any operator, a tiled or nested one, a scan, or affine
// subscripts.

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "lowering/draws.hpp"
#include "problem/text.hpp"

int main(int argc, char** argv) {
  using namespace warpfold;
  const bool on_gpu = argc > 3 && std::string_view(argv[3]) == "--gpu";
  if (argc < (on_gpu ? 5 : 4)) {
    fmt::print(stderr, "usage: soak FIRST COUNT [--gpu] TARGET...\n");
    return 2;
  }
  const std::int64_t first = parse_integer(argv[1], "FIRST");
  const std::int64_t count = parse_integer(argv[2], "COUNT");
  std::vector<testing::Rig> rigs;
  for (int k = on_gpu ? 4 : 3; k < argc; ++k) rigs.emplace_back(argv[k], on_gpu);
  std::int64_t wrong = 0;
  for (std::int64_t seed = first; seed < first + count; ++seed) {
    using namespace testing;
    constexpr std::array kKinds = {check_draw,        check_draw,      check_family_draw,
                                   check_family_draw, check_scan_draw, check_subscript_draw};
    const auto check = kKinds[mix(~seed) % kKinds.size()];
    const std::string fault = check(rigs[seed % rigs.size()], seed);
    if (fault.empty()) continue;
    ++wrong;
    fmt::print("seed {}: {}\n", seed, fault);
    std::fflush(stdout);
  }
  fmt::print("{} draws, {} wrong\n", count, wrong);
  return wrong == 0 ? 0 : 1;
}
