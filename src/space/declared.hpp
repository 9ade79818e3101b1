#pragma once

#include <map>
#include <string>

#include "base/error.hpp"
#include "operator/operator.hpp"
#include "space/definition.hpp"

namespace warpfold {

// Gives an error from `parse` the place of the text that it read.
auto at_place(const Snippet& snippet, std::size_t offset, const auto& parse) {
  try {
    return parse();
  } catch (const InputError& error) {
    snippet.fail_at(offset, error.what());
  }
}

// Applies a file's [space] table. Its lists replace the domains, and each list and constraint adds
// a rule ahead of the others. A constraint may name knobs and `constants`. Throws InputError, by
// line and column.
void apply_declared_space(const SpaceDeclaration& declared,
                          const std::map<std::string, double>& constants,
                          SpaceDefinition& definition);

}  // namespace warpfold
