// soak FIRST COUNT TARGET...: checks the draws of so many seeds, taking the targets in turn.
// The seeds from 1,000,000 on draw the operators of the tiled and nested families, those from
// 2,000,000 on draw scans, and those from 3,000,000 on affine subscripts.

#include <fmt/core.h>

#include <cstdio>

#include "lowering/draws.hpp"
#include "problem/text.hpp"

int main(int argc, char** argv) {
  using namespace warpfold;
  if (argc < 4) {
    fmt::print(stderr, "usage: soak FIRST COUNT TARGET...\n");
    return 2;
  }
  const std::int64_t first = parse_integer(argv[1], "FIRST");
  const std::int64_t count = parse_integer(argv[2], "COUNT");
  const std::vector<testing::Rig> rigs(argv + 3, argv + argc);
  std::int64_t wrong = 0;
  for (std::int64_t seed = first; seed < first + count; ++seed) {
    const auto check = seed < 1'000'000   ? testing::check_draw
                       : seed < 2'000'000 ? testing::check_family_draw
                       : seed < 3'000'000 ? testing::check_scan_draw
                                          : testing::check_subscript_draw;
    const std::string fault = check(rigs[seed % rigs.size()], seed);
    if (fault.empty()) continue;
    ++wrong;
    fmt::print("seed {}: {}\n", seed, fault);
    std::fflush(stdout);
  }
  fmt::print("{} draws, {} wrong\n", count, wrong);
  return wrong == 0 ? 0 : 1;
}
