#include "measure/checker.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "devices/dispatch.hpp"
#include "measure/compare.hpp"
#include "measure/inputs.hpp"

namespace warpfold {
namespace {

// Wide enough for the overrun of a block of 1024 threads that store 16 bytes each.
constexpr std::size_t kBandBytes = 16384;

using Buffers = std::vector<std::optional<GuardedBuffer>>;

enum class Side { inputs, outputs };

Buffers allocate(Device& device, const Problem& problem, Side side, Bounds bounds) {
  Buffers buffers(problem.tensors.size());
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    const BoundTensor& tensor = problem.tensors[t];
    if (!tensor.present || tensor.output != (side == Side::outputs)) continue;
    buffers[t].emplace(device, tensor.layout, bounds, tensor.output ? kPoison : kInputFiller);
  }
  return buffers;
}

void fill(Buffers& buffers) {
  for (std::optional<GuardedBuffer>& buffer : buffers) {
    if (buffer) buffer->fill();
  }
}

void load(std::span<const Tensor> inputs, Buffers& buffers) {
  fill(buffers);
  for (std::size_t t = 0; t < buffers.size(); ++t) {
    if (buffers[t]) buffers[t]->write(inputs[t].storage);
  }
}

// Runs the plan with its outputs and scratch memory filled with kPoison, but for the outputs that
// it updates in place. Returns the scratch buffer, if there is one.
std::optional<GuardedBuffer> launch(Device& device, const Plan& plan, Module& module,
                                    const Problem& problem, const Buffers& inputs, Buffers& outputs,
                                    Bounds bounds) {
  fill(outputs);
  for (const auto [output, input] : plan.updates) {
    std::vector<std::byte> start(problem.tensors[input].layout.bytes());
    inputs[input]->read(start);
    outputs[output]->write(start);
  }
  std::vector<Pointer> origins(inputs.size());
  for (std::size_t t = 0; t < origins.size(); ++t) {
    if (const auto& buffer = inputs[t] ? inputs[t] : outputs[t]) origins[t] = buffer->origin();
  }
  std::optional<GuardedBuffer> scratch;
  if (!plan.scratch.empty()) {
    scratch.emplace(device, contiguous(DType::boolean, {plan.scratch_bytes(problem)}), bounds,
                    kPoison);
    scratch->fill();
  }
  module.run(make_dispatches(plan, problem, origins, scratch ? scratch->origin() : Pointer{}));
  return scratch;
}

}  // namespace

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

Checker::Checker(Scanner& scanner, Oracle oracle, Bounds bounds)
    : scanner_(scanner),
      oracle_(std::move(oracle)),
      bounds_(bounds),
      outputs_(allocate(scanner.device(), oracle_.problem, Side::outputs, bounds)),
      rounds_(oracle_.rounds) {
  for (int round = 0; round < oracle_.rounds; ++round) set_up(round);
}

void Checker::set_up(int number) {
  Round& round = rounds_[number];
  for (Buffers* bound : {&round.low, &round.high})
    fill(*bound = allocate(scanner_.device(), oracle_.problem, Side::outputs, bounds_));
  const std::vector<Tensor> inputs = oracle_.inputs(number);
  oracle_.bounds(inputs, [&](int tensor, std::int64_t first_byte, Expected& piece) {
    round.loose[tensor][first_byte] = count_loose(piece);
    expect_poison_in_gaps(piece);
    round.low[tensor]->write(piece.low.storage, first_byte);
    round.high[tensor]->write(piece.high.storage, first_byte);
  });
  round.inputs = allocate(scanner_.device(), oracle_.problem, Side::inputs, bounds_);
  load(inputs, round.inputs);
  for (const std::optional<GuardedBuffer>& input : round.inputs)
    round.checksums.push_back(input ? scanner_.checksum(input->whole(), input->whole_bytes()) : 0);
}

std::vector<std::string> Checker::unproved() const {
  std::vector<std::string> names;
  for (const auto& entry : rounds_.front().loose) {
    const int output = entry.first;
    const auto is_loose = [&](const Round& round) {
      std::int64_t loose = 0;
      for (const auto& [piece, count] : round.loose.at(output)) loose += count;
      return 2 * loose > oracle_.problem.tensors[output].layout.elements();
    };
    if (std::ranges::all_of(rounds_, is_loose))
      names.push_back(oracle_.signature.tensors[output].name);
  }
  return names;
}

