#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "problem/plan.hpp"

// The kernel IR, which lowering produces and every back end consumes. It is typed SSA with
// structured control flow: each value is defined once, and is in scope until its block ends. A
// kernel describes the work of one thread.
//
// "Once lowered" below marks what back ends may rely on after the passes have run.
namespace warpfold::ir {

// A scalar or a vector. Nothing computes on a narrow type: it is cast first. Once lowered for a
// GPU, vectors are only loaded, stored, packed, extracted from and held in variables, and have a
// power of two of lanes and at most 16 bytes.
struct Type {
  DType element = DType::f32;
  int lanes = 1;

  int bytes() const { return size_of(element) * lanes; }
  bool operator==(const Type&) const = default;
};

using Value = int;
inline constexpr Value kNone = -1;

// Operands and result have the same type, unless said otherwise. Integers are signed, and wrap.
// Floating point is IEEE, with denormals, and only `fma` is fused.
enum class Op {
  constant,   // `real` for floats, else `integer`, in every lane. Never narrow.
  parameter,  // The value of the plan's parameter number `integer`. CPU only: a pointer's, as i64.
  thread_id,  // i32, as are the next two.
  lane_id,
  block_id,  // i64 on the CPU.
  // CPU only, i64. A kernel that uses it runs all the blocks from block_id up to this one itself.
  block_end,
  active_mask,  // i64, with a bit for each lane of the warp that runs this statement.
  read,         // What the variable holds now.

  broadcast,  // A scalar to every lane.
  pack,       // A vector from one scalar for each lane.
  extract,    // As many lanes as the result has, from lane `integer` on.
  iota,       // 0, 1, 2, ... in an integer vector.
  // CPU only. These cut two vectors into runs of `integer` lanes, and take the even or the odd runs
  // from each in turn. Together they are one step of a transpose.
  even_runs,
  odd_runs,
  // CPU only. Within each run of `integer` lanes, these interleave the first or the second halves
  // of two vectors.
  zip_low,
  zip_high,

  // Between any two of f32, f64, i32, i64 and bool (nonzero is true), from those to i8 and u8, or
  // between a narrow type and its arithmetic type. A float rounds to nearest even, but towards zero
  // into i32 and i64, where a value out of range gives any result. Casts to 8-bit types saturate,
  // and an integer takes NaN as 0. Once lowered, nothing is cast to those, an 8-bit float is cast
  // only on the CPU, and bf16 only from f32, if the target has rounds_bf16.
  cast,
  // The same bits: two types of one size, or a narrow type and the low bits of an i32 (the rest
  // zero). An i8 becomes an i32 only by a cast.
  reinterpret,

  negate,
  abs,
  sqrt,
  floor,
  round,            // To nearest even.
  exp2,             // Only f32, where the target has_exp2. Denormal results may be zero.
  exp,              // This and the next four are expanded by a pass.
  exp_nonpositive,  // exp of a number that is at most 0, or NaN.
  exp_approximate,  // Likewise, but it may be off by |x| more ulps, and flush denormals.
  log,
  tanh,

  add,
  subtract,
  multiply,
  divide,         // Integers must not be negative, here and in `remainder`.
  remainder,      // Integers only.
  signed_divide,  // Of integers, towards zero. The divisor must be neither 0 nor -1.
  min,            // min and max propagate NaN. A zero result may have either sign.
  max,
  fast_min,  // Floats only. If one operand is NaN, fast_min and fast_max may return either.
  fast_max,
  fma,
  // `lookup` and `scale` take whole vector registers of f32, and need a target with has_lookup. The
  // first operand of `lookup` is a table that fills two registers.
  lookup,  // The table's lanes at the indices in the second operand's low bits.
  scale,   // The first operand times 2 to the floor of the second.

  // CPU only. The operands are pairs of i32 vectors whose values fit in bytes, as the ByteRanges in
  // `integer` say. End to end, their products form rows of four for each lane of the result. With
  // one row, each lane sums any four. More rows need AVX2, ranges other than `any`, and two
  // products of every row to add up in 16 bits. Lane i then sums the i-th four of each row.
  byte_dot,

  bit_and,  // Of integers or bools, as are the next two.
  bit_or,
  bit_not,
  bit_xor,      // Of integers.
  shift_left,   // A count must be from 0 to one less than the width.
  shift_right,  // Arithmetic.

