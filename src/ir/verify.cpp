#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "ir/ir.hpp"
#include "ir/visit.hpp"

namespace warpfold::ir {
namespace {

class Verifier {
 public:
  Verifier(const Kernel& kernel, const Plan& plan, std::string_view pass)
      : kernel_(kernel), plan_(plan), pass_(pass), roles_(kernel.types.size(), Role::undefined) {}

  void check(const Block& block, Value counter = kNone) {
    const std::size_t mark = scope_.size();
    if (counter != kNone) define(counter);
    for (const Statement& statement : block) {
      const auto* compute = std::get_if<Compute>(&statement.node);
      const auto* assign = std::get_if<Assign>(&statement.node);
      const bool reads = compute != nullptr && compute->op == Op::read;
      for_each_operand(statement, [&](Value operand) {
        const bool variable = reads || (assign != nullptr && assign->variable == operand);
        require(operand >= 0 && operand < std::ssize(roles_) &&
                    roles_[operand] == (variable ? Role::variable : Role::value),
                "an operand is out of scope, or mistakes a variable for a value");
      });
      match(statement, [&](const auto& s) { check(s); });
    }
    for (; scope_.size() > mark; scope_.pop_back()) roles_[scope_.back()] = Role::ended;
  }

 private:
  enum class Role { undefined, value, variable, ended };

  void require(bool holds, std::string_view problem, std::string_view detail = {}) const {
    if (!holds)
      fail<std::logic_error>("after {}, in {}: {}{}", pass_, kernel_.name, problem, detail);
  }

  Type type(Value value) const { return kernel_.types[value]; }
  bool is_index(Value value) const {
    return value != kNone && is_wide_integer(type(value).element) && type(value).lanes == 1;
  }
  bool absent_or(Value value, DType element) const {
    return value == kNone || type(value) == Type{element};
  }

  bool is_mbarrier(int array) const {
    const SharedArray& shared = kernel_.shared.at(array);
    return kernel_.cluster > 1 && shared.element == DType::i64 && shared.elements == 1;
  }

  void define(Value value, Role role = Role::value) {
    require(roles_.at(value) == Role::undefined, "a value is defined twice");
    roles_[value] = role;
    scope_.push_back(value);
  }

  bool well_typed(const Compute& s) const {
    const Type result = type(s.result);
    const auto all_are = [&](std::size_t count, Type wanted, std::size_t from = 0) {
      return s.operands.size() == count && std::all_of(s.operands.begin() + from, s.operands.end(),
                                                       [&](Value v) { return type(v) == wanted; });
    };
    const Type first = s.operands.empty() ? Type{} : type(s.operands[0]);
    const bool real = is_float(result.element) && !is_narrow(result.element);
    const bool whole = is_wide_integer(result.element);
    const bool logical = result.element == DType::boolean;
    switch (s.op) {
      case Op::constant: return all_are(0, result) && !is_narrow(result.element);
      case Op::parameter: {
        const Parameter& parameter = plan_.parameters.at(s.integer);
        return result == Type{parameter.is_pointer() ? DType::i64 : parameter.dtype};
      }
      case Op::thread_id:
      case Op::lane_id: return result == Type{DType::i32};
      case Op::block_id:
      case Op::block_end:
      case Op::active_mask:
      case Op::iota: return whole;
      case Op::read: return all_are(1, result);
      case Op::broadcast: return all_are(1, {result.element});
      case Op::pack: return all_are(result.lanes, {result.element});
      case Op::zip_low:
      case Op::zip_high:
        return all_are(2, result) && s.integer > 1 && result.lanes % s.integer == 0;
      case Op::even_runs:
      case Op::odd_runs:
        return all_are(2, result) && s.integer > 0 && result.lanes % (2 * s.integer) == 0;
      case Op::extract:
        return all_are(1, {result.element, first.lanes}) && s.integer + result.lanes <= first.lanes;
      case Op::cast:
      case Op::reinterpret: return all_are(1, {first.element, result.lanes}) && first != result;
      case Op::negate:
      case Op::abs: return all_are(1, result) && (real || whole);
      case Op::sqrt:
      case Op::floor:
      case Op::round:
      case Op::exp2:
      case Op::exp:
      case Op::exp_nonpositive:
      case Op::exp_approximate:
      case Op::log:
      case Op::tanh: return all_are(1, result) && real;
      case Op::fast_min:
      case Op::fast_max: return all_are(2, result) && real;
      case Op::fma: return all_are(3, result) && real;
      case Op::byte_dot:
        return all_are(s.operands.size(), {DType::i32, first.lanes}) &&
               result.element == DType::i32 &&
               s.operands.size() * first.lanes % (8UL * result.lanes) == 0;
      case Op::lookup: return all_are(2, result, 1) && real && first.element == result.element;
      case Op::bit_not: return all_are(1, result) && (whole || logical);
      case Op::bit_and:
      case Op::bit_or: return all_are(2, result) && (whole || logical);
      case Op::remainder:
      case Op::signed_divide:
      case Op::bit_xor:
      case Op::shift_left:
      case Op::shift_right: return all_are(2, result) && whole;
      case Op::less:
      case Op::less_equal:
      case Op::equal:
      case Op::not_equal:
        return all_are(2, first) && !is_narrow(first.element) &&
               result == Type{DType::boolean, first.lanes};
      case Op::select:
        return all_are(3, result, 1) && first.element == DType::boolean &&
               (first.lanes == 1 || first.lanes == result.lanes);
      default: return all_are(2, result) && (real || whole);
    }
  }

