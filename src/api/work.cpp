#include "api/work.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "api/graph_inputs.hpp"
#include "base/error.hpp"
#include "base/suggest.hpp"
#include "formats/npy.hpp"
#include "measure/inputs.hpp"
#include "measure/memory_check.hpp"
#include "problem/axes.hpp"

namespace warpfold {
namespace {

std::int64_t exact(const tuning::Size& size, std::string_view what) {
  if (size.is_range()) {
    fail("{} has the range {}..{}, and only tune takes ranges; give one size", what, size.least,
         size.most);
  }
  return size.least;
}

Extents shape_of(const tuning::Problem& asked) {
  Extents shape;
  for (const tuning::Size& size : asked.shape) shape.push_back(exact(size, "--shape"));
  return shape;
}

ProblemRequest request_without_tensors(const tuning::Problem& asked) {
  ProblemRequest request{
      .scalars = asked.scalars, .dynamic = asked.dynamic, .batch_invariant = asked.batch_invariant};
  // The default also fits an input that has no axes.
  if (asked.axes != Extents{-1}) request.axes = asked.axes;
  for (const auto& [index, size] : asked.dims) request.dims[index] = exact(size, "--dims " + index);
  for (const auto& [tensor, type] : asked.dtypes) request.dtypes[tensor] = static_cast<DType>(type);
  return request;
}

// Whether the tensor takes the problem's element type, rather than declaring its own.
bool is_plain(const TensorDeclaration& tensor) {
  return tensor.role == TensorDeclaration::Role::data && !tensor.dtype;
}

// NumPy has no bf16, so --dtype converts floats to floats. Other conversions would lose data.
Tensor read_input(const TensorDeclaration& declared, const std::string& file,
                  const tuning::Problem& asked) {
  require_memory(file);
  std::optional<tuning::DType> type = is_plain(declared) ? asked.dtype : std::nullopt;
  if (asked.dtypes.contains(declared.name)) type = asked.dtypes.at(declared.name);
  Tensor tensor = read_npy(file, type ? static_cast<DType>(*type) : declared.dtype);
  const DType own = tensor.layout.dtype;
  const DType wanted = type ? static_cast<DType>(*type) : own;
  if (wanted == own) return tensor;
  if (!is_float(own) || !is_float(wanted)) {
    fail("{} holds {}, and --dtype asks for {}; it converts only among floating-point types", file,
         name(own), name(wanted));
  }
  return convert(tensor, wanted);
}

// `layouts` has the tensors that files and --layout describe.
DType problem_type(const Signature& signature, const std::map<std::string, Layout>& layouts,
                   const tuning::Problem& asked) {
  if (asked.dtype) return static_cast<DType>(*asked.dtype);
  if (const TensorDeclaration& first = signature.tensors.front(); is_plain(first)) {
    if (layouts.contains(first.name)) return layouts.at(first.name).dtype;
    // What --shape describes has the default type, whatever the type of a weight beside it.
    if (!asked.shape.empty()) return DType::f32;
  }
  // A graph's features have more indices than its edge weights, which may be listed before them.
  const TensorDeclaration* widest = nullptr;
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.output || !is_plain(tensor) || !layouts.contains(tensor.name)) continue;
    if (widest == nullptr || tensor.indices.size() > widest->indices.size()) widest = &tensor;
  }
  return widest != nullptr ? layouts.at(widest->name).dtype : DType::f32;
}

void add_layouts(const Signature& signature, const tuning::Problem& asked,
                 ProblemRequest& request) {
  for (const auto& [name, given] : asked.layouts) {
    const bool is_first = find_tensor(signature, name) == 0;
    const auto refuse = [&](bool clashes, std::string_view flag) {
      if (clashes) fail("--layout describes {}, so {} does not apply to it", name, flag);
    };
    refuse(asked.inputs.contains(name), "--in");
    refuse(asked.without.contains(name), "--without");
    refuse(asked.dtypes.contains(name), "--dtype");
    refuse(is_first && !asked.shape.empty(), "--shape");
    refuse(is_first && !asked.strides.empty(), "--strides");
    refuse(is_first && asked.alignment, "--alignment");
    check_shape(given.shape);
    Layout layout = contiguous(static_cast<DType>(given.dtype), given.shape);
    if (!given.strides.empty()) layout.strides = given.strides;
    layout.alignment = given.alignment.value_or(layout.alignment);
    request.layouts[name] = layout;
  }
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
                    const GivenInputs& given, const tuning::Problem& asked) {
  const TensorDeclaration& first = signature.tensors.front();
  const Extents shape = shape_of(asked);
  if (asked.layouts.contains(first.name) && !given.contains(0))
    return request.layouts.at(first.name);
  Layout layout;
  if (given.contains(0)) {
    layout = given.at(0).layout;
    if (!shape.empty() && shape != layout.shape) {
      fail("--shape is {}, but the file gives {} the shape {}; drop --shape", format_shape(shape),
           first.name, format_shape(layout.shape));
    }
    if (!asked.strides.empty()) {
      fail("{} comes from a file, so --strides does not apply", first.name);
    }
  } else {
    layout = contiguous(request.dtypes.contains(first.name) ? request.dtypes.at(first.name)
                                                            : first.dtype.value_or(request.dtype),
                        shape.empty() ? shape_from_dims(signature, request) : shape);
    if (!asked.strides.empty()) layout.strides = asked.strides;
  }
  if (asked.alignment) layout.alignment = *asked.alignment;
  return layout;
}

