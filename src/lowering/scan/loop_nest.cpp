#include "lowering/scan/loop_nest.hpp"

#include <deque>

#include "lowering/grid.hpp"
#include "lowering/reduction_loop.hpp"
#include "lowering/scan/cross_thread_scan.hpp"
#include "lowering/split_results.hpp"
#include "lowering/streaming.hpp"

namespace warpfold::lowering {
namespace {

// What a kernel stores: the total of each part of a split row, or the stage's outputs.
enum class ScanPass { totals, outputs };

// Emits one block's work. A "carry" holds each scan's total of all the earlier steps of a row.
class ScanBlock {
 public:
  ScanBlock(const Context& c, const ScanGeometry& geometry, ScanPass pass, SplitResults& totals,
            const BlockOrigin& origin)
      : c_(c),
        g_(geometry),
        s_(geometry.schedule),
        pass_(pass),
        totals_(totals),
        origin_(origin),
        threads_(c, geometry),
        member_(c.b.cast(threads_.thread_in_row, c.interface.index_type())),
        range_(split_of(steps_over(c, c.stage.reduced, geometry.step_lanes()), origin.split,
                        s_.splits, geometry.steps_at_once())) {
    for (const NodeId id : geometry.profile.scans) scans_.emplace_back(c, id);
  }

  void emit() {
    if (c_.target.is_gpu()) {
      const Expr number = c_.b.cast(threads_.row_in_block, c_.interface.index_type());
      scan_row(row_at(number * g_.row_lanes(), s_.rows == 1));
    } else if (g_.across() && s_.rows > 1) {
      scan_rows_together();
    } else {
      for_each_row([&](const Point& row, Expr) { scan_row(row); });
    }
  }

 private:
  // The row, or vector of rows, that lies so far from the block's first.
  Point row_at(Expr distance, bool is_inside) const {
    const std::vector<int>& kept = c_.stage.kept;
    if (kept.empty()) return {.valid = equal(distance, 0)};
    const Expr size = c_.interface.size(c_.b, kept.back());
    const Coordinate last =
        make_coordinate(c_, kept.back(), origin_.starts.back() + distance, g_.row_lanes(),
                        is_inside || size.bounds().multiple % g_.block_rows() == 0);
    Point row = extended(batch_point(c_, {kept.begin(), kept.end() - 1}, origin_), last);
    row.valid = last.exists;
    return row;
  }

  // CPU only.
  void for_each_row(const std::function<void(const Point&, Expr distance)>& body) const {
    const auto each = [&](Expr distance) { body(row_at(distance, true), distance); };
    if (s_.rows == 1 || c_.stage.kept.empty()) return each(c_.index(0));
    const Expr left = c_.interface.size(c_.b, c_.stage.kept.back()) - origin_.starts.back();
    c_.b.loop(c_.index(0), min(left, g_.block_rows()), g_.row_lanes(), each);
  }

  // The CPU takes the steps that need a guard one at a time.
  Strides strides() const {
    return {g_.steps_at_once(), c_.target.is_gpu() ? g_.steps_at_once() : 1};
  }

  void scan_row(const Point& row) {
    Values(c_, row).hoist(g_.profile.nodes);
    const Partials carry =
        reduce_steps(c_.b, {{nullptr, first_carry(row)}}, range_, strides(),
                     [&](const Partials& so_far, Expr first, bool guarded) {
                       return Partials{{nullptr, advance(row, so_far[0].state, first, guarded)}};
                     });
    save_total(row, carry[0].state);
  }

