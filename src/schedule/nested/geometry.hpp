#pragma once

#include "schedule/work.hpp"
#include "space/knob.hpp"

// The knobs of the nested family, and the sizes that follow from them. form.hpp says which stages
// it takes. `m` is the kept dim whose rows share their loads, as the queries of one head do.
namespace warpfold {

// docs/schedules.md says what each knob means.
struct NestedSchedule {
  int vector = 1;
  int group = 1;
  int tile_m = 1;
  int tile_t = 1;
  int tile_e = 1;
  int block_t = 1;
  int splits = 1;
  int prefetch = 0;
};

const std::vector<Knob>& nested_knobs();

struct NestedProfile {
  NestedProfile(const Stage& of, const Target& on);

  const Stage& stage;
  const Target& target;
  const NestedForm& form;
  std::optional<int> m;
  std::vector<int> batch;  // The other kept dims.
  std::vector<int> swept;  // These three are outermost first.
  std::vector<int> inner;
  std::vector<int> width;
  std::vector<NodeId> dot_loads;    // The loads of the dots that vary along the sweep.
  std::vector<NodeId> value_loads;  // Likewise, of the wide sums' values.
  // Whether those loads are contiguous along the sweep, as in a transposed cache.
  bool transposed_dots = false;
  bool transposed_values = false;
  int wide_sums = 0;
  int compute_bytes = 4;
  int element_bytes = 1;  // Of the widest of those loads.

  bool is_transposed() const { return transposed_dots || transposed_values; }
  std::int64_t size_m() const { return m ? stage.problem.dims[*m].size : 1; }
  std::int64_t position_bytes() const;  // What those loads read for one position.
};

struct NestedGeometry {
  const NestedProfile& profile;
  NestedSchedule schedule;

  int threads() const { return profile.target.is_gpu() ? schedule.group * schedule.block_t : 1; }
  std::int64_t inner_vectors() const;
  std::int64_t width_vectors() const;

  // The vectors of the width that one block takes. If the width has more, other blocks take them,
  // and compute the dots again.
  std::int64_t block_vectors() const;

  std::int64_t blocks() const;
  std::int64_t positions_at_once() const;  // Those of a block, between two rescalings.
  std::int64_t shared_bytes() const;       // An upper bound.
  std::int64_t registers() const;          // An estimate, in 32-bit words.
};

}  // namespace warpfold
