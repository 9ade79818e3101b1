#include <map>
#include <random>
#include <system_error>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "runtime/contents.hpp"
#include "runtime/encoding.hpp"
#include "runtime/schema.hpp"

namespace warpfold {
namespace {

namespace fs = std::filesystem;

void insert_kernels(const Database& database, const std::vector<BundleContents::Kernel>& kernels) {
  std::map<std::pair<BinaryFormat, std::string_view>, std::size_t> stored;
  for (std::size_t id = 0; const BundleContents::Kernel& kernel : kernels) {
    const std::string plan = encode(kernel.plan);
    database.run("INSERT INTO kernels VALUES (?, ?, ?, ?, ?, ?)", id, kernel.op, kernel.device,
                 kernel.config, fingerprint(plan), plan);
    for (int preference = 0; const Binary& binary : kernel.binaries) {
      const auto [place, added] = stored.try_emplace({binary.format, binary.bytes}, stored.size());
      if (added) {
        database.run("INSERT INTO binaries VALUES (?, ?, ?, ?)", place->second,
                     encode_word(binary.format), fingerprint(binary.bytes),
                     std::as_bytes(std::span(binary.bytes)));
      }
      database.run("INSERT INTO kernel_binaries VALUES (?, ?, ?)", id, preference++, place->second);
    }
    ++id;
  }
}

void fill(const Database& database, const BundleContents& contents) {
  Transaction transaction(database, Access::write);
  database.run("INSERT INTO bundle VALUES (?)", contents.generator);
  for (int id = 0; const BundleContents::Device& device : contents.devices) {
    database.run("INSERT INTO devices VALUES (?, ?, ?, ?, ?)", id++, encode_word(device.api),
                 device.model, device.arch, device.units);
  }
  for (int id = 0; const BundleContents::Operator& op : contents.operators) {
    const std::string signature = encode(op.signature, op.index_uses);
    database.run("INSERT INTO operators VALUES (?, ?, ?, ?, ?)", id++, op.signature.name,
                 op.meaning, fingerprint(signature), signature);
  }
  insert_kernels(database, contents.kernels);
  for (int id = 0; const BundleContents::Entry& entry : contents.entries) {
    database.run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", id, entry.kernel,
                 entry.fallback, entry.batch_invariant, entry.rank, entry.label, entry.problem,
                 encode(entry.sizes), entry.time_us,
                 entry.limits ? std::optional(encode(*entry.limits)) : std::nullopt);
    for (const auto& [scalar, value] : entry.scalars) {
      database.run("INSERT INTO entry_scalars VALUES (?, ?, ?)", id, scalar, value);
    }
    ++id;
  }
  transaction.commit();
}

}  // namespace

void check_bundle_path(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return;
  if (!fs::is_regular_file(path, error) ||
      (!fs::is_empty(path, error) &&
       !claims_format(Database(path, Access::read), bundle_format()))) {
    fail("{}: it is not a warpfold bundle, so it is left as it is; choose another name",
         path.string());
  }
}

void write_bundle(const fs::path& path, const BundleContents& contents) {
  check_bundle_path(path);
  std::error_code error;
  const fs::path target = fs::is_symlink(path, error) ? fs::weakly_canonical(path, error) : path;
  const std::string draft = fmt::format("{}.{:08x}.part", target.string(), std::random_device()());
  try {
    fill(open_formatted(draft, Access::write, bundle_format()), contents);
    fs::rename(draft, target, error);
    if (error) fail("{}: cannot write it: {}", path.string(), error.message());
  } catch (const std::exception& failure) {
    fs::remove(draft, error);
    const std::string_view message = failure.what();
    if (message.starts_with(draft)) fail("{}{}", path.string(), message.substr(draft.size()));
    throw;
  }
}

}  // namespace warpfold