  // The loop over rows is the inner one, so that memory is read in order. The carries wait on the
  // stack.
  void scan_rows_together() {
    Builder& b = c_.b;
    std::vector<int> arrays;
    for (const ScanOperation& scan : scans_)
      arrays.push_back(b.add_shared(scan.type, g_.block_rows()));
    const auto access = [&](std::size_t k, Expr distance) {
      return ir::Access{.shared = true,
                        .array = arrays[k],
                        .offset = distance.id,
                        .alignment = std::min(size_of(scans_[k].type) * s_.vector, kFullAlignment)};
    };
    const auto put = [&](Expr distance, const Tuple& carry) {
      for (std::size_t k = 0; k < carry.size(); ++k) b.store(carry[k], access(k, distance));
    };
    const auto get = [&](Expr distance) {
      Tuple carry;
      for (std::size_t k = 0; k < scans_.size(); ++k)
        carry.push_back(b.load({scans_[k].type, s_.vector}, access(k, distance)));
      return carry;
    };
    for_each_row([&](const Point& row, Expr distance) { put(distance, first_carry(row)); });
    reduce_steps(b, {}, range_, strides(), [&](const Partials& none, Expr first, bool guarded) {
      for_each_row([&](const Point& row, Expr distance) {
        put(distance, advance(row, get(distance), first, guarded));
      });
      return none;
    });
    for_each_row([&](const Point& row, Expr distance) { save_total(row, get(distance)); });
  }

  void save_total(const Point& row, const Tuple& carry) const {
    if (pass_ == ScanPass::totals)
      totals_.save(c_, row, origin_.split, carry, row.valid & equal(member_, 0));
  }

  // That of the row's earlier parts.
  Tuple first_carry(const Point& row) {
    Tuple identity;
    for (const ScanOperation& scan : scans_) identity.push_back(scan.identity(g_.row_lanes()));
    if (pass_ == ScanPass::totals || s_.splits == 1) return identity;
    const auto add_parts = [&](const Partials& so_far, Expr first) {
      const Expr part = first + member_;
      const Tuple loaded = totals_.load(c_, row, min(part, s_.splits - 2));
      std::vector<CrossThreadScan::Item> items;
      for (std::size_t k = 0; k < scans_.size(); ++k)
        items.push_back({&scans_[k], select(part < origin_.split, loaded[k], identity[k])});
      threads_.scan(items);
      Partials carry = so_far;
      for (std::size_t k = 0; k < scans_.size(); ++k)
        carry[0].state[k] = scans_[k](carry[0].state[k], items[k].total);
      return carry;
    };
    return carry_through_loop(c_.b, {{nullptr, identity}}, c_.index(0), origin_.split, s_.group,
                              add_parts)[0]
        .state;
  }

  Point step_at(Expr number, bool guarded) const {
    const std::vector<int>& dims = c_.stage.reduced;
    const int lanes = g_.step_lanes();
    if (!guarded && dims.size() == 1) return {dims, {number * lanes}, lanes, c_.b.truth(true)};
    const bool may_overrun = guarded && c_.target.is_gpu();
    return locate(c_, dims, lanes, number, may_overrun ? number < range_.end : c_.b.truth(true));
  }

  // One step of a thread.
  struct Step {
    Step(Values& row, Point at) : point(std::move(at)), values(row, point, true) {}
    Point point;
    Values values;
    Tuple scanned;  // For each scan.
  };

