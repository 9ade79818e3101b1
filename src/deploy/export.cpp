#include "deploy/export.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "base/threads.hpp"
#include "deploy/fallbacks.hpp"
#include "deploy/logged_kernels.hpp"
#include "deploy/selection.hpp"
#include "deploy/served_sizes.hpp"
#include "devices/cuda/version.hpp"
#include "kernels/compiler_pool.hpp"
#include "kernels/task.hpp"
#include "problem/distance.hpp"
#include "runtime/contents.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

using Entry = BundleContents::Entry;
using Tuned = Selection::Tuned;

// Each logged kernel takes four consecutive ranks: itself, its variant for any alignment, its
// variant for any batch, and the variant for both.
constexpr int kRanksPerKernel = 4;
constexpr int kAnyBatchRank = 2;

// One kernel to compile, and the bundle's entries for it.
struct ExportJob {
  std::size_t op = 0;
  std::size_t device = 0;
  Target target;
  Problem problem;
  std::string config;  // Empty for the default.
  // Names it in the list of omissions. Empty for a variant, which may fail silently.
  std::string what;
  // The fingerprint of the code that was timed. Empty if this generator did not time it.
  std::string timed_code;
  std::vector<Entry> entries;
  std::vector<Guard::Size> limits;  // See Fallback::limits.
  std::optional<Problem> model;     // Likewise.
  Compiled compiled;
  std::string compiled_config;  // In full, and in the operator's present names.
};

bool needs_more_than_elements(const Plan& plan) {
  return std::ranges::any_of(plan.guard.tensors, [](const Guard::Operand& tensor) {
    return tensor.present && tensor.alignment > size_of(tensor.dtype);
  });
}

void narrow(Guard& guard, const std::vector<Guard::Size>& limits) {
  for (std::size_t d = 0; d < std::min(limits.size(), guard.sizes.size()); ++d) {
    guard.sizes[d].least = std::max(guard.sizes[d].least, limits[d].least);
    guard.sizes[d].most = std::min(guard.sizes[d].most, limits[d].most);
  }
}

// A driver that cannot load a kernel's cubin compiles its PTX instead, so the PTX version decides.
std::string oldest_driver(const BundleContents& contents, std::size_t device) {
  std::optional<cuda::Version> oldest;
  for (const BundleContents::Kernel& kernel : contents.kernels) {
    for (const Binary& binary : kernel.binaries) {
      if (kernel.device != device || binary.format != BinaryFormat::ptx) continue;
      oldest = std::max(oldest.value_or(cuda::Version()), cuda::oldest_driver_for(binary.bytes));
    }
  }
  return oldest ? oldest->text() : "";
}

Launcher compiler_of(const ExportSettings& settings) {
  return {{settings.program.empty() ? kOwnProgram : settings.program, kCompilerCommand},
          settings.stop};
}

class Exporter {
 public:
  Exporter(const ExportSettings& settings,
           const std::function<void(std::size_t, std::size_t)>& progress)
      : settings_(settings),
        progress_(progress),
        log_(open_if_there(settings.log)),
        selection_(select_for_export(log_, settings)),
        threads_(settings.jobs > 0 ? settings.jobs : default_jobs()),
        compilers_(compiler_of(settings), threads_) {}

  ExportResult run() {
    for (std::size_t op = 0; op < selection_.ops.size(); ++op) {
      for (std::size_t device = 0; device < selection_.devices.size(); ++device) {
        add_tuned(op, device);
        // A user's kernel is known to be right only on the problems that it was checked on.
        if (selection_.ops[op].op->user_kernel() == nullptr) {
          add_fallbacks(op, device);
        } else if (selection_.ops[op].tasks.empty()) {
          leave_out(signature(op).name, "your own kernel has no fallbacks; tune it first");
        }
      }
    }
    build_from(0);
    const std::size_t built = jobs_.size();
    for (std::size_t j = 0; j < built; ++j) add_unaligned(jobs_[j]);
    build_from(built);

    const BundleContents contents = gather();
    if (contents.kernels.empty()) {
      const auto& [what, why] = selection_.left_out.back();
      fail("no kernel could be made. {}: {}", what, why);
    }
    write_bundle(settings_.bundle, contents);
    return count(contents);
  }

