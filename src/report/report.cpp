#include "report/report.hpp"

#include <tbb/parallel_invoke.h>

#include <chrono>

#include "log/survey.hpp"
#include "report/formats.hpp"

namespace warpfold {
namespace {

using namespace reports;
using Clock = std::chrono::steady_clock;

// A page gets so many kernels, and then more until it has taken this long in all.
constexpr int kLeastKernels = 6;
constexpr std::chrono::seconds kPageTime{3};

std::string render_page(const std::filesystem::path& path, const Findings& findings, Page page,
                        Clock::time_point start) {
  const Log log = Log::open_for_reading(path);
  int kernels = 0;
  page.log = path.filename();
  page.code = [&](const TaskSummary& summary) -> std::optional<Code> {
    if (++kernels > kLeastKernels && Clock::now() - start > kPageTime) return std::nullopt;
    if (const auto recipe = log.recipe(summary.id)) return code_of(*recipe, *summary.best);
    return Code{.failure = "the log has no recipe for it; tune it again"};
  };
  return render_html(findings, page);
}

std::string render_plain(const auto& contents, ReportFormat format) {
  if (format == ReportFormat::json) return render_json(contents);
  return format == ReportFormat::csv ? render_csv(contents) : render_text(contents);
}

}  // namespace

std::string render_report(const std::filesystem::path& log, ReportFormat format) {
  const Clock::time_point start = Clock::now();
  const bool is_page = format == ReportFormat::html;
  const Findings findings = read_findings(log, is_page);
  return is_page ? render_page(log, findings, {}, start) : render_plain(findings, format);
}

ChangeReport render_changes(const std::filesystem::path& log, const std::filesystem::path& old_log,
                            double tolerance, ReportFormat format) {
  const Clock::time_point start = Clock::now();
  const bool is_page = format == ReportFormat::html;
  std::vector<TaskSummary> before;
  Findings after;
  tbb::parallel_invoke(
      [&] { before = survey_log(old_log).tasks; },
      [&] { after = is_page ? read_findings(log, true) : Findings{survey_log(log).tasks}; });
  const Changes changes = find_changes(before, after.tasks, tolerance);
  return {is_page
              ? render_page(log, after, {.old_log = old_log.filename(), .changes = &changes}, start)
              : render_plain(changes, format),
          changes.count(Verdict::failing),
          changes.count(Verdict::slower),
          changes.count(Verdict::only_old),
          changes.count(Verdict::only_new),
          changes.count(Verdict::faster),
          changes.count(Verdict::same)};
}

}  // namespace warpfold
