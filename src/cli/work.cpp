#include "cli/work.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "cli/graph_inputs.hpp"
#include "measure/inputs.hpp"
#include "measure/worker.hpp"
#include "operator/indices.hpp"
#include "problem/npy.hpp"
#include "problem/text.hpp"

namespace warpfold::cli {
namespace {

// A flag given twice says the same as one with a comma.
std::string joined(const std::vector<std::string>& values) {
  return fmt::to_string(fmt::join(values, ","));
}

struct Types {
  std::optional<DType> all;
  std::map<std::string, DType> single;
};

// "bf16,weight=f32"
Types parse_types(const Options& options) {
  Types types;
  if (!options.dtype) return types;

  std::vector<std::string> singles;
  for (const std::string_view part : split(*options.dtype)) {
    if (part.find('=') != std::string_view::npos) {
      singles.emplace_back(part);
    } else if (std::exchange(types.all, parse_dtype(part))) {
      fail("--dtype '{}' has two types for the whole problem; write one as weight=f32",
           *options.dtype);
    }
  }
  for (const auto& [tensor, type] : parse_assignments(joined(singles), "--dtype")) {
    types.single[tensor] = parse_dtype(type);
  }
  return types;
}

ProblemRequest request_without_tensors(const Options& options) {
  ProblemRequest request;
  if (options.axis) {
    request.axes =
        trim(*options.axis) == "all" ? Extents{} : parse_extents(*options.axis, "--axis");
  }
  for (const auto& [index, size] : parse_assignments(joined(options.dims), "--dims")) {
    request.dims[index] = parse_integer(size, "--dims " + index);
  }
  for (const auto& [scalar, value] : parse_assignments(joined(options.scalars), "--set")) {
    request.scalars[scalar] = parse_number(value, "--set " + scalar);
  }
  const std::string dynamic = joined(options.dynamic);
  for (const std::string_view index : split(dynamic)) request.dynamic.emplace(index);
  return request;
}

// Whether it has the problem's type.
bool is_plain(const TensorDeclaration& tensor) {
  return tensor.role == TensorDeclaration::Role::data && !tensor.dtype;
}

// NumPy has no bf16, so --dtype converts floats to floats. Other conversions would lose data.
Tensor read_input(const TensorDeclaration& declared, const std::string& file, const Types& types) {
  Tensor tensor = read_npy(file);
  const DType own = tensor.layout.dtype;
  const bool named = types.single.contains(declared.name);
  const DType wanted = named                 ? types.single.at(declared.name)
                       : !is_plain(declared) ? own
                                             : types.all.value_or(own);
  if (wanted == own) return tensor;
  if (!is_float(own) || !is_float(wanted)) {
    fail("{} holds {}, and --dtype asks for {}; it converts only among floating-point types", file,
         name(own), name(wanted));
  }
  return convert(tensor, wanted);
}

DType problem_type(const Signature& signature, const GivenInputs& given, const Options& options) {
  if (is_plain(signature.tensors.front())) {
    if (given.contains(0)) return given.at(0).layout.dtype;
    // What --shape describes has the default type, whatever the type of a weight beside it.
    if (options.shape) return DType::f32;
  }
  // A graph's features have more indices than its edge weights, which may be listed before them.
  std::optional<int> widest;
  const auto rank = [&](int t) { return signature.tensors[t].indices.size(); };
  for (const auto& [t, tensor] : given) {
    if (is_plain(signature.tensors[t]) && (!widest || rank(t) > rank(*widest))) widest = t;
  }
  return widest ? given.at(*widest).layout.dtype : DType::f32;
}

// For a first input that neither --shape nor a file describes.
Extents shape_from_dims(const Signature& signature, const ProblemRequest& request) {
  const TensorDeclaration& first = signature.tensors.front();
  Extents shape;
  for (const int index : first.indices) {
    const auto size = request.dims.find(signature.indices[index]);
    if (size == request.dims.end()) {
      if (request.dims.empty()) fail("--shape is required, to give the shape of {}", first.name);
      fail("the shape of {} is unknown; pass --shape, or --dims {}=N", first.name,
           signature.indices[index]);
    }
    shape.push_back(size->second + (first.role == TensorDeclaration::Role::offsets ? 1 : 0));
  }
  return shape;
}

Layout first_layout(const Signature& signature, const ProblemRequest& request,
                    const GivenInputs& given, const Options& options) {
  const TensorDeclaration& first = signature.tensors.front();
  Layout layout;
  if (given.contains(0)) {
    layout = given.at(0).layout;
    if (options.shape && parse_extents(*options.shape, "--shape") != layout.shape) {
      fail("--shape is {}, but the file gives {} the shape {}; drop --shape", *options.shape,
           first.name, format_shape(layout.shape));
    }
    if (options.strides) fail("{} comes from a file, so --strides does not apply", first.name);
  } else {
    layout = contiguous(request.dtypes.contains(first.name) ? request.dtypes.at(first.name)
                                                            : first.dtype.value_or(request.dtype),
                        options.shape ? parse_extents(*options.shape, "--shape")
                                      : shape_from_dims(signature, request));
    if (options.strides) layout.strides = parse_extents(*options.strides, "--strides");
  }
  if (options.alignment) layout.alignment = *options.alignment;
  return layout;
}

void check_indices(const Operator& op, const Problem& problem, const GivenInputs& given) {
  // Whether an index is used may depend on any input.
  require_room(problem, list_devices(Api::cpu).front());
  const std::vector<Tensor> inputs = random_inputs(op.signature, problem, 0, given);
  if (const auto fault = find_bad_index(op, problem, inputs)) throw InputError(*fault);
}

void leave_out_the_rest(const Signature& signature, const GivenInputs& given,
                        ProblemRequest& request) {
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    const TensorDeclaration& declared = signature.tensors[t];
    if (declared.output || given.contains(t)) continue;
    if (!declared.fallback) {
      fail("{0} needs the input '{1}'; pass --in {1}=FILE", signature.name, declared.name);
    }
    request.omitted.insert(declared.name);
  }
}

}  // namespace

