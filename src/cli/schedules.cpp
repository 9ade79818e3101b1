// The subcommands about schedules themselves: space, emit and check.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/backend.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/work.hpp"
#include "lowering/lower.hpp"
#include "search/check.hpp"
#include "search/configs.hpp"
#include "space/features.hpp"

namespace warpfold::cli {
namespace {

// In the order of Form.
constexpr std::array<std::string_view, 5> kFormNames = {"ir", "llvm", "source", "asm", "binary"};

OperatorSpace space_from_flags(const Options& options) {
  const Work work = read_work(load_operator(options.op), options);
  return {work.op, work.problem, find_machine(options.target, options.device).target};
}

// Calls `visit(name, knob, values)` for each knob of each stage.
void for_each_domain(const OperatorSpace& space, const auto& visit) {
  for (std::size_t s = 0; s < space.stages().size(); ++s) {
    for (std::size_t k = 0; k < knobs().size(); ++k) {
      visit(space.prefix(s) + std::string(knobs()[k].name), knobs()[k],
            values_in_use(space.stages()[s], k));
    }
  }
}

std::map<std::string, std::int64_t> rejections_of(const OperatorSpace& space) {
  std::map<std::string, std::int64_t> counts;
  for (const Space& stage : space.stages()) {
    for (const auto& [reason, count] : stage.rejections()) counts[reason] += count;
  }
  return counts;
}

// For each config, what the hardware's figures say of it. Rank 1 is the default schedule.
OrderedJson priors_of(const OperatorSpace& space, const std::vector<Config>& configs) {
  OrderedJson priors = OrderedJson::array();
  std::vector<std::pair<double, std::size_t>> order;
  for (const Config& config : configs) {
    OrderedJson& prior = priors.emplace_back(OrderedJson{{"rank", 0}});
    double penalty = 0;
    for (std::size_t s = 0; s < config.size(); ++s) {
      penalty += space.stages()[s].penalty(config[s]);
      for (const auto& [name, value] :
           find_features({space.stages()[s].demands(), config[s]}).named()) {
        prior[space.prefix(s) + std::string(name)] = value;
      }
    }
    order.emplace_back(penalty, order.size());
  }
  std::ranges::sort(order);
  for (std::size_t rank = 0; rank < order.size(); ++rank)
    priors[order[rank].second]["rank"] = rank + 1;
  return priors;
}

void print_list(const OperatorSpace& space) {
  const std::vector<Config> configs = list_configs(space);
  const OrderedJson priors = priors_of(space, configs);
  for (std::size_t i = 0; i < configs.size(); ++i) {
    std::string line = space.format(configs[i]) + ' ';
    for (const auto& item : priors[i].items())
      line +=
          fmt::format(" {} {:g}", item.key(), std::round(item.value().get<double>() * 1e3) / 1e3);
    fmt::print("{}\n", line);
  }
}

void print_space_json(const OperatorSpace& space, const Config& untuned, bool list) {
  OrderedJson domains = OrderedJson::object();
  for_each_domain(space, [&](const std::string& name, const Knob& knob, const auto& values) {
    for (const int value : values) domains[name].push_back(knob_json(knob, value));
  });
  OrderedJson json = {{"size", count_configs(space)},
                      {"target", space.target().spelling()},
                      {"domains", domains},
                      {"default", config_json(space, untuned)},
                      {"rejections", rejections_of(space)}};
  if (list) {
    const std::vector<Config> configs = list_configs(space);
    for (const Config& config : configs) json["configs"].push_back(config_json(space, config));
    json["priors"] = priors_of(space, configs);
  }
  print_json(json);
}

void print_space(const OperatorSpace& space, const Config& untuned) {
  fmt::print("{} {} on {} ({}): {} configs\n\n", space.op().signature.name, space.problem().label,
             space.target().model, space.target().spelling(), count_configs(space));
  std::size_t width = 0;
  for_each_domain(space, [&](const std::string& name, const Knob&, const auto&) {
    width = std::max(width, name.size());
  });
  for_each_domain(space, [&](const std::string& name, const Knob& knob, const auto& values) {
    std::vector<std::string> words;
    for (const int value : values) words.push_back(knob.spell(value));
    fmt::print("{:<{}}  {}\n", name, width, fmt::join(words, " "));
  });
  fmt::print("\ndefault  {}\n", space.format(untuned));

  std::vector<std::pair<std::int64_t, std::string>> rejections;
  for (const auto& [reason, count] : rejections_of(space)) rejections.emplace_back(count, reason);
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

std::vector<Config> configs_to_check(const OperatorSpace& space, const Options& options) {
  if (options.config) return {space.complete(*options.config)};
  return options.sample ? sample_configs(space, *options.sample, options.seed)
                        : covering_configs(space, options.seed);
}

}  // namespace

int space_command(const Options& options) {
  const OperatorSpace space = space_from_flags(options);
  const Config untuned = space.default_config();
  if (options.json) {
    print_space_json(space, untuned, options.list);
  } else if (options.list) {
    print_list(space);
  } else {
    print_space(space, untuned);
  }
  return kDone;
}

int emit_command(const Options& options) {
  const OperatorSpace space = space_from_flags(options);
  const Form form = form_of(options, space.target());
  const bool is_binary = form == Form::binary;
  if (is_binary && options.json && !options.output_file) {
    fail("JSON cannot hold a binary; pass -o FILE, or drop --json");
  }
  const Config config = space.complete(options.config.value_or(""));
  const std::string code = emit(lower(space, config), space.target(), form);
  if (!options.json || options.output_file) write_result(options, code);
  if (options.json) {
    print_json({{"config", config_json(space, config)},
                {"code", options.output_file ? OrderedJson() : OrderedJson(code)}});
  }
  return kDone;
}

int check_command(const Options& options) {
  const auto [op, problem, given] = read_work(load_operator(options.op), options);
  const Machine machine = machine_to_run_on(options, problem);
  const OperatorSpace space(op, problem, machine.target);
  const std::vector<Config> configs = configs_to_check(space, options);

  Progress progress;
  std::size_t done = 0;
  const std::vector<Outcome> outcomes = check_configs(
      space, given, configs, runner_of(options), processes_for(options, machine, problem),
      options.seed, [&](const Config& config, const Outcome& outcome) {
        if (outcome.status != Status::correct) {
          progress.line(fmt::format("failed ({}): {}\n  {}", name(outcome.status),
                                    space.format(config), outcome.message));
        }
        progress.status(fmt::format("[{}/{}] checked", ++done, configs.size()));
      });
  progress.clear();

  OrderedJson failures = OrderedJson::array();
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].status == Status::correct) continue;
    failures.push_back({{"config", config_json(space, configs[i])},
                        {"status", name(outcomes[i].status)},
                        {"message", outcomes[i].message}});
  }
  if (options.json) {
    print_json({{"checked", configs.size()}, {"failed", failures.size()}, {"failures", failures}});
  } else {
    fmt::print("{} {} on {} ({}): {} checked, {} failed\n", op.signature.name, problem.label,
               options.emulate ? "the emulator" : machine.name, machine.target.spelling(),
               configs.size(), failures.size());
  }
  return failures.empty() ? kDone : kNoResult;
}

}  // namespace warpfold::cli
