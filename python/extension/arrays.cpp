#include "arrays.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace warpfold::python {

// These two are as DLPack 1.x lays them out. Debian's header is older than both.
struct ExchangeApi {
  std::uint32_t major, minor;
  void* previous;
  void* allocate;
  void* to_managed;
  void* from_managed;
  int (*describe)(void* object, DLTensor* tensor);
  int (*current_work_stream)(DLDeviceType type, std::int32_t ordinal, void** stream);
};

namespace {

struct VersionedTensor {
  std::uint32_t major, minor;
  void* context;
  void* deleter;
  std::uint64_t flags;
  DLTensor tensor;
};

constexpr std::uint64_t kReadOnly = 1;
constexpr int kBoolCode = 6;
constexpr int kE4m3Code = 10;
constexpr int kE5m2Code = 12;

[[noreturn]] void fail(const char* error, const std::string& message) {
  set_error(error, message);
  throw nb::python_error();
}

template <typename T>
const T& contents(nb::handle capsule, const char* name) {
  const auto* pointer = static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (pointer == nullptr) throw nb::python_error();
  if (pointer->major != 1) {
    fail("Error", "the array speaks DLPack " + std::to_string(pointer->major) +
                      ", and this warpfold knows only version 1; upgrade it");
  }
  return *pointer;
}

// As NumPy, PyTorch and CuPy all spell it.
std::string dtype_name(DLDataType dtype) {
  if (dtype.code == kBoolCode) return "bool";
  if (dtype.code == kE4m3Code) return "float8_e4m3fn";
  if (dtype.code == kE5m2Code) return "float8_e5m2";
  const char* kind = dtype.code == kDLFloat    ? "float"
                     : dtype.code == kDLBfloat ? "bfloat"
                     : dtype.code == kDLInt    ? "int"
                                               : "uint";
  return kind + std::to_string(dtype.bits);
}

nb::tuple tuple_of(const std::int64_t* numbers, int count) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(count));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int k = 0; k < count; ++k)
    PyTuple_SetItem(tuple.ptr(), k, nb::int_(numbers[k]).release().ptr());
  return tuple;
}

nb::str interned(const char* text) { return nb::steal<nb::str>(PyUnicode_InternFromString(text)); }

}  // namespace

// A `Shortcut` of _libraries.py.
class Shortcut {
 public:
  explicit Shortcut(nb::handle members)
      : forward_ad_(members.attr("forward_ad")),
        increment_version_(members.attr("increment_version")),
        empty_on_cpu_(members.attr("empty_on_cpu")),
        dtype_named_(members.attr("dtype_named")) {
    for (const nb::handle mode : members.attr("modes")) modes_.push_back(nb::borrow(mode));
  }

  bool is_in_mode() const {
    return std::ranges::any_of(modes_, [](const nb::object& mode) { return is_true(mode()); });
  }

  // Does what the library's `expose` would, unless there may be something to refuse.
  bool expose(nb::handle tensor, bool written) const {
    if (is_in_mode() || nb::cast<int>(forward_ad_.attr(level_)) >= 0 ||
        is_true(tensor.attr(requires_grad_)) || is_true(tensor.attr(is_neg_)())) {
      return false;
    }
    if (written) increment_version_(nb::make_tuple(tensor));
    return true;
  }

  nb::object empty_on_cpu(const DLTensor& wanted) {
    nb::object& dtype = dtypes_[wanted.dtype.code << 8 | wanted.dtype.bits];
    if (!dtype.is_valid()) dtype = dtype_named_(dtype_name(wanted.dtype).c_str());
    return empty_on_cpu_(tuple_of(wanted.shape, wanted.ndim), tuple_of(wanted.strides, wanted.ndim),
                         dtype);
  }

 private:
  static bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

  std::vector<nb::object> modes_;
  nb::object forward_ad_;
  nb::object increment_version_;
  nb::object empty_on_cpu_;
  nb::object dtype_named_;
  nb::str level_ = interned("_current_level");
  nb::str requires_grad_ = interned("requires_grad");
  nb::str is_neg_ = interned("is_neg");
  std::unordered_map<int, nb::object> dtypes_;
};

