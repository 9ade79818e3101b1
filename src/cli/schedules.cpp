// The subcommands about schedules themselves: space, emit and check.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backends/backend.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "lowering/lower.hpp"
#include "search/check.hpp"
#include "search/table.hpp"

namespace warpfold::cli {
namespace {

// In the order of Form.
constexpr std::array<std::string_view, 5> kFormNames = {"ir", "llvm", "source", "asm", "binary"};

Space space_from_flags(const Options& options) {
  const Operator op = load_operator(options.op);
  const Problem problem = problem_from_flags(op.signature, options);
  return {op, problem, find_machine(options.target, options.device).target};
}

// Of a knob's domain, the values that some config has.
std::vector<int> values_in_use(const Space& space, std::size_t knob) {
  std::vector<int> values = space.domain(knob);
  std::erase_if(values, [&](int value) {
    return std::ranges::find(space.configs(), value, knobs()[knob].get) == space.configs().end();
  });
  return values;
}

void print_space_json(const Space& space, const Schedule& untuned, bool list) {
  OrderedJson domains = OrderedJson::object();
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    for (const int value : values_in_use(space, k)) {
      domains[std::string(knobs()[k].name)].push_back(knob_json(knobs()[k], value));
    }
  }
  OrderedJson json = {{"size", space.configs().size()},
                      {"target", space.target().spelling()},
                      {"domains", domains},
                      {"default", config_json(untuned)},
                      {"rejections", space.rejections()}};
  if (list) {
    OrderedJson& configs = json["configs"];
    for (const Schedule& schedule : space.configs()) configs.push_back(config_json(schedule));
  }
  print_json(json);
}

void print_space(const Space& space, const Schedule& untuned) {
  fmt::print("{} {} on {} ({}): {} configs\n\n", space.stage().op.signature.name,
             space.stage().problem.label, space.target().model, space.target().spelling(),
             space.configs().size());
  for (std::size_t k = 0; k < kKnobCount; ++k) {
    std::vector<std::string> values;
    for (const int value : values_in_use(space, k)) values.push_back(knobs()[k].spell(value));
    fmt::print("{:<16} {}\n", knobs()[k].name, fmt::join(values, " "));
  }
  fmt::print("\ndefault  {}\n", format_config(untuned));

  std::vector<std::pair<std::int64_t, std::string>> rejections;
  for (const auto& [reason, count] : space.rejections()) rejections.emplace_back(count, reason);
  std::ranges::sort(rejections, std::greater{});
  if (!rejections.empty()) fmt::print("\n{:>12}  reason\n", "rejected");
  for (const auto& [count, reason] : rejections) fmt::print("{:>12}  {}\n", count, reason);
}

Form form_of(const Options& options, const Target& target) {
  if (!options.form) {
    const bool is_source = target.backend == Backend::cuda || target.backend == Backend::opencl;
    return is_source ? Form::source : Form::assembly;
  }
  const auto found = std::ranges::find(kFormNames, *options.form);
  if (found == kFormNames.end()) {
    fail("unknown form '{}'; --form takes {}", *options.form, fmt::join(kFormNames, ", "));
  }
  return static_cast<Form>(found - kFormNames.begin());
}

std::vector<Schedule> schedules_to_check(const Space& space, const Options& options) {
  if (options.config) return {space.complete(*options.config)};
  const ConfigId untuned = space.default_config();
  const ConfigTable table = make_table(space);
  std::vector<ConfigId> configs =
      options.sample ? shuffled_configs(table, options.seed) : cover_pairs(table, options.seed);
  // The default is what runs untuned, so it is always among them.
  std::erase(configs, untuned);
  configs.insert(configs.begin(), untuned);
  if (options.sample) configs.resize(std::min(*options.sample, std::ssize(configs)));

  std::vector<Schedule> schedules;
  for (const ConfigId config : configs) schedules.push_back(space.configs()[config]);
  return schedules;
}

}  // namespace

int space_command(const Options& options) {
  const Space space = space_from_flags(options);
  const Schedule& untuned = space.configs()[space.default_config()];
  if (options.json) {
    print_space_json(space, untuned, options.list);
  } else if (options.list) {
    for (const Schedule& schedule : space.configs()) fmt::print("{}\n", format_config(schedule));
  } else {
    print_space(space, untuned);
  }
  return kDone;
}

int emit_command(const Options& options) {
  const Space space = space_from_flags(options);
  const Form form = form_of(options, space.target());
  const bool is_binary = form == Form::binary;
  if (is_binary && options.json && !options.output_file) {
    fail("JSON cannot hold a binary; pass -o FILE, or drop --json");
  }
  const Schedule schedule = space.complete(options.config.value_or(""));
  const std::string code =
      emit(lower(space.stage(), schedule, space.target()), space.target(), form);
  if (!options.json || options.output_file) write_result(options, code);
  if (options.json) {
    print_json({{"config", config_json(schedule)},
                {"code", options.output_file ? OrderedJson() : OrderedJson(code)}});
  }
  return kDone;
}

int check_command(const Options& options) {
  const Operator op = load_operator(options.op);
  const Problem problem = problem_from_flags(op.signature, options);
  const Machine machine = machine_to_run_on(options, problem);
  const Space space(op, problem, machine.target);
  const std::vector<Schedule> schedules = schedules_to_check(space, options);

  Progress progress;
  std::size_t done = 0;
  const std::vector<Outcome> outcomes = check_schedules(
      space, schedules, runner_of(options), processes_for(options, machine, problem), options.seed,
      [&](const Schedule& schedule, const Outcome& outcome) {
        if (outcome.status != Status::correct) {
          progress.line(fmt::format("failed ({}): {}\n  {}", name(outcome.status),
                                    format_config(schedule), outcome.message));
        }
        progress.status(fmt::format("[{}/{}] checked", ++done, schedules.size()));
      });
  progress.clear();

  OrderedJson failures = OrderedJson::array();
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].status == Status::correct) continue;
    failures.push_back({{"config", config_json(schedules[i])},
                        {"status", name(outcomes[i].status)},
                        {"message", outcomes[i].message}});
  }
  if (options.json) {
    print_json(
        {{"checked", schedules.size()}, {"failed", failures.size()}, {"failures", failures}});
  } else {
    fmt::print("{} {} on {} ({}): {} checked, {} failed\n", op.signature.name, problem.label,
               options.emulate ? "the emulator" : machine.name, machine.target.spelling(),
               schedules.size(), failures.size());
  }
  return failures.empty() ? kDone : kNoResult;
}

}  // namespace warpfold::cli
