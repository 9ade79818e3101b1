// The subcommands that look at schedules without timing them: space, emit and check.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/progress.hpp"
#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

// In the order of tuning::Form.
const std::vector<std::string> kFormNames = {"ir", "llvm", "source", "asm", "binary"};

std::optional<tuning::Form> form_of(const Options& options) {
  if (options.form.empty()) return std::nullopt;
  return static_cast<tuning::Form>(std::ranges::find(kFormNames, options.form) -
                                   kFormNames.begin());
}

void print_space_json(const tuning::Schedules& space) {
  OrderedJson domains = OrderedJson::object();
  for (const auto& [knob, values] : space.domains) {
    for (const auto& value : values) domains[knob].push_back(value_json(value));
  }
  OrderedJson json = {{"size", space.size},
                      {"estimated", space.estimated},
                      {"target", space.subject.target},
                      {"domains", domains},
                      {"default", config_json(space.default_config)},
                      {"rejections", space.rejections}};
  for (const auto& listed : space.configs) {
    json["configs"].push_back(config_json(listed.config));
    OrderedJson& prior = json["priors"].emplace_back(OrderedJson{{"rank", listed.rank}});
    for (const auto& [name, value] : listed.features) prior[name] = value;
  }
  print_json(json);
}

std::string describe_features(const tuning::Schedules::Listed& listed, std::string_view separator) {
  std::vector<std::string> parts = {fmt::format("rank {}", listed.rank)};
  for (const auto& [name, value] : listed.features) {
    parts.push_back(fmt::format("{} {:g}", name, std::round(value * 1e3) / 1e3));
  }
  return fmt::to_string(fmt::join(parts, separator));
}

// Scripts read this: a line for each config, with every knob in its first word.
void print_config_lines(const tuning::Schedules& space) {
  for (const auto& listed : space.configs) {
    fmt::print("{}  {}\n", tuning::to_string(listed.config), describe_features(listed, " "));
  }
}

void print_configs_for_terminal(const tuning::Schedules& space) {
  for (const auto& listed : space.configs) {
    fmt::print("{}\n{}\n", wrap(describe(listed.varying), 2),
               wrap("    " + describe_features(listed, ", "), 4));
  }
}

void print_space_summary(const tuning::Schedules& space) {
  const std::string heading =
      fmt::format("{}: {}{}", describe(space.subject), space.estimated ? "about " : "",
                  count_of(space.size, "config"));
  fmt::print("{}\n\n", wrap(heading, 2));

  Rows knobs;
  for (const auto& [knob, values] : space.domains) {
    if (values.size() < 2) continue;
    std::vector<std::string> words;
    for (const auto& value : values) words.push_back(tuning::to_string(value));
    knobs.push_back({knob, fmt::to_string(fmt::join(words, " "))});
  }
  print_table(knobs, "<w");
  if (!knobs.empty()) fmt::print("\n");
  // If no knob varies, this is the one place to see their values.
  const auto& shown = knobs.empty() ? space.default_config : space.default_varying;
  print_table({{"default", tuning::to_string(shown)}}, "<w");

  std::vector<std::pair<std::int64_t, std::string>> rejections;
  for (const auto& [reason, count] : space.rejections) rejections.emplace_back(count, reason);
  if (rejections.empty()) return;
  std::ranges::sort(rejections, std::greater{});
  Rows reasons = {{"rejected", "reason"}};
  for (const auto& [count, reason] : rejections) reasons.push_back({std::to_string(count), reason});
  fmt::print("\n");
  print_table(reasons, ">w");
}

int space_command(const Options& options) {
  const bool for_terminal = !options.json && isatty(STDOUT_FILENO) != 0;
  const tuning::Schedules space = tuning::space(
      problem_of(options), {.list = options.list, .list_varying = for_terminal}, options.setup);
  if (options.json) {
    print_space_json(space);
  } else if (!options.list) {
    print_space_summary(space);
  } else if (for_terminal) {
    print_configs_for_terminal(space);
  } else {
    print_config_lines(space);
  }
  return kDone;
}

