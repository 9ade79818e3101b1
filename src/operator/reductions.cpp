#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/counted.hpp"
#include "base/suggest.hpp"
#include "operator/checker.hpp"
#include "operator/nodes.hpp"

namespace warpfold {
namespace {

using Kind = Syntax::Kind;

// Both are in the order of Reducer.
constexpr auto kReducers =
    std::to_array<std::string_view>({"sum", "prod", "min", "max", "mean", "argmin", "argmax"});
constexpr auto kScans = std::to_array<std::string_view>({"cumsum", "cumprod", "cummin", "cummax"});

}  // namespace

bool FormulaChecker::is_reducer(const std::string& name) const {
  return std::ranges::count(kReducers, name) > 0 || reducers_.contains(name);
}

// A user's reducer may have a scan's name, and then hides it.
std::optional<Reducer> FormulaChecker::find_scan(const std::string& name) const {
  const auto* found = std::ranges::find(kScans, name);
  if (found == kScans.end() || reducers_.contains(name)) return std::nullopt;
  return static_cast<Reducer>(found - kScans.begin());
}

void FormulaChecker::declare_reducer(const ReducerDeclaration& reducer) {
  const Snippet& name = reducer.name;
  const Syntax syntax = parse_expression(name);
  if (syntax.kind != Kind::name) name.fail_at(0, "a reducer's name must be a plain word");
  if (is_reducer(syntax.text))
    name.fail_at(0, fmt::format("there is already a reducer '{}'", syntax.text));
  combine(reducer);  // Checked now, so that its errors are reported even if no formula uses it.
  reducers_.emplace(syntax.text, reducer);
}

int FormulaChecker::combine(const ReducerDeclaration& reducer) {
  const Snippet* const outer = snippet_;
  const int item = static_cast<int>(op_.combinations.size());
  const int size = static_cast<int>(reducer.tuple.size());
  std::map<std::string, NodeId>& locals = locals_.emplace();
  Combination combination{.name = reducer.name.text};
  for (const Snippet& snippet : reducer.identity) {
    snippet_ = &snippet;
    combination.identity.push_back(check(parse_expression(snippet), 0));
  }

  std::vector<std::string> names;
  for (int part = 0; part < size; ++part) {
    snippet_ = &reducer.tuple[part];
    const auto [name, type, value, further] = parse_statement(*snippet_);
    if (name.kind != Kind::name || value || !further.empty()) {
      fail_at(name, "name one value of the tuple, as in count or count: i64");
    }
    if (std::ranges::count(names, name.text) > 0) {
      fail_at(name, fmt::format("the name '{}' is already taken", name.text));
    }
    names.push_back(name.text);
    Node argument{
        .operation = Operation::argument, .item = item, .part = part, .typed = type.has_value()};
    if (type) argument.dtype = find_type(*type);
    combination.left.push_back(locals["a." + name.text] = add(argument));
    argument.part += size;
    combination.right.push_back(locals["b." + name.text] = add(argument));
  }

  for (const Snippet& snippet : reducer.combine) {
    snippet_ = &snippet;
    const auto [name, type, value, further] = parse_statement(snippet);
    if (name.kind != Kind::name || type || !value || !further.empty()) {
      fail_at(name, "write a reducer's formula as name = expression");
    }
    if (locals.contains(name.text) || position_of(op_.signature.scalars, name.text) >= 0) {
      fail_at(name, fmt::format("the name '{}' is already taken", name.text));
    }
    const NodeId id = check(*value, 0);
    locals[name.text] = id;
  }
  for (int part = 0; part < size; ++part) {
    if (!locals.contains(names[part])) {
      reducer.tuple[part].fail_at(0,
                                  fmt::format("no formula in 'combine' defines '{}'", names[part]));
    }
    combination.combined.push_back(locals.at(names[part]));
  }
  op_.combinations.push_back(std::move(combination));
  locals_.reset();
  snippet_ = outer;
  return item;
}

std::vector<NodeId> FormulaChecker::check_reduction(const Syntax& syntax, IndexSet scope,
                                                    std::size_t wanted) {
  if (locals_) fail_at(syntax, "a reducer's formulas cannot hold a reduction");
  if (const std::optional<Reducer> reducer = find_scan(syntax.text)) {
    if (wanted != 1) fail_at(syntax, "only a reducer from [reducers] gives several values");
    return {check_scan(syntax, *reducer, scope)};
  }
  if (!is_reducer(syntax.text)) {
    std::vector<std::string_view> names(kReducers.begin(), kReducers.end());
    names.insert(names.end(), kScans.begin(), kScans.end());
    for (const auto& [name, reducer] : reducers_) names.emplace_back(name);
    fail_at(syntax, fmt::format("unknown reducer '{}'; there are {}{}", syntax.text,
                                fmt::join(names, ", "), did_you_mean(syntax.text, names)));
  }
  // A name that is not in the table finds its end, which is Reducer::custom.
  const auto reducer =
      static_cast<Reducer>(std::ranges::find(kReducers, syntax.text) - kReducers.begin());
  const std::size_t size = reducer == Reducer::custom ? reducers_.at(syntax.text).tuple.size() : 1;
  const auto heads = std::span(syntax.children).first(syntax.heads);
  const auto values = std::span(syntax.children).subspan(syntax.heads);
  if (values.size() != size) {
    fail_at(syntax, fmt::format("{} reduces {}, not {}", syntax.text, counted(size, "value"),
                                values.size()));
  }
  if (wanted != size) {
    fail_at(syntax,
            fmt::format("{} gives {}, so the left of '=' must name as many, with commas between",
                        syntax.text, counted(size, "value")));
  }

  const Loops loops = check_loops(heads);
  Node node{.operation = Operation::reduce, .reducer = reducer, .segment = loops.segment};
  for (const int index : loops.indices) node.over |= only(index);
  if (loops.segment) {
    if (heads.size() > 1)
      fail_at(heads[1], "a segment is reduced alone; nest another reduction in it");
    if (finds_position(reducer))
      fail_at(syntax, fmt::format("{} does not work over a segment", syntax.text));
    require_in_scope(heads[0].children[1].children[0], scope);
    node.free = loops.scope & ~node.over;
  }
  IndexSet inner = node.over;
  for (const Syntax& value : values) {
    node.operands.push_back(check(value, scope | node.over));
    inner |= op_.nodes[node.operands.back()].free;
  }
  if (const auto segments = find_segments(op_.signature);
      segments && !loops.segment &&
      (contains(node.over, segments->row) || contains(node.over, segments->member))) {
    require_untied(syntax, inner);
  }

  if (reducer == Reducer::custom) node.item = combine(reducers_.at(syntax.text));
  std::vector<NodeId> results;
  for (; std::cmp_less(node.part, size); ++node.part) results.push_back(add(node));
  return results;
}

NodeId FormulaChecker::check_scan(const Syntax& syntax, Reducer reducer, IndexSet scope) {
  const auto heads = std::span(syntax.children).first(syntax.heads);
  const auto values = std::span(syntax.children).subspan(syntax.heads);
  const std::vector<Syntax> indices = flatten(heads);
  if (indices.size() != 1) fail_at(syntax, fmt::format("{} runs along one index", syntax.text));
  if (values.size() != 1)
    fail_at(syntax, fmt::format("{} takes 1 value, not {}", syntax.text, values.size()));
  const IndexSet along = only(find_index(indices[0]));
  if ((along & scope) == 0) {
    fail_at(indices[0], fmt::format("{} gives a value for each {}, so that index must be on the "
                                    "left of '=', or be reduced",
                                    syntax.text, indices[0].text));
  }
  const NodeId operand = check(values[0], scope);
  const std::optional<Segments> segments = find_segments(op_.signature);
  if (heads[0].kind == Kind::segment ||
      (segments && segments->ties(op_.nodes[operand].free | along))) {
    fail_at(syntax, fmt::format("{} does not work by segment", syntax.text));
  }
  return add({.operation = Operation::scan,
              .operands = {operand},
              .reducer = reducer,
              .over = along,
              .free = along});
}

FormulaChecker::Loops FormulaChecker::check_loops(std::span<const Syntax> heads) const {
  const Signature& signature = op_.signature;
  Loops loops{distinct_indices(heads)};
  for (const int index : loops.indices) loops.scope |= only(index);
  for (const Syntax& head : heads) {
    if (head.kind != Kind::segment) continue;
    const std::optional<Segments> segments = find_segments(signature);
    if (!segments) fail_at(head, "a segment needs an input such as offsets[i + 1]: offsets(e)");
    const TensorDeclaration& offsets = signature.tensors[segments->tensor];
    const Syntax& bounds = head.children[1];
    if (find_index(head.children[0]) != segments->member || bounds.kind != Kind::subscript ||
        bounds.text != offsets.name || bounds.children.size() != 1 ||
        find_index(bounds.children[0]) != segments->row) {
      fail_at(head, fmt::format("this operator's segments are written {} in {}",
                                signature.indices[segments->member],
                                spell(offsets.name, offsets.indices)));
    }
    if (contains(loops.scope, segments->row)) {
      fail_at(bounds.children[0], fmt::format("index '{}' is repeated", bounds.children[0].text));
    }
    loops.segment = segments->tensor;
    loops.scope |= only(segments->row);
  }
  return loops;
}

void FormulaChecker::require_untied(const Syntax& syntax, IndexSet free) const {
  const Signature& signature = op_.signature;
  const std::optional<Segments> segments = find_segments(signature);
  if (!segments || !segments->ties(free)) return;
  fail_at(syntax, fmt::format("{0} and {1} go together only by segment; write {1} in {2}[{0}]",
                              signature.indices[segments->row], signature.indices[segments->member],
                              signature.tensors[segments->tensor].name));
}

}  // namespace warpfold
