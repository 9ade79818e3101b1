#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"

namespace warpfold::source {

// A definition that goes at the top of a file whose text has `use` in it. It may use the helpers
// listed before it.
struct Helper {
  std::string use;
  std::string definition;
};

// All that differs between the languages. The patterns are fmt's; an empty one is a feature that
// the language lacks.
struct Dialect {
  using Pattern = std::string_view;

  std::string_view language;
  std::string_view advice;  // To whoever pastes the code, as comment lines.
  std::string_view preamble;
  std::string_view f64_preamble;

  std::array<std::string_view, 7> elements;  // By DType, as in memory. Halves are their bits.
  std::string_view i64_suffix;
  std::string_view infinity;  // An f32, as is the next.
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

  // Calls that stand for an operation, by a key such as "multiply f32" or "cast f16 f32".
  std::map<std::string_view, Pattern> calls;
  std::vector<Helper> helpers;

  std::string_view element(DType type) const { return elements.at(static_cast<int>(type)); }
};

const Dialect& cuda_c();
const Dialect& opencl_c();

}  // namespace warpfold::source
