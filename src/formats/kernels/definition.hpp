#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/kernels/expression.hpp"
#include "operator/operator.hpp"
#include "problem/plan.hpp"

// A user's own kernel, as a kernel file or a T1 file describes it: its tensors, how it is compiled
// and launched, its knobs, and what it is checked against. The source itself is read separately.
namespace warpfold {

enum class Language { c, opencl, cuda, hip };

inline constexpr std::size_t kMostKnobs = 64;
inline constexpr std::size_t kMostKnobValues = 4096;  // Of all the knobs together.

struct KernelKnob {
  Snippet name;
  std::vector<Value> values;  // In the order of preference for the default.
};

struct KernelArgument {
  Parameter::Kind kind = Parameter::Kind::tensor;  // Or a scalar, or a constant.
  int item = 0;                                    // Which tensor or scalar.
  DType dtype = DType::f32;                        // Unless it is a tensor.
  std::optional<Expression> value;                 // Of a constant.
  bool is_unsigned = false;
};

// Where an input's elements, or an output's expected ones, come from.
struct TensorData {
  enum class Kind { constant, uniform, normal, generator, raw_file, npy_file };
  Kind kind = Kind::constant;
  double value = 0;                     // The constant, or the end of the uniform range.
  std::optional<Expression> generator;  // Of the element's position, which is variable 0.
  Snippet file;
};

struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

// An expression's variables are the knobs, and then the sizes of the signature's indices.
struct KernelDefinition {
  Language language = Language::c;
  Snippet source;  // Its path, from the file's folder.
  Snippet entry;
  std::vector<Snippet> options;
  std::vector<std::pair<std::string, Expression>> defines;

  // A tensor that is updated in place is both an input and an output, under one name.
  Signature signature;
  std::vector<Alias> updates;
  std::optional<Operator> formulas;
  std::map<std::string, Layout> layouts;  // Of the tensors that the file itself fixes.

  std::vector<KernelArgument> arguments;
  std::vector<std::pair<std::string, int>> symbols;  // In constant memory, each with its tensor.
  std::vector<Expression> grid;
  std::vector<Expression> block;
  std::optional<Expression> shared_bytes;

  std::vector<KernelKnob> knobs;
  std::vector<Expression> constraints;

  std::map<int, TensorData> data;  // By tensor, as are the next two.
  std::map<int, Tolerance> tolerances;
  std::set<int> unchecked;

  // A T1 file's budget, by its type: TuningDuration, ConfigurationCount or ConfigurationFraction.
  std::optional<double> seconds;
  std::optional<double> trials;
  std::optional<double> share;

  bool is_t1 = false;
  bool is_kernel_tuners = false;  // The T1 file is in Kernel Tuner's dialect.

  // These two check what they add, and throw InputError with its place.
  void add_knob(const Snippet& name, const std::vector<Value>& values);
  void add_constraint(const Snippet& text, const NameScope& names);
  // The knobs, the indices, and each word among the knobs' values, which then needs no quotes.
  NameScope names() const;
};

bool is_identifier(std::string_view text);
// Whether it is a number, a word or a flag that no compiler would read as more than one.
bool is_one_token(std::string_view text);

// By a source file's extension.
std::optional<Language> language_of(std::string_view path);

// Whether the text is TOML with a [kernel] table.
bool is_kernel_file(const OperatorFile& file);

// Neither opens another file. Both throw InputError with the line and the cause.
KernelDefinition parse_kernel_file(const OperatorFile& file);
KernelDefinition parse_t1(const OperatorFile& file);

}  // namespace warpfold
