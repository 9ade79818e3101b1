#include "emulator/mbarriers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpfold::emulator {
namespace {

constexpr int kMostCount = (1 << 20) - 1;  // Of arrivals, and of bytes.

}  // namespace

void Mbarriers::init(const Site& site, SharedPlace place, int arrivals) {
  const auto refuse = [&](FaultKind kind, std::string_view why) {
    throw scheduler_.make_fault(kind, site, why);
  };
  if (overlaps(place, kBytes)) refuse(FaultKind::mbarrier, "the mbarrier is initialised twice");
  if (arrivals < 1 || arrivals > kMostCount)
    refuse(FaultKind::mbarrier, fmt::format("an mbarrier cannot count {} arrivals", arrivals));
  if (all_.size() == Moment::kMostMbarriers) {
    refuse(FaultKind::launch_limit,
           fmt::format("the emulator has at most {} mbarriers to a cluster", all_.size()));
  }
  all_.push_back({place, static_cast<int>(all_.size()) + 1, scheduler_.now(), arrivals, arrivals});
}

Mbarriers::Mbarrier& Mbarriers::find(const Site& site, SharedPlace place) {
  const auto found = std::ranges::find(all_, place, &Mbarrier::place);
  if (found == all_.end() || !scheduler_.sees_mbarrier_init(found->init)) {
    throw scheduler_.make_fault(
        FaultKind::mbarrier, site,
        fmt::format("the mbarrier in rank {} may not be initialised yet", place.rank));
  }
  return *found;
}

void Mbarriers::end_phase_if_due(Mbarrier& mbarrier) {
  if (mbarrier.missing_arrivals > 0 || mbarrier.missing_bytes != 0) return;
  ++mbarrier.phase;
  mbarrier.missing_arrivals = mbarrier.arrivals;
  mbarrier.last_end = scheduler_.tick();
}

void Mbarriers::arrive(const Site& site, SharedPlace place, int expected_bytes) {
  Mbarrier& mbarrier = find(site, place);
  if (mbarrier.missing_arrivals == 0) {
    throw scheduler_.make_fault(
        FaultKind::mbarrier, site,
        fmt::format("the phase has already had its {} arrivals", mbarrier.arrivals));
  }
  if (expected_bytes < 0 || expected_bytes > kMostCount) {
    throw scheduler_.make_fault(FaultKind::mbarrier, site,
                                fmt::format("an mbarrier cannot expect {} bytes", expected_bytes));
  }
  mbarrier.missing_bytes += expected_bytes;
  --mbarrier.missing_arrivals;
  end_phase_if_due(mbarrier);
}

int Mbarriers::number_of(const Site& site, SharedPlace place) { return find(site, place).number; }

void Mbarriers::count_store(const Site& site, SharedPlace place, int bytes) {
  Mbarrier& mbarrier = find(site, place);
  if (mbarrier.unawaited_phase != mbarrier.phase) {
    mbarrier.unawaited_phase = mbarrier.phase;
    mbarrier.unawaited = scheduler_.make_fault(
        FaultKind::absent_block, site,
        fmt::format(
            "the store goes to rank {}, which may have exited: it never waits for the store",
            place.rank));
  }
  mbarrier.missing_bytes -= bytes;
  end_phase_if_due(mbarrier);
}

// Waits for the end of the phase with this parity: the current phase, or the previous one, which
// has already ended.
void Mbarriers::wait(const Site& site, SharedPlace place, int parity) {
  Mbarrier& mbarrier = find(site, place);
  if (place.rank != scheduler_.rank()) {
    throw scheduler_.make_fault(FaultKind::mbarrier, site, "a block may wait only at its own");
  }
  const auto has_ended = [&] { return mbarrier.phase % 2 != parity; };
  const auto why_not = [&] {
    return fmt::format("phase {} of the mbarrier never ends: it lacks {} arrivals and {} bytes",
                       mbarrier.phase, mbarrier.missing_arrivals, mbarrier.missing_bytes);
  };
  scheduler_.wait_until(site, {has_ended, why_not});
  scheduler_.observe(mbarrier.number, mbarrier.last_end);
  if (mbarrier.unawaited_phase < mbarrier.phase) mbarrier.unawaited.reset();
}

bool Mbarriers::overlaps(SharedPlace place, std::int64_t bytes) const {
  return std::ranges::any_of(all_, [&](const Mbarrier& mbarrier) {
    const auto [rank, array, offset] = mbarrier.place;
    return rank == place.rank && array == place.array && offset < place.offset + bytes &&
           place.offset < offset + kBytes;
  });
}

void Mbarriers::end_cluster() const {
  for (const Mbarrier& mbarrier : all_) {
    if (mbarrier.unawaited) throw EmulatorFault(*mbarrier.unawaited);
  }
}

}  // namespace warpfold::emulator
