#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/hooks.hpp"
#include "emulator/memory.hpp"

// JIT-compiles a module of GPU IR into host functions that the emulator can call.
namespace warpfold::emulator {

// In the order of Argument's alternatives.
enum class ParameterType { pointer, i32, i64, f32, f64 };

struct Parameter {
  ParameterType type = ParameterType::pointer;
  std::int64_t alignment = 1;
  bool may_write = false;
};

// A kernel's parameters, and the launch bounds that its attributes declare.
struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  std::optional<int> warp;
  std::optional<int> gfx;  // The AMD generation: 9 for gfx942, 11 for gfx1100.
  int min_threads = 1;
  std::optional<int> max_threads;
  int cluster = 1;
  // Unwritten shared memory reads as NaN, and is no fault. Users' kernels often read a whole tile,
  // and then drop what lies past an edge. A kernel asks for it by being in this section.
  bool may_read_unwritten = false;
  static constexpr const char* kMayReadUnwritten = "may read unwritten";
};

// A variable in constant memory, which a launch may fill.
struct Variable {
  std::string name;
  std::int64_t alignment = 1;
  std::vector<std::byte> initial;
};

struct HostKernel {
  Signature signature;
  // `shared[0]` is the dynamic shared memory, whose size each launch sets.
  std::vector<Array> shared;
  std::vector<Array> locals;
  std::vector<Variable> variables;  // They are the first arrays of global memory.
  std::deque<AccessSite> sites;     // A deque, since the compiled code holds their addresses.
  void (*entry)(Launch* launch, const std::uint64_t* arguments) = nullptr;
};

// The kernels of one module, compiled for the host.
struct Program {
  std::deque<HostKernel> kernels;
  std::size_t frame_bytes = 0;  // The largest stack frame.
  std::shared_ptr<void> code;   // Owns what the entries point to.
};

// From NVPTX or AMDGPU IR, as text or bitcode.
Program compile(std::string_view ir);

}  // namespace warpfold::emulator
