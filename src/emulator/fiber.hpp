#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>
#include <functional>
#include <vector>

namespace warpfold::emulator {

// Numbered fibers that all run one function. A fiber holds a stack only from its start to its end,
// so threads that never wait share a single stack. One set may exist on a host thread at a time.
//
// This sits on Boost.Context's raw switch because boost::context::fiber unwinds a fiber that is
// destroyed unfinished, and compiled kernels have no unwind tables.
class Fibers {
 public:
  // `body` must not throw. `frame_bytes` is the stack that it needs beside the emulator's own use.
  Fibers(int count, std::size_t frame_bytes, std::function<void()> body);
  Fibers(const Fibers&) = delete;
  Fibers& operator=(const Fibers&) = delete;
  ~Fibers();

  // Runs a fiber until it yields or ends. One that has ended starts again. True if it ended.
  bool resume(int fiber);

  // From inside a fiber. `quit` ends it where it stands, and runs no destructors.
  void yield();
  [[noreturn]] void quit();

 private:
  using Context = boost::context::detail::fcontext_t;

  struct Fiber {
    Context context = nullptr;
    std::byte* stack = nullptr;
  };

  static void start(boost::context::detail::transfer_t from);

  std::function<void()> body_;
  std::size_t stack_bytes_;
  std::vector<Fiber> fibers_;
  std::vector<std::byte*> free_stacks_;
  Context host_ = nullptr;
  const void* host_stack_ = nullptr;  // For the address sanitizer.
  std::size_t host_stack_bytes_ = 0;
};

}  // namespace warpfold::emulator
