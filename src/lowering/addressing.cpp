#include "lowering/addressing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace warpfold::lowering {
namespace {

// The CPU can stream only aligned vectors of at least this size.
constexpr int kLeastStreamedBytes = 16;

// Up to this stride, the CPU loads whole vectors and picks their lanes.
constexpr int kLongestShuffledStride = 4;

Expr dot(const Context& c, Position where, const auto& stride_of) {
  Expr sum = c.index(0);
  for (const Point* point : {&where.row, where.step}) {
    if (point == nullptr) continue;
    if (point->shift) sum = sum + point->shift * stride_of(point->dims.back());
    for (std::size_t k = 0; k < point->dims.size(); ++k)
      sum = sum + point->coordinates[k] * stride_of(point->dims[k]);
  }
  return sum;
}

// The offset of a position along the index.
Expr offset_along(const Context& c, int tensor, int index, Expr value) {
  const Expr narrow = c.b.cast(value, c.interface.index_type());
  if (value.lanes() == 1) c.b.assume(narrow, {.multiple = value.bounds().multiple});
  const Point point = locate(c, c.stage.problem.dims_of(only(index)), 1, narrow, c.b.truth(true));
  return tensor_offset(c, tensor, {point});
}

// A subscript's value wraps, as the formula's integers do.
Expr at_lanes(const Subscript& subscript, Expr lanes) {
  Builder& b = *lanes.builder;
  const Expr distance = b.apply(ir::Op::multiply, {subscript.step, b.cast(lanes, DType::i64)});
  return b.apply(ir::Op::add, {subscript.first, distance});
}

// Adds the offset and the range check of the subscript's value, which may be a vector.
void add_position(const Context& c, int tensor, const Subscript& subscript, Expr value,
                  Gather& gather) {
  const int index = subscript.index;
  if (!subscript.is_inside) gather.wanted = gather.wanted & is_in_range(c, index, value);
  if (extent(c, only(index)).constant() == 0) return;
  gather.offset = gather.offset + offset_along(c, tensor, index, value);
}

// Whether the stepping subscripts are in range in all the lanes that exist.
Expr stays_in_range(const Context& c, const Gather& gather, const Point& point) {
  Expr inside = c.b.truth(true);
  for (const Subscript& subscript : gather.stepping) {
    if (subscript.is_inside) continue;
    const auto& [index, first, step, is_inside] = subscript;
    const Expr lane = point.count ? point.count - 1 : c.b.integer(DType::i32, point.lanes - 1);
    // A step that fits the index cannot wrap around into range.
    const Expr size = c.b.cast(extent(c, only(index)), DType::i64);
    inside = inside & (step <= size) & (size.like(0) - size <= step);
    inside =
        inside & is_in_range(c, index, first) & is_in_range(c, index, at_lanes(subscript, lane));
  }
  return inside;
}

// The addresses of one tensor's elements at a Position.
struct Elements {
  Elements(const Context& context, int of, Position where, const Gather& gather)
      : c(context), tensor(of), point(vector_point(where)), predicate(gather.wanted) {
    const auto stride_of = [&](int dim) {
      return contains(gather.replaced, c.stage.problem.dims[dim].index)
                 ? c.index(0)
                 : c.interface.stride(c.b, tensor, dim);
    };
    offset = dot(c, where, stride_of) + gather.offset;
    stride = point.lanes > 1 ? stride_of(point.dims.back()) : c.index(0);
    for (const Subscript& subscript : gather.stepping) {
      offset = offset + offset_along(c, tensor, subscript.index, subscript.first);
      stride = stride + offset_along(c, tensor, subscript.index, subscript.step);
    }
    shuffles = !gather.stepping.empty() && !c.target.is_gpu() && one_address() &&
               stride.constant() &&
               std::abs(*stride.constant()) <= std::min(kLongestShuffledStride, point.lanes / 2);
  }

