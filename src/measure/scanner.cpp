#include "measure/scanner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "devices/dispatch.hpp"
#include "measure/compare.hpp"
#include "problem/elements.hpp"

namespace warpfold {
namespace {

// Reading back less than this takes no longer than a launch and its answer.
constexpr std::int64_t kLeastOnDevice = 1 << 20;

// Buffers are scanned in pieces of this many elements, so that positions fit in 32 bits.
constexpr std::int64_t kDevicePiece = 1 << 27;
constexpr std::int64_t kHostPiece = 1 << 21;

constexpr std::int64_t kTestElements = 100'003;
constexpr std::int64_t kWordBytes = 4;

constexpr std::string_view kComparison = R"toml(
name = "first_outside"
inputs = ["got[n]", "low[n]", "high[n]"]
outputs = ["first: i64"]
dynamic = ["n"]
compute = [
  "within[n] = low[n] <= got[n] and got[n] <= high[n]",
  "both_nan[n] = got[n] != got[n] and low[n] != low[n]",
  "right[n] = within[n] or both_nan[n] or high[n] < low[n]",
  "first = min(n: select(right[n], cast(size(n), i32), cast(n, i32)))",
])toml";

constexpr std::string_view kSummation = R"toml(
name = "checksum"
inputs = ["word[n]: i32"]
outputs = ["total: i64"]
dynamic = ["n"]
compute = ["total = sum(n: word[n] * ((2 * n + 1) * (2 * n + 1)))"])toml";

// As kSummation. A last word that is cut short is padded.
std::uint64_t sum_words(std::vector<std::byte> bytes) {
  bytes.resize(bytes.size() + kWordBytes - 1);
  std::uint64_t total = 0;
  for (std::uint64_t n = 0; n < bytes.size() / kWordBytes; ++n) {
    const std::int64_t word = load_bytes<std::int32_t>(&bytes[n * kWordBytes]);
    total += word * (2 * n + 1) * (2 * n + 1);
  }
  return total;
}

Pointer operator+(Pointer pointer, std::int64_t bytes) {
  return {pointer.buffer, pointer.offset + bytes};
}

std::vector<std::byte> read_back(Pointer start, std::int64_t size) {
  std::vector<std::byte> bytes(size);
  start.buffer->read(start.offset, bytes);
  return bytes;
}

}  // namespace

// An operator that reduces arrays of any one length to an i64.
class Scanner::Kernel {
 public:
  Kernel(Device& device, const Compile& compile, std::string_view source, DType dtype)
      : op_(parse_operator(source, "scanner")), dtype_(dtype) {
    const Problem largest = problem_for(kDevicePiece);
    Candidate compiled = compile(op_, largest);
    plan_ = std::move(compiled.plan);
    module_ = device.load(compiled.binary);
    answer_ = device.allocate(kBufferAlignment + plan_.scratch_bytes(largest));
  }

  std::int64_t run(std::vector<Pointer> arrays, std::int64_t count) {
    const Problem problem = problem_for(count);
    if (const auto refusal = plan_.refusal(problem)) throw std::logic_error(*refusal);
    arrays.push_back({answer_.get()});
    // An answer that is left from the last run must not pass for this one's.
    answer_->fill(0, sizeof(std::int64_t), kPoison);
    module_->run(make_dispatches(plan_, problem, arrays, {answer_.get(), kBufferAlignment}));
    return load_bytes<std::int64_t>(read_back({answer_.get()}, sizeof(std::int64_t)).data());
  }

 private:
  Problem problem_for(std::int64_t count) const {
    const std::string& first = op_.signature.tensors.front().name;
    return warpfold::bind(op_.signature,
                          {.layouts = {{first, contiguous(dtype_, {count})}}, .dtype = dtype_});
  }

  Operator op_;
  DType dtype_;
  Plan plan_;
  std::unique_ptr<Module> module_;
  std::unique_ptr<Buffer> answer_;  // Then the plan's scratch memory.
};

Scanner::Scanner(Device& device, Compile compile) : device_(device), compile_(std::move(compile)) {}

Scanner::~Scanner() = default;

