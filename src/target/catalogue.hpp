#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/embedded.hpp"
#include "target/target.hpp"

// The files of configs/targets/.
namespace warpfold {

struct TargetCatalogue {
  // The first of each architecture stands for it, so the files that are `like` another come last.
  std::vector<Target> models;
  std::vector<Target> kin;  // Architectures that have no file of their own.
};

// Throws InputError, with the place.
TargetCatalogue read_catalogue(std::span<const EmbeddedFile> texts);

std::optional<Backend> find_backend(std::string_view text);

}  // namespace warpfold
