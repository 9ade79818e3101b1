#pragma once

#include <map>
#include <string>
#include <warpfold/tune.hpp>

#include "cli/progress.hpp"

namespace warpfold::cli {

// Turns the events of `tune` into progress on stderr. Each new best time gets a line of its own,
// except at the many sample shapes of a range.
class TuneDisplay {
 public:
  explicit TuneDisplay(bool several_problems) : several_problems_(several_problems) {}

  void step(const tuning::Step& step);
  void trial(const tuning::TuneProgress& now);
  void phase(std::string_view text) { progress_.phase(text); }
  void line(std::string_view text) { progress_.line(text); }
  void clear() { progress_.clear(); }

 private:
  // A part of the whole run, which goes from 0 to 1.
  struct Span {
    Span part(std::size_t number, std::size_t count) const;  // Of equal ones, from 1.

    double start = 0;
    double length = 1;
  };

  struct Search {
    Span span;
    bool is_sample_shape = false;
  };

  void print_if_notable(const tuning::TuneProgress& now, const std::string& counter,
                        bool at_sample_shape);

  const bool several_problems_;
  Progress progress_;
  Span problem_;                            // The one that began last.
  std::map<std::string, Search> searches_;  // By operator and problem.
  bool has_time_budget_ = false;
  std::int64_t trials_ = 0;
  int failures_ = 0;
};

}  // namespace warpfold::cli
