#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/log.hpp"

// The fastest of hundreds of noisy times is likely a lucky one, so the best few are timed again.
namespace warpfold {

inline constexpr std::size_t kChallengers = 5;

// The incumbent first, then the default and the fastest others, with no code twice. The incumbent
// is the config that was the best before this run, if there was one, else the default. Noisy
// times cannot be compared with quiet ones, so each kind has its own challengers.
std::vector<Trial> choose_finalists(std::vector<Trial> trials,
                                    const std::optional<std::string>& incumbent,
                                    std::size_t most_challengers = kChallengers);

// Given the finalists with their new outcomes, which one wins. Absent if none has a time.
std::optional<std::size_t> choose_winner(std::span<const Trial> finalists,
                                         bool has_incumbent = false);

}  // namespace warpfold
