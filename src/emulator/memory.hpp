#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "emulator/address.hpp"
#include "emulator/emulator.hpp"
#include "emulator/mbarriers.hpp"
#include "emulator/scheduler.hpp"
#include "emulator/sector_set.hpp"
#include "emulator/shadow.hpp"

// The emulator's memory model. It translates each access to a host address, checks it for bounds,
// alignment and races, and counts the traffic to global memory.
namespace warpfold::emulator {

struct Array {
  std::string name;  // For messages.
  std::int64_t bytes = 0;
  std::int64_t alignment = 1;  // The most that the kernel may assume of its start.
};

// A load or store instruction.
struct AccessSite : Site {
  Action action = Action::read;
  std::int64_t alignment = 1;
};

// The arrays that one launch can reach. Within each space, they are numbered in the order that they
// are added.
class Memory {
 public:
  // `may_read_unwritten` is as in Signature.
  explicit Memory(Scheduler& scheduler, bool may_read_unwritten = false);

  // A buffer that the kernel cannot write has no races, and so needs no history.
  void add_global(Array array, std::byte* data, Traffic& traffic, bool may_write);
  void add_shared(const Array& array);
  void add_local(const Array& array);

  // Checks and counts an access by the running thread, and returns its host address. Lanes with
  // equal `iteration` are in the same iteration of every enclosing loop, so their accesses can
  // coalesce.
  std::byte* access(const AccessSite& site, std::uint64_t pointer, std::int64_t size,
                    std::uint64_t iteration);

  // st.async: `mbarrier` counts the bytes, which may be read only after a wait on it.
  void store_async(const Site& site, std::uint64_t pointer, std::span<const std::byte> bytes,
                   std::uint64_t mbarrier);

  Mbarriers& mbarriers() { return mbarriers_; }
  SharedPlace find_mbarrier(const Site& site, std::uint64_t pointer);

  // Scheduler::run_cluster, with the checks that must wait for the cluster's end.
  void run_cluster(std::int64_t first_block);

 private:
  struct Global {
    Array array;
    std::byte* data;
    Traffic* traffic;
    std::optional<Shadow> shadow;
  };

  // A shared array, with a copy for each block, or a local one, with a copy for each thread.
  struct OnChip {
    Array array;
    std::vector<std::byte> data;
    std::vector<Shadow> shadows;
  };

  struct Access {
    const Site* site;
    Action action;
    std::int64_t alignment;
    const Array* array;
    Address address;
    std::int64_t size;
    int mbarrier = 0;  // As in Moment.
  };

  // The latest access to a block's shared memory by another block. Unless the owner waits at
  // `waits` cluster barriers, it may have exited by then, and `fault` is reported.
  struct RemoteAccess {
    int waits = 0;
    std::optional<EmulatorFault> fault;
  };

  std::byte* access_global(const Access& access, Global& global, std::uint64_t iteration);
  std::byte* access_shared(const Access& access, OnChip& shared);
  Access aligned_shared_write(const Site& site, std::uint64_t pointer, std::int64_t size) const;
  SharedPlace place_of(const Access& access) const;
  void check_place(const Access& access) const;
  void check_peer(const Access& access, int rank);
  Finding check_history(const Access& access, Shadow& shadow) const;
  EmulatorFault make_fault(FaultKind kind, const Access& access, std::string_view what) const;

  Scheduler& scheduler_;
  bool may_read_unwritten_;
  std::vector<Global> globals_;
  std::vector<OnChip> shared_;
  std::vector<OnChip> locals_;
  Mbarriers mbarriers_{scheduler_};
  SectorSet sectors_;
  std::vector<RemoteAccess> remote_accesses_;
  std::optional<EmulatorFault> unwritten_;
};

}  // namespace warpfold::emulator
