#pragma once

#include "base/process.hpp"

namespace warpfold {

// While it lives, no other thread or process on this host has the launcher's device. Those that
// wait take turns. Throws Interrupted.
class DeviceLock {
 public:
  explicit DeviceLock(const Launcher& launcher);

 private:
  // A name in the abstract namespace of sockets. Unlike a lock file, it has no owner, mode or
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