 private:
  const Signature& signature(std::size_t op) const { return selection_.ops[op].op->signature(); }

  // Reports each omission once, since all the fallbacks of an unsuitable type fail alike.
  void leave_out(const std::string& what, const std::string& why) {
    if (std::ranges::count(selection_.left_out, what, &ExportResult::Omission::what) == 0) {
      selection_.left_out.push_back({what, why});
    }
  }

  // Keeps the kernels of only one task per problem. Tasks may also differ in cache mode or index
  // pattern, but the runtime is told neither, and so could not choose between them.
  std::vector<LoggedKernel> one_task_each(const std::vector<LoggedKernel>& logged_kernels) {
    const auto order = [&](const LoggedKernel* logged) {
      const Task& task = logged->point.task;
      const bool generated = task.traits.patterns.empty();
      return std::tuple(!is_current(task), task.key.cache != name(settings_.cache), generated,
                        generated ? logged->time_us : 0);
    };
    std::map<std::string, const LoggedKernel*> best;
    for (const LoggedKernel& logged : logged_kernels) {
      const LoggedKernel*& known =
          best.try_emplace(logged.point.task.traits.plain_problem, &logged).first->second;
      if (order(&logged) < order(known)) known = &logged;
    }
    std::vector<LoggedKernel> kept;
    std::set<TaskId> passed_over;
    for (const LoggedKernel& logged : logged_kernels) {
      const TaskSummary& serving = best[logged.point.task.traits.plain_problem]->point;
      if (serving.id == logged.point.id) {
        kept.push_back(logged);
      } else if (is_current(logged.point.task) && passed_over.insert(logged.point.id).second) {
        const TaskKey& key = serving.task.key;
        selection_.left_out.push_back(
            {fmt::format("{}, {} cache", describe(logged.point.task), logged.point.task.key.cache),
             fmt::format("the {} result for {}, {} cache, serves that problem", key.backend,
                         serving.task.label, key.cache)});
      }
    }
    return kept;
  }

  void add_tuned(std::size_t op, std::size_t device) {
    std::vector<TaskSummary> summaries;
    std::map<TaskId, const Tuned*> tasks;
    for (const Tuned& tuned : selection_.ops[op].tasks) {
      if (tuned.device != device) continue;
      summaries.push_back(tuned.summary);
      tasks[tuned.summary.id] = &tuned;
    }
    if (!log_) return;

    std::map<std::pair<TaskId, std::string>, ExportJob> kernels;
    for (const LoggedKernel& logged : one_task_each(list_logged_kernels(*log_, summaries))) {
      const Task& point = logged.point.task;
      const auto [place, added] = kernels.try_emplace({logged.home.id, logged.config});
      if (added) place->second = job_for(op, *tasks.at(logged.home.id), logged.config);
      place->second.entries.push_back({.batch_invariant = point.traits.batch_invariant,
                                       .sizes = point.sizes,
                                       .rank = kRanksPerKernel * logged.rank,
                                       .label = point.label,
                                       .time_us = logged.time_us,
                                       .problem = point.traits.plain_problem,
                                       .scalars = tasks.at(logged.point.id)->scalars,
                                       .limits = served_sizes(signature(op), logged)});
    }
    for (const auto& [key, job] : kernels) {
      jobs_.push_back(job);
      if (const std::optional<Problem> any_batch = with_any_batch(signature(op), job.problem)) {
        add_variant(job, *any_batch, kAnyBatchRank);
        jobs_.back().limits = batch_limits(signature(op), *any_batch);
      } else if (job.problem.batch_invariant) {
        // A single row of a strided view passes the kernel's own guard. Several rows need the same
        // schedule, since a fallback would reduce them in another order and give other bits.
        Problem strided = with_any_address(job.problem);
        strided.any_layout = true;
        add_variant(job, strided, kAnyBatchRank);
      }
    }
  }

