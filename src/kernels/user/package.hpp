#pragma once

#include "formats/kernels/definition.hpp"

// A user's kernel as one text, which the log stores and child processes get: its file, its source
// with all that it includes, and where its data files are.
namespace warpfold {

struct KernelPackage {
  struct DataFile {
    std::string path;
    std::string hash;
  };

  bool is_t1 = false;
  OperatorFile file;
  std::string source;
  // Why the source or the data could not be read. A T1 file's space needs neither.
  std::string missing;
  std::map<int, DataFile> data;  // By tensor.
  bool is_generated = false;     // It stands for the kernels that the file's formulas generate.
};

std::string pack(const KernelPackage& package);
// Absent if the text is no package. Throws InputError if it is a damaged one.
std::optional<KernelPackage> unpack(std::string_view text);

}  // namespace warpfold
