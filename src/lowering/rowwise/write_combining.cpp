#include "lowering/rowwise/write_combining.hpp"

#include <algorithm>
#include <bit>

namespace warpfold::lowering {
namespace {

// A load that spans two recent stores stalls until both reach the cache, so lines are flushed late.
constexpr int kLinesBehind = 8;
// Each wrap-around of the buffer costs a copy and a mispredicted branch.
constexpr int kLeastLines = 128;

Expr round_down(Expr place, std::int64_t step) { return place / step * step; }

}  // namespace

WriteCombiner::WriteCombiner(const Context& c, const WriteCombining& combining, Expr begin)
    : c_(c), begin_(begin) {
  for (const int tensor : combining.tensors) {
    const DType type = c.stage.problem.tensors[tensor].layout.dtype;
    const int line = kFullAlignment / size_of(type);
    // The buffer must hold a part, the unflushed lines before it, and a partial line at either end.
    const std::int64_t live = combining.largest_part + (kLinesBehind + 2L) * line;
    const auto size = static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(std::max(live, std::int64_t{kLeastLines} * line)));
    rings_.push_back({tensor, type, line, size,
                      c.b.add_shared(type, size + combining.largest_part + line),
                      c.b.declare(round_down(begin, line)).named("sent")});
  }
}

void WriteCombiner::fill(Expr begin, Expr end, const std::function<void()>& stores) {
  for (const Ring& ring : rings_)
    c_.redirects[ring.tensor] = {ring.array, round_down(begin, ring.size)};
  stores();
  for (const Ring& ring : rings_) {
    const Expr overhang = end - c_.redirects.extract(ring.tensor).mapped().origin - ring.size;
    c_.b.loop(c_.index(0), overhang, ring.line, [&](Expr at) {
      const auto place = [&](Expr offset) {
        return ir::Access{
            .shared = true, .array = ring.array, .offset = offset.id, .alignment = kFullAlignment};
      };
      c_.b.store(c_.b.load({ring.type, ring.line}, place(at + ring.size)), place(at));
    });
    send_lines(ring, max(end - kLinesBehind * ring.line, begin_));
  }
}

void WriteCombiner::close(Expr end) {
  for (const Ring& ring : rings_) {
    send_lines(ring, end);
    const Expr rest = max(round_down(end, ring.line), begin_);
    c_.b.when(rest < end, [&] { send_piece(ring, rest, end); });
  }
}

Expr WriteCombiner::read(const Ring& ring, Expr place) const {
  const std::int64_t aligned = place.bounds().multiple * size_of(ring.type);
  return c_.b.load(
      {ring.type, ring.line},
      {.shared = true,
       .array = ring.array,
       .offset = (place % ring.size).id,
       .alignment = static_cast<int>(std::min<std::int64_t>(aligned, kFullAlignment))});
}

// Flushes the whole lines before `end`. The run's first line may be shared with another thread's
// run, and is then written with an ordinary masked store.
void WriteCombiner::send_lines(const Ring& ring, Expr end) const {
  Builder& b = c_.b;
  const Expr last = round_down(end, ring.line);
  b.loop(b.assume(b.read(ring.sent), {.multiple = ring.line}), last, ring.line, [&](Expr place) {
    b.when(
        begin_.bounds().multiple % ring.line == 0 ? b.truth(false) : place < begin_,
        [&] { send_piece(ring, begin_, place + ring.line); },
        [&] {
          b.store(read(ring, place),
                  {.array = c_.interface.pointer(ring.tensor),
                   .offset = place.id,
                   .alignment = c_.interface.alignment(ring.tensor, place, kFullAlignment),
                   .streaming = true});
        });
  });
  b.assign(ring.sent, last);
}

void WriteCombiner::send_piece(const Ring& ring, Expr begin, Expr end) const {
  c_.b.store(read(ring, begin), {.array = c_.interface.pointer(ring.tensor),
                                 .offset = begin.id,
                                 .count = c_.b.cast(end - begin, DType::i32).id,
                                 .alignment = size_of(ring.type)});
}

}  // namespace warpfold::lowering
