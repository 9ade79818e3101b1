#include "deploy/selection.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/error.hpp"
#include "deploy/logged_devices.hpp"
#include "deploy/logged_operators.hpp"
#include "kernels/recipe.hpp"
#include "runtime/encoding.hpp"

namespace warpfold {
namespace {

using Definition = LoggedOperators::Definition;

struct DeviceRequest {
  std::string target;
  std::string model;
};

std::vector<DeviceRequest> device_requests(const ExportSettings& settings) {
  const bool shared = settings.targets.size() == 1 && !settings.devices.empty();
  std::vector<DeviceRequest> requests;
  for (const std::string& model : settings.devices) {
    requests.push_back({shared ? settings.targets.front() : "", model});
  }
  for (const std::string& target : settings.targets) {
    if (!shared) requests.push_back({target, ""});
  }
  return requests;
}

class Selector {
 public:
  Selector(const std::optional<Log>& log, const ExportSettings& settings)
      : log_(log), settings_(settings), requests_(device_requests(settings)) {}

  Selection run() {
    std::vector<TaskSummary> tasks = log_ ? log_->summaries() : std::vector<TaskSummary>();
    if (log_) logged_ = LoggedOperators(*log_, tasks);
    std::ranges::sort(tasks, std::greater(), [](const TaskSummary& summary) {
      return std::pair(summary.last_run, summary.id);
    });
    std::erase_if(tasks, [&](const TaskSummary& summary) { return !is_wanted(summary.task); });
    choose_operators(tasks);
    for (const TaskSummary& summary : tasks) {
      try {
        add_task(summary);
      } catch (const InputError& error) {
        selection_.left_out.push_back({describe(summary.task), error.what()});
      }
    }
    for (const DeviceRequest& request : requests_) add_unlogged(request, tasks);
    if (selection_.ops.empty()) fail_empty();
    if (selection_.devices.empty()) add_unlogged({}, {});
    return std::move(selection_);
  }

 private:
  bool is_wanted(const Task& task) const {
    return requests_.empty() || std::ranges::any_of(requests_, [&](const DeviceRequest& request) {
             return ran_on(task, request.target, request.model);
           });
  }

  void choose_operators(const std::vector<TaskSummary>& tasks) {
    std::set<TaskId> ids;
    std::set<std::string> with_winner;
    for (const TaskSummary& summary : tasks) {
      ids.insert(summary.id);
      if (summary.best) with_winner.insert(summary.task.key.meaning);
    }
    const std::vector<const Definition*> latest = logged_.latest(ids);
    for (const std::string& op : settings_.ops) {
      for (const std::string& each : op == "all" ? builtin_operators() : std::vector{op}) {
        add_named(each, latest);
      }
    }
    if (!settings_.ops.empty()) return;
    for (const Definition* each : latest) {
      meanings_[each->name] = each->meaning;
      if (each->op && with_winner.contains(each->meaning)) add_operator(each->op, each->meaning);
    }
    for (const auto& [name, other] : logged_.without_file(ids)) {
      selection_.left_out.push_back(
          {name, fmt::format("the log has only the file of {}, which shares its formula; tune it "
                             "again, or pass --op FILE",
                             other)});
    }
  }

  // A name means a built-in operator if there is one, or else a file, or else a logged operator.
  void add_named(const std::string& name, const std::vector<const Definition*>& latest) {
    const bool is_builtin = std::ranges::count(builtin_operators(), name) > 0;
    const auto on_device = std::ranges::find(latest, name, &Definition::name);
    const Definition* logged = on_device != latest.end() ? *on_device : logged_.find(name);
    if (std::error_code error;
        is_builtin || logged == nullptr || std::filesystem::is_regular_file(name, error)) {
      const Provider op = load_provider(name);
      // A user's copy of a built-in formula keeps its own defaults.
      logged = is_builtin ? logged_.find(name, op->meaning()) : nullptr;
      if (logged == nullptr) return add_asked(op, op->meaning());
    }
    if (!logged->op) fail("--op {}: {}", name, logged->failure);
    add_asked(logged->op, logged->meaning);
  }

  void add_asked(const Provider& op, const std::string& meaning) {
    const std::string& name = op->signature().name;
    if (meanings_.try_emplace(name, meaning).second) return add_operator(op, meaning);
    const auto known = std::ranges::find_if(selection_.ops, [&](const Selection::Op& each) {
      return each.op->signature().name == name;
    });
    if (known->meaning != meaning || encode(known->op->signature()) != encode(op->signature())) {
      fail("--op gives two operators named {}; rename the one in {}", name, op->file().name);
    }
  }

  void add_operator(const Provider& op, const std::string& meaning) {
    uses_.push_back(logged_.uses_of(op->signature(), meaning));
    selection_.ops.push_back({op, meaning, uses_.back().scalars});
  }

