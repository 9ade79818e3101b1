#include "runtime/fork.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "runtime/rig.hpp"

namespace warpfold::rig {
namespace {

// Whether the work gives true in a child, and does not hang there.
bool works_in_a_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(ForkSafeLock, IsFreeInAChild) {
  ForkSafeLock lock;
  const std::scoped_lock held(lock);
  EXPECT_TRUE(works_in_a_child([&] {
    lock.lock();
    return true;
  }));
}

using Forking = BundleTest;

TEST_F(Forking, AChildCanCallWhileItsParentOpensPreparesAndLaunches) {
  add("sum", request_of({64, 5000}, {"m", "n"}), {.config = "keep=reload"});
  const Bundle bundle = open();
  Call large("sum", request_of({64, 1024}));
  const std::jthread opener([&](const std::stop_token& stop) {
    const Call call("sum", request_of({3, 5}));
    while (!stop.stop_requested()) {
      call.prepare(Bundle(path));
      std::this_thread::yield();
    }
  });
  const std::jthread launcher([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) large.prepare(bundle).launch(large.list);
  });
  for (std::int64_t rows = 64; rows < 84; ++rows) {
    Call call("sum", request_of({rows, 1024}));
    ASSERT_TRUE(works_in_a_child([&] {
      const auto* y = static_cast<float*>(call.tensors[1].data) + call.tensors[1].byte_offset / 4;
      call.launch(call.prepare(bundle));
      const float first = y[rows - 1];
      call.launch(call.prepare(Bundle(path)));
      return first == y[rows - 1] && std::abs(first) > 0 && std::abs(first) < 1e4;
    }));
  }
}

}  // namespace
}  // namespace warpfold::rig