namespace {

Library find_library(nb::handle type, const char* name) {
  const nb::object found =
      nb::module_::import_("warpfold._libraries").attr("library_of")(type, name);
  const nb::object exchange = found.attr("exchange");
  const nb::object shortcut = found.attr("shortcut");
  return {
      found.attr("expose"),
      found.attr("empty"),
      found.attr("empty_like"),
      found.attr("select_device"),
      found.attr("current_stream"),
      found.attr("thread_count"),
      exchange.is_none() ? nullptr : &contents<ExchangeApi>(exchange, "dlpack_exchange_api"),
      reinterpret_cast<void*>(nb::cast<std::uintptr_t>(found.attr("parallel_for"))),
      shortcut.is_none() ? nullptr : new Shortcut(shortcut),
  };
}

bool same_layout(const DLTensor& a, const DLTensor& b) {
  return a.dtype.code == b.dtype.code && a.dtype.bits == b.dtype.bits && a.ndim == b.ndim &&
         a.strides != nullptr && b.strides != nullptr &&
         std::equal(a.shape, a.shape + a.ndim, b.shape) &&
         std::equal(a.strides, a.strides + a.ndim, b.strides);
}

}  // namespace

const Library& library_of(nb::handle array, const char* name) {
  // Never freed, since its objects cannot be released once Python has ended.
  static auto& known = *new std::unordered_map<PyObject*, Library>;
  const nb::handle type = array.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  Library library = find_library(type, name);
  return known.emplace(type.inc_ref().ptr(), std::move(library)).first->second;
}

View::View(nb::handle array, const char* name, Use use, std::pmr::memory_resource* memory)
    : extents_(memory) {
  const Library& library = library_of(array, name);
  const bool is_ready = use == Use::fresh ? library.exchange != nullptr
                                          : library.shortcut != nullptr &&
                                                library.shortcut->expose(array, use == Use::write);
  holder_ = is_ready ? nb::borrow(array) : library.expose(array, name, use == Use::write);
  if (library.exchange != nullptr) {
    if (library.exchange->describe(holder_.ptr(), &tensor_) != 0) {
      const nb::python_error error;
      const std::string cause = nb::str(error.value()).c_str();
      fail("InputError",
           name + std::string(" is no plain dense tensor: ") + cause.substr(0, cause.find('\n')));
    }
  } else if (PyCapsule_IsValid(holder_.ptr(), "dltensor") != 0) {
    tensor_ =
        static_cast<DLManagedTensor*>(PyCapsule_GetPointer(holder_.ptr(), "dltensor"))->dl_tensor;
  } else {
    const auto& versioned = contents<VersionedTensor>(holder_, "dltensor_versioned");
    if (use == Use::write && (versioned.flags & kReadOnly) != 0) {
      fail("InputError", std::string("the array for the output ") + name + " is read-only");
    }
    tensor_ = versioned.tensor;
  }

  // NumPy cannot export the types of ml_dtypes, so those arrive as their bits.
  if (tensor_.dtype.code == kDLUInt && library.exchange == nullptr) {
    const nb::str own(array.attr("dtype").attr("type").attr("__name__"));
    if (std::strcmp(own.c_str(), "bfloat16") == 0) tensor_.dtype.code = kDLBfloat;
    if (std::strcmp(own.c_str(), "float8_e4m3fn") == 0) tensor_.dtype.code = kE4m3Code;
    if (std::strcmp(own.c_str(), "float8_e5m2") == 0) tensor_.dtype.code = kE5m2Code;
  }

  const auto rank = static_cast<std::size_t>(tensor_.ndim);
  extents_.resize(2 * rank);
  std::copy_n(tensor_.shape, rank, extents_.data());
  tensor_.shape = extents_.data();
  if (tensor_.strides != nullptr) {
    std::copy_n(tensor_.strides, rank, extents_.data() + rank);
    tensor_.strides = extents_.data() + rank;
  }
}

nb::object allocate(const Library& library, nb::handle like, const DLTensor& like_tensor,
                    const DLTensor& wanted) {
  if (library.shortcut != nullptr && like_tensor.device.device_type == kDLCPU &&
      wanted.strides != nullptr && !library.shortcut->is_in_mode()) {
    return library.shortcut->empty_on_cpu(wanted);
  }
  if (same_layout(like_tensor, wanted)) return library.empty_like(like);
  return library.empty(like, tuple_of(wanted.shape, wanted.ndim), dtype_name(wanted.dtype).c_str());
}

void* current_stream(const Library& library, DLDevice device) {
  if (library.exchange == nullptr) {
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(library.current_stream()));
  }
  void* stream = nullptr;
  if (library.exchange->current_work_stream(device.device_type, device.device_id, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

std::size_t padding(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return -address % WARPFOLD_ALIGNMENT;
}

void set_error(const char* error, const std::string& message) {
  // A path in the message need not be UTF-8.
  const nb::object text = nb::steal(
      PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
  PyErr_SetObject(nb::module_::import_("warpfold._errors").attr(error).ptr(), text.ptr());
}

}  // namespace warpfold::python
