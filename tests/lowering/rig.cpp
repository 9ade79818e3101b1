#include "lowering/rig.hpp"

#include "backends/backend.hpp"
#include "backends/source/emulate.hpp"
#include "backends/source/source.hpp"
#include "emulator/emulator.hpp"

namespace warpfold::testing {

Rig::Rig(std::string_view name, bool on_gpu) : target(find_target(name)) {
  if (target.backend == Backend::cpu || target.backend == Backend::opencl) {
    device = open_device(target.is_gpu() ? Api::opencl : Api::cpu);
  } else if (on_gpu) {
    device = open_device(target.backend == Backend::rocm ? Api::hip : Api::cuda);
  } else {
    device = std::make_unique<Emulator>(EmulatorLimits{target.warp, target.max_threads,
                                                       target.max_blocks, target.max_shared_bytes,
                                                       target.max_cluster});
  }
}

Bounds Rig::bounds() const {
  return dynamic_cast<Emulator*>(device.get()) != nullptr ? Bounds::exact : Bounds::guard_bands;
}

std::unique_ptr<Module> Rig::load(const ir::Program& program) const {
  if (bounds() != Bounds::exact) return device->load(compile(program, target));
  return device->load(target.backend == Backend::cuda
                          ? cuda_c_for_emulator(render_source(program, target))
                          : compile_for_emulator(program, target));
}

std::string Rig::fault(const ir::Program& program, const Oracle& data) const {
  Scanner scanner(*device);
  const Outcome outcome = Checker(scanner, data, bounds()).check(program.plan, *load(program));
  if (outcome.status == Status::correct) return {};
  return fmt::format("{} on {}: {}", program.title, target.spelling(), outcome.message);
}

std::vector<Tensor> Rig::run(const OperatorSpace& space, const Config& config,
                             std::vector<Tensor> inputs) const {
  const ir::Program program = lower(space, config);
  inputs.resize(space.problem().tensors.size());
  std::vector<Tensor> tensors =
      run_plan(*device, program.plan, *load(program), space.problem(), std::move(inputs), bounds());
  tensors.erase(tensors.begin(), tensors.end() - std::ssize(space.op().outputs));
  return tensors;
}

Operator make_operator(std::string_view text) {
  return text.find('=') == std::string_view::npos ? load_operator(std::string(text))
                                                  : parse_operator(text, "test.toml");
}

Problem make_problem(const Operator& op, const Extents& shape, ProblemRequest request) {
  request.layouts.emplace(op.signature.tensors.front().name, contiguous(request.dtype, shape));
  return warpfold::bind(op.signature, request);
}

}  // namespace warpfold::testing
