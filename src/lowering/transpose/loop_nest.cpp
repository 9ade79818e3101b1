#include "lowering/transpose/loop_nest.hpp"

#include "lowering/grid.hpp"
#include "lowering/lanes.hpp"

namespace warpfold::lowering {
namespace {

// Emits one block's work.
class TransposeBlock {
 public:
  TransposeBlock(const Context& c, const TransposeGeometry& geometry, const BlockOrigin& origin)
      : c_(c),
        g_(geometry),
        p_(geometry.profile),
        vector_(geometry.schedule.vector),
        batch_(batch_point(c, p_.batch, origin)),
        first_m_(origin.starts.back()),
        first_n_(origin.starts[p_.batch.size()]) {}

  // Tiles follow one another along m, so that each input row is read in order.
  void emit_for_cpu() const {
    const std::int64_t height = std::int64_t{g_.schedule.tile_m} * vector_;
    const std::int64_t width = std::int64_t{g_.schedule.tile_n} * vector_;
    c_.b.loop(first_n_, min(first_n_ + g_.span_n(), size(p_.n)), width, [&](Expr n) {
      c_.b.loop(first_m_, min(first_m_ + g_.span_m(), size(p_.m)), height, [&](Expr m) {
        const auto whole = [&] {
          for (int k = 0; k < height; k += vector_) emit_strip(m + k, n, g_.schedule.tile_n, false);
        };
        // A ragged tile takes only the squares that exist, since a thin matrix has few of them.
        const auto ragged = [&] {
          c_.b.loop(m, min(m + height, size(p_.m)), vector_, [&](Expr row) {
            c_.b.loop(n, min(n + width, size(p_.n)), vector_,
                      [&](Expr column) { emit_strip(row, column, 1, true); });
          });
        };
        c_.b.when(fits(p_.m, m, height) & fits(p_.n, n, width), whole, ragged);
      });
    });
  }

  // Streaming stores are fast only in long runs, and so are loads only from a few rows at a time.
  // So the block is transposed a strip at a time onto the stack, and then written row by row.
  void emit_staged_for_cpu() const {
    Builder& b = c_.b;
    const std::int64_t pitch = g_.staged_pitch();
    std::vector<int> arrays;
    for (const NodeId id : p_.crossed)
      arrays.push_back(b.add_shared(stored_type(id), pitch * g_.span_m()));
    const auto access = [&](std::size_t k, Expr m, Expr n) {
      const int bytes = vector_ * size_of(stored_type(p_.crossed[k]));
      return ir::Access{.shared = true,
                        .array = arrays[k],
                        .offset = (m * pitch + n).id,
                        .alignment = std::min(bytes, kFullAlignment)};
    };
    const Expr height = min(size(p_.m) - first_m_, g_.span_m());
    const Expr width = min(size(p_.n) - first_n_, g_.span_n());

    b.loop(c_.index(0), width, vector_, [&](Expr n) {
      b.loop(c_.index(0), height, vector_, [&](Expr m) {
        const auto stage = [&](bool guarded) {
          const std::vector<Tuple> rows = load_square(first_m_ + m, first_n_ + n, guarded);
          for (int row = 0; row < vector_; ++row) {
            for (std::size_t k = 0; k < arrays.size(); ++k)
              b.store(rows[row][k], access(k, m + row, n));
          }
        };
        b.when(
            fits(p_.m, first_m_ + m, vector_) & fits(p_.n, first_n_ + n, vector_),
            [&] { stage(false); }, [&] { stage(true); });
        prefetch_square(first_m_ + m, first_n_ + n + vector_);
      });
    });
    b.loop(c_.index(0), height, 1, [&](Expr m) {
      const auto write = [&](Expr n, bool guarded) {
        Tuple crossed;
        for (std::size_t k = 0; k < arrays.size(); ++k)
          crossed.push_back(b.load({stored_type(p_.crossed[k]), vector_}, access(k, m, n)));
        store_outputs(first_m_ + m, first_n_ + n, crossed, guarded);
      };
      const Expr whole = width / vector_ * vector_;
      b.loop(c_.index(0), whole, vector_, [&](Expr n) { write(n, false); });
      b.when(whole < width, [&] { write(whole, true); });
    });
  }

  void emit_for_gpu() const {
    Builder& b = c_.b;
    const int threads = g_.threads();
    const Expr thread = b.cast(thread_in_block(b), c_.interface.index_type());
    // A column of padding spreads the transposed reads over the banks.
    const std::int64_t pitch = g_.span_m() + 1;
    std::vector<int> arrays;
    for (const NodeId id : p_.crossed)
      arrays.push_back(b.add_shared(stored_type(id), pitch * g_.span_n()));
    const auto access = [&](std::size_t k, Expr m, Expr n) {
      return ir::Access{.shared = true,
                        .array = arrays[k],
                        .offset = (n * pitch + m).id,
                        .alignment = size_of(stored_type(p_.crossed[k]))};
    };
    const bool guarded =
        (fits(p_.m, first_m_, g_.span_m()) & fits(p_.n, first_n_, g_.span_n())).constant() != 1;
    const std::int64_t items = g_.span_m() * g_.span_n() / vector_;

    // All the loads come first, so that they are in flight together.
    std::vector<std::array<Expr, 2>> places;
    std::vector<Tuple> loaded;
    for (std::int64_t item = 0; item < items; item += threads) {
      const Expr first = (thread + item) * vector_;
      const auto [m, n] = places.emplace_back(std::array{first % g_.span_m(), first / g_.span_m()});
      loaded.push_back(load_crossed(first_m_ + m, first_n_ + n, guarded));
    }
    for (std::size_t i = 0; i < loaded.size(); ++i) {
      for (std::size_t k = 0; k < arrays.size(); ++k) {
        for (int lane = 0; lane < vector_; ++lane)
          b.store(b.extract(loaded[i][k], lane), access(k, places[i][0] + lane, places[i][1]));
      }
    }
    b.barrier();
    for (std::int64_t item = 0; item < items; item += threads) {
      const Expr first = (thread + item) * vector_;
      const Expr m = first / g_.span_n();
      const Expr n = first % g_.span_n();
      Tuple crossed;
      for (std::size_t k = 0; k < arrays.size(); ++k) {
        std::vector<Expr> lanes;
        for (int lane = 0; lane < vector_; ++lane)
          lanes.push_back(b.load({stored_type(p_.crossed[k])}, access(k, m, n + lane)));
        crossed.push_back(b.pack(lanes));
      }
      store_outputs(first_m_ + m, first_n_ + n, crossed, guarded);
    }
  }

