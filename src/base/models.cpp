#include "base/models.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>
#include <vector>

namespace warpfold {
namespace {

std::vector<std::string> words(std::string_view text) {
  std::vector<std::string> result(1);
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) {
      result.back() += static_cast<char>(std::tolower(c));
    } else if (!result.back().empty()) {
      result.emplace_back();
    }
  }
  return result;
}

// The words of `text` without those that spell the model, if some do.
std::optional<std::vector<std::string>> words_beside(std::string_view text,
                                                     std::string_view model) {
  const std::string wanted = fmt::format("{}", fmt::join(words(model), ""));
  std::vector<std::string> given = words(text);
  for (auto first = given.begin(); first != given.end(); ++first) {
    std::string run;
    for (auto word = first; word != given.end(); ++word) {
      run += *word;
      if (run != wanted) continue;
      given.erase(first, word + 1);
      return given;
    }
  }
  return std::nullopt;
}

// Whether the word is no help in telling models apart. Architectures are compared separately.
bool is_generic(std::string_view word) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"", "amd", "core", "cpu", "geforce", "gpu", "graphics", "instinct", "intel", "nvidia",
       "processor", "qualcomm", "r", "radeon", "series", "tesla", "tm"});
  return std::ranges::count(kWords, word) > 0 || word.starts_with("gfx");
}

bool is_memory_or_package(std::string_view word) {
  return word.ends_with("gb") || word.starts_with("hbm") || word.starts_with("sxm") ||
         word == "oam";
}

std::vector<std::string> distinctive_words(std::string_view text) {
  std::vector<std::string> all = words(text);
  std::erase_if(all, is_generic);
  std::ranges::sort(all);
  return all;
}

}  // namespace

bool mentions_model(std::string_view text, std::string_view model) {
  return words_beside(text, model).has_value();
}

bool is_exactly_model(std::string_view text, std::string_view model) {
  const auto rest = words_beside(text, model);
  if (!rest) return false;
  // A CPU's name may end in "48-Core Processor" or "CPU @ 2.00GHz".
  const std::size_t clock = text.find('@');
  const std::vector<std::string> clock_words = words(clock == text.npos ? "" : text.substr(clock));
  for (auto word = rest->begin(); word != rest->end(); ++word) {
    const bool counts_cores = word + 1 != rest->end() && word[1] == "core";
    if (!is_generic(*word) && !is_memory_or_package(*word) && !counts_cores &&
        std::ranges::count(clock_words, *word) == 0) {
      return false;
    }
  }
  return true;
}

bool may_be_renamed(std::string_view a, std::string_view b) {
  if (mentions_model(a, "MIG") != mentions_model(b, "MIG")) return false;
  const std::vector<std::string> first = distinctive_words(a), second = distinctive_words(b);
  return std::ranges::includes(first, second) || std::ranges::includes(second, first);
}

}  // namespace warpfold
