#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "runtime/contents.hpp"

namespace warpfold {

// The operators that a log's tasks were tuned for. Tasks go by meaning, so several operators may
// share one, and a name may have had several formulas and defaults.
class LoggedOperators {
 public:
  struct Definition {
    std::string name;
    std::string meaning;
    Provider op;          // Null if its file no longer parses,
    std::string failure;  // for this reason.
  };
  // An operator's latest use of one problem.
  struct ProblemUse {
    std::string label;
    TunedScalars scalars;
  };
  struct Uses {
    std::map<std::string, ProblemUse> by_problem;
    TunedScalars scalars;  // Of any of them.
  };

  LoggedOperators() = default;
  // `tasks` are all of the log's.
  LoggedOperators(const Log& log, const std::vector<TaskSummary>& tasks);

  // For each name, the formula that was last tuned among these tasks, with the defaults that it was
  // last given anywhere. The latest comes first.
  std::vector<const Definition*> latest(const std::set<TaskId>& tasks) const;
  // These give null if there is none.
  const Definition* find(const std::string& name) const;
  const Definition* find(const std::string& name, const std::string& meaning) const;

  std::set<std::string> names_of(TaskId task) const;
  // Names whose file the log lacks, each with the name in the file that it has in its place.
  std::map<std::string, std::string> without_file(const std::set<TaskId>& tasks) const;

  // Scalars count only where they were set, and differ from the defaults of `signature`.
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
