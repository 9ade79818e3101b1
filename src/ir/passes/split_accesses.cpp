#include <algorithm>

#include "ir/passes/passes.hpp"
#include "ir/rewriter.hpp"

namespace warpfold::ir {
namespace {

class SplitAccesses : public Rewriter {
 public:
  explicit SplitAccesses(const Target& target) : target_(target) {}

 private:
  int piece_lanes(Type type, const Access& access) const {
    return std::clamp(std::min(access.alignment, target_.vector_bytes) / size_of(type.element), 1,
                      type.lanes);
  }

  // Whether the access's `count` includes this lane.
  Expr reaches(const Access& access, int lane) {
    return access.count == kNone || lane == 0 ? b.truth(true)
                                              : b.integer(DType::i32, lane) < b.at(access.count);
  }

  // The access to one piece, from lane `first` on, made only if `wanted`.
  Access piece(Access access, Type type, int first, Expr wanted) {
    access.offset = (b.at(access.offset) + first).id;
    access.predicate = (access.predicate == kNone ? wanted : b.at(access.predicate) & wanted).id;
    access.count = kNone;
    access.alignment = type.bytes();
    return access;
  }

  Expr load_piece(Type type, const Access& access, int first) {
    const Type scalar{type.element};
    const auto whole = [&] { return b.load(type, piece(access, type, first, b.truth(true))); };
    const auto by_lanes = [&] {
      std::vector<Expr> lanes;
      for (int lane = first; lane < first + type.lanes; ++lane) {
        lanes.push_back(b.load(scalar, piece(access, scalar, lane, reaches(access, lane))));
      }
      return b.pack(lanes);
    };
    const Expr full = reaches(access, first + type.lanes - 1);
    if (full.constant() == 1) return whole();
    if (full.constant() == 0 || type.lanes == 1) return by_lanes();
    const Expr result = b.declare(b.pack(std::vector(type.lanes, b.number(type.element, 0))));
    b.when(full, [&] { b.assign(result, whole()); }, [&] { b.assign(result, by_lanes()); });
    return b.read(result);
  }

  Expr load(Type type, const Access& access) override {
    const int width = piece_lanes(type, access);
    if (width == type.lanes) return load_piece(type, access, 0);
    std::vector<Expr> lanes;
    for (int first = 0; first < type.lanes; first += width) {
      const Expr loaded = load_piece({type.element, width}, access, first);
      for (int lane = 0; lane < width; ++lane) lanes.push_back(b.extract(loaded, lane));
    }
    return b.pack(lanes);
  }

  void store(Expr value, const Access& access) override {
    const int width = piece_lanes(value.type(), access);
    const auto store_lanes = [&](int first, int lanes, Expr wanted) {
      const Expr part = b.extract(value, first, lanes);
      b.store(part, piece(access, part.type(), first, wanted));
    };
    for (int first = 0; first < value.lanes(); first += width) {
      const Expr full = reaches(access, first + width - 1);
      store_lanes(first, width, full);
      for (int lane = first; lane < first + width - 1; ++lane)
        store_lanes(lane, 1, ~full & reaches(access, lane));
    }
  }

  const Target& target_;
};

}  // namespace

Kernel split_accesses(Kernel kernel, const Target& target) {
  return target.is_gpu() ? SplitAccesses(target).run(std::move(kernel)) : std::move(kernel);
}

}  // namespace warpfold::ir