  ExportJob job_for(std::size_t op, const Tuned& home, const std::string& config) const {
    ExportJob job{op, home.device, home.target, home.problem, config, describe(home.summary.task)};
    if (!is_current(home.summary.task)) return job;
    for (const Trial& trial : log_->trials(home.summary.id)) {
      if (trial.config == config) job.timed_code = trial.code;
    }
    return job;
  }

  void add_variant(const ExportJob& of, const Problem& problem, int ranks_after) {
    ExportJob variant{of.op, of.device, of.target, problem, of.config};
    variant.entries = of.entries;
    variant.limits = of.limits;
    variant.model = of.model;
    for (Entry& entry : variant.entries) entry.rank += ranks_after;
    jobs_.push_back(std::move(variant));
  }

  // Adds a CPU kernel's variant for any alignment. NumPy aligns an array to only 16 bytes, and a
  // view to less.
  void add_unaligned(const ExportJob& job) {
    if (selection_.devices[job.device].target.is_gpu()) return;
    if (job.compiled.candidate && needs_more_than_elements(job.compiled.candidate->plan))
      add_variant(job, with_any_address(job.problem), 1);
  }

  std::set<TensorTypes> fallback_types(std::size_t op) const {
    std::set<TensorTypes> seeds;
    for (const Tuned& tuned : selection_.ops[op].tasks) seeds.insert(tensor_types(tuned.problem));
    if (seeds.empty()) seeds.insert(default_tensor_types(signature(op), DType::f32));
    for (const DType dtype : settings_.dtypes)
      seeds.insert(default_tensor_types(signature(op), dtype));
    std::set<TensorTypes> all;
    for (const TensorTypes& seed : seeds) {
      for (const TensorTypes& each : related_tensor_types(signature(op), seed)) all.insert(each);
    }
    return all;
  }

  void add_fallbacks(std::size_t op, std::size_t device) {
    Selection::Device on = selection_.devices[device];
    // A fallback must run on every GPU of its architecture.
    on.target.max_cluster = std::min(on.target.max_cluster, kPortableCluster);
    for (const TensorTypes& types : fallback_types(op)) {
      const std::string what =
          fmt::format("a fallback of {} {} on {}", signature(op).name, name(types.dtype), on.model);
      try {
        auto fallbacks = list_fallbacks(signature(op), types, on.target.is_gpu());
        std::ranges::move(list_empty_fallbacks(signature(op), types),
                          std::back_inserter(fallbacks));
        for (const auto& [problem, rank, limits, model] : fallbacks) {
          ExportJob job{op, device, on.target, problem};
          job.what = what;
          job.limits = limits;
          job.model = model;
          job.entries.push_back({.fallback = true,
                                 .sizes = index_sizes(signature(op), problem),
                                 .rank = kRanksPerKernel * rank,
                                 .label = problem.label,
                                 .scalars = selection_.ops[op].scalars});
          jobs_.push_back(std::move(job));
        }
      } catch (const InputError& error) {
        leave_out(what, error.what());
      }
    }
  }

  // Absent if the operator cannot run the job's problem or config. The reason is then in
  // `job.compiled.failure`.
  std::optional<std::pair<KernelSpace, Config>> prepare(ExportJob& job) const {
    std::string& failure = job.compiled.failure.message;
    try {
      const KernelSpace space(selection_.ops[job.op].op, job.problem, job.target);
      space.provider().validate(job.problem);
      const Config config = job.config.empty()
                                ? fallback_config(space, selection_.ops[job.op].op, job.model)
                                : parse_logged(space, job.config);
      const std::optional<std::string> refusal = space.refusal(config);
      if (!refusal) return std::pair(space, config);
      failure = *refusal;
    } catch (const InputError& error) {
      failure = error.what();
    } catch (const NoResult& error) {
      failure = error.what();
    }
    return std::nullopt;
  }

  void build(ExportJob& job) {
    const auto prepared = prepare(job);
    if (!prepared) return;
    const auto& [space, config] = *prepared;
    job.compiled = compilers_.compile(space, config, Runner::bundle);
    job.compiled_config = space.format(config);
    if (job.compiled.candidate) narrow(job.compiled.candidate->plan.guard, job.limits);
  }

