#include "report/report.hpp"

#include "report/formats.hpp"

namespace warpfold {

std::string render_report(const std::vector<TaskSummary>& tasks, ReportFormat format) {
  switch (format) {
    case ReportFormat::text: return render_text(tasks);
    case ReportFormat::json: return render_json(tasks);
  }
  __builtin_unreachable();
}

}  // namespace warpfold
