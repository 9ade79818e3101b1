#include "ir/builder.hpp"

#include <algorithm>
#include <utility>

#include "base/numbers.hpp"
#include "ir/round_to_odd.hpp"
#include "problem/elements.hpp"

namespace warpfold::ir {
namespace {

template <typename... Fields>
std::string make_key(const Fields&... fields) {
  std::string key;
  (key.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return key;
}

bool is_comparison(Op op) { return op >= Op::less && op <= Op::not_equal; }

}  // namespace

Type Expr::type() const { return builder->kernel_.types[id]; }

IntegerBounds Expr::bounds() const { return builder->known_[id].bounds; }

std::optional<std::int64_t> Expr::constant() const {
  const Compute* definition = builder->defined_by(id, Op::constant);
  if (definition == nullptr || is_float(type().element)) return std::nullopt;
  return definition->integer;
}

Expr Expr::named(std::string hint) const {
  std::string& own = builder->kernel_.hints[id];
  if (own.empty() && builder->defined_by(id, Op::constant) == nullptr) own = std::move(hint);
  return *this;
}

Expr Expr::like(double number) const { return builder->number(type().element, number); }

Expr Builder::define(Type type) {
  kernel_.types.push_back(type);
  kernel_.hints.emplace_back();
  known_.emplace_back();
  return at(static_cast<Value>(known_.size()) - 1);
}

const Compute* Builder::defined_by(Value value, Op op) const {
  const std::optional<Compute>& definition = known_[value].definition;
  return definition && definition->op == op ? &*definition : nullptr;
}

Expr Builder::reuse(std::string key, const std::function<Expr()>& make) {
  if (const auto found = in_scope_.find(key); found != in_scope_.end()) return at(found->second);
  const Expr made = make();
  in_scope_.emplace(key, made.id);
  keys_.push_back(std::move(key));
  return made;
}

Expr Builder::compute(Compute compute, Type type) {
  if (const Expr folded = fold(compute, type)) return folded;

  IntegerBounds bounds;
  if (is_wide_integer(type.element) && type.lanes == 1) {
    const auto of = [&](int operand) { return known_[compute.operands[operand]].bounds; };
    const bool may_wrap = compute.op >= Op::add && compute.op <= Op::multiply && !compute.no_wrap;
    if (compute.op == Op::constant) {
      bounds = IntegerBounds::exactly(compute.integer);
    } else if (compute.op == Op::select) {
      bounds = either(of(1), of(2));
    } else if (compute.op == Op::cast) {
      const DType from = kernel_.types[compute.operands[0]].element;
      if (is_small_integer(from))
        bounds = {least_of(from), largest_of(from)};
      else if (type.element == DType::i64 || std::max(-of(0).least, of(0).most) < (1L << 31))
        bounds = of(0);
    } else if (compute.operands.size() == 2 && !may_wrap) {
      bounds = combine_bounds(compute.op, of(0), of(1));
    }
    if (compute.op != Op::constant && bounds.least == bounds.most)
      return integer(type.element, bounds.least);
  }

  const auto make = [&] {
    const Expr result = define(type);
    compute.result = result.id;
    known_.back() = {compute, bounds};
    block_->push_back({std::move(compute)});
    return result;
  };
  if (compute.op == Op::read || compute.op == Op::active_mask) return make();
  std::string key = make_key(compute.op, type.element, type.lanes, compute.integer, compute.real,
                             compute.no_wrap);
  for (const Value operand : compute.operands) key += make_key(operand);
  return reuse(std::move(key), make);
}

Expr Builder::integer(DType type, std::int64_t value) {
  if (is_small_integer(type)) return reinterpret(integer(DType::i32, value), type);
  if (type == DType::i32) value = static_cast<std::int32_t>(value);
  return compute({.integer = type == DType::boolean ? value != 0 : value}, {type});
}

Expr Builder::number(DType type, double value) {
  if (!is_float(type)) return integer(type, static_cast<std::int64_t>(value));
  // As bits, since not every target can round to bf16.
  if (type == DType::bf16)
    return reinterpret(integer(DType::i32, to_half(type, static_cast<float>(value))), type);
  if (is_float8(type))
    return reinterpret(integer(DType::i32, round_to_float8(type, static_cast<float>(value))), type);
  if (type == DType::f16) return cast(number(DType::f32, value), type);
  return compute({.real = type == DType::f32 ? static_cast<float>(value) : value}, {type});
}

Expr Builder::special(Op op, DType type, std::int64_t which) {
  return compute({.op = op, .integer = which}, {type});
}

Expr Builder::apply(Op op, const std::vector<Expr>& operands, bool no_wrap) {
  int lanes = 1;
  for (const Expr operand : operands) lanes = std::max(lanes, operand.lanes());
  Compute result{.op = op, .no_wrap = no_wrap};
  for (const Expr operand : operands) {
    const bool one_condition = op == Op::select && result.operands.empty();
    result.operands.push_back(one_condition ? operand.id : broadcast(operand, lanes).id);
  }
  return compute(std::move(result),
                 {is_comparison(op) ? DType::boolean : operands.back().type().element, lanes});
}

Expr Builder::cast(Expr value, DType type) {
  const DType from = value.type().element;
  if (from == type) return value;
  if (is_narrow(from) && type != arithmetic_type(from))
    return cast(cast(value, arithmetic_type(from)), type);
  if (is_narrow(type) && is_float(type) && from != DType::f32)
    return cast(round_to_odd(value), type);
  return compute({.op = Op::cast, .operands = {value.id}}, {type, value.lanes()});
}

Expr Builder::reinterpret(Expr value, DType type) {
  return compute({.op = Op::reinterpret, .operands = {value.id}}, {type, value.lanes()});
}

Expr Builder::broadcast(Expr value, int lanes) {
  if (value.lanes() == lanes) return value;
  return compute({.op = Op::broadcast, .operands = {value.id}}, {value.type().element, lanes});
}

Expr Builder::pack(const std::vector<Expr>& lanes) {
  if (lanes.size() == 1) return lanes[0];
  Compute result{.op = Op::pack};
  for (const Expr lane : lanes) result.operands.push_back(lane.id);
  return compute(std::move(result), {lanes[0].type().element, static_cast<int>(lanes.size())});
}

Expr Builder::extract(Expr vector, int first, int lanes) {
  if (vector.lanes() == 1) return vector;
  return compute({.op = Op::extract, .operands = {vector.id}, .integer = first},
                 {vector.type().element, lanes});
}

Expr Builder::iota(DType type, int lanes) {
  return lanes == 1 ? integer(type, 0) : compute({.op = Op::iota}, {type, lanes});
}

// Drops guards that always hold. Returns false if the access can never happen.
bool Builder::settle_guards(Access& access, int lanes) {
  if (access.count != kNone && (lanes == 1 || at(access.count).bounds().least >= lanes))
    access.count = kNone;
  if (access.predicate == kNone) return true;
  const std::optional<std::int64_t> fixed = at(access.predicate).constant();
  if (fixed) access.predicate = kNone;
  return fixed != 0;
}

Expr Builder::load(Type type, Access access, bool unchanging) {
  if (!settle_guards(access, type.lanes)) return broadcast(number(type.element, 0), type.lanes);
  const auto make = [&] {
    const Expr result = define(type);
    block_->push_back({Load{result.id, access}});
    return result;
  };
  if (!unchanging) return make();
  return reuse(
      make_key(kNone, type.lanes, access.array, access.offset, access.predicate, access.count),
      make);
}

void Builder::store(Expr value, Access access) {
  if (settle_guards(access, value.lanes())) block_->push_back({Store{value.id, access}});
}

void Builder::prefetch(const Access& access, bool for_writing) {
  block_->push_back({Prefetch{access, for_writing}});
}

Expr Builder::shuffle(Shuffle::Mode mode, Expr value, Expr lane, int width) {
  // Every thread has the same constant.
  if (defined_by(value.id, Op::constant) != nullptr) return value;
  const Expr result = define(value.type());
  block_->push_back({Shuffle{result.id, mode, value.id, lane.id, width}});
  return result;
}

void Builder::barrier(Barrier::Kind kind) { block_->push_back({Barrier{kind}}); }

void Builder::mbarrier(Mbarrier::Kind kind, int array, Expr operand) {
  block_->push_back({Mbarrier{kind, array, operand.id}});
}

int Builder::add_shared(DType element, std::int64_t elements) {
  const std::int64_t offset = round_up(kernel_.shared_bytes, kFullAlignment);
  kernel_.shared.push_back({element, elements, offset});
  kernel_.shared_bytes = offset + elements * size_of(element);
  return static_cast<int>(kernel_.shared.size()) - 1;
}

Expr Builder::declare(Expr initial) {
  const Expr variable = define(initial.type());
  block_->push_back({Declare{variable.id, initial.id}});
  return variable;
}

Expr Builder::read(Expr variable) {
  return compute({.op = Op::read, .operands = {variable.id}}, variable.type());
}

void Builder::assign(Expr variable, Expr value) {
  const Value stored = broadcast(value, variable.lanes()).id;
  block_->push_back({Assign{variable.id, stored}});
}

Block Builder::nested(const std::function<void()>& body) {
  Block block;
  Block* const outer = std::exchange(block_, &block);
  const std::size_t mark = keys_.size();
  if (body) body();
  for (; keys_.size() > mark; keys_.pop_back()) in_scope_.erase(keys_.back());
  block_ = outer;
  return block;
}

void Builder::loop(Expr begin, Expr end, std::int64_t step, const std::function<void(Expr)>& body) {
  const IntegerBounds first = begin.bounds();
  if (decide(Op::less, first, end.bounds()) == false) return;
  const Expr counter = define(begin.type());
  const std::int64_t multiple = std::min(first.multiple, IntegerBounds::exactly(step).multiple);
  IntegerBounds bounds = either(first, end.bounds());
  if (bounds.most < IntegerBounds::kUnbounded) {
    const std::int64_t last = end.bounds().most - 1;
    bounds = {first.least, first.least == first.most ? last - (last - first.least) % step : last};
  }
  known_.back().bounds = {bounds.least, bounds.most, multiple};
  Block block = nested([&] { body(counter); });
  block_->push_back({For{counter.id, begin.id, end.id, step, std::move(block)}});
}

void Builder::when(Expr condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise, bool likely) {
  if (const auto fixed = condition.constant()) {
    if (const auto& taken = *fixed != 0 ? then : otherwise) taken();
    return;
  }
  Block first = nested(then);
  Block second = nested(otherwise);
  block_->push_back({If{condition.id, std::move(first), std::move(second), likely}});
}

Expr Builder::assume(Expr value, IntegerBounds bounds) {
  IntegerBounds& own = known_[value.id].bounds;
  own = {std::max(own.least, bounds.least), std::min(own.most, bounds.most),
         std::max(own.multiple, bounds.multiple)};
  return own.least == own.most ? integer(value.type().element, own.least) : value;
}

}  // namespace warpfold::ir