// A kernel's own data files, or a T1 file's sizes, describe those tensors that no flag does.
tuning::Problem with_own_layouts(const KernelProvider& op, tuning::Problem asked) {
  if (op.user_kernel() == nullptr) return asked;
  for (const auto& [name, layout] : op.user_kernel()->layouts) {
    if (asked.inputs.contains(name) || asked.layouts.contains(name)) continue;
    if (name == op.signature().tensors.front().name && !asked.shape.empty()) {
      if (shape_of(asked) != layout.shape) {
        fail("--shape is {}, but {} gives {} the shape {}; drop --shape",
             format_shape(shape_of(asked)), op.file().name, name, format_shape(layout.shape));
      }
      asked.shape.clear();
    }
    asked.layouts[name] = {static_cast<tuning::DType>(layout.dtype), layout.shape};
  }
  return asked;
}

void check_indices(const KernelProvider& op, const Problem& problem, const GivenInputs& given) {
  // Whether an index is used may depend on any input.
  require_memory(problem, list_devices(Api::cpu).front());
  const std::vector<Tensor> inputs = random_inputs(op.signature(), problem, 0, given);
  if (const auto fault = op.find_bad_index(problem, inputs)) throw InputError(*fault);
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

void leave_out(const Signature& signature, const tuning::Problem& asked, ProblemRequest& request) {
  std::vector<std::string> optional;
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.fallback) optional.push_back(tensor.name);
  }
  for (const std::string& name : asked.without) {
    if (std::ranges::count(optional, name) == 0) {
      fail("--without: '{}' is no optional input; {} has {}{}", name, signature.name,
           optional.empty() ? "none" : fmt::to_string(fmt::join(optional, ", ")),
           did_you_mean(name, optional));
    }
    if (asked.inputs.contains(name)) fail("--in gives {0}, and --without leaves {0} out", name);
    request.omitted.insert(name);
  }
}

}  // namespace

Files place_files(const Signature& signature, const NamedFiles& named, bool outputs) {
  std::map<std::string, int> known;
  std::vector<std::string> names;
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    if (signature.tensors[t].output != outputs) continue;
    known[names.emplace_back(signature.tensors[t].name)] = t;
  }
  Files files;
  for (const auto& [name, file] : named) {
    if (!known.contains(name)) {
      fail("{} '{}'; {} has {}{}", outputs ? "--out: unknown output" : "--in: unknown input", name,
           signature.name, fmt::join(names, ", "), did_you_mean(name, names));
    }
    files[known[name]] = file;
  }
  return files;
}

ProblemRequest read_request(const Signature& signature, const tuning::Problem& asked,
                            const Note& note, Missing missing, GivenInputs& given) {
  const std::string& first = signature.tensors.front().name;
  ProblemRequest request = request_without_tensors(asked);
  leave_out(signature, asked, request);
  add_layouts(signature, asked, request);
  for (const auto& [t, file] : place_files(signature, asked.inputs, false)) {
    given[t] = read_input(signature.tensors[t], file, asked);
    request.layouts[signature.tensors[t].name] = given[t].layout;
  }
  request.dtype = problem_type(signature, request.layouts, asked);
  if (asked.graph.empty() && !asked.columns.empty()) fail("--columns needs --graph");
  if (!asked.graph.empty()) {
    if (!asked.shape.empty())
      request.layouts[first] = first_layout(signature, request, given, asked);
    add_graph(
        signature, asked, missing == Missing::left_out, request, given,
        note ? note : [](std::string_view) {});
  }
  if (missing == Missing::left_out) leave_out_the_rest(signature, given, request);
  for (const auto& [t, tensor] : given) request.layouts[signature.tensors[t].name] = tensor.layout;
  request.layouts[first] = first_layout(signature, request, given, asked);
  return request;
}

Work read_work(Provider op, const tuning::Problem& written, const Note& note, Missing missing) {
  const tuning::Problem asked = with_own_layouts(*op, written);
  const Signature& signature = op->signature();
  GivenInputs given;
  ProblemRequest request = read_request(signature, asked, note, missing, given);
  // A user's kernel takes no strides, and a file in Fortran order has some.
  for (auto& [t, tensor] : given) {
    const Layout dense = contiguous(tensor.layout.dtype, tensor.layout.shape);
    if (op->user_kernel() == nullptr || tensor.layout.strides == dense.strides) continue;
    tensor = convert(tensor, dense.dtype);
    request.layouts[signature.tensors[t].name].strides = dense.strides;
  }
  Problem problem = warpfold::bind(signature, request);
  for (auto& [t, tensor] : given) tensor.layout = problem.tensors[t].layout;
  // A graph's indices were already checked as it was read.
  if (std::ranges::any_of(signature.tensors, [&](const TensorDeclaration& tensor) {
        return tensor.role != TensorDeclaration::Role::data && asked.inputs.contains(tensor.name);
      })) {
    check_indices(*op, problem, given);
  }
  return {std::move(op), std::move(problem), std::move(given)};
}

}  // namespace warpfold
