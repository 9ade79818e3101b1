#include "operator/index_uses.hpp"

#include <bit>
#include <map>

#include "operator/nodes.hpp"

namespace warpfold {
namespace {

using UseOperation = IndexUses::Operation;

std::optional<UseOperation> kind_of(const Node& node) {
  switch (node.operation) {
    case Operation::number: return UseOperation::number;
    case Operation::scalar: return UseOperation::scalar;
    case Operation::index: return UseOperation::index;
    case Operation::size: return UseOperation::size;
    case Operation::load: return UseOperation::load;
    case Operation::negate: return UseOperation::negate;
    case Operation::abs: return UseOperation::abs;
    case Operation::logical_not: return UseOperation::logical_not;
    case Operation::add: return UseOperation::add;
    case Operation::subtract: return UseOperation::subtract;
    case Operation::multiply: return UseOperation::multiply;
    case Operation::divide: return UseOperation::divide;
    case Operation::min: return UseOperation::min;
    case Operation::max: return UseOperation::max;
    case Operation::less: return UseOperation::less;
    case Operation::less_equal: return UseOperation::less_equal;
    case Operation::equal: return UseOperation::equal;
    case Operation::not_equal: return UseOperation::not_equal;
    case Operation::logical_and: return UseOperation::logical_and;
    case Operation::logical_or: return UseOperation::logical_or;
    case Operation::select: return UseOperation::select;
    case Operation::floor: return UseOperation::floor;
    case Operation::round: return UseOperation::round;
    case Operation::floor_divide: return UseOperation::floor_divide;
    case Operation::modulo: return UseOperation::modulo;
    case Operation::shift_left: return UseOperation::shift_left;
    case Operation::shift_right: return UseOperation::shift_right;
    case Operation::bit_and: return UseOperation::bit_and;
    case Operation::bit_or: return UseOperation::bit_or;
    case Operation::bit_xor: return UseOperation::bit_xor;
    case Operation::cast:
      if (is_small_integer(node.dtype)) return UseOperation::round;  // `copy` then saturates it.
      return is_integer(node.dtype) ? std::optional(UseOperation::truncate) : std::nullopt;
    case Operation::reduce:
      if (node.reducer == Reducer::sum) return UseOperation::reduce_sum;
      if (node.reducer == Reducer::min) return UseOperation::reduce_min;
      if (node.reducer == Reducer::max) return UseOperation::reduce_max;
      return std::nullopt;
    default: return std::nullopt;
  }
}

// Works back from the outputs, and builds two conditions for each node. `needed` holds where an
// output depends on the node, and `followed` where it sends a needed gather out of range. Both vary
// only with the node's own indices. They are built on demand, so only what affects an index input
// is kept.
class UseFinder {
 public:
  explicit UseFinder(const Operator& op)
      : op_(op), segments_(find_segments(op.signature)), users_(op.nodes.size()) {
    found_.nodes = {{.number = 0}, {.number = 1}};
    for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
      for (std::size_t k = 0; k < op.nodes[id].operands.size(); ++k) {
        users_[op.nodes[id].operands[k]].push_back({id, k});
      }
    }
    for (const Output& output : op.outputs) needed_[output.value] = kTrue;
  }

  IndexUses run() {
    for (NodeId id = 0; id < std::ssize(op_.nodes); ++id) {
      const Node& node = op_.nodes[id];
      if (node.operation != Operation::load) continue;
      const TensorDeclaration& tensor = op_.signature.tensors[node.item];
      if (tensor.role != TensorDeclaration::Role::index || followed(id) == kFalse) continue;
      if (const std::optional<int> load = copy(id)) {
        found_.uses.push_back({*load, followed(id)});
      } else {  // Which elements it picks is unknown, so all count.
        const int all = add({UseOperation::load, {}, node.item, 0, tensor.index_set()});
        found_.uses.push_back({all, kTrue});
      }
    }
    return found_;
  }

 private:
  static constexpr int kFalse = 0;
  static constexpr int kTrue = 1;

  struct User {
    NodeId id;
    std::size_t operand;
  };

  int needed(NodeId id) {
    if (needed_.contains(id)) return needed_.at(id);
    int where = kFalse;
    for (const User& user : users_[id]) {
      if (where != kTrue) where = either(where, at_operand(user, needed(user.id)));
    }
    return needed_[id] = where;
  }

