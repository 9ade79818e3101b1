#include "base/suggest.hpp"

#include <algorithm>
#include <cctype>

namespace warpfold {
namespace {

// Longer text is no mistyped name, and the distance takes quadratic time.
constexpr std::size_t kLongestTypo = 64;

// In lower case and without separators, so that "LayerNorm" equals "layer_norm".
std::string without_case_and_separators(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (c != '_' && c != '-' && c != ' ') plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

// An edit inserts, deletes or replaces a character, or swaps two neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> d(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        d[i][j] = i + j;
        continue;
      }
      d[i][j] = std::min(
          {d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d[a.size()][b.size()];
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& names) {
  if (typed.size() > kLongestTypo) return "";
  const std::string plain = without_case_and_separators(typed);
  std::string_view nearest;
  std::size_t least = kLongestTypo;
  for (const std::string_view name : names) {
    if (name == typed || name.size() > kLongestTypo) continue;
    const std::string other = without_case_and_separators(name);
    const std::size_t distance = edit_distance(plain, other);
    // One slip in three characters, or a name that was cut short.
    const bool is_near = 3 * distance <= std::max(plain.size(), other.size()) ||
                         (plain.size() >= 3 && other.starts_with(plain));
    if (is_near && distance < least) {
      nearest = name;
      least = distance;
    }
  }
  return nearest.empty() ? "" : "; did you mean '" + std::string(nearest) + "'?";
}

}  // namespace warpfold
