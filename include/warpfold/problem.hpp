#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace warpfold::tuning {

// The caller can mend it: a bad file, problem or config, or a missing driver.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The input is sound but has no answer, such as a space with no valid config.
class NoResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string_view version();

// ---- What to compute, and where

enum class DType { f16, bf16, f32, f64, i32, i64, boolean, i8, u8, f8e4m3, f8e5m2 };
enum class Cache { cold, warm };

// One size, or a range with both its ends. Only `tune` takes ranges.
struct Size {
  Size(std::int64_t size = 1) : least(size), most(size) {}
  Size(std::int64_t from, std::int64_t to) : least(from), most(to) {}
  bool is_range() const { return least != most; }

  std::int64_t least;
  std::int64_t most;
};

// Describes a tensor, such as a view, as a file would but without its data.
struct TensorLayout {
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{};  // In elements. Empty: contiguous.
  std::optional<int> alignment{};       // In bytes.
};

struct Problem {
  std::string op{};           // A built-in operator, or the path of an operator, kernel or T1 file.
  std::vector<Size> shape{};  // The first input's, unless `inputs`, `graph` or `dims` give it.
  std::map<std::string, Size> dims{};
  std::optional<DType> dtype{};           // Absent: that of `inputs`, or f32.
  std::map<std::string, DType> dtypes{};  // Of single tensors.
  std::vector<std::int64_t> axes{-1};     // Empty: all.
  std::vector<std::int64_t> strides{};    // The first input's, in elements. Empty: contiguous.
  std::optional<int> alignment{};         // The first input's, in bytes.
  std::map<std::string, double> scalars{};
  std::set<std::string> dynamic{};
  bool batch_invariant = false;
  std::map<std::string, std::filesystem::path> inputs{};  // .npy files, by the tensors' names.
  std::filesystem::path graph{};
  std::int64_t count = 1;  // How often a model runs it. It weighs its share of a `tune`'s seconds.
  std::string origin{};    // Where it was written, for errors: "model.toml:7:3".
  std::set<std::string> without{};  // Optional inputs that its callers leave out.
  // The graph's source, target and perhaps weight, by their names or their numbers from 1.
  std::vector<std::string> columns{};
  std::filesystem::path workload{};  // The file that it was read from, which no output may replace.
  std::map<std::string, TensorLayout> layouts{};  // By the tensors' names.
  bool generated = false;  // Of a kernel file, take warpfold's own kernels for its formulas.
};

struct Setup {
  std::string target{};  // "cpu", "nvptx:sm_90". With no `device` either, the best device present.
  std::string device{};  // "H100"
  Cache cache = Cache::cold;
  std::filesystem::path db = "warpfold.db";
  std::optional<int> jobs{};        // Compilers at once. Absent: one for each core.
  std::optional<double> timeout{};  // Seconds after which one candidate counts as hung.
  // The `warpfold` command of this version, which compiles and measures in processes of its own.
  // Empty: the one installed with the library.
  std::filesystem::path command{};
  // Once it is set, `tune` returns what it has, and `check` and `export_bundle` throw NoResult.
  const std::atomic<bool>* stop = nullptr;
  std::function<void(std::string_view)> on_note{};  // A choice that was made for the caller.
};

// The problems of a workload file, or of a built-in one, for the setup's kind of device.
std::vector<Problem> read_workload(const std::string& name_or_path, const Setup& setup = {});

// ---- Parts of results

using KnobValue = std::variant<int, std::string>;
// In the knobs' fixed order. A member named `varying` has only the knobs that take several values
// in the problem's space. As an option's `config`, it names the same schedule.
using Config = std::vector<std::pair<std::string, KnobValue>>;

enum class Status { correct, constraints, compile, runtime, correctness, timeout };
enum class Match { exact, nearest, by_default };

std::string to_string(const KnobValue& value);
std::string to_string(const Config& config);  // "reduce=warp,vector=4", as options take it.
std::string to_string(Status status);
std::string to_string(Match match);

// A problem on a device, for people.
struct Subject {
  std::string op;
  std::string problem;  // "4096x1024 f32 axis 1"
  std::string device;
  std::string target;
};

struct Trial {
  Config config;
  Status status = Status::correct;
  std::string message;            // The cause, unless correct.
  std::optional<double> time_us;  // Absent unless timed on hardware.
  Config varying;                 // Of a failure of `check`.
};

}  // namespace warpfold::tuning
