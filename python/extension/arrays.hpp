#pragma once

#include <nanobind/nanobind.h>
#include <warpfold/runtime.h>

#include <cstdint>
#include <memory_resource>
#include <string>
#include <vector>

// Python's arrays as DLPack tensors, with no copy.
namespace warpfold::python {

namespace nb = nanobind;

struct ExchangeApi;
class Shortcut;

// The members of a `Library` of _libraries.py, looked up once.
struct Library {
  nb::object expose;
  nb::object empty;
  nb::object empty_like;
  nb::object select_device;
  nb::object current_stream;
  nb::object thread_count;
  const ExchangeApi* exchange = nullptr;
  void* parallel_for = nullptr;
  Shortcut* shortcut = nullptr;
};

// It lasts as long as the process. Throws TypeError for what is not an array.
const Library& library_of(nb::handle array, const char* name);

// Holds the array, and its own shape and strides, so it stays good while the GIL is released.
class View {
 public:
  enum class Use { read, write, fresh };

  View(nb::handle array, const char* name, Use use, std::pmr::memory_resource* memory);

  const DLTensor* tensor() const { return &tensor_; }

 private:
  nb::object holder_;
  std::pmr::vector<std::int64_t> extents_;
  DLTensor tensor_{.device = {kDLCPU}};
};

// A contiguous array like `wanted`, from the library of `like` and on its device.
nb::object allocate(const Library& library, nb::handle like, const DLTensor& like_tensor,
                    const DLTensor& wanted);

// The stream on which the library would queue its own work for that GPU.
void* current_stream(const Library& library, DLDevice device);

// The bytes from a NumPy array's start to the first address that suits any kernel.
std::size_t padding(nb::handle array);

// Sets Python's pending exception to the class of that name in _errors.py.
void set_error(const char* error, const std::string& message);

}  // namespace warpfold::python
