#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Steers the test doubles of libcuda and libamdhip64, for a program that links them. A process
// that only finds one through LD_LIBRARY_PATH reports broken rules on stderr, after "fake GPU:",
// and takes one fault from FAKE_GPU_FAULT=call:code[:calls to let pass first].
//
// The doubles' clock is made up, and their times mean nothing.
namespace fake_gpu {

inline constexpr double kLaunchMicroseconds = 2;
inline constexpr double kCopyMicroseconds = 3;
inline constexpr double kHostCallMicroseconds = 50;          // A host far slower than its device.
inline constexpr double kHostFunctionMicroseconds = 20'000;  // The longest that one holds a stream.

struct Launch {
  std::string_view image;  // The module's bytes: PTX, a cubin or a code object.
  std::string kernel;
  std::int64_t blocks = 0;
  int threads = 0;
  int cluster = 1;
  int shared_bytes = 0;
  std::vector<std::byte> arguments;  // Each aligned to its size. Addresses are the host's.
  std::array<unsigned, 4> yz = {1, 1, 1,
                                1};  // Of the grid and the block. The counts above are x's.
};

struct Fault {
  int code = 0;
  int after = 0;  // It strikes once, after this many calls.
};

struct Control {
  int version = 0;  // As the vendor encodes it; 0 for a recent one.
  int devices = 1;
  bool clusters = true;
  int registers = 32;  // Of every kernel.
  int local_bytes = 0;
  int first_context_id = 1;  // Raising it makes each context seem a new one.
  void* filter = nullptr;    // The one symbol of every module, of 64 bytes, once it is looked up.
  std::map<std::string, Fault> faults;  // By the name of the call.

  // Runs a launch when the stream reaches it, and gives 0 or the code of its fault. Without it,
  // launches do nothing. To set it in another process, preload a library that links the double.
  std::function<int(const Launch&)> execute;

  std::vector<std::string> calls;
  std::vector<std::string> violations;
  int live_objects = 0;
  int current_device = -1;  // On the thread of the latest call; -1 for none.
};

}  // namespace fake_gpu

extern "C" {
// With `restart`, first forgets everything, as a new process would.
[[gnu::visibility("default")]] fake_gpu::Control* fake_cuda_control(bool restart);
[[gnu::visibility("default")]] fake_gpu::Control* fake_hip_control(bool restart);
}
