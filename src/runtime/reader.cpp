#include "runtime/reader.hpp"

#include <cmath>
#include <map>

#include "base/numbers.hpp"
#include "runtime/encoding.hpp"
#include "runtime/schema.hpp"

namespace warpfold {
namespace {

[[noreturn]] void fail_damaged(const std::string& path, std::string_view cause) {
  fail<BundleError>("{}: it is damaged, or was overwritten while open: {}; export it again", path,
                    cause);
}

// Turns any InputError from `read` into a BundleError. Database errors already name the file and
// the cause; a decoding error means that the file is damaged.
template <typename Read>
auto reading(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(path + ": ")) throw BundleError(error.what());
    fail_damaged(path, error.what());
  }
}

Database open_bundle(const std::filesystem::path& path) {
  if (claims_format(Database(path, Access::read), log_format())) {
    fail("{}: it is a tuning log, not a bundle; make one from it with `warpfold export`",
         path.string());
  }
  Database database = open_formatted(path, Access::read, bundle_format());
  if (!database.run("SELECT generator FROM bundle")) {
    fail("{}: it is empty; make a bundle with `warpfold export`", path.string());
  }
  return database;
}

// Returns a map from each kernel's row id to its position in `kernels`.
std::map<std::int64_t, std::size_t> read_kernels(const Database& database, std::int64_t op,
                                                 std::vector<StoredKernel>& kernels) {
  std::map<std::int64_t, std::size_t> places;
  Query rows = database.query(
      "SELECT kernels.id, api, model, arch, units, config, checksum, plan FROM kernels "
      "JOIN devices ON devices.id = device_id WHERE operator_id = ?",
      op);
  while (rows.next()) {
    std::int64_t id = 0;
    std::string api;
    StoredKernel& kernel = kernels.emplace_back();
    rows.read(id, api, kernel.device.model, kernel.device.arch, kernel.device.units, kernel.config,
              kernel.checksum, kernel.encoded_plan);
    kernel.device.api = decode_word<Api>(api);
    places[id] = kernels.size() - 1;
  }
  return places;
}

// Keyed by the entry's row id.
std::map<std::int64_t, TunedScalars> read_scalars(const Database& database, std::int64_t op,
                                                  const Signature& signature) {
  std::map<std::int64_t, TunedScalars> scalars;
  Query rows = database.query(
      "SELECT entry_id, scalar, value FROM kernels JOIN entries ON kernel_id = kernels.id "
      "JOIN entry_scalars ON entry_id = entries.id WHERE operator_id = ?",
      op);
  while (rows.next()) {
    std::int64_t entry = 0;
    std::size_t scalar = 0;
    std::optional<double> value;
    rows.read(entry, scalar, value);
    if (scalar >= signature.scalars.size()) fail("{} has no scalar {}", signature.name, scalar);
    scalars[entry][scalar] = value.value_or(std::nan(""));
  }
  return scalars;
}

}  // namespace

BundleReader::BundleReader(const std::filesystem::path& path)
    : database_(reading(path.string(), [&] { return open_bundle(path); })) {
  reading(path.string(), [&] {
    Query rows = database_.query("SELECT checksum, signature FROM operators ORDER BY name");
    while (rows.next()) {
      std::string signature;
      rows.read(checksums_.emplace_back(), signature);
      verify(signature, checksums_.back(), "a signature");
      signatures_.push_back(decode<Signature>(signature));
    }
  });
}

Catalogue BundleReader::catalogue(std::size_t op) const {
  return reading(path(), [&] {
    const Transaction snapshot(database_, Access::read);
    const auto id = database_.run("SELECT id FROM operators WHERE checksum = ?", checksums_[op]);
    if (!id) fail_damaged(path(), signatures_[op].name + " is gone");
    Catalogue found;
    const std::string signature =
        database_.run<std::string>("SELECT signature FROM operators WHERE id = ?", *id)
            .value_or("");
    verify(signature, checksums_[op], "a signature");
    if (auto uses = decode_index_uses(signature)) {
      found.index_uses = std::make_shared<IndexUses>(std::move(*uses));
    }
    const auto places = read_kernels(database_, *id, found.kernels);
    const auto place_of = [&](std::int64_t kernel) {
      if (!places.contains(kernel)) fail_damaged(path(), "a kernel has no device");
      return places.at(kernel);
    };

    std::int64_t kernel = 0;
    std::string text;
    Query binaries = database_.query(
        "SELECT kernel_id, binary_id, format, binaries.checksum FROM kernels "
        "JOIN kernel_binaries ON kernel_id = kernels.id "
        "JOIN binaries INDEXED BY binaries_in_brief ON binaries.id = binary_id "
        "WHERE operator_id = ? ORDER BY kernel_id, preference",
        *id);
    while (binaries.next()) {
      StoredBinary binary;
      binaries.read(kernel, binary.id, text, binary.checksum);
      binary.format = decode_word<BinaryFormat>(text);
      found.kernels[place_of(kernel)].binaries.push_back(std::move(binary));
    }

    auto scalars = read_scalars(database_, *id, signatures_[op]);
    Query entries = database_.query(
        "SELECT entries.id, kernel_id, fallback, batch_invariant, rank, label, problem, sizes, "
        "time_us, limits "
        "FROM kernels JOIN entries ON kernel_id = kernels.id WHERE operator_id = ? "
        "ORDER BY entries.id",
        *id);
    while (entries.next()) {
      BundleContents::Entry& entry = found.entries.emplace_back();
      std::int64_t entry_id = 0;
      std::optional<std::string> limits;
      entries.read(entry_id, kernel, entry.fallback, entry.batch_invariant, entry.rank, entry.label,
                   entry.problem, text, entry.time_us, limits);
      if (limits) entry.limits = decode<std::vector<SizeLimits>>(*limits);
      entry.kernel = place_of(kernel);
      if (auto own = scalars.extract(entry_id)) entry.scalars = std::move(own.mapped());
      entry.sizes = decode<Extents>(text);
      entry.sizes.resize(signatures_[op].indices.size(), 1);  // A fallback may have no sizes.
    }
    return found;
  });
}

const Plan& BundleReader::plan(StoredKernel& kernel) const {
  if (!kernel.plan) {
    verify(kernel.encoded_plan, kernel.checksum, "a plan");
    kernel.plan = reading(path(), [&] { return decode<Plan>(kernel.encoded_plan); });
  }
  return *kernel.plan;
}

Binary BundleReader::binary(const StoredBinary& stored) const {
  return reading(path(), [&] {
    Binary binary{stored.format,
                  database_.run<std::string>("SELECT bytes FROM binaries WHERE id = ?", stored.id)
                      .value_or("")};
    verify(binary.bytes, stored.checksum, "a binary");
    return binary;
  });
}

void BundleReader::verify(std::string_view bytes, std::string_view checksum,
                          std::string_view what) const {
  if (fingerprint(bytes) != checksum)
    fail_damaged(path(), fmt::format("{} fails its checksum", what));
}

}  // namespace warpfold
