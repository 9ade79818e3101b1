#include "emulator/hooks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>
#include <unordered_map>

#include "emulator/lanes.hpp"

namespace warpfold::emulator {
namespace {

using Bits = std::uint64_t;

template <typename T>
T from_bits(Bits bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

Bits to_bits(float value) { return std::bit_cast<std::uint32_t>(value); }
Bits to_bits(double value) { return std::bit_cast<Bits>(value); }
Bits to_bits(std::integral auto value) { return static_cast<Bits>(value); }

template <typename>
using AsBits = Bits;

template <typename Part>
Part& part_of(const Launch& launch) {
  if constexpr (std::is_same_v<Part, Memory>) {
    return *launch.memory;
  } else {
    return *launch.scheduler;
  }
}

// Wraps a typed function, which takes the Scheduler or the Memory, in the common signature of
// hooks.
template <auto function, typename Result, typename Part, typename... Operands>
Hook adapt(Result (*)(Part&, const Site&, Operands...), bool converges) {
  const auto call = +[](Launch* launch, const Site* site, AsBits<Operands>... bits) {
    return launch->scheduler->catching([&]() -> Bits {
      if constexpr (std::is_void_v<Result>) {
        function(part_of<Part>(*launch), *site, from_bits<Operands>(bits)...);
        return 0;
      } else {
        return to_bits(function(part_of<Part>(*launch), *site, from_bits<Operands>(bits)...));
      }
    });
  };
  return {reinterpret_cast<std::uintptr_t>(call), sizeof...(Operands), converges};
}

template <auto function>
Hook hook() {
  return adapt<function>(function, false);
}

template <auto function>
Hook converging_hook() {
  return adapt<function>(function, true);
}

int thread_id(Scheduler& scheduler, const Site&) { return scheduler.thread(); }
int lane_id(Scheduler& scheduler, const Site&) { return scheduler.lane(); }
int cluster_rank(Scheduler& scheduler, const Site&) { return scheduler.rank(); }
std::int64_t block_id(Scheduler& scheduler, const Site&) { return scheduler.block(); }

std::int64_t cluster_id(Scheduler& scheduler, const Site&) {
  return scheduler.block() / scheduler.grid().cluster;
}

template <auto member>
std::int64_t grid_figure(Scheduler& scheduler, const Site&) {
  return scheduler.grid().*member;
}

// mbcnt: `base` plus the bits of one half of a mask that lie below this lane.
template <int first_lane>
Bits count_below(Scheduler& scheduler, const Site&, Bits mask, Bits base) {
  return base + std::popcount(mask << first_lane & ((Bits{1} << scheduler.lane()) - 1));
}

template <ShuffleMode mode>
Bits shuffle(Scheduler& scheduler, const Site& site, std::uint32_t members, Bits value, int operand,
             int control) {
  return shuffle_sync(scheduler, site, mode, members, value, operand, control);
}

void sync_warp(Scheduler& scheduler, const Site& site, std::uint32_t members) {
  scheduler.sync_warp(site, members);
}

Lanes ballot_sync(Scheduler& scheduler, const Site& site, std::uint32_t members, bool vote) {
  const Meeting meeting = scheduler.meet(site, members, vote ? 1 : 0);
  Lanes votes = 0;
  for (int lane = 0; lane < scheduler.grid().warp; ++lane)
    votes |= (meeting.values[lane] & 1) << lane;
  return votes & meeting.active;
}

Lanes active_mask(Scheduler& scheduler, const Site& site) {
  return scheduler.converge(site, 0).active;
}

Bits dpp(Scheduler& scheduler, const Site& site, Bits old, Bits value, int control, int row_mask,
         int bank_mask, bool bound_control) {
  return update_dpp(scheduler, site, old, value, {control, row_mask, bank_mask, bound_control});
}

// `old` and the two flags matter only if the source lane is inactive, which is a fault here.
Bits permlanex16(Scheduler& scheduler, const Site& site, Bits /*old*/, Bits value, Bits low,
                 Bits high, bool /*fetch_inactive*/, bool /*bound_control*/) {
  return permute_across_rows(scheduler, site, value, high << 32 | low);
}

void barrier(Scheduler& scheduler, const Site& site, int /*number*/) { scheduler.barrier(site); }
void rendezvous(Scheduler& scheduler, const Site& site) { scheduler.rendezvous(site); }

void fence(Scheduler& scheduler, const Site&, Space space, bool releases, bool acquires) {
  if (releases) scheduler.release(space);
  if (acquires) scheduler.acquire(space);
}

template <bool releases, bool aligned>
void cluster_arrive(Scheduler& scheduler, const Site& site) {
  scheduler.cluster_arrive(site, releases, aligned);
}

template <bool aligned>
void cluster_wait(Scheduler& scheduler, const Site& site) {
  scheduler.cluster_wait(site, aligned);
}

// The optimiser may hoist mapa past its guard, so a bad rank is a fault only when it is used.
Bits map_to_rank(Scheduler&, const Site&, Bits pointer, std::uint32_t rank) {
  Address address = Address::from(pointer);
  address.peer = 1 + static_cast<int>(std::min<std::uint32_t>(rank, Address::kMaxPeer - 1));
  return address.bits();
}

void fence_mbarrier_init(Scheduler& scheduler, const Site&) { scheduler.fence_mbarrier_init(); }

template <auto operation>
void on_mbarrier(Memory& memory, const Site& site, Bits pointer, int operand) {
  (memory.mbarriers().*operation)(site, memory.find_mbarrier(site, pointer), operand);
}

// Unlike the hardware's, this blocks until the phase ends, so the kernel's polling loop runs once.
bool try_wait(Memory& memory, const Site& site, Bits pointer, int parity) {
  on_mbarrier<&Mbarriers::wait>(memory, site, pointer, parity);
  return true;
}

template <typename... Words>
void store_async(Memory& memory, const Site& site, Bits pointer, Bits mbarrier, Words... words) {
  const std::array value = {words...};
  memory.store_async(site, pointer, std::as_bytes(std::span(value)), mbarrier);
}

void require(Scheduler& scheduler, const Site& site, bool condition) {
  if (!condition) throw scheduler.make_fault(FaultKind::trap, site, "the behaviour is undefined");
}

float flush(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

float power_of_two(float x) { return std::exp2(x); }
float logarithm(float x) { return std::log2(x); }
float reciprocal_root(float x) { return 1 / std::sqrt(x); }

template <typename Real>
Real reciprocal(Real x) {
  return 1 / x;
}

template <typename Real>
Real root(Real x) {
  return std::sqrt(x);
}

template <typename Real>
Real quotient(Real x, Real y) {
  return x / y;
}

// div.approx multiplies by the reciprocal, which is flushed for the largest divisors.
float fast_quotient(float x, float y) {
  return std::abs(y) > 0x1p126F ? x * std::copysign(0.0F, y) : x / y;
}

template <auto function, bool flushes, typename Real, typename... Operands>
Real calculate(Scheduler&, const Site&, Operands... operands) {
  if constexpr (flushes) {
    return flush(function(flush(operands)...));
  } else {
    return function(operands...);
  }
}

template <auto function, bool flushes, typename Real, typename... Operands>
Hook arithmetic_hook(Real (*)(Operands...)) {
  return hook<calculate<function, flushes, Real, Operands...>>();
}

template <auto function>
Hook keeping_subnormals() {
  return arithmetic_hook<function, false>(function);
}

template <auto function>
Hook flushing_subnormals() {
  return arithmetic_hook<function, true>(function);
}

using Table = std::unordered_map<std::string_view, Hook>;

Table nvptx_intrinsics() {
  return {
      {"read.ptx.sreg.tid.x", hook<thread_id>()},
      {"read.ptx.sreg.ntid.x", hook<grid_figure<&Grid::threads>>()},
      {"read.ptx.sreg.ctaid.x", hook<block_id>()},
      {"read.ptx.sreg.nctaid.x", hook<grid_figure<&Grid::blocks>>()},
      {"read.ptx.sreg.laneid", hook<lane_id>()},
      {"read.ptx.sreg.warpsize", hook<grid_figure<&Grid::warp>>()},
      {"read.ptx.sreg.clusterid.x", hook<cluster_id>()},
      {"read.ptx.sreg.cluster.ctarank", hook<cluster_rank>()},
      {"read.ptx.sreg.cluster.nctarank", hook<grid_figure<&Grid::cluster>>()},
      {"shfl.sync.up.i32", hook<shuffle<ShuffleMode::up>>()},
      {"shfl.sync.up.f32", hook<shuffle<ShuffleMode::up>>()},
      {"shfl.sync.down.i32", hook<shuffle<ShuffleMode::down>>()},
      {"shfl.sync.down.f32", hook<shuffle<ShuffleMode::down>>()},
      {"shfl.sync.bfly.i32", hook<shuffle<ShuffleMode::butterfly>>()},
      {"shfl.sync.bfly.f32", hook<shuffle<ShuffleMode::butterfly>>()},
      {"shfl.sync.idx.i32", hook<shuffle<ShuffleMode::index>>()},
      {"shfl.sync.idx.f32", hook<shuffle<ShuffleMode::index>>()},
      {"bar.warp.sync", hook<sync_warp>()},
      {"vote.ballot.sync", hook<ballot_sync>()},
      {"activemask", converging_hook<active_mask>()},
      {"barrier.cta.sync.aligned.all", hook<barrier>()},
      {"barrier.cluster.arrive", hook<cluster_arrive<true, false>>()},
      {"barrier.cluster.arrive.aligned", hook<cluster_arrive<true, true>>()},
      {"barrier.cluster.arrive.relaxed", hook<cluster_arrive<false, false>>()},
      {"barrier.cluster.arrive.relaxed.aligned", hook<cluster_arrive<false, true>>()},
      {"barrier.cluster.wait", hook<cluster_wait<false>>()},
      {"barrier.cluster.wait.aligned", hook<cluster_wait<true>>()},
      {"fence.mbarrier_init.release.cluster", hook<fence_mbarrier_init>()},
      {"mbarrier.init.shared", hook<on_mbarrier<&Mbarriers::init>>()},
      {"mbarrier.arrive.expect.tx.scope.cta.space.cta", hook<on_mbarrier<&Mbarriers::arrive>>()},
      {"mbarrier.try.wait.parity.scope.cta.space.cta", hook<try_wait>()},
      {"mapa", hook<map_to_rank>()},
      {"mapa.shared.cluster", hook<map_to_rank>()},
      {"ex2.approx.f32", keeping_subnormals<power_of_two>()},
      {"ex2.approx.ftz.f32", flushing_subnormals<power_of_two>()},
      {"lg2.approx.f", keeping_subnormals<logarithm>()},
      {"lg2.approx.ftz.f", flushing_subnormals<logarithm>()},
      {"rcp.approx.ftz.f", flushing_subnormals<reciprocal<float>>()},
      {"div.approx.f", keeping_subnormals<fast_quotient>()},
      {"div.approx.ftz.f", flushing_subnormals<fast_quotient>()},
      {"div.full", keeping_subnormals<quotient<float>>()},
      {"div.full.ftz", flushing_subnormals<quotient<float>>()},
      {"div.rn.f", keeping_subnormals<quotient<float>>()},
      {"div.rn.d", keeping_subnormals<quotient<double>>()},
      {"rcp.rn.f", keeping_subnormals<reciprocal<float>>()},
      {"rcp.rn.d", keeping_subnormals<reciprocal<double>>()},
      {"sqrt.rn.f", keeping_subnormals<root<float>>()},
      {"sqrt.rn.d", keeping_subnormals<root<double>>()},
      {"sqrt.approx.f", keeping_subnormals<root<float>>()},
      {"sqrt.approx.ftz.f", flushing_subnormals<root<float>>()},
      {"rsqrt.approx.f", keeping_subnormals<reciprocal_root>()},
      {"rsqrt.approx.ftz.f", flushing_subnormals<reciprocal_root>()},
  };
}

Table ptx_instructions() {
  return {
      {"fence.mbarrier_init.release.cluster;", hook<fence_mbarrier_init>()},
      {"mbarrier.init.b64 [$0], $1;", hook<on_mbarrier<&Mbarriers::init>>()},
      {"mbarrier.arrive.expect_tx.b64 _, [$0], $1;", hook<on_mbarrier<&Mbarriers::arrive>>()},
      {"{ .reg .pred p; mbarrier.try_wait.parity.b64 p, [$1], $2; selp.b32 $0, 1, 0, p; }",
       hook<try_wait>()},
      {"st.async.weak.mbarrier::complete_tx::bytes.b32 [$0], $2, [$1];", hook<store_async<int>>()},
      {"st.async.weak.mbarrier::complete_tx::bytes.v2.b32 [$0], {$2, $3}, [$1];",
       hook<store_async<int, int>>()},
      {"st.async.weak.mbarrier::complete_tx::bytes.v4.b32 [$0], {$2, $3, $4, $5}, [$1];",
       hook<store_async<int, int, int, int>>()},
  };
}

Table amdgpu_intrinsics() {
  return {
      {"workitem.id.x", hook<thread_id>()},
      {"workgroup.id.x", hook<block_id>()},
      {"wavefrontsize", hook<grid_figure<&Grid::warp>>()},
      {"mbcnt.lo", hook<count_below<0>>()},
      {"mbcnt.hi", hook<count_below<32>>()},
      {"ds.bpermute", converging_hook<ds_bpermute>()},
      {"ds.swizzle", converging_hook<ds_swizzle>()},
      {"update.dpp", converging_hook<dpp>()},
      {"permlanex16", converging_hook<permlanex16>()},
      {"permlane64", converging_hook<swap_halves>()},
      {"readlane", converging_hook<read_lane>()},
      {"readfirstlane", converging_hook<read_first_lane>()},
      {"ballot", converging_hook<ballot>()},
      {"s.barrier", hook<rendezvous>()},
      {"exp2.f32", flushing_subnormals<power_of_two>()},
      {"log.f32", flushing_subnormals<logarithm>()},
      {"rcp.f32", flushing_subnormals<reciprocal<float>>()},
      {"sqrt.f32", flushing_subnormals<root<float>>()},
      {"rsq.f32", flushing_subnormals<reciprocal_root>()},
  };
}

std::optional<Hook> find_in(const Table& table, std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const auto found = table.find(name.substr(prefix.size()));
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<Hook> find_intrinsic(std::string_view name) {
  static const Table nvptx = nvptx_intrinsics();
  static const Table amdgpu = amdgpu_intrinsics();
  const std::optional<Hook> found = find_in(nvptx, "llvm.nvvm.", name);
  return found ? found : find_in(amdgpu, "llvm.amdgcn.", name);
}

std::optional<Hook> find_assembly(std::string text) {
  static const Table ptx = ptx_instructions();
  for (const std::string_view space : {".shared::cluster", ".shared::cta"}) {
    if (const std::size_t at = text.find(space); at != std::string::npos)
      text.erase(at, space.size());
  }
  return find_in(ptx, "", text);
}

Hook access_hook() {
  const auto call =
      +[](Launch* launch, const Site* site, Bits pointer, std::int64_t size, Bits iteration) {
        return launch->scheduler->catching([&] {
          const auto& access = *static_cast<const AccessSite*>(site);
          return launch->memory->access(access, pointer, size, iteration);
        });
      };
  return {reinterpret_cast<std::uintptr_t>(call), 3};
}

Hook require_hook() { return hook<require>(); }
Hook converge_hook() { return converging_hook<active_mask>(); }
Hook fence_hook() { return hook<fence>(); }

}  // namespace warpfold::emulator
