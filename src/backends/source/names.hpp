#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"

// Each name that comes from a user is put in lower case and given an ending: `_ptr`, `_arg` or a
// number. No keyword, builtin or macro that we use looks like that, so no list of them is needed.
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