  void build_from(std::size_t first) {
    std::mutex mutex;
    std::size_t done = first;
    with_threads(threads_, [&] {
      tbb::parallel_for_each(std::span(jobs_).subspan(first), [&](ExportJob& job) {
        build(job);
        const std::scoped_lock lock(mutex);
        if (progress_) progress_(++done, jobs_.size());
      });
    });
  }

  BundleContents gather() {
    BundleContents contents{.generator = kGeneratorVersion};
    for (const auto& [model, units, target] : selection_.devices) {
      contents.devices.push_back({api_of(target.backend), model, target.arch, units});
    }
    for (const Selection::Op& each : selection_.ops) {
      contents.operators.push_back(
          {each.op->signature(), each.op->meaning(), each.op->index_uses()});
    }
    std::map<std::tuple<std::size_t, std::size_t, std::string>, std::size_t> known;
    for (ExportJob& job : jobs_) {
      if (!job.compiled.candidate) {
        if (!job.what.empty()) leave_out(job.what, job.compiled.failure.message);
        continue;
      }
      const std::string &config = job.compiled_config, &code = job.compiled.code;
      auto& [plan, binary] = *job.compiled.candidate;
      std::vector<Binary> binaries = std::move(job.compiled.alternatives);
      binaries.insert(binaries.begin(), std::move(binary));
      // Identical kernels are stored once: winners that differ only in their batch often have the
      // same variant. The fingerprint alone is not enough, since fallbacks may differ in their
      // limits, and NVIDIA's two back ends in their binaries.
      const std::string identity =
          fmt::format("{} {} {} {}", config, code, fingerprint(binaries.front().bytes),
                      job.limits.empty() ? "" : job.entries.front().label);
      const auto [place, added] = known.try_emplace({job.device, job.op, identity}, known.size());
      if (added)
        contents.kernels.push_back({job.device, job.op, config, plan, std::move(binaries)});

      const bool was_timed = code == job.timed_code;
      if (!was_timed && !job.what.empty() && !job.config.empty()) {
        selection_.left_out.push_back(
            {"the time of " + job.what,
             job.timed_code.empty()
                 ? "another version of the code generator was timed; tune it again"
                 : "its schedule now compiles to other code than was timed; tune it in a new log"});
      }
      for (Entry& entry : job.entries) {
        entry.kernel = place->second;
        if (!was_timed) {
          entry.time_us.reset();
          entry.problem.clear();
        }
        contents.entries.push_back(std::move(entry));
      }
    }
    return contents;
  }

  ExportResult count(const BundleContents& contents) const {
    ExportResult result{.left_out = selection_.left_out};
    for (const auto& [model, units, target] : selection_.devices) {
      const std::string driver = oldest_driver(contents, result.devices.size());
      result.devices.push_back(
          {.model = model, .target = target.spelling(), .units = units, .driver = driver});
    }
    std::set<std::pair<std::size_t, std::size_t>> served;
    for (const BundleContents::Kernel& kernel : contents.kernels) {
      ++result.devices[kernel.device].kernels;
      if (served.emplace(kernel.device, kernel.op).second)
        ++result.devices[kernel.device].operators;
    }
    for (const Entry& entry : contents.entries) {
      ExportResult::Device& device = result.devices[contents.kernels[entry.kernel].device];
      ++(entry.fallback ? device.fallbacks : device.tuned);
      if (entry.time_us) ++device.timed;
    }
    return result;
  }

  const ExportSettings& settings_;
  const std::function<void(std::size_t, std::size_t)>& progress_;
  const std::optional<Log> log_;
  Selection selection_;
  const int threads_;
  CompilerPool compilers_;
  std::vector<ExportJob> jobs_;
};

}  // namespace

ExportResult export_bundle(const ExportSettings& settings,
                           const std::function<void(std::size_t, std::size_t)>& progress) {
  check_bundle_path(settings.bundle);
  return Exporter(settings, progress).run();
}

}  // namespace warpfold
