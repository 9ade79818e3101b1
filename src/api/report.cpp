#include "report/report.hpp"

#include <cmath>

#include "api/boundary.hpp"
#include "api/outputs.hpp"
#include "base/error.hpp"
#include "base/output.hpp"

namespace warpfold::tuning {

std::string report(const ReportOptions& options, const Setup& setup) try {
  if (!options.output.empty()) check_output("-o", options.output, setup);
  std::string text = render_report(setup.db, static_cast<ReportFormat>(options.format));
  if (!options.output.empty()) write_output(options.output, text);
  return text;
} catch (...) {
  rethrow_as_public();
}

Compared compare(const CompareOptions& options, const Setup& setup) try {
  if (options.against.empty()) fail("--against is empty; give the old log");
  if (!(options.tolerance >= 0) || std::isinf(options.tolerance)) {
    fail("--tolerance must be a share of 0 or more, not {}", options.tolerance);
  }
  if (!options.output.empty()) {
    check_output("-o", options.output, setup);
    check_output("-o", options.output, {.db = options.against});
  }
  auto [text, failing, slower, only_old, only_new, faster, same] = render_changes(
      setup.db, options.against, options.tolerance, static_cast<ReportFormat>(options.format));
  if (!options.output.empty()) write_output(options.output, text);
  return {std::move(text), failing, slower, only_old, only_new, faster, same};
} catch (...) {
  rethrow_as_public();
}

}  // namespace warpfold::tuning
