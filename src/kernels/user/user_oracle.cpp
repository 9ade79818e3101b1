#include "kernels/user/user_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "formats/npy.hpp"
#include "measure/compare.hpp"
#include "measure/inputs.hpp"

namespace warpfold {
namespace {

using DataFiles = std::map<int, KernelPackage::DataFile>;

double element_of(const TensorData& data, std::int64_t position, std::uint64_t seed) {
  const auto unit = [&](std::uint64_t draw) {
    return static_cast<double>(mix(seed + 2 * position + draw) >> 11) * 0x1p-53;
  };
  switch (data.kind) {
    case TensorData::Kind::uniform: return unit(0) * data.value;
    case TensorData::Kind::normal:
      return std::sqrt(-2 * std::log1p(-unit(0))) * std::cos(2 * std::numbers::pi * unit(1));
    case TensorData::Kind::generator: {
      const Value i{position};
      const Value value = data.generator->evaluate([&](int) -> const Value& { return i; });
      if (!value.is_number()) data.generator->snippet().fail_at(0, "a generator must give numbers");
      return value.number();
    }
    default: return data.value;
  }
}

Tensor make_data(const KernelDefinition& kernel, const DataFiles& files, const Problem& problem,
                 int t, std::uint64_t seed) {
  const Layout& layout = problem.tensors[t].layout;
  Tensor tensor(layout);
  if (const auto file = files.find(t); file != files.end()) {
    const std::string bytes = read_file(file->second.path);
    if (fingerprint(bytes) != file->second.hash)
      fail("{} has changed during the run", file->second.path);
    const Tensor read = parse_data_file(kernel, t, bytes);
    if (read.layout.shape != layout.shape || read.layout.dtype != layout.dtype)
      fail("{} does not have the problem's shape and type", file->second.path);
    tensor.storage = read.storage;
    return tensor;
  }
  const TensorData& data = kernel.data.at(t);
  const int size = size_of(layout.dtype);
  for (std::int64_t i = 0, count = layout.elements(); i < count; ++i) {
    const double value = element_of(data, i, mix(mix(seed) + t));
    write_element(layout.dtype, tensor.origin() + i * size,
                  is_float(layout.dtype) ? value : std::trunc(value));
  }
  return tensor;
}

// It leaves room for sums in another order, and is far below what one lost term of a thousand does.
double usual_tolerance(DType dtype) {
  switch (dtype) {
    case DType::f64: return 1e-10;
    case DType::f32: return 1e-4;
    case DType::f16: return 4e-3;
    case DType::bf16: return 3e-2;
    default: return is_float(dtype) ? 0.25 : 0;
  }
}

bool is_unwritten(const Tensor& tensor, std::int64_t position) {
  const int size = size_of(tensor.layout.dtype);
  return is_poison(tensor.origin() + position * size, size);
}

// The median of a sample of the magnitudes other than 0, which no outlier moves.
double typical_magnitude(const Tensor& tensor) {
  constexpr std::int64_t kSamples = 10007;
  const std::int64_t count = tensor.layout.elements(), samples = std::min(count, kSamples);
  std::vector<double> magnitudes;
  for (std::int64_t k = 0; k < samples; ++k) {
    const std::int64_t position = k * count / samples;
    const double magnitude = std::abs(static_cast<double>(tensor.at(position)));
    if (std::isnormal(magnitude) && !is_unwritten(tensor, position))
      magnitudes.push_back(magnitude);
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + std::ssize(magnitudes) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

// The tensors are contiguous, as a user's kernel takes no others.
void widen(Expected& bounds, double relative, double absolute) {
  if (relative == 0 && absolute == 0) return;
  const DType dtype = bounds.low.layout.dtype;
  const int size = size_of(dtype);
  for (std::int64_t i = 0, count = bounds.low.layout.elements(); i < count; ++i) {
    std::byte *low = bounds.low.origin() + i * size, *high = bounds.high.origin() + i * size;
    const auto least = read_element<double>(dtype, low), most = read_element<double>(dtype, high);
    if (!std::isfinite(least) || !std::isfinite(most) || least > most ||
        is_unwritten(bounds.low, i))
      continue;
    double margin = absolute + relative * std::max(std::abs(least), std::abs(most));
    if (!is_float(dtype)) margin = std::floor(margin);
    if (margin == 0) continue;
    write_element(dtype, low, least - margin);
    write_element(dtype, high, most + margin);
  }
}

void allow_anything(Expected& bounds) {
  for (std::int64_t i = 0, count = bounds.low.layout.elements(); i < count; ++i) {
    bounds.low.set(i, 1);
    bounds.high.set(i, 0);
  }
}

Tolerance tolerance_of(const KernelDefinition& kernel, int t) {
  return kernel.tolerances.contains(t) ? kernel.tolerances.at(t) : Tolerance();
}

// A formula's own bounds follow from rounding, so only what the user allows is added to them.
void use_formulas(Oracle& oracle, const std::shared_ptr<const KernelDefinition>& kernel) {
  oracle.bounds = [kernel, exact = std::move(oracle.bounds)](std::span<const Tensor> inputs,
                                                             const BoundsSink& sink) {
    exact(inputs, [&](int t, std::int64_t first_byte, Expected& piece) {
      const auto [relative, absolute] = tolerance_of(*kernel, t);
      // The reference may use its piece again.
      Expected own{.low = piece.low, .high = piece.high};
      kernel->unchecked.contains(t) ? allow_anything(own)
                                    : widen(own, relative.value_or(0), absolute.value_or(0));
      sink(t, first_byte, own);
    });
  };
}

void use_outputs(Oracle& oracle, const std::shared_ptr<const KernelDefinition>& kernel,
                 const DataFiles& files) {
  oracle.bounds_around = [kernel, files, problem = oracle.problem](std::vector<Tensor> results) {
    // The checker asks once, so the results need not be kept after that.
    return [kernel, files, problem, results = std::move(results)](std::span<const Tensor>,
                                                                  const BoundsSink& sink) mutable {
      for (int t = 0; t < std::ssize(problem.tensors); ++t) {
        if (!problem.tensors[t].output) continue;
        Expected bounds;
        if (kernel->unchecked.contains(t)) {
          bounds.low = bounds.high = Tensor(problem.tensors[t].layout);
          allow_anything(bounds);
        } else {
          bounds.low = kernel->data.contains(t) ? make_data(*kernel, files, problem, t, 0)
                                                : std::move(results.at(t));
          bounds.high = bounds.low;
          const Tolerance asked = tolerance_of(*kernel, t);
          const double relative = asked.relative.value_or(usual_tolerance(bounds.low.layout.dtype));
          widen(bounds, relative,
                asked.absolute.value_or(relative * typical_magnitude(bounds.low)));
        }
        sink(t, 0, bounds);
      }
    };
  };
}

}  // namespace

bool needs_default_config(const KernelDefinition& kernel) {
  for (int t = 0; t < std::ssize(kernel.signature.tensors) && !kernel.formulas; ++t) {
    if (kernel.signature.tensors[t].output && !kernel.data.contains(t) &&
        !kernel.unchecked.contains(t))
      return true;
  }
  return false;
}

Tensor parse_data_file(const KernelDefinition& kernel, int tensor, const std::string& bytes) {
  const TensorData& data = kernel.data.at(tensor);
  const TensorDeclaration& declared = kernel.signature.tensors[tensor];
  if (data.kind == TensorData::Kind::npy_file) {
    Tensor read = parse_npy(bytes, data.file.text, declared.dtype);
    const DType own = read.layout.dtype;
    // NumPy saves f64 and i64 unless it is told otherwise, so a declared type of that kind wins.
    const DType wanted =
        declared.dtype && is_float(*declared.dtype) == is_float(own) ? *declared.dtype : own;
    return wanted == own && read.layout.strides == contiguous(own, read.layout.shape).strides
               ? read
               : convert(read, wanted);
  }
  const Layout& layout = kernel.layouts.at(declared.name);
  if (std::ssize(bytes) != layout.bytes())
    fail("{} has {} bytes, but {} needs {}", data.file.text, bytes.size(), declared.name,
         layout.bytes());
  Tensor read(layout);
  std::memcpy(read.storage.data(), bytes.data(), bytes.size());
  return read;
}

Oracle make_user_oracle(const std::shared_ptr<const KernelDefinition>& kernel,
                        const DataFiles& files, const Problem& problem, std::uint64_t seed,
                        GivenInputs given) {
  const Signature& signature = kernel->signature;
  const bool replaces_inputs = !given.empty();
  for (const auto& [t, data] : kernel->data) {
    if (!signature.tensors[t].output) {
      if (!given.contains(t)) given[t] = make_data(*kernel, files, problem, t, seed);
    } else if (replaces_inputs) {
      fail("the file's expected outputs hold only for its own inputs; drop --in");
    }
  }

  Oracle oracle{signature, problem};
  if (kernel->formulas) {
    oracle = make_formula_oracle(*kernel->formulas, problem, seed);
    oracle.signature = signature;
    // A problem with few rows needs several rounds to have one of each kind.
    const int rounds = edge_rounds(signature, problem, given);
    oracle.rounds = std::min(rounds, rounds > kModerateKinds ? kModerateKinds : 2);
    use_formulas(oracle, kernel);
  } else {
    use_outputs(oracle, kernel, files);
  }
  oracle.times_on_inputs = !kernel->data.empty();
  oracle.inputs = [kernel, problem, seed, given = std::move(given)](int round) {
    return kernel->formulas ? moderate_inputs(*kernel->formulas, problem, seed, round, given)
                            : random_inputs(kernel->signature, problem, seed, given);
  };
  return oracle;
}

}  // namespace warpfold
