#pragma once

#include <variant>

#include "ir/ir.hpp"

// Helpers to dispatch on a statement's kind, and to visit its operands.
namespace warpfold::ir {

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

// Calls whichever of the cases takes the statement's kind.
template <typename AnyStatement, typename... Cases>
decltype(auto) match(AnyStatement& statement, Cases... cases) {
  return std::visit(Overloaded<Cases...>{cases...}, statement.node);
}

// Calls `use` with each value that the statement itself reads, leaving out its nested blocks.
template <typename Use>
void for_each_operand(const Statement& statement, const Use& use) {
  const auto all = [&](auto... values) { ((values != kNone ? use(values) : void()), ...); };
  const auto access = [&](const Access& a) { all(a.offset, a.predicate, a.count, a.rank); };
  match(
      statement,
      [&](const Compute& s) {
        for (const Value operand : s.operands) all(operand);
      },
      [&](const Load& s) { access(s.access); },
      [&](const Store& s) {
        all(s.value);
        access(s.access);
      },
      [&](const Prefetch& s) { access(s.access); }, [&](const Shuffle& s) { all(s.value, s.lane); },
      [&](const Barrier&) {}, [&](const Mbarrier& s) { all(s.operand); },
      [&](const Declare& s) { all(s.initial); }, [&](const Assign& s) { all(s.variable, s.value); },
      [&](const For& s) { all(s.begin, s.end); }, [&](const If& s) { all(s.condition); });
}

}  // namespace warpfold::ir