// A path may hold commas and equals signs, so this is not parse_assignments.
Files parse_files(const Signature& signature, const std::vector<std::string>& given, bool outputs) {
  const std::string_view flag = outputs ? "--out" : "--in";
  std::map<std::string, int> known;
  std::vector<std::string> names;
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    if (signature.tensors[t].output != outputs) continue;
    known[names.emplace_back(signature.tensors[t].name)] = t;
  }
  Files files;
  for (const std::string& text : given) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size()) {
      fail("{} '{}' should be name=file, such as {}={}.npy", flag, text, names[0], names[0]);
    }
    const std::string name = text.substr(0, equals);
    if (!known.contains(name)) {
      fail("{}: unknown {} '{}'; {} has {}", flag, outputs ? "output" : "input", name,
           signature.name, fmt::join(names, ", "));
    }
    if (!files.emplace(known[name], text.substr(equals + 1)).second) {
      fail("{}: '{}' is given twice", flag, name);
    }
  }
  return files;
}

Work read_work(Operator op, const Options& options, Missing missing) {
  const Signature& signature = op.signature;
  const std::string& first = signature.tensors.front().name;
  const Types types = parse_types(options);
  ProblemRequest request = request_without_tensors(options);
  request.dtypes = types.single;

  GivenInputs given;
  for (const auto& [t, file] : parse_files(signature, options.inputs, false)) {
    given[t] = read_input(signature.tensors[t], file, types);
    request.layouts[signature.tensors[t].name] = given[t].layout;
  }
  // Those of a graph are held to their range as it is read.
  const bool may_stray = std::ranges::any_of(given, [&](const auto& entry) {
    return signature.tensors[entry.first].role != TensorDeclaration::Role::data;
  });
  request.dtype = types.all.value_or(problem_type(signature, given, options));
  if (options.graph) {
    if (options.shape) request.layouts[first] = first_layout(signature, request, given, options);
    add_graph(signature, *options.graph, missing == Missing::left_out, request, given);
  }
  if (missing == Missing::left_out) leave_out_the_rest(signature, given, request);
  for (const auto& [t, tensor] : given) request.layouts[signature.tensors[t].name] = tensor.layout;
  request.layouts[first] = first_layout(signature, request, given, options);

  Problem problem = warpfold::bind(signature, request);
  for (auto& [t, tensor] : given) tensor.layout = problem.tensors[t].layout;
  if (may_stray) check_indices(op, problem, given);
  return {std::move(op), std::move(problem), std::move(given)};
}

}  // namespace warpfold::cli