  bool one_address() const { return offset.lanes() == 1 && predicate.lanes() == 1; }
  bool contiguous() const { return one_address() && stride.constant() == 1; }
  bool uniform() const { return one_address() && stride.constant() == 0; }
  DType dtype() const { return c.stage.problem.tensors[tensor].layout.dtype; }

  ir::Access whole(bool streaming) const {
    const int alignment = c.interface.alignment(tensor, offset, point.lanes * size_of(dtype()));
    return {.array = c.interface.pointer(tensor),
            .offset = offset.id,
            .predicate = predicate.id,
            .count = point.count.id,
            .alignment = alignment,
            .streaming = streaming && (c.target.is_gpu() || alignment >= kLeastStreamedBytes)};
  }

  ir::Access lane(int number, bool streaming) const {
    Expr exists = c.b.extract(predicate, number);
    if (point.count && number > 0) exists = exists & (point.count.like(number) < point.count);
    return {.array = c.interface.pointer(tensor),
            .offset = (c.b.extract(offset, number) + stride * number).id,
            .predicate = exists.id,
            .alignment = size_of(dtype()),
            .streaming = streaming && c.target.is_gpu()};
  }

  Expr load(bool streaming) const {
    if (contiguous()) return c.b.load({dtype(), point.lanes}, whole(streaming), true);
    const auto by_lane = [&] {
      std::vector<Expr> lanes;
      for (int number = 0; number < (uniform() ? 1 : point.lanes); ++number)
        lanes.push_back(c.b.load({dtype()}, lane(number, streaming), true));
      return c.b.pack(lanes);
    };
    if (!shuffles || uniform()) return by_lane();
    const Expr is_full =
        point.count ? point.count.like(point.lanes) <= point.count : c.b.truth(true);
    return load_either(is_full, [&] { return load_shuffled(); }, by_lane);
  }

  // The last vector overlaps the one before, so nothing beyond the outermost lanes is read.
  Expr load_shuffled() const {
    const auto step = static_cast<int>(*stride.constant());
    const int lanes = point.lanes;
    const int lowest = std::min(step * (lanes - 1), 0);
    const int last_start = std::abs(step) * (lanes - 1) + 1 - lanes;
    std::vector<Expr> picked;
    for (int number = 0; number < lanes; ++number) {
      const int place = number * step - lowest;
      const int start = std::min(place / lanes * lanes, last_start);
      const ir::Access access{.array = c.interface.pointer(tensor),
                              .offset = (offset + (lowest + start)).id,
                              .predicate = predicate.id,
                              .alignment = size_of(dtype())};
      picked.push_back(c.b.extract(c.b.load({dtype(), lanes}, access, true), place - start));
    }
    return c.b.pack(picked);
  }

  // Branches between two ways to load the elements. Like a plain load, it is emitted only once.
  Expr load_either(Expr condition, const std::function<Expr()>& usual,
                   const std::function<Expr()>& rare) const {
    if (const auto fixed = condition.constant()) return *fixed != 0 ? usual() : rare();
    const std::string key =
        fmt::format("either {} {} {} {} {} {} {}", tensor, condition.id, offset.id, stride.id,
                    predicate.id, point.count.id, point.lanes);
    return c.b.reuse(key, [&] {
      const Expr result = c.b.declare(c.b.broadcast(c.b.number(dtype(), 0), point.lanes));
      c.b.when(
          condition, [&] { c.b.assign(result, usual()); }, [&] { c.b.assign(result, rare()); },
          true);
      return c.b.read(result);
    });
  }

  const Context& c;
  int tensor;
  const Point& point;
  Expr predicate;
  Expr offset;
  Expr stride;            // From lane to lane.
  bool shuffles = false;  // Whether load_shuffled suits it.
};

}  // namespace

const Point& vector_point(Position where) {
  return where.step != nullptr && where.step->lanes > 1 ? *where.step : where.row;
}

