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

WriteCombiner::WriteCombiner(const RowContext& c, const WriteCombining& combining, Expr begin)
    : c_(c), begin_(begin) {
  for (const int tensor : combining.tensors) {
    const DType type = c.stage.problem.tensors[tensor].layout.dtype;
    const int line = kFullAlignment / size_of(type);
    // The buffer must hold a part, the unflushed lines before it, and a partial line at either end.
    const std::int64_t live = combining.largest_part + (kLinesBehind + 2L) * line;
    const auto size = static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(std::max(live, std::int64_t{kLeastLines} * line)));
    buffers_.push_back({tensor, type, line, size,
                        c.b.add_shared(type, size + combining.largest_part + line),
                        c.b.declare(round_down(begin, line)).named("sent")});
  }
}

void WriteCombiner::fill(Expr begin, Expr end, const std::function<void()>& stores) {
  for (const Buffer& buffer : buffers_)
    (*c_.redirects)[buffer.tensor] = {buffer.array, round_down(begin, buffer.size)};
  stores();
  for (const Buffer& buffer : buffers_) {
    const Expr overhang = end - c_.redirects->extract(buffer.tensor).mapped().origin - buffer.size;
    c_.b.loop(c_.index(0), overhang, buffer.line, [&](Expr at) {
      const auto place = [&](Expr offset) {
        return ir::Access{.shared = true,
                          .array = buffer.array,
                          .offset = offset.id,
                          .alignment = kFullAlignment};
      };
      c_.b.store(c_.b.load({buffer.type, buffer.line}, place(at + buffer.size)), place(at));
    });
    flush_lines(buffer, max(end - kLinesBehind * buffer.line, begin_));
  }
}

void WriteCombiner::close(Expr end) {
  for (const Buffer& buffer : buffers_) {
    flush_lines(buffer, end);
    const Expr rest = max(round_down(end, buffer.line), begin_);
    c_.b.when(rest < end, [&] { flush_partial_line(buffer, rest, end); });
  }
}

Expr WriteCombiner::read(const Buffer& buffer, Expr place) const {
  const std::int64_t aligned = place.bounds().multiple * size_of(buffer.type);
  return c_.b.load(
      {buffer.type, buffer.line},
      {.shared = true,
       .array = buffer.array,
       .offset = (place % buffer.size).id,
       .alignment = static_cast<int>(std::min<std::int64_t>(aligned, kFullAlignment))});
}

// Flushes the whole lines before `end`. The run's first line may be shared with another thread's
// run, and is then written with an ordinary masked store.
void WriteCombiner::flush_lines(const Buffer& buffer, Expr end) const {
  Builder& b = c_.b;
  const Expr last = round_down(end, buffer.line);
  b.loop(b.assume(b.read(buffer.flushed), {.multiple = buffer.line}), last, buffer.line,
         [&](Expr place) {
           b.when(
               begin_.bounds().multiple % buffer.line == 0 ? b.truth(false) : place < begin_,
               [&] { flush_partial_line(buffer, begin_, place + buffer.line); },
               [&] {
                 b.store(read(buffer, place),
                         {.array = c_.interface.pointer(buffer.tensor),
                          .offset = place.id,
                          .alignment = c_.interface.alignment(buffer.tensor, place, kFullAlignment),
                          .streaming = true});
               });
         });
  b.assign(buffer.flushed, last);
}

void WriteCombiner::flush_partial_line(const Buffer& buffer, Expr begin, Expr end) const {
  c_.b.store(read(buffer, begin), {.array = c_.interface.pointer(buffer.tensor),
                                   .offset = begin.id,
                                   .count = c_.b.cast(end - begin, DType::i32).id,
                                   .alignment = size_of(buffer.type)});
}

}  // namespace warpfold::lowering
