#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

// Reads the host's CPU model, cache size and memory limit from Linux. `root` is the folder that
// holds proc/ and sys/.
namespace warpfold::cpu {

std::optional<std::string> model_name(const std::filesystem::path& root);

// The sum over the distinct last-level caches of the given CPUs: chiplets have one each.
std::optional<std::int64_t> last_level_cache_bytes(const std::filesystem::path& root,
                                                   std::span<const int> cpus);

// The tightest memory limit of this process's control group and its parents.
std::optional<std::int64_t> memory_limit(const std::filesystem::path& root);

// The highest instruction-set level that this processor and its operating system support: sse2,
// avx2, avx512 or neon.
std::string highest_level();

}  // namespace warpfold::cpu