Expr count_points(const Context& c, const std::vector<int>& dims, int lanes) {
  Expr count = c.index(1);
  for (const int d : dims)
    count = count * ceil_div(c.interface.size(c.b, d), d == dims.back() ? lanes : 1);
  return c.b.assume(count, {0, c.interface.most_elements()});
}

Point locate(const Context& c, const std::vector<int>& dims, int lanes, Expr number, Expr valid) {
  Point point{dims, std::vector<Expr>(dims.size()), lanes, valid};
  for (std::size_t k = dims.size(); k-- > 0;) {
    const int width = k + 1 == dims.size() ? lanes : 1;
    const Expr size = c.interface.size(c.b, dims[k]);
    const Expr points = ceil_div(size, width);
    point.coordinates[k] = (k == 0 ? number : number % points) * width;
    if (k > 0) number = number / points;
    if (size.bounds().multiple % width != 0)
      point.count = c.b.cast(min(size - point.coordinates[k], width), DType::i32);
  }
  return point;
}

Expr tensor_offset(const Context& c, int tensor, Position where) {
  return dot(c, where, [&](int dim) { return c.interface.stride(c.b, tensor, dim); });
}

Gather plain_access(const Context& c) { return {0, c.index(0), c.b.truth(true)}; }

Expr is_in_range(const Context& c, int index, Expr value) {
  const DType wide = value.type().element == DType::i32 ? c.interface.index_type() : DType::i64;
  value = c.b.cast(value, wide);
  return (value.like(0) <= value) & (value < c.b.cast(extent(c, only(index)), wide));
}

void add_subscript(const Context& c, int tensor, const Subscript& subscript, int lanes,
                   Gather& gather) {
  const Problem& problem = c.stage.problem;
  const IndexSet index = only(subscript.index);
  gather.replaced |= index;
  if (subscript.step && problem.dims_of(index).size() == 1 && problem.extent(index) > 0) {
    gather.stepping.push_back(subscript);
  } else {
    const Expr value =
        subscript.step ? at_lanes(subscript, c.b.iota(DType::i64, lanes)) : subscript.first;
    add_position(c, tensor, subscript, value, gather);
  }
}

Expr load_tensor(const Context& c, int tensor, Position where, const Gather& gather,
                 bool streaming) {
  // Where the tensor does not vary along a point's dims, even an out-of-bounds point is safe to
  // load.
  const Extents& strides = c.stage.problem.tensors[tensor].strides;
  const auto varies = [&](int d) { return gather.replaced != 0 || strides[d] != 0; };
  Gather guarded = gather;
  for (const Point* point : {&where.row, where.step}) {
    if (point != nullptr && std::ranges::any_of(point->dims, varies))
      guarded.wanted = guarded.wanted & point->valid;
  }
  const Elements elements(c, tensor, where, guarded);
  if (gather.stepping.empty()) return elements.load(streaming);
  const auto by_lane = [&] {
    // In scalars, so that this path takes no vector registers from the usual one.
    std::vector<Expr> lanes;
    for (int lane = 0; lane < elements.point.lanes; ++lane) {
      Gather single{guarded.replaced, guarded.offset, guarded.wanted};
      for (const Subscript& each : gather.stepping)
        add_position(c, tensor, each, at_lanes(each, c.index(lane)), single);
      const ir::Access access = Elements(c, tensor, where, single).lane(lane, streaming);
      lanes.push_back(c.b.load({elements.dtype()}, access, true));
    }
    return c.b.pack(lanes);
  };
  if (!elements.one_address()) return by_lane();
  return elements.load_either(
      stays_in_range(c, gather, elements.point), [&] { return elements.load(streaming); }, by_lane);
}

