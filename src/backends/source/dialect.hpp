#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"

// The syntax of CUDA C and of OpenCL C, as tables from which one renderer writes either language.
namespace warpfold::source {

// A function, type or macro that is prepended to the generated source if `use` occurs in it. It may
// use the helpers listed before it.
struct Helper {
  std::string use;
  std::string definition;
};

// Each Pattern is an fmt format string, with its arguments listed beside it. An empty one means
// that the language lacks the feature.
struct Dialect {
  using Pattern = std::string_view;

  std::string_view language;
  std::string_view advice;  // Comment lines that tell the user how to compile the code.
  std::string_view preamble;
  std::string_view f64_preamble;

  // The storage type of each DType. Narrow floats are unsigned integers.
  std::array<std::string_view, kDTypeCount> elements;
  std::string_view i64_suffix;
  std::string_view infinity;  // This and `nan` are f32.
  std::string_view nan;

  Pattern vector_type;   // element, lanes
  Pattern vector_value;  // type, the lanes' values
  Pattern vector_lane;   // vector, lane

  Pattern kernel;   // name, threads, the cluster's pattern
  Pattern cluster;  // blocks
  // What stands before a kernel that shuffles.
  Pattern shuffling_kernel;  // warp
  std::string_view global;
  std::string_view shared;
  std::string_view unaliased;
  bool pointers_have_offsets = false;  // A pointer arrives as a buffer and an offset in bytes.
  Pattern static_shared;               // name, bytes
  Pattern dynamic_shared;              // name
  bool dynamic_shared_is_parameter = false;

  std::string_view thread_id;
  std::string_view block_id;
  std::string_view active_mask;
  std::array<Pattern, 4> shuffles;           // By Shuffle::Mode: value, lane, width, dtype
  std::array<std::string_view, 4> barriers;  // By Barrier::Kind.
  std::array<Pattern, 3> mbarriers;          // By Mbarrier::Kind: address, operand
  Pattern async_store;                       // type, address, value, mbarrier, rank
  Pattern streaming_load;                    // type, address
  Pattern streaming_store;                   // type, address, value

  // Function calls that replace an operation, by a key such as "multiply f32" or "cast f16 f32".
  std::map<std::string_view, Pattern> calls;
  std::vector<Helper> helpers;

  std::string_view element(DType type) const { return elements.at(static_cast<int>(type)); }
};

const Dialect& cuda_c();
const Dialect& opencl_c();

}  // namespace warpfold::source
