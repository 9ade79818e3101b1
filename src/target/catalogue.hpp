#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/embedded.hpp"
#include "target/target.hpp"

// Parses the target files of configs/targets/ into Targets.
namespace warpfold {

struct TargetCatalogue {
  // A lookup by architecture takes the first match, so the files that are `like` another come last.
  std::vector<Target> models;
  // Architectures that have no file of their own, from the files' `kin` tables.
  std::vector<Target> related_archs;
};

// Throws an InputError that says where the mistake is.
TargetCatalogue read_catalogue(std::span<const EmbeddedFile> texts);

std::optional<Backend> find_backend(std::string_view text);

}  // namespace warpfold
