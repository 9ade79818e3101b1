#include "kernels/generated/generated.hpp"

#include <algorithm>

#include "backends/backend.hpp"
#include "base/numbers.hpp"
#include "lowering/lower.hpp"
#include "operator/index_uses.hpp"
#include "operator/indices.hpp"
#include "operator/reducer_laws.hpp"
#include "problem/json.hpp"
#include "schedule/explain.hpp"
#include "toolkits/clang.hpp"

namespace warpfold {
namespace {

// Operators that differ only in their names share trials, and so must agree on the fingerprint.
std::string fingerprint_code(ir::Program program) {
  for (std::size_t p = 0; p < program.parameters.size(); ++p)
    program.parameters[p].name = fmt::format("p{}", p);
  for (ir::Kernel& kernel : program.kernels) std::ranges::fill(kernel.hints, "");
  return fingerprint(ir::print(program) + Json(program.plan).dump());
}

std::vector<Binary> compile_for(Runner runner, const ir::Program& program, const Target& target) {
  if (runner == Runner::bundle) return compile_portably(program, target);
  if (runner == Runner::emulator && target.backend == Backend::cuda) {
    return {clang_for_emulator(emit(program, target, Form::source), target.arch, target.warp)};
  }
  return {runner == Runner::emulator ? compile_for_emulator(program, target)
                                     : compile(program, target)};
}

std::pair<Form, const char*> readable_form(Backend backend) {
  switch (backend) {
    case Backend::cuda: return {Form::source, "CUDA C"};
    case Backend::opencl: return {Form::source, "OpenCL C"};
    case Backend::nvptx: return {Form::assembly, "PTX"};
    default: return {Form::assembly, "assembly"};
  }
}

class GeneratedProvider final : public KernelProvider {
 public:
  GeneratedProvider(Operator op, std::optional<Backend> backend)
      : op_(std::move(op)), backend_(backend) {}

  OperatorFile file() const override { return {op_.source, op_.file}; }
  const Signature& signature() const override { return op_.signature; }
  std::string meaning() const override { return op_.meaning(); }
  std::optional<Backend> default_backend() const override { return backend_; }

  ConfigSpace space(const Problem& problem, const Target& target) const override {
    return ConfigSpace(ScheduleSpace(op_, problem, target).stages());
  }

  Compiled build(const KernelSpace& space, const Config& config, Runner runner) const override {
    const ir::Program program = lowered(space, config);
    Compiled compiled{.code = fingerprint_code(program)};
    try {
      std::vector<Binary>& binaries = compiled.alternatives;
      binaries = compile_for(runner, program, space.target());
      compiled.candidate = {program.plan, std::move(binaries.front())};
      binaries.erase(binaries.begin());
    } catch (const CompileError& error) {
      compiled.failure = {Status::compile, error.what()};
    }
    return compiled;
  }

  Listing emit(const KernelSpace& space, const Config& config,
               std::optional<Form> form) const override {
    const ir::Program program = lowered(space, config);
    const auto [readable, language] = readable_form(space.target().backend);
    return {form.value_or(readable) == readable ? language : "",
            warpfold::emit(program, space.target(), form.value_or(readable)),
            fingerprint_code(program)};
  }

  Oracle oracle(const Problem& problem, std::uint64_t seed, GivenInputs given) const override {
    return make_formula_oracle(op_, problem, seed, std::move(given));
  }

  void validate(const Problem& problem) const override { check_reducer_laws(op_, problem); }

  std::optional<std::string> find_bad_index(const Problem& problem,
                                            std::span<const Tensor> inputs) const override {
    return warpfold::find_bad_index(op_, problem, inputs);
  }

  IndexUses index_uses() const override { return find_index_uses(op_); }

  std::string main_knob() const override { return op_.signature.reduced != 0 ? "reduce" : ""; }

  Explain explainer(const Problem& problem) const override {
    return explain_generated(make_stages(op_, problem));
  }

 private:
  ir::Program lowered(const KernelSpace& space, const Config& config) const {
    return lower(ScheduleSpace(op_, space.problem(), space.target()), config);
  }

  Operator op_;
  std::optional<Backend> backend_;
};

}  // namespace

Provider make_generated(Operator op, std::optional<Backend> default_backend) {
  return std::make_shared<GeneratedProvider>(std::move(op), default_backend);
}

Explain explain_generated(const std::vector<Stage>& stages) {
  std::vector<StageOutline> outlines;
  for (const Stage& stage : stages)
    outlines.push_back({stage.rows.over != 0, stage.separate.size(), stage.online.size()});
  return [outlines](std::string_view config, bool on_cpu) {
    return explain_schedule(config, on_cpu, outlines);
  };
}

}  // namespace warpfold