// Returns null if the kernel fails the self-test `self_test`, which gets a buffer for two arrays of
// kTestElements, filled with kPoison.
std::unique_ptr<Scanner::Kernel> Scanner::make_kernel(
    std::string_view source, DType dtype, const std::function<bool(Kernel&, Pointer)>& self_test) {
  auto kernel = std::make_unique<Kernel>(device_, compile_, source, dtype);
  const std::size_t bytes = 2 * kLeastOnDevice;
  const std::unique_ptr<Buffer> test_data = device_.allocate(bytes);
  test_data->fill(0, bytes, kPoison);
  return self_test(*kernel, {test_data.get()}) ? std::move(kernel) : nullptr;
}

Scanner::Kernel* Scanner::comparison(DType dtype) {
  // A kernel cannot tell true from the other bytes that are not 0.
  if (!compile_ || dtype == DType::boolean) return nullptr;
  const auto finds_planted = [&](Kernel& kernel, Pointer got) {
    const Pointer bounds = got + kLeastOnDevice;
    const auto first = [&] { return kernel.run({got, bounds, bounds}, kTestElements); };
    const auto finds = [&](std::int64_t place, std::byte value) {
      got.buffer->fill(place * size_of(dtype), size_of(dtype), value);
      return first() == place;
    };
    // Above the bounds, below them, and NaN.
    return first() == kTestElements && finds(kTestElements - 1, std::byte{0x3C}) &&
           finds(kTestElements / 2, is_float(dtype) ? std::byte{0xFC} : std::byte{0xF0}) &&
           finds(0, std::byte{0xFF});
  };
  if (!comparisons_.contains(dtype))
    comparisons_[dtype] = make_kernel(kComparison, dtype, finds_planted);
  return comparisons_[dtype].get();
}

Scanner::Kernel* Scanner::summation() {
  if (!compile_) return nullptr;
  const auto agrees_with_host = [](Kernel& kernel, Pointer words) {
    words.buffer->fill((kTestElements - 1) * kWordBytes, 1, std::byte{0});
    return static_cast<std::uint64_t>(kernel.run({words}, kTestElements)) ==
           sum_words(read_back(words, kTestElements * kWordBytes));
  };
  if (!summation_) summation_ = make_kernel(kSummation, DType::i32, agrees_with_host);
  return summation_->get();
}

std::optional<std::int64_t> Scanner::find_outside(DType dtype, Pointer got, Pointer low,
                                                  Pointer high, std::int64_t count) {
  const std::int64_t size = size_of(dtype);
  for (std::int64_t first = 0, piece = 0; first < count; first += piece) {
    Kernel* const kernel = (count - first) * size < kLeastOnDevice ? nullptr : comparison(dtype);
    piece = std::min(count - first, kernel != nullptr ? kDevicePiece : kHostPiece);
    const std::int64_t at = first * size;
    std::int64_t found = 0;
    if (kernel != nullptr) {
      found = kernel->run({got + at, low + at, high + at}, piece);
      if (found < 0 || found > piece) fail<DeviceError>("the device failed to compare an output");
    } else {
      found = warpfold::find_outside(dtype, read_back(got + at, piece * size),
                                     read_back(low + at, piece * size),
                                     read_back(high + at, piece * size))
                  .value_or(piece);
    }
    if (found < piece) return first + found;
  }
  return std::nullopt;
}

std::uint64_t Scanner::checksum(Pointer start, std::int64_t bytes) {
  std::uint64_t total = 0;
  for (std::int64_t first = 0, piece = 0; first < bytes; first += piece) {
    Kernel* const kernel = bytes - first < kLeastOnDevice ? nullptr : summation();
    if (kernel != nullptr) {
      piece = std::min((bytes - first) / kWordBytes, kDevicePiece) * kWordBytes;
      total = mix(total) + kernel->run({start + first}, piece / kWordBytes);
    } else {
      piece = std::min(bytes - first, kHostPiece * kWordBytes);
      total = mix(total) + sum_words(read_back(start + first, piece));
    }
  }
  return total;
}

}  // namespace warpfold
