#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "log/database.hpp"
#include "runtime/contents.hpp"

// Reads a bundle file: its signatures when it is opened, and kernels and binaries on demand.
namespace warpfold {

// The file is missing, damaged, too new, or not a bundle.
class BundleError : public InputError {
 public:
  using InputError::InputError;
};

struct StoredBinary {
  std::int64_t id = 0;
  BinaryFormat format = BinaryFormat::shared_object;
  std::string checksum;
};

struct StoredKernel {
  BundleContents::Device device;
  std::string config;
  std::string checksum;
  std::string encoded_plan;
  std::optional<Plan> plan;  // Decoded on first use, by BundleReader::plan.
  std::vector<StoredBinary> binaries;
};

// What a bundle has for one operator.
struct Catalogue {
  std::vector<StoredKernel> kernels;
  std::vector<BundleContents::Entry> entries;
  std::shared_ptr<const IndexUses> index_uses;  // Null if the bundle did not record them.
};

// Each signature, plan and binary is checked against its checksum, so a file that is overwritten in
// place while open gives an error and never a wrong kernel. It is not thread-safe. Every failure is
// a BundleError.
class BundleReader {
 public:
  explicit BundleReader(const std::filesystem::path& path);

  std::string path() const { return database_.path().string(); }
  const std::vector<Signature>& signatures() const { return signatures_; }  // In order of name.

  Catalogue catalogue(std::size_t op) const;
  const Plan& plan(StoredKernel& kernel) const;
  Binary binary(const StoredBinary& stored) const;

 private:
  void verify(std::string_view bytes, std::string_view checksum, std::string_view what) const;

  Database database_;
  std::vector<Signature> signatures_;
  std::vector<std::string> checksums_;
};

}  // namespace warpfold