void store_tensor(const Context& c, int tensor, Position where, Expr value, Expr predicate) {
  predicate = predicate & where.row.valid;
  const Elements elements(
      c, tensor, where,
      {0, c.index(0), where.step != nullptr ? predicate & where.step->valid : predicate});
  const bool streaming =
      c.target.cache_hints && c.hints.stores && (c.stage.streamed[tensor] || c.hints.row_stores);
  value = c.b.cast(value, elements.dtype());
  const auto store = [&](Expr stored, ir::Access access) {
    if (c.redirects != nullptr && c.redirects->contains(tensor)) {
      const StoreRedirect& redirect = c.redirects->at(tensor);
      access.shared = true;
      access.array = redirect.array;
      access.offset = (c.b.at(access.offset) - redirect.origin).id;
      access.streaming = false;
    }
    c.b.store(stored, access);
  };
  if (elements.contiguous())
    return store(c.b.broadcast(value, elements.point.lanes), elements.whole(streaming));
  for (int lane = 0; lane < elements.point.lanes; ++lane)
    store(c.b.extract(value, lane), elements.lane(lane, streaming));
}

void prefetch_tensor(const Context& c, int tensor, Position where, const Gather& gather) {
  const Elements elements(c, tensor, where,
                          {gather.replaced, gather.offset, c.b.truth(true), gather.stepping});
  if (!elements.contiguous() && !elements.uniform() && !elements.shuffles) return;
  const int bytes = size_of(elements.dtype());
  const auto stride = static_cast<int>(*elements.stride.constant());
  const int span = std::max(std::abs(stride) * elements.point.lanes, 1);
  for (int distance = 0; distance < span; distance += kFullAlignment / bytes) {
    c.b.prefetch({.array = c.interface.pointer(tensor),
                  .offset = (elements.offset + (stride < 0 ? -distance : distance)).id,
                  .alignment = bytes},
                 c.stage.writes(tensor));
  }
}

Expr position(const Context& c, IndexSet indices, Position where, DType type) {
  const Expr first = c.b.cast(first_position(c, indices, where), type);
  const Point& point = vector_point(where);
  if (point.lanes == 1) return first;
  const Expr stride = c.b.cast(c.interface.dense_stride(c.b, indices, point.dims.back()), type);
  return stride.constant() == 0 ? first : first + c.b.iota(type, point.lanes) * stride;
}

Expr first_position(const Context& c, IndexSet indices, Position where) {
  return dot(c, where, [&](int dim) { return c.interface.dense_stride(c.b, indices, dim); });
}

Expr extent(const Context& c, IndexSet indices) {
  return count_points(c, c.stage.problem.dims_of(indices), 1);
}

Span row_span(const Context& c, const Point& row) {
  const Expr size = extent(c, c.stage.rows.over);
  if (!c.stage.rows.segment) return {c.index(0), size, c.b.truth(true)};
  const int offsets = *c.stage.rows.segment;
  const DType dtype = c.stage.problem.tensors[offsets].layout.dtype;
  const Expr number = position(c, c.stage.segment_owner(), {row}, c.interface.index_type());
  const auto stored = [&](Expr at) {
    return c.b.cast(c.b.load({dtype},
                             {.array = c.interface.pointer(offsets),
                              .offset = at.id,
                              .predicate = row.valid.id,
                              .alignment = size_of(dtype)},
                             true),
                    DType::i64);
  };
  // Bad offsets must neither lead outside the tensors, nor leave an element in no segment.
  const Expr whole = c.b.cast(size, DType::i64);
  const Expr from = select(equal(number, 0), whole.like(0), min(max(stored(number), 0), whole));
  const Expr is_last = equal(number + 1, extent(c, c.stage.segment_owner()));
  const Expr to = select(is_last, whole, min(max(stored(number + 1), from), whole));
  const auto narrow = [&](Expr offset) {
    return c.b.assume(c.b.cast(offset, c.interface.index_type()), {0, size.bounds().most});
  };
  return {narrow(from).named("begin"), narrow(to - from).named("length"),
          equal(from, stored(number)) & equal(to, stored(number + 1))};
}

Expr lane_mask(const Context& c, const Point& point) {
  return point.count ? point.valid & (c.b.iota(DType::i32, point.lanes) < point.count)
                     : point.valid;
}

}  // namespace warpfold::lowering