  // A task serves every operator of its meaning.
  void add_task(const TaskSummary& summary) {
    const std::string& meaning = summary.task.key.meaning;
    const std::optional<Recipe> recipe = log_->recipe(summary.id);
    const std::size_t device = recipe ? device_of(summary.task.key, read_target(*recipe)) : 0;
    const std::set<std::string> names = logged_.names_of(summary.id);
    const auto taken = std::ranges::find_if(names, [&](const std::string& name) {
      return meanings_.contains(name) && meanings_[name] != meaning;
    });
    const bool asked = std::ranges::count(selection_.ops, meaning, &Selection::Op::meaning) > 0;
    if (!settings_.ops.empty() && !asked && taken == names.end()) return;

    if (!summary.best) fail("it has no correct trial; tune it again");
    if (!recipe || (!asked && names.empty())) fail("the log has no recipe for it; tune it again");
    if (!asked && taken == names.end()) fail("{}", logged_.find(*names.begin(), meaning)->failure);
    if (!asked) {
      fail("another operator named {} was {}; rename one, or choose with --op FILE", *taken,
           settings_.ops.empty() ? "tuned later" : "asked for");
    }
    for (std::size_t op = 0; op < selection_.ops.size(); ++op) {
      if (selection_.ops[op].meaning == meaning) add_tuned(op, summary, *recipe, device);
    }
  }

  void add_tuned(std::size_t position, const TaskSummary& summary, const Recipe& recipe,
                 std::size_t device) {
    Selection::Op& owner = selection_.ops[position];
    const Signature& signature = owner.op->signature();
    Selection::Tuned tuned{summary, read_problem(recipe, signature), read_target(recipe), device,
                           owner.scalars};
    Task& task = tuned.summary.task;
    task.op = signature.name;
    const auto& own = uses_[position].by_problem;
    if (const auto use = own.find(task.key.problem); use != own.end()) {
      task.label = use->second.label;
      tuned.scalars = use->second.scalars;
    }
    owner.tasks.push_back(std::move(tuned));
  }

  // Finds or adds the device. NVIDIA's two back ends share one entry, whose fallbacks use nvptx if
  // possible, since that needs no toolkit.
  std::size_t device_of(const TaskKey& key, const Target& target) {
    std::vector<Selection::Device>& devices = selection_.devices;
    const auto found = std::ranges::find_if(devices, [&](const Selection::Device& device) {
      return api_of(device.target.backend) == api_of(target.backend) &&
             device.target.arch == target.arch && device.model == key.device &&
             device.units == key.units;
    });
    const auto position = static_cast<std::size_t>(found - devices.begin());
    if (found == devices.end()) {
      devices.push_back({key.device, key.units, target});
    } else if (found->target.backend == Backend::cuda && target.backend == Backend::nvptx) {
      found->target = target;
    }
    return position;
  }

  void add_unlogged(const DeviceRequest& request, const std::vector<TaskSummary>& tasks) {
    const std::optional<Machine> known = try_find_machine(request.target, request.model);
    if (std::ranges::any_of(tasks, [&](const TaskSummary& summary) {
          return ran_on(summary.task, request.target, request.model) &&
                 (!known || known->target.arch == summary.task.key.arch);
        })) {
      return;
    }
    const Machine machine = known ? *known : find_machine(request.target, request.model);
    const std::string model = machine.device ? machine.name : machine.target.model;
    if (std::ranges::none_of(selection_.devices, [&](const Selection::Device& device) {
          return device.model == model && device.target.arch == machine.target.arch &&
                 api_of(device.target.backend) == api_of(machine.target.backend);
        })) {
      selection_.devices.push_back({model, 0, machine.target});
    }
  }

  [[noreturn]] void fail_empty() const {
    const std::string log = settings_.log.string();
    constexpr std::string_view kWayOut = "pass --op NAME or --op all for untuned kernels";
    if (!log_) fail("{}: there is no such log; run warpfold tune first, or {}", log, kWayOut);
    if (!selection_.left_out.empty()) {
      const auto& [what, why] = selection_.left_out.front();
      fail("{}: it has nothing to export. {}: {}, or {}", log, what, why, kWayOut);
    }
    fail("{}: it has no result{}; run warpfold tune first, or {}", log,
         requests_.empty() ? "" : " for those devices", kWayOut);
  }

  const std::optional<Log>& log_;
  const ExportSettings& settings_;
  const std::vector<DeviceRequest> requests_;
  std::map<std::string, std::string> meanings_;  // By name.
  LoggedOperators logged_;
  std::vector<LoggedOperators::Uses> uses_;  // By operator of the selection.
  Selection selection_;
};

}  // namespace

Selection select_for_export(const std::optional<Log>& log, const ExportSettings& settings) {
  return Selector(log, settings).run();
}

std::string describe(const Task& task) {
  return fmt::format("{} {} on {}", task.op, task.label, task.key.device);
}

}  // namespace warpfold
