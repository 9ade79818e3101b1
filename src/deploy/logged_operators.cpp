#include "deploy/logged_operators.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "kernels/task.hpp"
#include "problem/axes.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Definition = LoggedOperators::Definition;

Definition define(const Use& use, const std::string& meaning) try {
  const Provider op = parse_provider({use.source, "its logged operator"});
  return {op->signature().name, meaning, op};
} catch (const InputError& error) {
  return {use.op, meaning, nullptr, error.what()};
}

// Scalars are matched by position, since operators with the same meaning may name them differently.
TunedScalars read_scalars(const Use& use, const Signature& then, const Signature& now) {
  TunedScalars scalars;
  for (const auto& [name, text] : parse_assignments(use.scalars, "the log")) {
    const auto position = static_cast<std::size_t>(find_scalar(then, name));
    const double value = std::strtod(text.c_str(), nullptr);
    if (!is_default(now.scalars.at(position), value)) scalars[position] = value;
  }
  return scalars;
}

}  // namespace

LoggedOperators::LoggedOperators(const Log& log, const std::vector<TaskSummary>& tasks) {
  std::map<TaskId, const TaskKey*> keys;
  for (const TaskSummary& summary : tasks) keys[summary.id] = &summary.task.key;
  for (Use& use : log.uses()) {
    if (!keys.contains(use.task)) continue;  // It was logged after the tasks were read.
    const TaskKey& key = *keys[use.task];
    const auto [known, added] = definitions_.try_emplace({use.source, key.meaning});
    if (added) known->second = define(use, key.meaning);
    names_[use.task].insert(known->second.name);
    entries_.push_back({std::move(use), key.problem, &known->second});
  }
}

std::vector<const Definition*> LoggedOperators::latest(const std::set<TaskId>& tasks) const {
  std::vector<const Definition*> found;
  std::set<std::string> seen;
  for (const auto& [use, problem, definition] : entries_) {
    if (tasks.contains(use.task) && seen.insert(definition->name).second) {
      found.push_back(find(definition->name, definition->meaning));
    }
  }
  return found;
}

const Definition* LoggedOperators::find(const std::string& name) const {
  for (const Entry& entry : entries_) {
    if (entry.definition->name == name) return entry.definition;
  }
  return nullptr;
}

const Definition* LoggedOperators::find(const std::string& name, const std::string& meaning) const {
  for (const Entry& entry : entries_) {
    const Definition* each = entry.definition;
    if (each->name == name && each->meaning == meaning) return each;
  }
  return nullptr;
}

std::set<std::string> LoggedOperators::names_of(TaskId task) const {
  return names_.contains(task) ? names_.at(task) : std::set<std::string>();
}

std::map<std::string, std::string> LoggedOperators::without_file(
    const std::set<TaskId>& tasks) const {
  std::map<std::string, std::string> names;
  for (const auto& [use, problem, definition] : entries_) {
    if (use.op != definition->name && tasks.contains(use.task))
      names.emplace(use.op, definition->name);
  }
  std::erase_if(names, [&](const auto& each) { return find(each.first) != nullptr; });
  return names;
}

LoggedOperators::Uses LoggedOperators::uses_of(const Signature& signature,
                                               const std::string& meaning) const {
  Uses uses;
  for (const auto& [use, problem, definition] : entries_) {
    if (!definition->op || definition->name != signature.name || definition->meaning != meaning ||
        uses.by_problem.contains(problem)) {
      continue;
    }
    const TunedScalars scalars = read_scalars(use, definition->op->signature(), signature);
    uses.scalars.insert(scalars.begin(), scalars.end());
    uses.by_problem[problem] = {use.label, scalars};
  }
  return uses;
}

}  // namespace warpfold
