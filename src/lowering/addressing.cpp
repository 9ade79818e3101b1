#include "lowering/addressing.hpp"

#include <algorithm>

namespace warpfold::lowering {
namespace {

// The CPU can stream only aligned vectors of at least this size.
constexpr int kLeastStreamedBytes = 16;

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

const Point& vector_point(Position where) {
  return where.step != nullptr && where.step->lanes > 1 ? *where.step : where.row;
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

  const Context& c;
  int tensor;
  const Point& point;
  Expr predicate;
  Expr offset;
  Expr stride;  // From lane to lane.
};

}  // namespace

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

void add_index(const Context& c, int tensor, int index, Expr value, Gather& gather) {
  gather.replaced |= only(index);
  gather.wanted = gather.wanted & is_in_range(c, index, value);
  if (extent(c, only(index)).constant() == 0) return;
  const Point point = locate(c, c.stage.problem.dims_of(only(index)), 1,
                             c.b.cast(value, c.interface.index_type()), gather.wanted);
  gather.offset = gather.offset + tensor_offset(c, tensor, {point});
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
  if (elements.contiguous())
    return c.b.load({elements.dtype(), elements.point.lanes}, elements.whole(streaming), true);
  std::vector<Expr> lanes;
  for (int lane = 0; lane < (elements.uniform() ? 1 : elements.point.lanes); ++lane) {
    lanes.push_back(c.b.load({elements.dtype()}, elements.lane(lane, streaming), true));
  }
  return c.b.pack(lanes);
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
  const Elements elements(c, tensor, where, {gather.replaced, gather.offset, c.b.truth(true)});
  if (!elements.contiguous() && !elements.uniform()) return;
  const int bytes = size_of(elements.dtype());
  const int lanes = elements.contiguous() ? elements.point.lanes : 1;
  for (int lane = 0; lane < lanes; lane += kFullAlignment / bytes) {
    c.b.prefetch({.array = c.interface.pointer(tensor),
                  .offset = (elements.offset + lane).id,
                  .alignment = bytes},
                 c.stage.writes(tensor));
  }
}

Expr position(const Context& c, IndexSet indices, Position where, DType type) {
  const auto stride_of = [&](int dim) { return c.interface.dense_stride(c.b, indices, dim); };
  const Expr first = c.b.cast(dot(c, where, stride_of), type);
  const Point& point = vector_point(where);
  if (point.lanes == 1) return first;
  const Expr stride = c.b.cast(stride_of(point.dims.back()), type);
  return stride.constant() == 0 ? first : first + c.b.iota(type, point.lanes) * stride;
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
