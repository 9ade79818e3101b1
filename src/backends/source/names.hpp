#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"

// Makes safe identifiers for generated source. A name from the user is put in lower case and given
// a suffix: `_ptr`, `_arg` or a number. No keyword, builtin or macro that we use has that form, so
// no list of reserved words is needed.
namespace warpfold::source {

// Distinct names, one for each of the plan's parameters.
std::vector<std::string> parameter_names(const ir::Program& program);

class LocalNames {
 public:
  std::string fresh(std::string_view hint);

 private:
  std::map<std::string, int> taken_;
};

}  // namespace warpfold::source
