// The API's lookup and export, which turn a log into configs and bundles.

#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "api/setup.hpp"
#include "api/varying_knobs.hpp"
#include "api/work.hpp"
#include "base/error.hpp"
#include "deploy/export.hpp"
#include "deploy/logged_devices.hpp"
#include "deploy/logged_kernels.hpp"
#include "deploy/lookup.hpp"

namespace warpfold::tuning {

Found lookup(const Problem& asked, const LookupOptions& options, const Setup& setup) try {
  const auto [op, problem, given] = read_work(provider_of(asked), asked, setup.on_note);
  if (op->user_kernel() != nullptr) op->validate(problem);  // Without its source, it has no key.
  // With no such device here, the log's comes before one that only stands in.
  const std::optional<Log> log = op->default_backend() ? open_if_there(setup.db) : std::nullopt;
  const bool is_logged = log && !log->summaries_by_device(op->meaning()).empty();
  const Machine machine =
      find_machine(setup.db, *op, target_for(setup, *op, is_logged), setup.device);
  const KernelSpace space(op, problem, machine.target);
  const Answer answer = warpfold::lookup(setup.db, space, given, machine, cache_of(setup));
  Found found{public_config(space, answer.config), static_cast<Match>(answer.match),
              answer.time_us};
  found.noisy = answer.noisy;
  found.macros = op->macros(space, answer.config);
  if (options.varying) found.varying = VaryingKnobs(space).of(found.config);
  if (options.exact && found.match != Match::exact) {
    fail<NoResult>("{} has no result for {} {} on {}; run warpfold tune, or drop --exact",
                   setup.db.string(), op->signature().name, problem.label,
                   make_task(space, given, machine, cache_of(setup)).key.device);
  }
  if (const auto& source = answer.source) {
    found.source = {source->label, source->key.device,
                    source->key.cache == name(warpfold::Cache::warm) ? Cache::warm : Cache::cold};
  }
  return found;
} catch (...) {
  rethrow_as_public();
}

std::vector<Found> lookup_each_device(const Problem& asked, const LookupOptions& options,
                                      const Setup& setup) try {
  std::set<std::pair<std::string, std::string>> devices;
  if (const std::optional<Log> log = open_if_there(setup.db);
      log && setup.target.empty() && setup.device.empty()) {
    for (const TaskSummary& summary : log->summaries_by_device(provider_of(asked)->meaning())) {
      devices.emplace(summary.task.key.device, logged_target(*log, summary).spelling());
    }
  }
  if (devices.empty()) return {lookup(asked, options, setup)};
  std::vector<Found> all;
  for (Setup own = setup; const auto& [device, target] : devices) {
    own.device = device;
    own.target = target;
    all.push_back(lookup(asked, options, own));
  }
  return all;
} catch (...) {
  rethrow_as_public();
}

Exported export_bundle(const ExportOptions& options, const Setup& setup) try {
  if (options.output.empty()) fail("-o is required, to say where the bundle goes");
  OutputGuard guard;
  guard.protect_log(setup.db);
  for (const std::string& op : options.ops) {
    if (std::error_code error; op != "all" && std::filesystem::exists(op, error))
      guard.protect(Problem{.op = op});
  }
  guard.refuse_protected("-o", options.output);
  require_positive("--jobs", setup.jobs);
  ExportSettings settings{.log = setup.db,
                          .bundle = options.output,
                          .ops = options.ops,
                          .targets = options.targets,
                          .devices = options.devices,
                          .cache = cache_of(setup),
                          .jobs = setup.jobs.value_or(0),
                          .stop = setup.stop,
                          .program = command_of(setup)};
  for (const DType type : options.dtypes)
    settings.dtypes.push_back(static_cast<warpfold::DType>(type));
  if (!setup.target.empty()) settings.targets.push_back(setup.target);
  if (!setup.device.empty()) settings.devices.push_back(setup.device);

  const ExportResult result = warpfold::export_bundle(settings, options.on_kernel);
  Exported exported;
  for (const ExportResult::Device& device : result.devices) {
    exported.devices.push_back({device.model, device.target, device.units, device.operators,
                                device.kernels, device.tuned, device.timed, device.fallbacks,
                                device.driver});
  }
  for (const auto& [what, why] : result.left_out) exported.left_out.push_back({what, why});
  return exported;
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning
