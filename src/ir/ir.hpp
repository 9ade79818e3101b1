#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "problem/plan.hpp"

// The kernel IR: typed and structured, with each value defined once and in scope until its block
// ends. "Lowered" below marks what back ends may rely on once the passes have run.
namespace warpfold::ir {

// Lowered for a GPU, vectors are only loaded, stored, packed, extracted from, and held in
// variables; they have a power of two of lanes, and 16 bytes at most. Halves are never computed on.
struct Type {
  DType element = DType::f32;
  int lanes = 1;

  int bytes() const { return size_of(element) * lanes; }
  bool operator==(const Type&) const = default;
};

using Value = int;
inline constexpr Value kNone = -1;

// Operands and result have one type, unless said otherwise. Integers are signed, and wrap.
// Floating point is IEEE, with denormals, and nothing is contracted but `fma`.
enum class Op {
  constant,   // `real` for floats, else `integer`, in every lane. Never a half.
  parameter,  // The value of the plan's parameter number `integer`, which is not a pointer.
  thread_id,  // i32, as are the next two.
  lane_id,
  block_id,     // i64 on the CPU.
  active_mask,  // i64, with a bit for each lane of the warp that runs this statement.
  read,         // What the variable holds now.

  broadcast,  // A scalar to every lane.
  pack,       // A vector from one scalar for each lane.
  extract,    // The result's count of lanes, from lane `integer` on. One lane is a scalar.
  iota,       // 0, 1, 2, ... in an integer vector.

  // Between any two of f32, f64, i32, i64 and bool (nonzero is true), or f32 and a half. Floats
  // round to nearest even, and towards zero into an integer, which is any value if out of range.
  // Lowered, bf16 is cast only from f32, and only if the target rounds_bf16.
  cast,
  // The same bits: f32 and i32, f64 and i64, or bf16 and the low half of an i32 (the rest zero).
  reinterpret,

  negate,
  abs,
  sqrt,
  exp2,             // Only f32, where the target has_exp2. Denormal results may be zero.
  exp,              // This and the next four are gone once lowered.
  exp_nonpositive,  // Of a number that is at most 0, or NaN.
  exp_approximate,  // Likewise. It may be off by a further |x| ulps, and flush denormal results.
  log,
  tanh,

  add,
  subtract,
  multiply,
  divide,     // Integers must not be negative, here and in the next.
  remainder,  // Integers only.
  min,        // NaN spreads, here and in the next. The sign of a zero is free.
  max,
  fast_min,  // Floats only. Either operand if one is NaN, here and in the next.
  fast_max,
  fma,
  // These two take whole vector registers of f32, where the target has_lookup.
  lookup,  // Of a table that fills two registers, the lanes that the second operand's low bits
           // name.
  scale,   // The first operand times 2 to the floor of the second.

  bit_and,  // Of integers or bools, as are the next two.
  bit_or,
  bit_not,
  shift_left,
  shift_right,  // Arithmetic.

  less,  // These four give bools. Only not_equal is true of NaN.
  less_equal,
  equal,
  not_equal,
  select,  // The condition is a bool: one, or one for each lane.
};

std::string_view name(Op op);

struct Compute {
  Value result = kNone;
  Op op = Op::constant;
  std::vector<Value> operands;
  std::int64_t integer = 0;
  double real = 0;
  bool no_wrap = false;  // Where this integer result overflows, nothing depends on it.

  bool operator==(const Compute&) const = default;
};

// Neighbouring elements of an array. A bool is a byte in memory.
struct Access {
  bool shared = false;
  int array = 0;         // One of the kernel's shared arrays, or else the plan's pointer parameter.
  Value offset = kNone;  // In elements: i32 or i64, and it may be negative.
  Value predicate = kNone;  // One bool. If it is false, nothing is touched.
  Value count = kNone;  // i32, 1 to the lanes: only those first lanes. Lowered, only on the CPU.
  // An i32 makes it an asynchronous store into the shared array of that block of the cluster, of
  // elements with 4 or 8 bytes. That block's `mbarrier` counts the bytes as they land.
  Value rank = kNone;
  int mbarrier = 0;
  int alignment = 1;       // In bytes. Lowered for a GPU, it covers the whole access.
  bool streaming = false;  // A hint that the data is not used again soon.

  bool operator==(const Access&) const = default;
};

// Lanes that are not read hold zero.
struct Load {
  Value result = kNone;
  Access access;
};

struct Store {
  Value value = kNone;
  Access access;
};

// CPU only. The address need not be valid.
struct Prefetch {
  Access access;
  bool for_writing = false;
};

// Reads `value`, of any type, from another thread of the same run of `width` lanes of the warp.
// All of the warp's threads take part. `lane` is an i32 below `width`: the source's place in the
// run, its distance below or above (a thread with no such source gets its own value), or the bits
// in which the places differ.
struct Shuffle {
  enum class Mode { index, up, down, butterfly };
  Value result = kNone;
  Mode mode = Mode::butterfly;
  Value value = kNone;
  Value lane = kNone;
  int width = 1;
};

// Each orders the shared memory accesses around it, but for `cluster_start`, which is an arrival
// that only says that the block is running and its mbarriers are initialised. A `cluster_wait`
// follows each arrival.
struct Barrier {
  enum class Kind { block, cluster_start, cluster_arrive, cluster_wait };
  Kind kind = Kind::block;
};

// An mbarrier lives in a shared array of one i64. Its phase ends once it has had all its arrivals,
// and all the bytes that they expect have landed.
struct Mbarrier {
  enum class Kind {
    init,    // The operand is the count of arrivals in each phase.
    expect,  // An arrival, which expects so many bytes.
    wait,    // For the end of the phase of this parity. Its stores may then be read.
  };
  Kind kind = Kind::init;
  int array = 0;
  Value operand = kNone;  // i32
};

// A variable is a Value that only Assign and Op::read may name.
struct Declare {
  Value variable = kNone;
  Value initial = kNone;
};

struct Assign {
  Value variable = kNone;
  Value value = kNone;
};

struct Statement;
using Block = std::vector<Statement>;

// for (counter = begin; counter < end; counter += step). Back ends must not unroll it: the
// schedule already has.
struct For {
  Value counter = kNone;
  Value begin = kNone;
  Value end = kNone;
  std::int64_t step = 1;
  Block body;
};

struct If {
  Value condition = kNone;
  Block then;
  Block otherwise;
};

struct Statement {
  std::variant<Compute, Load, Store, Prefetch, Shuffle, Barrier, Mbarrier, Declare, Assign, For, If>
      node;
};

// On the CPU it is on the stack. All of a kernel's lie in one buffer, aligned to kFullAlignment.
struct SharedArray {
  DType element = DType::f32;
  std::int64_t elements = 0;
  std::int64_t offset = 0;  // In bytes.
};

// The work of one thread of one block.
struct Kernel {
  std::string name;
  int threads = 1;
  int cluster = 1;
  std::vector<SharedArray> shared;
  std::int64_t shared_bytes = 0;
  bool dynamic_shared = false;     // The launch gives the buffer, as it is too large to declare.
  std::vector<Type> types;         // Of each Value.
  std::vector<std::string> hints;  // Of each Value: a name for readers, or empty. Not unique.
  Block body;
};

struct ParameterInfo {
  std::string name;        // From the operator file, so it may be a keyword, or clash.
  bool read_only = true;   // No kernel of the program stores to what it points at.
  bool may_alias = false;  // Another pointer may be equal to it.
};

// One kernel for each of the plan's launches.
struct Program {
  Plan plan;
  std::vector<ParameterInfo> parameters;
  std::vector<Kernel> kernels;
  std::string title;  // The operator, problem and config, on one line. Users' text.
};

// It leaves out the title, so that equal code prints alike.
std::string print(const Program& program);

// Throws std::logic_error, naming `pass`, for a value out of scope or of the wrong type.
void verify(const Kernel& kernel, const Plan& plan, std::string_view pass);

}  // namespace warpfold::ir
