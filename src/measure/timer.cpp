#include "measure/timer.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "devices/dispatch.hpp"
#include "measure/inputs.hpp"
#include "measure/statistics.hpp"

namespace warpfold {
namespace {

constexpr std::int64_t kMiB = std::int64_t{1} << 20;

// Replacement is not strictly oldest-first, so one cache's worth would leave some lines in it.
constexpr std::int64_t kCachesToPass = 3;
constexpr std::int64_t kUnknownCpuCacheBytes = 32 * kMiB;
constexpr std::int64_t kUnknownGpuCacheBytes = 256 * kMiB;  // The largest yet, the MI300X's.

// Limits on the host memory that the buffer sets may take.
constexpr int kLeastCpuMiB = 96;
constexpr int kCpuMiBPerThread = 16;

constexpr std::int64_t kRepeatedValues = (1 << 21) + 17;  // A prime, so that rows differ.

// A sample repeats the kernel for this long, to hide the timer's overhead. The runs are capped, so
// that a launch graph stays small.
constexpr double kSampleUs = 500;
constexpr std::int64_t kMostRuns = 4096;

// A long kernel that moves its bytes this slowly spends under 3% of its time waiting for memory, so
// one run is a sample. A run on each buffer set could take minutes.
constexpr double kComputeBoundGbps = 0.25;

// A candidate this many times slower than the best may get a single run, or two samples.
constexpr double kHopelessRatio = 5;
constexpr double kLoserRatio = 1.3;
constexpr double kCandidateUs = 40e3;  // The sampling time of any other candidate.
constexpr int kLeastSamples = 3;
constexpr int kMostSamples = 15;

constexpr int kHurriedPasses = 3;
constexpr int kLeastPasses = 5;
constexpr int kMostPasses = 31;
constexpr std::chrono::seconds kFinalTime{1};
constexpr std::chrono::seconds kUndecidedFinalTime{4};

std::int64_t slot_bytes(const Layout& layout) {
  // NVIDIA's OpenCL starts a sub-buffer only at a multiple of this.
  constexpr std::int64_t kSlotAlignment = 512;
  return round_up(leading_bytes(layout) + layout.bytes(), kSlotAlignment);
}

// A multiple of `sets`, so that a sample uses every buffer set equally.
std::int64_t runs_per_sample(double one_run_us, std::int64_t sets) {
  const double wanted = kSampleUs / std::fmax(one_run_us, kSampleUs / kMostRuns);
  return round_up(std::max<std::int64_t>(1, std::llround(wanted)), sets);
}

int samples_within_budget(double sample_us) {
  return static_cast<int>(
      std::clamp<double>(kCandidateUs / std::fmax(sample_us, 1), kLeastSamples, kMostSamples));
}

std::vector<double> divided(std::vector<double> times, std::int64_t runs) {
  for (double& time : times) time /= static_cast<double>(runs);
  return times;
}

}  // namespace

std::int64_t count_buffer_sets(const DeviceInfo& device, Cache cache, std::int64_t touched,
                               std::int64_t allocated) {
  if (cache == Cache::warm || touched == 0) return 1;
  const std::int64_t unknown = device.is_cpu ? kUnknownCpuCacheBytes : kUnknownGpuCacheBytes;
  const std::int64_t cache_bytes = device.cache_bytes > 0 ? device.cache_bytes : unknown;
  std::int64_t most = kMostRuns;
  if (device.memory_bytes > 0) most = std::min(most, device.memory_bytes / 4 / allocated);
  // A virtual machine reports the cache of the whole socket, of which its threads get a share.
  if (device.is_cpu)
    most =
        std::min(most, std::max(kLeastCpuMiB, kCpuMiBPerThread * device.units) * kMiB / allocated);
  return std::max<std::int64_t>(1, std::min(most, ceil_div(kCachesToPass * cache_bytes, touched)));
}

std::optional<double> measure_copy_gbps(Device& device, std::int64_t bytes, Cache cache) {
  const std::int64_t half = ceil_div(bytes, 2);
  const std::int64_t slot = round_up(half, kBufferAlignment);
  const std::int64_t sets = count_buffer_sets(device.info(), cache, bytes, 2 * slot);
  const auto from = device.allocate(sets * slot);
  const auto to = device.allocate(sets * slot);
  from->fill(0, sets * slot, std::byte{0x3C});
  to->fill(0, sets * slot, std::byte{0});

  const auto time = [&](std::int64_t runs, int samples) {
    std::vector<Copy> copies;
    for (std::int64_t run = 0; run < runs; ++run) {
      const auto offset = static_cast<std::size_t>(run % sets * slot);
      copies.push_back({{to.get(), offset}, {from.get(), offset}, static_cast<std::size_t>(half)});
    }
    return divided(device.time_copies(copies, samples), runs);
  };
  const double lone_us = time(1, 1).front();
  const std::int64_t runs = runs_per_sample(lone_us, sets);
  const Outcome copy =
      summarize(time(runs, samples_within_budget(lone_us * static_cast<double>(runs))));
  if (!copy.time_us) return std::nullopt;
  return 2e-3 * static_cast<double>(half) / *copy.time_us;
}

// One candidate's launches over the buffer sets. Its times are those of one run of the plan.
class Timer::Sampler {
 public:
  Sampler(const Timer& timer, const Plan& plan, Module& module, const Problem* fitted = nullptr)
      : timer_(timer),
        updates_(plan.updates),
        is_possible_(timer.is_possible_),
        problem_(fitted != nullptr ? *fitted : timer.problem_),
        module_(module),
        scratch_(timer.device_.allocate(plan.scratch_bytes(problem_))) {
    lone_us_ = time(dispatches(timer, plan, 0), 1).front();
    const double gbps = 1e-3 * static_cast<double>(problem_.bytes()) / lone_us_;
    if (lone_us_ > kSampleUs && gbps < kComputeBoundGbps) {
      is_long_ = lone_us_ > kCandidateUs;
    } else {
      // A buffer that is updated in place serves only one run of a sample.
      runs_ = updates_.empty() ? runs_per_sample(lone_us_, timer.sets_) : timer.sets_;
    }
    for (std::int64_t run = 0; run < runs_; ++run) {
      std::ranges::move(dispatches(timer, plan, run % timer.sets_), std::back_inserter(sequence_));
    }
  }

