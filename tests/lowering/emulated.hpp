#pragma once

#include "devices/dispatch.hpp"
#include "emulator/emulator.hpp"
#include "lowering/rig.hpp"

namespace warpfold::testing {

// One plan on the emulator, over buffers of zeros that cost no memory until they are written.
struct Emulated {
  Emulated(std::string_view target, std::string_view name, const Extents& shape,
           std::string_view config, const ProblemRequest& request = {})
      : rig(target),
        op(make_operator(name)),
        problem(make_problem(op, shape, request)),
        space(op, problem, rig.target),
        program(lower(space, space.complete(config))) {
    for (const BoundTensor& tensor : problem.tensors)
      buffers.push_back(emulator().allocate(tensor.layout.bytes()));
  }

  Emulator& emulator() const { return dynamic_cast<Emulator&>(*rig.device); }

  void run() const {
    std::vector<Pointer> origins;
    for (const auto& buffer : buffers) origins.push_back({buffer.get()});
    const auto scratch = emulator().allocate(program.plan.scratch_bytes(problem));
    rig.load(program)->run(make_dispatches(program.plan, problem, origins, {scratch.get()}));
  }

  Rig rig;
  Operator op;
  Problem problem;
  ScheduleSpace space;
  ir::Program program;
  std::vector<std::unique_ptr<Buffer>> buffers;
};

}  // namespace warpfold::testing
