#include "emulator/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/numbers.hpp"

namespace warpfold::emulator {
namespace {

constexpr std::int64_t kSectorBytes = 32;

// A NaN in every floating type, so that a use of an unwritten local shows in the result.
constexpr std::byte kPoison{0xff};

}  // namespace

Memory::Memory(Scheduler& scheduler, bool may_read_unwritten)
    : scheduler_(scheduler), may_read_unwritten_(may_read_unwritten) {}

void Memory::add_global(Array array, std::byte* data, Traffic& traffic, bool may_write) {
  globals_.push_back({std::move(array), data, &traffic, std::nullopt});
  if (may_write) globals_.back().shadow.emplace(Space::global);
}

void Memory::add_shared(const Array& array) {
  const int blocks = scheduler_.grid().cluster;
  shared_.push_back({array, std::vector<std::byte>(blocks * array.bytes),
                     std::vector<Shadow>(blocks, Shadow(Space::shared))});
}

void Memory::add_local(const Array& array) {
  const Grid& grid = scheduler_.grid();
  locals_.push_back({array, std::vector<std::byte>(grid.cluster * grid.threads * array.bytes)});
}

EmulatorFault Memory::make_fault(FaultKind kind, const Access& access,
                                 std::string_view what) const {
  return scheduler_.make_fault(
      kind, *access.site,
      fmt::format("the {} of {} bytes at offset {} of {} {}",
                  access.action == Action::atomic  ? "atomic access"
                  : access.action == Action::write ? "write"
                                                   : "read",
                  access.size, access.address.offset, access.array->name, what));
}

void Memory::check_place(const Access& access) const {
  const Array& array = *access.array;
  const std::int64_t offset = access.address.offset;
  const std::int64_t alignment = access.alignment;
  if (offset < 0 || access.size < 0 || access.size > array.bytes - offset) {
    throw make_fault(FaultKind::out_of_bounds, access,
                     fmt::format("is outside its {} bytes", array.bytes));
  }
  if (((offset | array.alignment) & (alignment - 1)) != 0) {
    throw make_fault(
        FaultKind::misaligned, access,
        fmt::format("needs alignment {}; the array's start has {}", alignment, array.alignment));
  }
}

Finding Memory::check_history(const Access& access, Shadow& shadow) const {
  const Action action = access.action;
  const Finding finding =
      shadow.record(scheduler_, action, access.address.offset, access.size, access.mbarrier);
  if (!finding.conflict) return finding;
  const bool invariant = action == Action::invariant_read || finding.conflict->is_invariant;
  throw make_fault(
      FaultKind::race, access,
      fmt::format("races with a {} by {}: {}", finding.conflict_is_write ? "write" : "read",
                  scheduler_.describe(*finding.conflict),
                  invariant                         ? "the load is marked invariant"
                  : finding.conflict->mbarrier != 0 ? "no wait at its mbarrier orders them"
                                                    : "no barrier orders them"));
}

std::byte* Memory::access_global(const Access& access, Global& global, std::uint64_t iteration) {
  if (global.shadow) check_history(access, *global.shadow);

  const bool writes = access.action == Action::write || access.action == Action::atomic;
  Traffic& traffic = *global.traffic;
  (writes ? traffic.bytes_written : traffic.bytes_read) += access.size;
  const std::uint64_t execution = mix(mix(iteration) + access.site->order);
  const std::uint64_t start = access.address.bits();
  for (std::uint64_t at = start & -kSectorBytes; at < start + access.size; at += kSectorBytes) {
    if (sectors_.insert(scheduler_.turn(), mix(execution + at))) {
      ++(writes ? traffic.sectors_written : traffic.sectors_read);
    }
  }
  return global.data + access.address.offset;
}

SharedPlace Memory::place_of(const Access& access) const {
  const auto [space, array, offset, peer] = access.address;
  const int rank = peer == 0 ? scheduler_.rank() : peer - 1;
  if (rank >= scheduler_.grid().cluster) {
    throw make_fault(
        FaultKind::absent_block, access,
        fmt::format("goes to a rank outside the cluster of {}", scheduler_.grid().cluster));
  }
  return {rank, array, offset};
}

void Memory::check_peer(const Access& access, int rank) {
  if (scheduler_.cluster_waits() == 0) {
    throw make_fault(FaultKind::absent_block, access,
                     fmt::format("goes to rank {}, which may not have started: "
                                 "wait at a cluster barrier first",
                                 rank));
  }
  if (access.mbarrier != 0) return;  // Mbarriers checks that the block waits for the store.
  if (const int waits = scheduler_.cluster_arrivals() + 1; waits > remote_accesses_[rank].waits) {
    remote_accesses_[rank] = {waits,
                              make_fault(FaultKind::absent_block, access,
                                         fmt::format("goes to rank {}, which may have exited: "
                                                     "it waits at no later cluster barrier",
                                                     rank))};
  }
}

std::byte* Memory::access_shared(const Access& access, OnChip& shared) {
  const SharedPlace place = place_of(access);
  const int rank = place.rank;
  if (rank != scheduler_.rank()) check_peer(access, rank);
  if (mbarriers_.overlaps(place, access.size))
    throw make_fault(FaultKind::mbarrier, access, "touches an mbarrier");
  if (check_history(access, shared.shadows[rank]).unwritten && !unwritten_ &&
      !may_read_unwritten_) {
    unwritten_ = make_fault(FaultKind::unwritten_shared, access, "finds memory not yet written");
  }
  return shared.data.data() + rank * shared.array.bytes + access.address.offset;
}

std::byte* Memory::access(const AccessSite& site, std::uint64_t pointer, std::int64_t size,
                          std::uint64_t iteration) {
  const Address address = Address::from(pointer);
  const auto index = static_cast<std::size_t>(address.array);
  const auto checked = [&](const Array& array) {
    const Access access{&site, site.action, site.alignment, &array, address, size};
    check_place(access);
    return access;
  };
  if (address.space == Space::shared && index < shared_.size()) {
    return access_shared(checked(shared_[index].array), shared_[index]);
  }
  if (address.space == Space::global && address.peer == 0 && index < globals_.size()) {
    return access_global(checked(globals_[index].array), globals_[index], iteration);
  }
  if (address.space == Space::local && address.peer == 0 && index < locals_.size()) {
    OnChip& local = locals_[index];
    checked(local.array);
    return local.data.data() + scheduler_.now().thread * local.array.bytes + address.offset;
  }
  throw scheduler_.make_fault(FaultKind::out_of_bounds, site,
                              fmt::format("address {:#x} is in no array", pointer));
}

Memory::Access Memory::aligned_shared_write(const Site& site, std::uint64_t pointer,
                                            std::int64_t size) const {
  const Address address = Address::from(pointer);
  if (address.space != Space::shared || address.array >= std::ssize(shared_)) {
    throw scheduler_.make_fault(FaultKind::out_of_bounds, site,
                                fmt::format("address {:#x} is in no shared array", pointer));
  }
  const Access access{&site, Action::write, size, &shared_[address.array].array, address, size};
  check_place(access);
  return access;
}

SharedPlace Memory::find_mbarrier(const Site& site, std::uint64_t pointer) {
  return place_of(aligned_shared_write(site, pointer, Mbarriers::kBytes));
}

void Memory::store_async(const Site& site, std::uint64_t pointer, std::span<const std::byte> bytes,
                         std::uint64_t mbarrier) {
  Access access = aligned_shared_write(site, pointer, std::ssize(bytes));
  const SharedPlace counter = find_mbarrier(site, mbarrier);
  if (counter.rank != place_of(access).rank)
    throw make_fault(FaultKind::mbarrier, access, "goes to another block than its mbarrier");
  access.mbarrier = mbarriers_.number_of(site, counter);
  std::ranges::copy(bytes, access_shared(access, shared_[access.address.array]));
  mbarriers_.count_store(site, counter, static_cast<int>(bytes.size()));
}

void Memory::run_cluster(std::int64_t first_block) {
  mbarriers_.begin_cluster();
  remote_accesses_.assign(scheduler_.grid().cluster, {});
  for (OnChip& local : locals_) std::ranges::fill(local.data, kPoison);
  for (OnChip& shared : shared_) {
    if (may_read_unwritten_) std::ranges::fill(shared.data, kPoison);
  }

  // A read of unwritten memory is reported only at the end: if a write to it turns up later, the
  // real fault is a race.
  try {
    scheduler_.run_cluster(first_block);
  } catch (const EmulatorFault& fault) {
    if (!unwritten_ || fault.kind() == FaultKind::race) throw;
  }
  if (unwritten_) throw EmulatorFault(*unwritten_);
  mbarriers_.end_cluster();

  for (int rank = 0; rank < scheduler_.grid().cluster; ++rank) {
    const RemoteAccess& remote = remote_accesses_[rank];
    if (scheduler_.most_cluster_waits(rank) < remote.waits) throw EmulatorFault(*remote.fault);
  }
}

}  // namespace warpfold::emulator
