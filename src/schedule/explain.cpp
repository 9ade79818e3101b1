#include "schedule/explain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "space/config_text.hpp"

namespace warpfold {
namespace {

class Sentence {
 public:
  Sentence(std::string_view stage, bool on_cpu) : stage_(stage), on_cpu_(on_cpu) {}

  std::string_view stage() const { return stage_; }
  void set(std::string_view knob, std::string_view value) { left_.emplace_back(knob, value); }

  std::string say(const StageOutline& outline) {
    if (is("family", "tiled")) {
      say_tiled();
    } else if (is("family", "nested")) {
      say_nested();
    } else if (is("family", "scan")) {
      say_scan();
    } else {
      say_rowwise(outline);
    }
    say_hints();
    for (const auto& [knob, value] : left_) add("{}={}", knob, value);

    if (text_.empty()) return text_;
    if (!stage_.empty()) return fmt::format("For {}, {}.", stage_, text_);
    if (text_[0] >= 'a' && text_[0] <= 'z') text_[0] -= 'a' - 'A';
    return text_ + '.';
  }

 private:
  void say_rowwise(const StageOutline& outline) {
    is("family", "rowwise");
    const std::int64_t vector = number("vector", 1);
    const bool across = is("vector_axis", "kept");
    is("vector_axis", "reduced");
    say_sharing(outline.reduces);
    say_rows(across ? vector : 1, outline.reduces ? "rows" : "elements");
    if (vector > 1) {
      const char* way = across ? " across neighbouring rows" : " along the row";
      add("loads are {} elements wide{}", vector, outline.reduces ? way : "");
    }
    say_unrolling();
    say_sweeps(outline);
  }

  void say_tiled() {
    const std::int64_t vector = number("vector", 1);
    const bool along_m = is("vector_along", "m"), along_n = is("vector_along", "n");
    const bool along_k = is("vector_along", "k");
    const bool transposes = !along_m && !along_n && !along_k;
    const std::int64_t m = number("tile_m", 1) * (along_m || transposes ? vector : 1);
    const std::int64_t n = number("tile_n", 1) * (along_n || transposes ? vector : 1);
    add("a thread {} tiles of {}x{}", transposes ? "transposes" : "computes", m, n);
    const std::int64_t block_m = number("block_m", 1), block_n = number("block_n", 1);
    add("a {} has {}x{}", on_cpu_ ? "task" : "block", m * block_m, n * block_n);
    if (vector > 1)
      add("loads are {} elements wide{}", vector, along_k ? " along the reduced index" : "");
    if (const std::int64_t group = number("group", 1); group > 1)
      add("{} threads share each tile", group);
    if (const std::int64_t depth = number("block_k", 0))
      add("it reduces {} elements at a time", depth);
    const char* place = on_cpu_ ? "on the stack" : "in shared memory";
    is("products", "single");
    if (is("products", "bytes")) add("integers are multiplied as bytes");
    is("staging", "none");
    if (is("staging", "m")) add("the smaller operand is staged {}", place);
    if (is("staging", "n")) add("the larger operand is staged {}", place);
    if (is("staging", "both")) add("both operands are staged {}", place);
    say_splits();
    say_unrolling();
  }

  void say_nested() {
    add("one sweep computes all the reductions");
    if (const std::int64_t rows = number("tile_m", 1); rows > 1)
      add("{} rows share their loads", rows);
    const std::int64_t vector = number("vector", 1), at_once = number("tile_t", 1);
    if (const std::int64_t group = number("group", 1); group > 1)
      add("{} threads share each position", group);
    add("a thread holds {} positions and {} elements of the width", at_once,
        number("tile_e", 1) * vector);
    add("a {} takes {} positions at a time", on_cpu_ ? "task" : "block",
        number("block_t", 1) * (on_cpu_ ? vector : at_once));
    say_splits();
  }

  void say_scan() {
    const std::int64_t vector = number("vector", 1), group = number("group", 1);
    const bool across = is("vector_axis", "kept");
    is("vector_axis", "reduced");
    add("{} each row", group > 1 ? fmt::format("{} threads scan", group) : "one thread scans");
    if (const std::int64_t rows = number("rows", 1) * (across ? vector : 1); rows > 1)
      add("a {} has {} rows", on_cpu_ ? "task" : "block", rows);
    if (vector > 1)
      add("loads are {} elements wide {}", vector,
          across ? "across neighbouring rows" : "along the row");
    if (const std::int64_t splits = number("splits", 1); splits > 1)
      add("each row is cut into {} parts, whose totals an earlier kernel finds", splits);
    say_unrolling();
  }

  void say_splits() {
    if (const std::int64_t splits = number("splits", 1); splits > 1)
      add("each reduction is cut into {} parts, which a further kernel joins", splits);
  }

