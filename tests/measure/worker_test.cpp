#include "measure/worker.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "measure/host.hpp"

namespace warpfold::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class WorkerTest : public ::testing::Test {
 protected:
  ~WorkerTest() override {
    std::filesystem::remove(marker);
    std::filesystem::remove(marker + ".pid");
  }

  Worker make_worker(Seconds timeout = Seconds(60)) {
    return {process, read_operator_file("sum"), problem, {0, Cache::warm, timeout}};
  }
  Candidate candidate(const std::string& word) const {
    return {plan_for(problem), {.bytes = word, .resources = {.registers = 1, .spill_bytes = 8}}};
  }
  pid_t hung_process() const {
    pid_t pid = 0;
    while (!(std::ifstream(marker + ".pid") >> pid)) std::this_thread::yield();
    return pid;
  }

  const std::string marker = ::testing::TempDir() + "worker-" + std::to_string(getpid());
  const Operator op = load_operator("sum");
  const Problem problem = problem_of(op, contiguous(DType::f32, {3, 5}));
  std::atomic<bool> stop = false;
  const std::shared_ptr<WorkerProcess> process =
      make_worker_process({{WARPFOLD_WORKER, marker}, &stop});
};

TEST_F(WorkerTest, ChecksThenTimesAndPrefersTheDriversResources) {
  Worker worker = make_worker();
  EXPECT_DOUBLE_EQ(worker.start().value(), 2);
  const Measurement right = worker.measure(candidate("right"));
  EXPECT_EQ(right.outcome.time_us, 20);
  EXPECT_EQ(right.resources.registers, 40);
  EXPECT_EQ(right.resources.spill_bytes, 8);
  const auto final = worker.time_interleaved({candidate("slow"), candidate("right")});
  EXPECT_EQ(final[0].time_us, 30);
  EXPECT_EQ(final[1].time_us, 20);
}

TEST_F(WorkerTest, ABadCandidateCostsOnlyItself) {
  Worker worker = make_worker();
  for (const auto& [word, status, cause] :
       {std::tuple("crash", Status::runtime, "the worker was killed by signal 9"),
        {"exit", Status::runtime, "the worker exited with status 7"},
        {"sticky", Status::runtime, "an illegal address"},
        {"unloadable", Status::compile, "a bad image"},
        {"idle", Status::correctness, "y[0] was not written"}}) {
    const Outcome outcome = worker.measure(candidate(word)).outcome;
    EXPECT_EQ(outcome.status, status) << word;
    EXPECT_THAT(outcome.message, HasSubstr(cause));
    EXPECT_EQ(outcome.time_us, std::nullopt);
    EXPECT_EQ(worker.measure(candidate("right")).outcome.time_us, 20) << "after " << word;
  }
}

TEST_F(WorkerTest, ProblemsShareAProcessAndAreSetUpAgainOnlyAfterItEnds) {
  Worker one = make_worker();
  Worker other = make_worker();
  for (Worker* worker : {&one, &other, &one})
    EXPECT_EQ(worker->measure(candidate("right")).outcome.time_us, 20);
  EXPECT_TRUE(one.is_started() && other.is_started());
  one.measure(candidate("crash"));
  EXPECT_FALSE(other.is_started());
  EXPECT_EQ(other.measure(candidate("right")).outcome.time_us, 20);
}

TEST_F(WorkerTest, AHangIsATimeoutAndLeavesNoProcess) {
  Worker worker = make_worker(Seconds(2));
  EXPECT_EQ(worker.measure(candidate("hang")).outcome.status, Status::timeout);
  EXPECT_EQ(kill(hung_process(), 0), -1);
  EXPECT_EQ(worker.measure(candidate("right")).outcome.status, Status::correct);
}

TEST_F(WorkerTest, ADeadDeviceIsNoCandidatesFault) {
  Worker worker = make_worker();
  EXPECT_THAT([&] { worker.measure(candidate("dead-gone")); },
              ThrowsMessage<DeviceLost>(HasSubstr("fallen off the bus")));
}

TEST_F(WorkerTest, AProcessThatWasSpoiltEarlierIsNoCandidatesFault) {
  Worker worker = make_worker();
  EXPECT_EQ(worker.measure(candidate("spoils")).outcome.status, Status::runtime);
  EXPECT_EQ(worker.measure(candidate("slow")).outcome.status, Status::runtime);
  const GetCanaries canary = [&] { return std::vector{candidate("right")}; };
  EXPECT_EQ(worker.measure(candidate("slow"), {}, canary).outcome.time_us, 30);
}

TEST_F(WorkerTest, AClockThatSlipsOnceIsNoCandidatesFault) {
  EXPECT_EQ(make_worker().measure(candidate("slips")).outcome.time_us, 10);
}

TEST_F(WorkerTest, StopEndsAWait) {
  Worker worker = make_worker();
  const std::jthread stopper([&] { stop = hung_process() > 0; });
  EXPECT_THROW(worker.measure(candidate("hang")), Interrupted);
}

TEST_F(WorkerTest, AProgramThatIsNoWorkerIsReported) {
  EXPECT_THAT([&] { Worker(make_worker_process({{"/bin/false"}}), {}, problem, {}).start(); },
              ThrowsMessage<NoResult>(HasSubstr("cannot start the worker")));
}

TEST_F(WorkerTest, AProblemTooLargeIsRefused) {
  const Problem large = problem_of(op, contiguous(DType::f32, {1000, 1000}));
  const auto refusal = [&] { require_memory(large, {.model = "Tiny", .memory_bytes = 1 << 20}); };
  EXPECT_THAT(refusal, ThrowsMessage<InputError>(HasSubstr("memory on Tiny")));
  EXPECT_NO_THROW(require_memory(large, {.memory_bytes = 1 << 25}));
}

}  // namespace
}  // namespace warpfold::testing