  // Emits one iteration, and returns the next carry.
  //
  // A thread scans a run of neighbouring steps by itself, and then the row's threads scan the
  // totals of their runs. Along a row, each step is a run, so that neighbouring threads read
  // neighbouring memory. Across rows they do that anyway, and one long run needs fewer exchanges.
  Tuple advance(const Point& row, Tuple carry, Expr first, bool guarded) {
    const int count = guarded && !c_.target.is_gpu() ? 1 : s_.unroll;
    const int run = g_.across() ? count : 1;
    Values row_values(c_, row);
    std::deque<Step> steps;
    for (int u = 0; u < count; ++u) {
      const Expr number = first + member_ * run + (u / run * run * s_.group + u % run);
      load_terms(steps.emplace_back(row_values, step_at(number, guarded)));
    }

    std::vector<CrossThreadScan::Item> runs;
    for (int start = 0; start < count; start += run) {
      for (std::size_t k = 0; k < scans_.size(); ++k) {
        Expr total;
        for (int u = start; u < start + run; ++u) {
          Expr& value = steps[u].scanned[k];
          value = g_.across() ? scans_[k](total, value) : scans_[k].scan_lanes(value);
          total = g_.across() ? value : c_.b.extract(value, s_.vector - 1);
        }
        runs.push_back({&scans_[k], total});
      }
    }
    threads_.scan(runs);

    // The carry grows once in an iteration, which shortens its chain of roundings.
    for (std::size_t k = 0; k < scans_.size(); ++k) {
      const ScanOperation& combine = scans_[k];
      Expr earlier_runs;
      for (int start = 0; start < count; start += run) {
        const CrossThreadScan::Item& own = runs[start / run * scans_.size() + k];
        const Expr before = combine(carry[k], combine(earlier_runs, own.before));
        for (int u = start; u < start + run; ++u)
          steps[u].values.set(combine.node, combine(before, steps[u].scanned[k]));
        earlier_runs = combine(earlier_runs, own.total);
      }
      carry[k] = combine(carry[k], earlier_runs);
    }
    if (pass_ == ScanPass::outputs) store_outputs(steps);
    return carry;
  }

  void load_terms(Step& step) const {
    for (const ScanOperation& scan : scans_) {
      const Expr term = c_.b.broadcast(step.values.get(scan.operand, scan.type), s_.vector);
      step.scanned.push_back(select(lane_mask(c_, step.point), term, scan.identity()));
    }
  }

  // All the loads come before the stores, as an output may be an input.
  void store_outputs(std::deque<Step>& steps) const {
    for (Step& step : steps) {
      for (const Output& output : c_.stage.op.outputs) step.values.raw(output.value);
    }
    for (Step& step : steps) {
      for (const Output& output : c_.stage.op.outputs) {
        store_tensor(c_, output.tensor, step.values.where(), step.values.value(output.value),
                     c_.b.truth(true));
      }
    }
  }

  const Context& c_;
  const ScanGeometry& g_;
  const ScanSchedule& s_;
  ScanPass pass_;
  SplitResults& totals_;
  const BlockOrigin& origin_;
  CrossThreadScan threads_;
  Expr member_;  // The thread's index in its row.
  StepRange range_;
  std::vector<ScanOperation> scans_;
};

}  // namespace

void add_stage(const ScanGeometry& geometry, Interface& interface, ir::Program& program) {
  using Stream = ScanSchedule::Stream;
  const Stage& stage = geometry.profile.stage;
  const Target& target = geometry.profile.target;
  const ScanSchedule& s = geometry.schedule;
  if (stage.size(stage.kept) == 0 || stage.size(stage.reduced) == 0) {
    return add_kernel(program, target, geometry.threads(),
                      [](Builder&) { return CountFormula{.multiplier = 0}; });
  }
  // Nothing needs the total of a row's last part.
  SplitResults totals(stage.kept, s.splits - 1);
  const auto add_pass = [&](ScanPass pass, int parts, CacheHints hints) {
    add_kernel(program, target, geometry.threads(), [&](Builder& b) {
      const Context c{stage, target, interface, b, hints};
      CountFormula grid{.multiplier = parts};
      for (const int d : stage.kept)
        grid.factors.push_back({d, d == stage.kept.back() ? geometry.block_rows() : 1});
      return for_each_block(c, grid, [&](const BlockOrigin& origin) {
        stream_where_it_pays(c, geometry.across() ? stage.kept : stage.reduced,
                             [&](CacheHints used) {
                               const Context hinted{stage, target, interface, b, used};
                               ScanBlock(hinted, geometry, pass, totals, origin).emit();
                             });
      });
    });
    program.plan.launches.back().work = estimate_row_work(stage, 2, geometry.row_lanes());
  };
  if (s.splits > 1) add_pass(ScanPass::totals, s.splits - 1, {});
  add_pass(ScanPass::outputs, s.splits,
           {s.stream == Stream::loads || s.stream == Stream::both, s.stream >= Stream::stores});
}

}  // namespace warpfold::lowering
