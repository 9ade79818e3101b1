#include "schedule/tiled/profile.hpp"

#include <algorithm>
#include <tuple>

namespace warpfold {
namespace {

// The most elements in the unrolled dims. It bounds the size of the code.
constexpr std::int64_t kMostUnrolledElements = 128;

// The bytes of the loads that vary along `dim` but not along `other`.
double volume_along(const Stage& stage, const std::vector<NodeId>& loads, int dim, int other) {
  double bytes = 0;
  for (const NodeId id : loads) {
    if (varies_along(stage, id, dim) && !varies_along(stage, id, other))
      bytes += loaded_volume(stage, id);
  }
  return bytes;
}

// Chooses the pair of dims with the most reuse. Without a pair, n is a dim along which the rows of
// the largest load share another load, as the rows of a matrix share a vector.
bool choose_sides(const std::vector<NodeId>& loads, NodeId largest, TiledProfile& p) {
  constexpr std::int64_t kEnoughReuse = 16;
  constexpr std::int64_t kLeastSweptBytes = 1024;
  const Stage& stage = p.stage;
  const auto size = [&](int d) { return stage.problem.dims[d].size; };
  std::tuple<std::int64_t, double> best{};
  for (const int m : stage.kept) {
    for (const int n : stage.kept) {
      const std::tuple rank(std::min(size(m), kEnoughReuse) * std::min(size(n), kEnoughReuse),
                            volume_along(stage, loads, n, m));
      if (std::get<1>(rank) == 0 || volume_along(stage, loads, m, n) == 0 || rank < best) continue;
      best = rank;
      p.sides = {{{m, size(m)}, {n, size(n)}}};
    }
  }
  if (p.n().dim) return true;
  const auto along_k = [&](int d) { return is_contiguous(stage, largest, d); };
  const bool runs_along_k = std::ranges::any_of(stage.reduced, along_k);
  for (const int n : stage.kept) {
    const auto is_shared = [&](NodeId id) { return !varies_along(stage, id, n); };
    // A CPU core reads a wide matrix fastest by sweeping a few whole rows at a time.
    const bool is_wide = !p.target.is_gpu() && is_contiguous(stage, largest, n) &&
                         size(n) * loaded_bytes(stage, largest) >= kLeastSweptBytes;
    if ((runs_along_k || is_wide) && varies_along(stage, largest, n) &&
        std::ranges::any_of(loads, is_shared)) {
      p.sides[1] = {n, size(n)};
    }
  }
  return p.n().dim.has_value();
}

// The load whose order of the reduced dims the loops follow. It is the largest, unless that is
// contiguous only along a few elements, as x is beside weights that are packed in pairs.
NodeId leading_load(const Stage& stage, NodeId largest) {
  constexpr std::int64_t kLeastRun = 4;
  const auto has_long_runs = [&](NodeId id) {
    return std::ranges::any_of(stage.reduced, [&](int d) {
      return is_contiguous(stage, id, d) && stage.problem.dims[d].size >= kLeastRun;
    });
  };
  const auto is_contiguous_somewhere = [&](int d) { return is_contiguous(stage, largest, d); };
  if (has_long_runs(largest) || std::ranges::none_of(stage.reduced, is_contiguous_somewhere))
    return largest;
  return std::ranges::max(loads_among(stage, stage.separate[0].nodes), {}, [&](NodeId id) {
    return std::pair(has_long_runs(id), loaded_volume(stage, id));
  });
}

void order_reduced_dims(NodeId largest, TiledProfile& p) {
  const Stage& stage = p.stage;
  const std::vector<Dim>& dims = stage.problem.dims;
  const Extents& strides = stage.problem.tensors[stage.op.nodes[largest].item].strides;
  p.looped = stage.reduced;
  std::ranges::sort(p.looped, {},
                    [&](int d) { return std::tuple(strides[d] != 0, -std::abs(strides[d]), d); });
  p.vector_dim = p.looped.back();
  const auto unroll = [&](int d) {
    if (dims[d].dynamic || stage.size(p.unrolled) * dims[d].size > kMostUnrolledElements) return;
    p.unrolled.insert(p.unrolled.begin(), d);
    std::erase(p.looped, d);
  };
  if (p.looped.size() == 1) return;
  // Neighbouring GPU threads must load neighbouring vectors, so each takes only one of a block.
  if (!p.target.is_gpu() || dims[p.vector_dim].size * p.element_bytes <= p.target.vector_bytes)
    unroll(p.vector_dim);
  // Unrolling a dim that the largest load lacks lets its points share that load.
  for (const int d : std::vector(p.looped)) {
    if (strides[d] == 0 && d != p.vector_dim) unroll(d);
  }
}

void describe_terms(TiledProfile& p) {
  const Stage& stage = p.stage;
  const Sweep& sweep = stage.separate.front();
  // 0 for m, 1 for n, and 2 for a node that varies along both.
  const auto side_of = [&](NodeId id) {
    if (!varies_along(stage, id, *p.n().dim)) return 0;
    return p.m().dim && varies_along(stage, id, *p.m().dim) ? 2 : 1;
  };
  std::vector<bool> is_operand(stage.op.nodes.size());
  std::vector<NodeId> users = sweep.nodes;
  users.insert(users.end(), sweep.reductions.begin(), sweep.reductions.end());
  // With no m, a node that joins the two sides is told by its operands.
  std::vector<int> sides(stage.op.nodes.size());
  for (const NodeId id : users) {
    const Node& node = stage.op.nodes[id];
    const bool reduces = node.operation == Operation::reduce;
    sides[id] = reduces ? 2 : side_of(id);
    for (const NodeId operand : node.operands) {
      if (!p.m().dim && sides[id] == 1 && stage.along_row(operand) && sides[operand] != 1 &&
          varies_along(stage, operand, p.vector_dim) && node.gathered.empty()) {
        sides[id] = 2;
      }
    }
    for (const NodeId operand : node.operands)
      is_operand[operand] = is_operand[operand] || sides[operand] != sides[id];
  }
  for (const NodeId id : sweep.nodes) {
    const bool is_load = !loads_among(stage, {&id, 1}).empty();
    if (!varies_along(stage, id, p.vector_dim)) {
      if (is_load && sides[id] == 1 && !p.looped.empty() &&
          is_contiguous(stage, id, p.looped.back()))
        p.per_step.push_back(id);
      continue;
    }
    const bool along_k = is_load && is_contiguous(stage, id, p.vector_dim);
    if (along_k && sides[id] != 0) p.streamed.push_back(id);
    if (is_load && sides[id] == 1 && is_contiguous(stage, id, *p.n().dim)) p.across.push_back(id);
    if (sides[id] == 2) {
      p.instructions += count_instructions(stage, id);
      p.loads += is_load ? 1 : 0;
      continue;
    }
    TileSide& side = p.sides[sides[id]];
    side.instructions += count_instructions(stage, id);
    if (is_operand[id] && stage.types[id].result != DType::boolean) {
      side.operands.push_back(id);
      side.staged_bytes += size_of(stage.types[id].result);
    }
    if (!is_load) continue;
    ++side.loads;
    side.loaded_bytes += loaded_bytes(stage, id);
    side.contiguous_along_k = side.contiguous_along_k && along_k;
    side.contiguous_along_dim =
        side.contiguous_along_dim && side.dim && is_contiguous(stage, id, *side.dim);
  }
  for (const NodeId id : sweep.reductions) {
    const Node& node = stage.op.nodes[id];
    const int parts = node.reducer == Reducer::custom ? static_cast<int>(node.operands.size())
                      : finds_position(node.reducer) || std::ranges::count(stage.centres, id) > 0
                          ? 3
                          : 1;
    p.accumulators += parts;
    p.accumulator_bytes += parts * (parts > 1 ? 8 : size_of(stage.types[id].operands));
    // A sum adds a product in the same instruction that forms it.
    const bool is_fused = node.reducer == Reducer::sum &&
                          stage.op.nodes[node.operands[0]].operation == Operation::multiply;
    p.instructions += is_fused ? 0 : parts;
  }
}

NodeId largest_load(const Stage& stage, const std::vector<NodeId>& loads) {
  return std::ranges::max(loads, {}, [&](NodeId id) { return loaded_volume(stage, id); });
}

// Fills in what follows from the choice of sides.
TiledProfile completed(TiledProfile p, std::vector<NodeId> loads) {
  const Stage& stage = p.stage;
  std::erase_if(loads, [&](NodeId id) { return !varies_along(stage, id, *p.n().dim); });
  const NodeId largest = largest_load(stage, loads);
  p.element_bytes = loaded_bytes(stage, largest);
  order_reduced_dims(leading_load(stage, largest), p);
  describe_terms(p);
  IndexSet block = only(stage.problem.dims[p.vector_dim].index);
  for (const int d : p.unrolled) block |= only(stage.problem.dims[d].index);
  if (!p.target.is_gpu()) p.byte_products = find_byte_products(stage, block);
  return p;
}

}  // namespace

Advantage TiledProfile::advantage() const {
  constexpr std::int64_t kFullTile = 4;
  if (std::min(m().size, n().size) >= kFullTile) return Advantage::certain;
  // A CPU core reads several rows at once faster than one.
  return m().dim || !unrolled.empty() || !target.is_gpu() ? Advantage::likely : Advantage::none;
}

std::optional<TiledProfile> find_tiling(const Stage& stage, const Target& target) {
  if (stage.reduced.empty() || stage.separate.size() != 1 || !stage.separate[0].outputs.empty() ||
      !can_tile(stage, target)) {
    return std::nullopt;
  }
  const std::vector<NodeId> loads = loads_among(stage, stage.separate[0].nodes);
  TiledProfile plain{
      .stage = stage, .target = target, .batch = stage.kept, .compute_bytes = compute_bytes(stage)};
  if (loads.empty() || !choose_sides(loads, largest_load(stage, loads), plain)) return std::nullopt;
  std::erase_if(plain.batch, [&](int d) { return d == plain.m().dim || d == plain.n().dim; });
  for (TileSide& side : plain.sides) {
    const Extents& strides = stage.problem.tensors[stage.op.outputs.front().tensor].strides;
    side.is_stored_in_order = side.dim && strides[*side.dim] == 1;
  }
  TiledProfile p = completed(plain, loads);
  if (p.byte_products.empty() || !p.m().is_stored_in_order) return p;
  // Products of bytes follow the layout of the packed weights, even where those are the smaller.
  std::swap(plain.sides[0], plain.sides[1]);
  return completed(plain, loads);
}

}  // namespace warpfold