std::vector<Pointer> Checker::outputs() const {
  std::vector<Pointer> origins;
  for (const auto& output : outputs_) origins.push_back(output ? output->origin() : Pointer{});
  return origins;
}

Outcome Checker::check(const Plan& plan, Module& module) {
  if (const auto refusal = plan.refusal(oracle_.problem)) return {Status::constraints, *refusal};
  try {
    for (int round = 0; round < oracle_.rounds; ++round) {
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

std::optional<std::size_t> Checker::find_changed_input(const Round& round) {
  for (std::size_t t = 0; t < round.inputs.size(); ++t) {
    const std::optional<GuardedBuffer>& input = round.inputs[t];
    if (input && scanner_.checksum(input->whole(), input->whole_bytes()) != round.checksums[t])
      return t;
  }
  return std::nullopt;
}

std::optional<std::string> Checker::find_fault(const Plan& plan, Module& module, int number) {
  Round& round = rounds_[number];
  if (std::exchange(round.may_be_corrupt, true) && find_changed_input(round))
    load(oracle_.inputs(number), round.inputs);
  const std::optional<GuardedBuffer> scratch =
      launch(scanner_.device(), plan, module, oracle_.problem, round.inputs, outputs_, bounds_);
  if (const auto place = scratch ? scratch->find_stray_write() : std::nullopt) {
    return "the scratch memory was written " + *place;
  }
  if (const auto input = find_changed_input(round)) return describe_change(*input, number);
  round.may_be_corrupt = false;
  for (std::size_t t = 0; t < outputs_.size(); ++t) {
    if (auto fault = outputs_[t] ? inspect_output(t, round) : std::nullopt) return fault;
  }
  return std::nullopt;
}

std::string Checker::describe_change(std::size_t input, int round) const {
  const GuardedBuffer& buffer = *rounds_[round].inputs[input];
  const std::string& name = oracle_.signature.tensors[input].name;
  if (const auto place = buffer.find_stray_write())
    return fmt::format("{} was written {}", name, *place);
  const Tensor original = std::move(oracle_.inputs(round)[input]);
  std::vector<std::byte> storage(original.storage.size());
  buffer.read(storage);
  const std::optional<std::int64_t> byte = find_difference(storage, original.storage);
  if (!byte) fail<DeviceError>("the device gave two checksums for the same input");
  const std::int64_t size = size_of(original.layout.dtype);
  return fmt::format("the input {} was changed, at offset {}", name,
                     *byte / size - original.layout.bytes_before() / size);
}

std::optional<std::string> Checker::inspect_output(std::size_t output, const Round& round) {
  const std::array<const GuardedBuffer*, 3> buffers = {&*outputs_[output], &*round.low[output],
                                                       &*round.high[output]};
  const auto [got, low, high] = buffers;
  const Layout& layout = oracle_.problem.tensors[output].layout;
  const std::int64_t size = size_of(layout.dtype);
  const std::optional<std::int64_t> found = scanner_.find_outside(
      layout.dtype, got->whole(), low->whole(), high->whole(), got->whole_bytes() / size);
  if (!found) return std::nullopt;

  const std::string& name = oracle_.signature.tensors[output].name;
  if (const auto place = got->find_stray_write())
    return fmt::format("{} was written {}", name, *place);
  const std::int64_t slot = *found - got->bytes_before_storage() / size;
  std::array<std::array<std::byte, sizeof(double)>, 3> elements{};
  for (std::size_t k = 0; k < buffers.size(); ++k)
    buffers[k]->read(std::span(elements[k]).first(size), slot * size);
  return describe_outside(name, layout, slot, elements[0].data(), elements[1].data(),
                          elements[2].data());
}

std::vector<Tensor> run_plan(Device& device, const Plan& plan, Module& module,
                             const Problem& problem, std::vector<Tensor> tensors, Bounds bounds) {
  if (const auto refusal = plan.refusal(problem)) fail("the plan cannot run this: {}", *refusal);
  Buffers inputs = allocate(device, problem, Side::inputs, bounds);
  Buffers outputs = allocate(device, problem, Side::outputs, bounds);
  load(tensors, inputs);
  launch(device, plan, module, problem, inputs, outputs, bounds);
  for (std::size_t t = 0; t < outputs.size(); ++t) {
    if (!outputs[t]) continue;
    tensors[t] = Tensor(problem.tensors[t].layout);
    outputs[t]->read(tensors[t].storage);
  }
  return tensors;
}

}  // namespace warpfold
