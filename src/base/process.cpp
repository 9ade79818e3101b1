#include "base/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.hpp"

namespace warpfold {
namespace {

// The socket's descriptor in the child. Not a standard stream, since drivers and compilers print
// there.
constexpr int kChildSocket = 3;

// A longer reply means a broken child. A request may hold the user's tensors, so it has no limit.
constexpr std::uint64_t kMaxReplyBytes = std::uint64_t{1} << 30;
constexpr int kPollMilliseconds = 20;

// The empty request asks a child to exit. It is killed if it takes longer than this.
constexpr std::string_view kLeave;
constexpr int kLeaveMilliseconds = 3000;

// Length-prefixed messages over a socket. `wait` is called whenever the socket is not ready.
struct Channel {
  int socket;
  std::function<void(short events)> wait;

  bool send(std::string_view message) const {
    const std::uint64_t size = message.size();
    return send_all(reinterpret_cast<const char*>(&size), sizeof size) &&
           send_all(message.data(), message.size());
  }

  std::optional<std::string> receive(std::uint64_t most_bytes = UINT64_MAX) const {
    std::uint64_t size = 0;
    if (!receive_all(reinterpret_cast<char*>(&size), sizeof size) || size > most_bytes) {
      return std::nullopt;
    }
    std::string message(size, '\0');
    if (!receive_all(message.data(), message.size())) return std::nullopt;
    return message;
  }

 private:
  template <typename Move>
  bool transfer(std::size_t size, short events, const Move& move) const {
    for (std::size_t done = 0; done < size;) {
      if (const ssize_t count = move(done); count > 0) {
        done += count;
      } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        return false;
      } else {
        wait(events);
      }
    }
    return true;
  }

  bool send_all(const char* bytes, std::size_t size) const {
    return transfer(size, POLLOUT, [&](std::size_t done) {
      return ::send(socket, bytes + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    });
  }

  bool receive_all(char* bytes, std::size_t size) const {
    return transfer(size, POLLIN, [&](std::size_t done) {
      return ::recv(socket, bytes + done, size - done, MSG_DONTWAIT);
    });
  }
};

bool is_ready(int socket, short events, int milliseconds) {
  pollfd watched{socket, events, 0};
  return poll(&watched, 1, milliseconds) > 0;
}

// Returns 0 or an errno.
int spawn(const std::vector<std::string>& command, int socket, pid_t& pid) {
  // The program's path may be /proc/self/exe, which says nothing in a list of processes.
  std::vector<char*> arguments = {program_invocation_name};
  for (std::size_t i = 1; i < command.size(); ++i) {
    arguments.push_back(const_cast<char*>(command[i].c_str()));
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, kChildSocket);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // In a group of its own, Ctrl-C does not reach it, and one signal ends its children too.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&pid, command.front().c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

[[noreturn]] void end_own_group() {
  if (getpgrp() == getpid()) kill(0, SIGKILL);
  _exit(0);
}

}  // namespace

void check_cutoff(const std::atomic<Deadline>* cutoff) {
  if (cutoff != nullptr && std::chrono::steady_clock::now() > cutoff->load()) throw OutOfTime();
}

Process::Process(const Launcher& launcher) : stop_(launcher.stop), cutoff_(launcher.cutoff) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  const int error = spawn(launcher.command, ends[1], pid_);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(),
                            "cannot start " + launcher.command.front());
  }
  socket_ = ends[0];
}

Process::~Process() {
  // Profilers and sanitizers lose their findings, or report a crash, if a process is killed.
  if (idle_ && Channel{socket_, [](short) {}}.send(kLeave)) {
    is_ready(socket_, POLLRDHUP, stop_ != nullptr && *stop_ ? 0 : kLeaveMilliseconds);
  }
  end();
  close(socket_);
}

int Process::end() {
  const pid_t pid = std::exchange(pid_, 0);
  int status = 0;
  if (pid == 0) return status;
  kill(-pid, SIGKILL);  // One that is already dying keeps its own status.
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string Process::call(std::string_view request, Seconds timeout) {
  // Counted in polls, not by the clock, so that time spent suspended does not make a hang.
  Seconds waited{};
  const auto wait = [&](short events) {
    do {
      if (stop_ != nullptr && *stop_) throw Interrupted();
      check_cutoff(cutoff_);
      if (waited > timeout) {
        throw ProcessFailure(fmt::format("gave no answer in {:.3g} s", timeout.count()), true);
      }
      waited += std::chrono::milliseconds(kPollMilliseconds);
    } while (!is_ready(socket_, events, kPollMilliseconds));
    waited -= std::chrono::milliseconds(kPollMilliseconds);
  };
  const Channel channel{socket_, wait};
  idle_ = false;
  std::optional<std::string> reply =
      channel.send(request) ? channel.receive(kMaxReplyBytes) : std::nullopt;
  if (!reply) throw ProcessFailure(describe_end(end()), false);
  idle_ = true;
  return std::move(*reply);
}

void answer_requests(const std::function<std::string(std::string_view)>& answer) {
  if (struct stat status{}; fstat(kChildSocket, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    fail("this subcommand is for warpfold's own use; see warpfold --help");
  }
  // A child such as ptxas would hold the socket open, and so hide a crash.
  fcntl(kChildSocket, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_NAME, program_invocation_short_name);
  // A crash is an expected outcome here, and a core dump with the problem's buffers is slow to
  // write.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // PR_SET_PDEATHSIG would fire when the parent's spawning thread ends, so the socket is watched.
  std::thread([] {
    while (!is_ready(kChildSocket, POLLRDHUP, -1)) {
    }
    end_own_group();
  }).detach();

  const Channel channel{kChildSocket, [](short events) { is_ready(kChildSocket, events, -1); }};
  while (const auto request = channel.receive()) {
    if (*request == kLeave) std::exit(0);
    if (!channel.send(answer(*request))) break;
  }
  end_own_group();
}

}  // namespace warpfold
