#pragma once

#include "base/process.hpp"

// A lock on a device across processes, so that two tuning runs do not disturb each other's timings.
namespace warpfold {

// While it lives, no other thread or process on this host can lock the launcher's device. Waiters
// are served in turn. The constructor throws Interrupted if the launcher's stop flag is set.
class DeviceLock {
 public:
  explicit DeviceLock(const Launcher& launcher);

 private:
  // Holds a name in Linux's abstract socket namespace. Unlike a lock file, it has no owner, mode or
  // folder, so all users share it, and the kernel frees it when its process ends.
  class Name {
   public:
    Name(const std::string& name, const Launcher& launcher);
    Name(const Name&) = delete;
    Name& operator=(const Name&) = delete;
    ~Name();

   private:
    Name();
    int socket_;
  };

  std::optional<Name> device_;
};

}  // namespace warpfold