  double lone_us() const { return lone_us_; }  // Rough: one run alone, with a warm cache.
  std::int64_t runs() const { return runs_; }
  bool is_long() const { return is_long_; }  // It needs no warm-up, and few samples.

  // An impossible time is retried once, since a glitch of the clock is not the candidate's fault.
  std::vector<double> sample(int count) {
    for (bool again = false;; again = true) {
      std::vector<double> times = divided(time(sequence_, count), runs_);
      const auto odd =
          std::ranges::find_if_not(times, std::bind_front(&Sampler::is_possible, this));
      if (odd == times.end()) return times;
      if (!again) continue;
      fail<DeviceError>("the device gave a time of {:.3g} us{}", *odd,
                        *odd > 0 && std::isfinite(*odd) ? ", faster than its memory allows" : "");
    }
  }

  bool is_possible(double time_us) const {
    return std::isfinite(time_us) && time_us > 0 && (!is_possible_ || is_possible_(time_us));
  }

 private:
  // Tensors that are updated in place are restored before each pass, outside its time.
  std::vector<double> time(std::span<const Dispatch> pass, int samples) {
    if (updates_.empty() && !is_long_) return module_.time(pass, samples);
    std::vector<double> times;
    for (int sample = 0; sample < samples; ++sample) {
      for (const auto [output, input] : updates_) {
        const Layout& layout = timer_.problem_.tensors[input].layout;
        const Pointer from = timer_.origins_[input], to = timer_.origins_[output];
        std::vector<std::byte> start(layout.bytes());
        from.buffer->read(from.offset, start);
        for (std::int64_t set = 0; set < runs_; ++set)
          to.buffer->write(to.offset + set * slot_bytes(layout), start);
      }
      times.push_back(module_.time_once(pass));
    }
    return times;
  }

  std::vector<Dispatch> dispatches(const Timer& timer, const Plan& plan, std::int64_t set) const {
    std::vector<Pointer> origins = timer.origins_;
    for (std::size_t t = 0; t < origins.size(); ++t)
      origins[t].offset += set * slot_bytes(timer.problem_.tensors[t].layout);
    return make_dispatches(plan, problem_, origins, {scratch_.get(), 0});
  }

