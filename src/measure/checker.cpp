#include "measure/checker.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "measure/compare.hpp"
#include "measure/dispatch.hpp"
#include "measure/inputs.hpp"

namespace warpfold {
namespace {

// Wide enough for the overrun of a block of 1024 threads that store 16 bytes each.
constexpr std::size_t kBandBytes = 16384;

using Buffers = std::vector<std::optional<GuardedBuffer>>;

Buffers allocate_tensors(Device& device, const Problem& problem, Bounds bounds) {
  Buffers buffers(problem.tensors.size());
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    const BoundTensor& tensor = problem.tensors[t];
    if (!tensor.present) continue;
    buffers[t].emplace(device, tensor.layout, bounds, tensor.output ? kPoison : kInputFiller);
  }
  return buffers;
}

void load_inputs(const Problem& problem, std::span<const Tensor> inputs, Buffers& buffers) {
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    if (!buffers[t] || problem.tensors[t].output) continue;
    buffers[t]->fill();
    buffers[t]->write(inputs[t].storage);
  }
}

// Runs the plan on poisoned outputs and scratch, and gives the scratch.
GuardedBuffer launch(Device& device, const Plan& plan, Module& module, const Problem& problem,
                     Buffers& buffers, Bounds bounds) {
  std::vector<Pointer> origins(buffers.size());
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    if (!buffers[t]) continue;
    if (problem.tensors[t].output) buffers[t]->fill();
    origins[t] = buffers[t]->origin();
  }
  GuardedBuffer scratch(device, contiguous(DType::boolean, {plan.scratch_bytes(problem)}), bounds,
                        kPoison);
  scratch.fill();
  module.run(make_dispatches(plan, problem, origins, scratch.origin()));
  return scratch;
}

}  // namespace

CheckData make_check_data(const Operator& op, const Problem& problem, std::uint64_t seed,
                          const GivenInputs& given) {
  CheckData data{op.signature, problem};
  for (int r = 0, rounds = edge_rounds(op.signature, problem, given); r < rounds; ++r) {
    CheckData::Round& round = data.rounds.emplace_back();
    round.inputs = edge_inputs(op, problem, seed, r, given);
    round.expected.resize(problem.tensors.size());
    std::vector<Expected> results = evaluate_reference(op, problem, round.inputs, false);
    for (std::size_t i = 0; i < results.size(); ++i) {
      expect_poison_in_gaps(results[i]);
      round.expected[op.outputs[i].tensor] = std::move(results[i]);
    }
  }
  return data;
}

GuardedBuffer::GuardedBuffer(Device& device, const Layout& layout, Bounds bounds, std::byte filler)
    : band_(bounds == Bounds::exact ? 0 : kBandBytes),
      start_(band_ + leading_bytes(layout)),
      before_origin_(layout.bytes_before()),
      end_(start_ + layout.bytes()),
      filler_(filler),
      buffer_(device.allocate(end_ + band_)) {}

void GuardedBuffer::fill() { buffer_->fill(0, end_ + band_, filler_); }

std::optional<std::string> GuardedBuffer::find_stray_write() const {
  const auto is_changed = [&](std::byte byte) { return byte != filler_; };
  std::vector<std::byte> band(band_);
  buffer_->read(end_, band);
  if (const auto found = std::ranges::find_if(band, is_changed); found != band.end()) {
    return fmt::format("{} bytes past its end", found - band.begin());
  }
  band.resize(start_);
  buffer_->read(0, band);
  if (const auto found = std::ranges::find_if(band, is_changed); found != band.end()) {
    return fmt::format("{} bytes before its start", band.end() - found);
  }
  return std::nullopt;
}

Checker::Checker(Device& device, const CheckData& data, Bounds bounds)
    : device_(device),
      data_(data),
      bounds_(bounds),
      buffers_(allocate_tensors(device, data.problem, bounds)) {
  std::int64_t largest = 0;
  for (const BoundTensor& tensor : data.problem.tensors) {
    largest = std::max(largest, tensor.layout.bytes());
  }
  staging_.resize(largest);
}

Outcome Checker::check(const Plan& plan, Module& module) {
  if (const auto refusal = plan.refusal(data_.problem)) return {Status::constraints, *refusal};
  try {
    for (std::size_t round = 0; round < data_.rounds.size(); ++round) {
      if (auto fault = find_fault(plan, module, round)) {
        if (round > 0) *fault += fmt::format(" (in round {} of the inputs)", round + 1);
        return {Status::correctness, *fault};
      }
    }
  } catch (const DeviceError& error) {
    if (error.sticky()) throw;
    return {Status::runtime, error.what()};
  }
  return {};
}

std::optional<std::string> Checker::find_fault(const Plan& plan, Module& module,
                                               std::size_t round) {
  if (std::exchange(loaded_round_, std::nullopt) != round) {
    load_inputs(data_.problem, data_.rounds[round].inputs, buffers_);
  }
  const GuardedBuffer scratch = launch(device_, plan, module, data_.problem, buffers_, bounds_);
  if (const auto place = scratch.find_stray_write()) {
    return "the scratch memory was written " + *place;
  }
  for (std::size_t t = 0; t < buffers_.size(); ++t) {
    if (auto fault = inspect(t, data_.rounds[round])) return fault;
  }
  loaded_round_ = round;
  return std::nullopt;
}

std::optional<std::string> Checker::inspect(std::size_t tensor, const CheckData::Round& round) {
  if (!buffers_[tensor]) return std::nullopt;
  const BoundTensor& bound = data_.problem.tensors[tensor];
  const std::string& name = data_.signature.tensors[tensor].name;
  if (const auto place = buffers_[tensor]->find_stray_write()) {
    return fmt::format("{} was written {}", name, *place);
  }
  const auto storage = std::span(staging_).first(bound.layout.bytes());
  buffers_[tensor]->read(storage);
  if (bound.output) return find_wrong_element(name, round.expected[tensor], storage);
  if (const auto byte = find_difference(storage, round.inputs[tensor].storage)) {
    const std::int64_t size = size_of(bound.layout.dtype);
    return fmt::format("the input {} was changed, at offset {}", name,
                       *byte / size - bound.layout.bytes_before() / size);
  }
  return std::nullopt;
}

std::vector<Tensor> run_plan(Device& device, const Plan& plan, Module& module,
                             const Problem& problem, std::vector<Tensor> tensors, Bounds bounds) {
  if (const auto refusal = plan.refusal(problem)) fail("the plan cannot run this: {}", *refusal);
  Buffers buffers = allocate_tensors(device, problem, bounds);
  load_inputs(problem, tensors, buffers);
  launch(device, plan, module, problem, buffers, bounds);
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    if (!problem.tensors[t].output) continue;
    tensors[t] = Tensor(problem.tensors[t].layout);
    buffers[t]->read(tensors[t].storage);
  }
  return tensors;
}

}  // namespace warpfold
