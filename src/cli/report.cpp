// The report subcommand, which also compares two logs.

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>

#include "cli/flags.hpp"
#include "cli/progress.hpp"

namespace warpfold::cli {
namespace {

// In the order of tuning::Format.
const std::vector<std::string> kFormats = {"text", "json", "csv", "html"};

tuning::Format format_of(const Options& options) {
  if (options.json && (options.format == "csv" || options.format == "html")) {
    throw_error("--json excludes --format {}", options.format);
  }
  if (options.json) return tuning::Format::json;
  return static_cast<tuning::Format>(std::ranges::find(kFormats, options.format) -
                                     kFormats.begin());
}

double parse_tolerance(std::string_view given) {
  given = given.substr(0, given.find_last_not_of(' ') + 1);
  const bool is_percent = given.ends_with('%');
  const double number =
      command::parse_number(given.substr(0, given.size() - is_percent), "--tolerance");
  if (!is_percent && number >= 1) {
    throw_error("--tolerance {0} could be a share or a percentage; write {0}% or {1:g}%", given,
                100 * number);
  }
  return is_percent ? number / 100 : number;
}

// fmt::print would first copy what may be a hundred megabytes.
void print_unless_saved(const Options& options, std::string_view text) {
  if (options.output_file.empty() &&
      std::fwrite(text.data(), 1, text.size(), stdout) < text.size()) {
    throw_error("cannot write to stdout: {}", std::strerror(errno));
  }
}

int compare_command(const Options& options) {
  tuning::CompareOptions asked{
      .against = options.against, .format = format_of(options), .output = options.output_file};
  if (options.tolerance) asked.tolerance = *options.tolerance;
  Progress progress("reading the logs");
  const tuning::Compared found = tuning::compare(asked, options.setup);
  progress.clear();
  print_unless_saved(options, found.report);
  std::fflush(stdout);

  const std::int64_t worse = found.slower + found.failing;
  const std::int64_t common = worse + found.faster + found.same;
  if (worse > 0) {
    throw_error<tuning::NoResult>("{} of {} problems did worse than in {}", worse, common,
                                  options.against);
  }
  // A check that compared nothing must not pass.
  if (common == 0) {
    throw_error<tuning::NoResult>("{} and {} have no tuned problem and device in common",
                                  options.setup.db.string(), options.against);
  }
  return kDone;
}

int report_command(const Options& options) {
  if (!options.against.empty()) return compare_command(options);
  Progress progress("reading the log");
  const std::string text = tuning::report({format_of(options), options.output_file}, options.setup);
  progress.clear();
  print_unless_saved(options, text);
  return kDone;
}

}  // namespace

void declare_report(const Subcommands& subcommands) {
  Options& options = subcommands.options;
  Flags report =
      subcommands.add("report", report_command, "Summarise a log, or compare it with another");
  report.db();
  report.choice("--format", "FORMAT", options.format, kFormats, "by default text");
  report.json();
  report.output();
  CLI::Option* const against = report.text("--against", "FILE", options.against,
                                           "An older log; exit 1 if anything got slower");
  report
      .text("--tolerance", "SHARE", std::ignore,
            "With --against, the largest change to ignore; by default 5%")
      ->each([&options](const std::string& given) { options.tolerance = parse_tolerance(given); })
      ->needs(against);
  report.example({"warpfold tune sum --shape 64x1000 --trials 5",
                  "warpfold report --format html -o report.html"});
}

}  // namespace warpfold::cli
