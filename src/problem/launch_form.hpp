#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// The ways in which a launch of a user's kernel may differ from that of a generated one.
namespace warpfold {

// A variable in constant memory, which is filled from a tensor before each launch.
struct Symbol {
  std::string name;
  std::int64_t bytes = 0;
  bool operator==(const Symbol&) const = default;
};

struct LaunchForm {
  // The y and z axes. A launch counts its blocks and threads in all, so x has what these leave.
  std::array<std::int64_t, 2> grid_yz = {1, 1};
  std::array<std::int64_t, 2> block_yz = {1, 1};
  // The last arguments, one for each symbol, point to their data. The kernel does not get them.
  std::vector<Symbol> symbols;
  // An OpenCL kernel takes each tensor as a buffer alone, with no offset after it.
  bool plain_pointers = false;

  using Axes = std::array<std::int64_t, 3>;
  Axes grid(std::int64_t blocks) const { return with_x(blocks, grid_yz); }
  Axes block(std::int64_t threads) const { return with_x(threads, block_yz); }
  bool operator==(const LaunchForm&) const = default;

 private:
  static Axes with_x(std::int64_t all, const std::array<std::int64_t, 2>& yz) {
    return {all / (yz[0] * yz[1]), yz[0], yz[1]};
  }
};

}  // namespace warpfold
