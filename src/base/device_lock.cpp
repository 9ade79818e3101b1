#include "base/device_lock.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <thread>

namespace warpfold {
namespace {

constexpr std::chrono::milliseconds kPoll{1};
constexpr int kPollsToLongWait = 5000;

[[noreturn]] void fail_to_lock() {
  throw std::system_error(errno, std::generic_category(), "cannot lock the device");
}

}  // namespace

DeviceLock::DeviceLock(const Launcher& launcher) {
  if (launcher.device.empty()) return;
  // A waiter first takes this second lock, so a holder that locks again at once cannot starve it.
  const Name next(launcher.device + "/next", launcher);
  device_.emplace(launcher.device, launcher);
}

DeviceLock::Name::Name() : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (socket_ < 0) fail_to_lock();
}

DeviceLock::Name::Name(const std::string& name, const Launcher& launcher) : Name() {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size =
      offsetof(sockaddr_un, sun_path) + 1 +
      ("warpfold/" + name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  for (int polls = 0; ::bind(socket_, reinterpret_cast<sockaddr*>(&address), size) != 0; ++polls) {
    if (errno != EADDRINUSE) fail_to_lock();
    if (launcher.stop != nullptr && *launcher.stop) throw Interrupted();
    check_cutoff(launcher.cutoff);
    if (polls == kPollsToLongWait && launcher.on_long_wait) launcher.on_long_wait();
    std::this_thread::sleep_for(kPoll);
  }
}

DeviceLock::Name::~Name() { close(socket_); }

}  // namespace warpfold