  void check(const Access& access, DType element) const {
    require(access.shared || plan_.parameters.at(access.array).is_pointer(),
            "an access is not through a pointer");
    require(element == (access.shared ? kernel_.shared.at(access.array).element
                                      : plan_.parameters[access.array].dtype),
            "an access has another type than its array");
    require(is_index(access.offset) && absent_or(access.predicate, DType::boolean) &&
                absent_or(access.count, DType::i32) && absent_or(access.rank, DType::i32),
            "an access has an operand of the wrong type");
    require(access.alignment >= size_of(element) &&
                std::has_single_bit(static_cast<unsigned>(access.alignment)),
            "an access has an impossible alignment");
  }

  void check(const Compute& s) {
    define(s.result);
    require(well_typed(s), "wrong types for ", name(s.op));
  }
  void check(const Load& s) {
    define(s.result);
    check(s.access, type(s.result).element);
    require(s.access.rank == kNone, "a load is from another block");
  }
  void check(const Store& s) {
    const DType element = type(s.value).element;
    check(s.access, element);
    require(s.access.rank == kNone ||
                (s.access.shared && size_of(element) >= 4 && is_mbarrier(s.access.mbarrier)),
            "a store to another block is ill-formed");
  }
  void check(const Prefetch& s) { require(is_index(s.access.offset), "a prefetch has no offset"); }
  void check(const Barrier& s) {
    require(s.kind == Barrier::Kind::block || kernel_.cluster > 1,
            "a cluster barrier has no cluster");
  }
  void check(const Mbarrier& s) {
    require(is_mbarrier(s.array) && type(s.operand) == Type{DType::i32},
            "an mbarrier is ill-formed");
  }
  void check(const Shuffle& s) {
    define(s.result);
    require(type(s.result) == type(s.value) && type(s.lane) == Type{DType::i32} &&
                std::has_single_bit(static_cast<unsigned>(s.width)),
            "a shuffle is ill-formed");
  }
  void check(const Declare& s) {
    define(s.variable, Role::variable);
    check(Assign{s.variable, s.initial});
  }
  void check(const Assign& s) {
    require(type(s.variable) == type(s.value), "a variable is given a value of another type");
  }
  void check(const For& s) {
    require(is_index(s.counter) && type(s.begin) == type(s.counter) &&
                type(s.end) == type(s.counter) && s.step > 0,
            "a loop is ill-formed");
    check(s.body, s.counter);
  }
  void check(const If& s) {
    require(type(s.condition) == Type{DType::boolean}, "a condition is not one bool");
    check(s.then);
    check(s.otherwise);
  }

  const Kernel& kernel_;
  const Plan& plan_;
  std::string_view pass_;
  std::vector<Role> roles_;
  std::vector<Value> scope_;
};

}  // namespace

void verify(const Kernel& kernel, const Plan& plan, std::string_view pass) {
  Verifier(kernel, plan, pass).check(kernel.body);
}

}  // namespace warpfold::ir