 private:
  Expr size(int dim) const { return c_.interface.size(c_.b, dim); }
  DType stored_type(NodeId load) const {
    return c_.stage.problem.tensors[c_.stage.op.nodes[load].item].layout.dtype;
  }

  // `first` is a multiple of `span`.
  Expr fits(int dim, Expr first, std::int64_t span) const {
    const std::optional<std::int64_t> fixed = size(dim).constant();
    return fixed && *fixed % span == 0 ? c_.b.truth(true) : first + span <= size(dim);
  }

  // One element along `outer`, and a vector along `inner`.
  Point point(int outer, Expr row, int inner, Expr first, bool guarded) const {
    Point own{{outer, inner}, {row, first}, vector_, c_.b.truth(true)};
    if (guarded) {
      own.valid = (row < size(outer)) & (first < size(inner));
      if (size(inner).bounds().multiple % vector_ != 0)
        own.count = c_.b.cast(max(min(size(inner) - first, vector_), 1), DType::i32);
    }
    return extended(batch_, own);
  }

  Tuple load_crossed(Expr m, Expr n, bool guarded) const {
    Values values(c_, point(p_.n, n, p_.m, m, guarded));
    Tuple loaded;
    for (const NodeId id : p_.crossed) loaded.push_back(c_.b.broadcast(values.raw(id), vector_));
    return loaded;
  }

  void store_outputs(Expr m, Expr n, const Tuple& crossed, bool guarded) const {
    Values values(c_, point(p_.m, m, p_.n, n, guarded));
    for (std::size_t k = 0; k < crossed.size(); ++k) values.set(p_.crossed[k], crossed[k]);
    // All the loads come before the stores, as an output may be an input.
    for (const Output& output : c_.stage.op.outputs) values.raw(output.value);
    for (const Output& output : c_.stage.op.outputs)
      store_tensor(c_, output.tensor, values.where(), values.value(output.value), c_.b.truth(true));
  }

  // For each of a vector's worth of rows along m, the crossed loads as vectors along n.
  std::vector<Tuple> load_square(Expr m, Expr n, bool guarded) const {
    std::vector<Tuple> loaded, rows(vector_);
    for (int k = 0; k < vector_; ++k) loaded.push_back(load_crossed(m, n + k, guarded));
    for (std::size_t i = 0; i < p_.crossed.size(); ++i) {
      std::vector<Expr> vectors;
      for (const Tuple& each : loaded) vectors.push_back(each[i]);
      vectors = transpose_vectors(std::move(vectors));
      for (int row = 0; row < vector_; ++row) rows[row].push_back(vectors[row]);
    }
    return rows;
  }

  // Only at the start of a cache line.
  void prefetch_square(Expr m, Expr n) const {
    c_.b.when(equal(m % (kFullAlignment / p_.element_bytes), 0), [&] {
      for (int k = 0; k < vector_; ++k) {
        const Point line = lane_of(point(p_.n, n + k, p_.m, m, false), c_.index(0));
        for (const NodeId id : p_.crossed)
          prefetch_tensor(c_, c_.stage.op.nodes[id].item, {line}, plain_access(c_));
      }
    });
  }

  // A vector's worth of a tile's rows. Each row is stored in one go.
  void emit_strip(Expr m, Expr n, int columns, bool guarded) const {
    std::vector<std::vector<Tuple>> squares;
    for (int column = 0; column < columns; ++column)
      squares.push_back(load_square(m, n + column * vector_, guarded));
    for (int row = 0; row < vector_; ++row) {
      for (int column = 0; column < columns; ++column)
        store_outputs(m + row, n + column * vector_, squares[column][row], guarded);
    }
  }

  const Context& c_;
  const TransposeGeometry& g_;
  const TransposeProfile& p_;
  int vector_;
  Point batch_;
  Expr first_m_;
  Expr first_n_;
};

}  // namespace

void add_stage(const TransposeGeometry& geometry, Interface& interface, ir::Program& program) {
  using Stream = TransposeSchedule::Stream;
  const TransposeProfile& p = geometry.profile;
  const Stream stream = geometry.schedule.stream;
  add_kernel(program, p.target, geometry.threads(), [&](Builder& b) {
    const Context c{p.stage,
                    p.target,
                    interface,
                    b,
                    {stream == Stream::loads || stream == Stream::both, stream >= Stream::stores}};
    CountFormula grid;
    for (const int d : p.batch) grid.factors.push_back({d});
    grid.factors.insert(grid.factors.end(), {{p.n, geometry.span_n()}, {p.m, geometry.span_m()}});
    return for_each_block(c, grid, [&](const BlockOrigin& origin) {
      const TransposeBlock block(c, geometry, origin);
      if (p.target.is_gpu()) return block.emit_for_gpu();
      geometry.stages_on_stack() ? block.emit_staged_for_cpu() : block.emit_for_cpu();
    });
  });
}

}  // namespace warpfold::lowering
