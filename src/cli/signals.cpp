#include "cli/signals.hpp"

#include <csignal>
#include <initializer_list>

namespace warpfold::cli {
namespace {

// Shells report this plus the signal's number for a command that a signal ended.
constexpr int kSignalStatusBase = 128;

std::atomic<int> received_signal;

}  // namespace

std::atomic<bool> stop_asked;

void stop_on_signals() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) {
      received_signal = received;
      stop_asked = true;
    });
  }
}

int stopped_status() { return kSignalStatusBase + received_signal; }

}  // namespace warpfold::cli
