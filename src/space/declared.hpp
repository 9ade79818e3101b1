#pragma once

#include <map>
#include <set>
#include <string>

#include "base/error.hpp"
#include "operator/operator.hpp"
#include "space/definition.hpp"

// Applies the [space] table of an operator file, in which users choose the knobs' values and add
// constraints.
namespace warpfold {

// Runs `parse`, and adds the snippet's file, line and column to any InputError that it throws.
auto at_place(const Snippet& snippet, std::size_t offset, const auto& parse) {
  try {
    return parse();
  } catch (const InputError& error) {
    snippet.fail_at(offset, error.what());
  }
}

// The names that the table's lists and constraints use.
std::set<std::string> names_in(const SpaceDeclaration& declared);

// The table without the lists and constraints that use any of `names`.
SpaceDeclaration without_names(SpaceDeclaration declared, const std::set<std::string>& names);

// The table's lists replace the domains, and each list and constraint adds a rule ahead of the
// others. A constraint may name knobs and `constants`. Throws InputError with the line and column.
void apply_declared_space(const SpaceDeclaration& declared,
                          const std::map<std::string, double>& constants,
                          SpaceDefinition& definition);

}  // namespace warpfold
