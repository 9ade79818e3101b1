#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "runtime/contents.hpp"

// Recovers operators from the files that a log stores, so that they can be exported by name.
namespace warpfold {

// The operators that a log's tasks were tuned for. Tasks are keyed by meaning, so several operators
// may share one task, and one name may have had several formulas and scalar defaults.
class LoggedOperators {
 public:
  struct Definition {
    std::string name;
    std::string meaning;
    Provider op;          // Null if its file no longer parses.
    std::string failure;  // The parse error, in that case.
  };
  // An operator's latest use of one problem.
  struct ProblemUse {
    std::string label;
    TunedScalars scalars;
  };
  struct Uses {
    std::map<std::string, ProblemUse> by_problem;
    TunedScalars scalars;  // Merged over all those problems.
  };

  LoggedOperators() = default;
  // `tasks` must be all the tasks of the log.
  LoggedOperators(const Log& log, const std::vector<TaskSummary>& tasks);

  // One definition for each name, the most recently tuned first. It has the formula that was last
  // tuned among `tasks`, and the scalar defaults that this formula last had anywhere in the log.
  std::vector<const Definition*> latest(const std::set<TaskId>& tasks) const;
  // The latest matching definition, or null.
  const Definition* find(const std::string& name) const;
  const Definition* find(const std::string& name, const std::string& meaning) const;

  std::set<std::string> names_of(TaskId task) const;
  // Operators whose own file is not in the log, each mapped to the name of the operator whose file
  // is stored instead.
  std::map<std::string, std::string> without_file(const std::set<TaskId>& tasks) const;

  // The problems that an operator was tuned for. Only scalars that were set to something other than
  // their defaults in `signature` are listed.
  Uses uses_of(const Signature& signature, const std::string& meaning) const;

 private:
  struct Entry {
    Use use;
    std::string problem;
    const Definition* definition;
  };

  std::map<std::pair<std::string, std::string>, Definition> definitions_;  // By source and meaning.
  std::vector<Entry> entries_;                                             // The latest first.
  std::map<TaskId, std::set<std::string>> names_;
};

}  // namespace warpfold