  void say_unrolling() {
    if (const std::int64_t unroll = number("unroll", 1); unroll > 1)
      add("the loop is unrolled {} times", unroll);
  }

  void say_sharing(bool reduces) {
    const std::int64_t group = number("group", 1), splits = number("splits", 1);
    if (is("reduce", "thread")) {
      add("{}", reduces ? "one thread takes each row" : "one thread takes each element");
    } else if (is("reduce", "subwarp")) {
      add("{} threads of a warp share each row", group);
    } else if (is("reduce", "warp")) {
      add("one warp shares each row");
    } else if (is("reduce", "block")) {
      add("{} threads of a block share each row", group);
    } else if (is("reduce", "cluster")) {
      add("a cluster of {} blocks shares each row, with {} threads in each", splits, group);
    } else if (is("reduce", "grid")) {
      add("each row is cut into {} parts{}, which a further kernel joins", splits,
          group > 1 ? fmt::format(" of {} threads", group) : "");
    }
    if (is("combine", "shuffle") && group > 1) add("threads join their results by shuffles");
    if (is("combine", "tree") && group > 1) add("threads join their results in shared memory");
  }

  void say_rows(std::int64_t lanes, std::string_view noun) {
    const std::int64_t rows = number("rows", 1), each = number("rows_per_thread", 1);
    if (each > 1) add("a thread works on {} {} at once", each * lanes, noun);
    if (rows > 1) add("a {} has {} {}", on_cpu_ ? "task" : "block", rows * each * lanes, noun);
    if (is("order", "swapped")) add("threads take the kept axes in swapped order");
    is("order", "memory");
  }

  void say_sweeps(const StageOutline& outline) {
    const bool online = is("passes", "online");
    is("passes", "separate");
    if (online) add("two reductions share one sweep");
    const std::size_t sweeps = online ? outline.online_sweeps : outline.sweeps;
    if (is("keep", "registers") && sweeps > 1) add("the row stays in registers between sweeps");
    if (is("keep", "shared") && sweeps != 1) {
      add("{} between sweeps",
          on_cpu_ ? "costly values stay on the stack" : "the row stays in shared memory");
    }
    if (is("keep", "reload") && sweeps != 1) add("each sweep reads the row again");
    is("preload", "none");
    if (is("preload", "weights")) add("weights are loaded while the threads join their results");
  }

  void say_hints() {
    is("stream", "none");
    if (is("stream", "loads")) add("loads bypass the cache");
    if (is("stream", "stores")) add("stores bypass the cache");
    if (is("stream", "both")) add("loads and stores bypass the cache");
    if (const std::int64_t ahead = number("prefetch", 0)) add("it prefetches {} KiB ahead", ahead);
    if (const std::int64_t waves = number("waves", 0)) {
      add("blocks loop, in a grid {} times what the device holds", waves);
    }
  }

  // `is` and `number` remove the setting that they match, so those left at the end are unknown.
  bool is(std::string_view knob, std::string_view value) {
    return std::erase(left_, std::pair(knob, value)) > 0;
  }

  std::int64_t number(std::string_view knob, std::int64_t plainest) {
    constexpr std::int64_t kLargest = 1 << 20;
    const auto found = std::ranges::find(left_, knob, &Setting::first);
    const auto value = found == left_.end() ? std::nullopt : as_integer(found->second);
    if (!value || *value < 0 || *value > kLargest) return plainest;
    left_.erase(found);
    return *value;
  }

  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    if (!text_.empty()) text_ += "; ";
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  using Setting = std::pair<std::string_view, std::string_view>;
  std::string_view stage_;
  bool on_cpu_;
  std::vector<Setting> left_;
  std::string text_;
};

}  // namespace

std::string explain_schedule(std::string_view config, bool on_cpu,
                             std::span<const StageOutline> outlines) {
  std::vector<Sentence> stages;
  for_each_setting(config, [&](std::string_view knob, std::string_view value) {
    const std::size_t dot = knob.rfind('.');
    const std::string_view stage = dot == knob.npos ? "" : knob.substr(0, dot);
    if (stages.empty() || stages.back().stage() != stage) stages.emplace_back(stage, on_cpu);
    stages.back().set(knob.substr(dot + 1), value);
  });
  const bool outlined = outlines.size() == stages.size();
  std::vector<std::string> sentences;
  for (std::size_t s = 0; s < stages.size(); ++s) {
    // The main stage's sentence goes first. It names no stage, so it would seem to continue
    // another.
    sentences.insert(stages[s].stage().empty() ? sentences.begin() : sentences.end(),
                     stages[s].say(outlined ? outlines[s] : StageOutline()));
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

}  // namespace warpfold