  int followed(NodeId id) {
    if (followed_.contains(id)) return followed_.at(id);
    int where = kFalse;
    for (const User& user : users_[id]) {
      const Node& node = op_.nodes[user.id];
      int by_user = followed(user.id);
      if (node.operation == Operation::load) {
        by_user = either(by_user, both(needed(user.id), outside(id, node.gathered[user.operand])));
      }
      where = either(where, at_operand(user, by_user));
    }
    return followed_[id] = where;
  }

  int outside(NodeId position, int index) {
    const std::optional<int> value = copy(position);
    if (!value) return kTrue;
    const int size = add({.operation = UseOperation::size, .item = index});
    return either(add({UseOperation::less, {*value, kFalse}}),
                  add({UseOperation::less_equal, {size, *value}}));
  }

  // Turns a condition on a node's points into one on its operand's: true where the node reads the
  // operand at some point at which `condition` holds.
  int at_operand(const User& user, int condition) {
    if (condition == kFalse) return kFalse;
    const Node& node = op_.nodes[user.id];
    if (node.operation == Operation::select && user.operand > 0) {
      if (const std::optional<int> test = copy(node.operands[0])) {
        condition =
            both(condition, user.operand == 1 ? *test : add({UseOperation::logical_not, {*test}}));
      }
    }
    if (node.operation == Operation::scan) condition = here_or_later(condition, node.over);
    const IndexSet kept = op_.nodes[node.operands[user.operand]].free;
    IndexSet seen = found_.nodes[condition].free;
    if (segments_ && segments_->ties(node.free | node.over) &&
        contains(seen | kept, segments_->row)) {
      seen |= only(segments_->row) | only(segments_->member);
    }
    if ((seen & ~kept) == 0) return condition;
    return add({UseOperation::reduce_any, {condition}, 0, 0, seen & kept, seen & ~kept});
  }

  // True up to the last position along the index at which the condition holds.
  int here_or_later(int condition, IndexSet along) {
    if ((found_.nodes[condition].free & along) == 0) return condition;
    const int here = add({UseOperation::index, {}, std::countr_zero(along), 0, along});
    const int marked = add({UseOperation::select, {condition, here, add({.number = -1})}});
    const int last = add({UseOperation::reduce_max, {marked}, 0, 0, 0, along});
    return add({UseOperation::less_equal, {here, last}});
  }

  // None if IndexUses cannot express the node.
  std::optional<int> copy(NodeId id) {
    if (copies_.contains(id)) return copies_.at(id);
    const Node& node = op_.nodes[id];
    const std::optional<UseOperation> kind = kind_of(node);
    if (!kind || (node.segment && op_.empty)) return std::nullopt;
    std::vector<int> operands;
    for (const NodeId operand : node.operands) {
      const std::optional<int> copied = copy(operand);
      if (!copied) return copies_[id] = std::nullopt;
      operands.push_back(*copied);
    }
    const int copied =
        add({*kind, operands, node.item, node.number, node.free, node.over, node.gathered});
    return copies_[id] = node.operation == Operation::cast && is_small_integer(node.dtype)
                             ? saturated(copied, node.dtype)
                             : copied;
  }

  int saturated(int value, DType type) {
    const auto number = [&](int end) { return add({.number = static_cast<double>(end)}); };
    const int raised = add({UseOperation::max, {value, number(least_of(type))}});
    const int clamped = add({UseOperation::min, {raised, number(largest_of(type))}});
    const int is_number = add({UseOperation::equal, {value, value}});
    return add({UseOperation::select, {is_number, clamped, kFalse}});
  }

  int both(int a, int b) {
    if (a == kFalse || b == kTrue) return a;
    if (b == kFalse || a == kTrue) return b;
    return add({UseOperation::logical_and, {a, b}});
  }

  int either(int a, int b) {
    if (a == kTrue || b == kFalse) return a;
    if (b == kTrue || a == kFalse) return b;
    return add({UseOperation::logical_or, {a, b}});
  }

  int add(IndexUses::Node node) {
    for (const int operand : node.operands) node.free |= found_.nodes[operand].free & ~node.over;
    found_.nodes.push_back(std::move(node));
    return static_cast<int>(found_.nodes.size()) - 1;
  }

  const Operator& op_;
  std::optional<Segments> segments_;
  std::vector<std::vector<User>> users_;
  IndexUses found_;
  std::map<NodeId, int> needed_;
  std::map<NodeId, int> followed_;
  std::map<NodeId, std::optional<int>> copies_;
};

}  // namespace

IndexUses find_index_uses(const Operator& op) { return UseFinder(op).run(); }

}  // namespace warpfold