  const Timer& timer_;
  std::vector<Alias> updates_;
  const IsPossible& is_possible_;
  const Problem& problem_;
  Module& module_;
  std::unique_ptr<Buffer> scratch_;
  double lone_us_ = 0;
  bool is_long_ = false;
  std::int64_t runs_ = 1;
  std::vector<Dispatch> sequence_;
};

Timer::Timer(Device& device, const Signature& signature, Problem problem, Cache cache,
             const GivenInputs& given, IsPossible is_possible, std::span<const Pointer> outputs)
    : device_(device),
      problem_(std::move(problem)),
      is_possible_(std::move(is_possible)),
      origins_(problem_.tensors.size()) {
  std::int64_t allocated = 0;
  for (const BoundTensor& tensor : problem_.tensors) {
    if (tensor.present) allocated += slot_bytes(tensor.layout);
  }
  sets_ = count_buffer_sets(device.info(), cache, problem_.bytes(), allocated);

  // A large input's values repeat, which spares the host making and holding them all.
  const auto repeats = [&](std::size_t t) {
    return signature.tensors[t].role == TensorDeclaration::Role::data &&
           !given.contains(static_cast<int>(t)) &&
           problem_.tensors[t].layout.bytes() > kRepeatedValues * std::int64_t{sizeof(double)};
  };
  Problem rest = problem_;
  for (std::size_t t = 0; t < origins_.size(); ++t) rest.tensors[t].present &= !repeats(t);
  const std::vector<Tensor> inputs = random_inputs(signature, rest, 0, given);

  for (std::size_t t = 0; t < origins_.size(); ++t) {
    const BoundTensor& tensor = problem_.tensors[t];
    if (!tensor.present) continue;
    if (tensor.output && sets_ == 1 && !outputs.empty()) {
      origins_[t] = outputs[t];
      continue;
    }
    const std::int64_t slot = slot_bytes(tensor.layout);
    const std::int64_t start = leading_bytes(tensor.layout);
    Buffer& buffer = *buffers_.emplace_back(device.allocate(sets_ * slot));
    origins_[t] = {&buffer, static_cast<std::size_t>(start + tensor.layout.bytes_before())};
    buffer.fill(0, sets_ * slot, std::byte{0});
    if (tensor.output) continue;
    const Tensor some =
        repeats(t) ? random_values(tensor.layout.dtype, kRepeatedValues, t) : Tensor();
    const std::span<const std::byte> values = (repeats(t) ? some : inputs[t]).storage;
    const std::int64_t bytes = tensor.layout.bytes();
    for (std::int64_t set = 0; set < sets_; ++set) {
      for (std::int64_t at = 0; at < bytes; at += std::ssize(values))
        buffer.write(set * slot + start + at,
                     values.first(std::min(std::ssize(values), bytes - at)));
    }
  }
}

Outcome Timer::time(const Plan& plan, Module& module, std::optional<double> best_us) {
  const auto is_behind = [&](double time_us, double ratio) {
    return best_us && time_us > ratio * *best_us;
  };
  Sampler sampler(*this, plan, module);
  // In a kernel so slow, the cache plays no part.
  if (sampler.lone_us() > kSampleUs && is_behind(sampler.lone_us(), kHopelessRatio) &&
      sampler.is_possible(sampler.lone_us())) {
    return summarize({sampler.lone_us()});
  }
  if (sampler.is_long() && sampler.is_possible(sampler.lone_us())) {
    std::vector<double> times = sampler.sample(is_behind(sampler.lone_us(), kLoserRatio) ? 1 : 2);
    times.push_back(sampler.lone_us());
    return summarize(std::move(times));
  }
  // The faster of two decides, so that one interruption does not drop a good candidate.
  std::vector<double> times = sampler.sample(2);
  const double fastest = std::ranges::min(times);
  if (!is_behind(fastest, kLoserRatio)) {
    const int more = samples_within_budget(fastest * static_cast<double>(sampler.runs()));
    std::ranges::copy(sampler.sample(more), std::back_inserter(times));
  }
  return summarize(std::move(times));
}

std::vector<Outcome> Timer::time_interleaved(std::span<const Kernel> kernels,
                                             std::optional<std::chrono::duration<double>> most) {
  std::vector<Sampler> samplers;
  for (const auto [plan, module, fitted] : kernels)
    samplers.emplace_back(*this, *plan, *module, fitted);

  std::vector<std::vector<double>> times(kernels.size());
  const auto outcomes = [&] {
    std::vector<Outcome> all;
    for (const std::vector<double>& own : times) all.push_back(summarize(own));
    return all;
  };
  const auto start = std::chrono::steady_clock::now();
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const auto spent = std::chrono::steady_clock::now() - start;
    if (most && pass >= kHurriedPasses && spent + spent / pass > *most) break;
    if (pass >= kLeastPasses &&
        spent > (is_undecided(outcomes()) ? kUndecidedFinalTime : kFinalTime))
      break;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const std::size_t next = (i + pass) % kernels.size();
      Sampler& sampler = samplers[next];
      const bool is_long = pass > 0 && times[next].back() * sampler.runs() > kCandidateUs / 4;
      // Samples taken back to back are not independent, so they count as one.
      times[next].push_back(std::ranges::min(sampler.sample(is_long ? 1 : 2)));
    }
  }
  return outcomes();
}

}  // namespace warpfold
