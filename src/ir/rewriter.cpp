#include "ir/rewriter.hpp"

#include "ir/visit.hpp"

namespace warpfold::ir {

Kernel Rewriter::run(Kernel kernel) {
  std::swap(kernel.body, old_.body);
  std::swap(kernel.types, old_.types);
  std::swap(kernel.hints, old_.hints);
  new_ = std::move(kernel);
  renamed_.assign(old_.types.size(), kNone);
  rewrite(old_.body);
  return std::move(new_);
}

Access Rewriter::mapped(Access access) {
  for (Value* value : {&access.offset, &access.predicate, &access.count, &access.rank})
    *value = mapped(*value).id;
  return access;
}

void Rewriter::rename(Value old, Expr value) { renamed_[old] = value.named(old_.hints[old]).id; }

void Rewriter::rewrite(const Block& block) {
  for (const Statement& statement : block) {
    match(
        statement,
        [&](Compute s) {
          for (Value& operand : s.operands) operand = renamed_[operand];
          rename(s.result, compute(s, old_.types[s.result]));
        },
        [&](const Load& s) { rename(s.result, load(old_.types[s.result], mapped(s.access))); },
        [&](const Store& s) { store(mapped(s.value), mapped(s.access)); },
        [&](const Prefetch& s) { b.prefetch(mapped(s.access), s.for_writing); },
        [&](const Shuffle& s) {
          rename(s.result, shuffle({kNone, s.mode, renamed_[s.value], renamed_[s.lane], s.width}));
        },
        [&](const Barrier& s) { b.barrier(s.kind); },
        [&](const Mbarrier& s) { b.mbarrier(s.kind, s.array, mapped(s.operand)); },
        [&](const Declare& s) { rename(s.variable, declare(mapped(s.initial))); },
        [&](const Assign& s) { assign(mapped(s.variable), mapped(s.value)); },
        [&](const For& s) {
          b.loop(mapped(s.begin), mapped(s.end), s.step, [&](Expr counter) {
            rename(s.counter, counter);
            rewrite(s.body);
          });
        },
        [&](const If& s) {
          b.when(
              mapped(s.condition), [&] { rewrite(s.then); }, [&] { rewrite(s.otherwise); },
              s.likely);
        });
  }
}

}  // namespace warpfold::ir