  less,  // These four give bools. Only not_equal is true of NaN.
  less_equal,
  equal,
  not_equal,
  select,  // The condition is a bool: one, or one for each lane.
};

// What is known of the first and the second of each pair in Op::byte_dot.
enum class ByteRanges {
  any,             // Each is from -128 to 255.
  unsigned_first,  // An u8 and an i8, and the sum of two products fits in 16 bits.
  signed_both,     // Two i8, of which the second is not -128.
};

std::string_view name(Op op);

struct Compute {
  Value result = kNone;
  Op op = Op::constant;
  std::vector<Value> operands;
  std::int64_t integer = 0;
  double real = 0;
  bool no_wrap = false;  // Promises that nothing depends on this integer result if it overflows.

  bool operator==(const Compute&) const = default;
};

// The address and mask of a load or store of consecutive elements. A bool is a byte in memory.
struct Access {
  bool shared = false;
  int array = 0;  // The number of a shared array if `shared`, and otherwise of a pointer parameter.
  Value offset = kNone;     // In elements: i32 or i64, and it may be negative.
  Value predicate = kNone;  // One bool. If it is false, nothing is touched.
  // An i32 from 1 to the number of lanes: only that many lanes, the first ones, are accessed. Once
  // lowered, only CPU kernels have it.
  Value count = kNone;
  // An i32. If present, this is an asynchronous store into the shared array of that block of the
  // cluster, and that block's `mbarrier` counts the bytes as they arrive. Elements have 4 or 8
  // bytes.
  Value rank = kNone;
  int mbarrier = 0;
  int alignment = 1;       // In bytes. Once lowered for a GPU, at least the size of the access.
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

// A warp shuffle: reads `value`, of any type, from another thread in the same group of `width`
// lanes. All of the warp's threads must take part. `lane` is an i32 below `width`. By the mode, it
// is the source's index in the group, its distance below or above, or a mask to XOR with the
// thread's own index. A thread with no such source gets its own value.
struct Shuffle {
  enum class Mode { index, up, down, butterfly };
  Value result = kNone;
  Mode mode = Mode::butterfly;
  Value value = kNone;
  Value lane = kNone;
  int width = 1;
};

// Every kind but `cluster_start` orders the shared memory accesses around it. `cluster_start` is an
// arrival that only signals that the block is running and has initialised its mbarriers. Each
// arrival must be followed by a `cluster_wait`.
struct Barrier {
  enum class Kind { block, cluster_start, cluster_arrive, cluster_wait };
  Kind kind = Kind::block;
};

// An operation on a PTX mbarrier, which lives in a shared array of one i64. Its phase ends once all
// its arrivals have happened, and all the bytes that they expect have been stored.
struct Mbarrier {
  enum class Kind {
    init,    // The operand is the count of arrivals in each phase.
    expect,  // Arrives, and expects the operand's number of bytes.
    wait,    // Waits for the phase with the operand's parity. Its stores may then be read.
  };
  Kind kind = Kind::init;
  int array = 0;
  Value operand = kNone;  // i32
};

// Declares a mutable variable. Only Assign and Op::read may refer to it.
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
  bool likely = false;  // A hint that `otherwise` seldom runs.
};

struct Statement {
  std::variant<Compute, Load, Store, Prefetch, Shuffle, Barrier, Mbarrier, Declare, Assign, For, If>
      node;
};

// An array in shared memory or, on the CPU, on the stack. All of a kernel's arrays lie in one
// buffer, each aligned to kFullAlignment.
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
  bool dynamic_shared = false;     // The buffer is too large to declare, so the launch provides it.
  std::vector<Type> types;         // Of each Value.
  std::vector<std::string> hints;  // Of each Value: a name for readers, or empty. Not unique.
  Block body;
};

struct ParameterInfo {
  std::string name;        // From the operator file, so it may be a keyword or a duplicate.
  bool read_only = true;   // No kernel of the program stores to what it points at.
  bool may_alias = false;  // Another pointer may be equal to it.
};

// One kernel for each of the plan's launches.
struct Program {
  Plan plan;
  std::vector<ParameterInfo> parameters;
  std::vector<Kernel> kernels;
  // The operator, problem and config, on one line. It has users' text: escape it.
  std::string title;
};

// It leaves out the title, so that equal code prints alike.
std::string print(const Program& program);

// Throws std::logic_error, naming `pass`, for a value out of scope or of the wrong type.
void verify(const Kernel& kernel, const Plan& plan, std::string_view pass);

}  // namespace warpfold::ir
