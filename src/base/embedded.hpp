#pragma once

#include <span>
#include <string_view>

// The built-in operator and target files, which are compiled into the program.
namespace warpfold {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

// The files of configs/, sorted by name. The build generates the definitions.
std::span<const EmbeddedFile> embedded_operators();
std::span<const EmbeddedFile> embedded_targets();

}  // namespace warpfold