int emit_command(const Options& options) {
  const bool to_file = !options.output_file.empty();
  const std::optional<tuning::Form> form = form_of(options);
  if (form == tuning::Form::binary && options.json && !to_file) {
    throw_error("JSON cannot hold a binary; pass -o FILE, or drop --json");
  }
  const auto [config, code] = tuning::emit(
      problem_of(options), {options.config.value_or(""), form, options.output_file}, options.setup);
  if (options.json) {
    print_json(
        {{"config", config_json(config)}, {"code", to_file ? OrderedJson() : OrderedJson(code)}});
  } else if (!to_file) {
    fmt::print("{}", code);
  }
  return kDone;
}

int check_command(const Options& options) {
  Progress progress;
  const auto on_trial = [&](const tuning::Trial& trial, std::size_t done, std::size_t total) {
    if (trial.status != tuning::Status::correct) {
      const std::string failed = fmt::format("failed ({}): {}\n  {}", to_string(trial.status),
                                             describe(trial.varying), trial.message);
      progress.line(wrap(failed, 4));
    }
    progress.count(done, total, "checked");
  };
  progress.status("making the inputs and their reference results");
  const auto [subject, checked, failures, unproved, reference] = tuning::check(
      problem_of(options),
      {options.config, options.sample, options.seed, options.emulate, on_trial}, options.setup);
  progress.clear();
  const std::string caveat =
      unproved.empty() ? ""
                       : fmt::format("\nthis proved nothing about {}", fmt::join(unproved, ", "));
  if (!unproved.empty()) {
    note(fmt::format(
        "on this data, rounding can move most of {} by more than its size, so a wrong kernel would "
        "pass too; check on other data, or in a wider type",
        fmt::join(unproved, ", ")));
  }

  if (options.json) {
    OrderedJson list = OrderedJson::array();
    for (const tuning::Trial& trial : failures) {
      list.push_back({{"config", config_json(trial.config)},
                      {"status", to_string(trial.status)},
                      {"message", trial.message}});
    }
    OrderedJson json = {{"checked", checked},
                        {"failed", failures.size()},
                        {"failures", list},
                        {"unproved", unproved}};
    if (!reference.empty()) json["reference"] = reference;
    print_json(json);
  } else {
    const std::string summary =
        fmt::format("{}: {} checked{}, {} failed{}", describe(subject), checked,
                    reference.empty() ? "" : " against " + reference, failures.size(), caveat);
    fmt::print("{}\n", wrap(summary, 2));
  }
  return failures.empty() ? kDone : kNoResult;
}

}  // namespace

void declare_schedules(const Subcommands& subcommands) {
  Options& options = subcommands.options;
  Flags space = subcommands.add("space", space_command, "Describe a problem's search space");
  space.problem();
  space.flag("--list", options.list, "List every config");
  space.example({"warpfold space softmax --shape 4096x1024 --device H100"});

  Flags emit = subcommands.add("emit", emit_command, "Print the code of one schedule");
  emit.problem();
  emit.config();
  emit.choice("--form", "FORM", options.form, kFormNames,
              "by default source for cuda and opencl, else asm");
  emit.output();
  emit.example(
      {"warpfold emit softmax --shape 4096x1024 --target cuda:sm_90 --config reduce=warp"});

  Flags check =
      subcommands.add("check", check_command, "Check schedules' results against the reference");
  check.problem();
  check.config()->excludes(check.integer(
      "--sample", "N", options.sample, 1, kAnyCount,
      "Check N random schedules; by default enough to cover every pair of knob values"));
  check.emulate();
  check.trial_settings();
  check.example({"warpfold check softmax --shape 10x37 --target nvptx:sm_90 --emulate --sample 5"});
}

}  // namespace warpfold::cli
