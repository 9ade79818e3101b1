#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/log.hpp"

// Chooses the schedules that enter a search's final, and its winner. The fastest of hundreds of
// noisy timings is likely a lucky one, so the best few are timed again.
namespace warpfold {

inline constexpr std::size_t kChallengers = 5;

// Returns the incumbent, the default, and then the fastest other trials (the challengers), skipping
// those whose code is already there. `incumbent` is the winning config of an earlier run, if any.
// Noisy times cannot be compared with quiet ones, so each kind gets up to `most_challengers`.
std::vector<Trial> choose_finalists(std::vector<Trial> trials,
                                    const std::optional<std::string>& incumbent,
                                    std::size_t most_challengers = kChallengers);

// Returns the index of the winner among the re-timed finalists, or nothing if none has a time. The
// first finalist stays unless another is clearly faster, and the bar is higher if it is an
// incumbent. The default wins whenever it is faster than that choice.
std::optional<std::size_t> choose_winner(std::span<const Trial> finalists,
                                         bool has_incumbent = false);

}  // namespace warpfold
