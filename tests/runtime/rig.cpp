#include "runtime/rig.hpp"

#include <algorithm>

#include "backends/backend.hpp"
#include "base/numbers.hpp"
#include "devices/code.hpp"
#include "devices/dispatch.hpp"
#include "lowering/lower.hpp"
#include "measure/expected.hpp"
#include "measure/inputs.hpp"
#include "operator/index_uses.hpp"
#include "runtime/call.hpp"

namespace warpfold::rig {

ProblemRequest request_of(const Extents& shape, std::set<std::string> dynamic) {
  return {.layouts = {{"x", contiguous(DType::f32, shape)}}, .dynamic = std::move(dynamic)};
}

BundleTest::BundleTest() {
  std::string pattern = ::testing::TempDir() + "warpfold-bundle-XXXXXX";
  folder = mkdtemp(pattern.data());
  path = folder / "kernels.bundle";
  const DeviceInfo info = open_platform(Api::cpu)->info(0);
  host = {Api::cpu, info.model, info.arch, info.units};
  contents.devices = {host};
}

BundleTest::~BundleTest() {
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
  std::filesystem::remove_all(folder);
}

BundleContents::Entry& BundleTest::add(const std::string& op, const ProblemRequest& request,
                                       const Build& build) {
  const Operator loaded = load_operator(op);
  const Signature& signature = loaded.signature;
  Problem problem = bind(signature, request);
  problem.any_layout = build.any_layout;
  const ScheduleSpace space(loaded, problem, find_target(build.target));
  const Config config =
      build.config.empty() ? space.default_config() : space.complete(build.config);
  const ir::Program program = lower(space, config);

  const auto name_of = [](const BundleContents::Operator& each) { return each.signature.name; };
  const std::size_t at =
      std::ranges::find(contents.operators, signature.name, name_of) - contents.operators.begin();
  if (at == contents.operators.size())
    contents.operators.push_back({signature, loaded.meaning(), find_index_uses(loaded)});
  contents.kernels.push_back(
      {0, at, space.format(config), program.plan, {compile(program, space.target())}});
  BundleContents::Entry entry{.kernel = contents.kernels.size() - 1,
                              .fallback = build.any_layout,
                              .batch_invariant = request.batch_invariant,
                              .label = problem.label,
                              .problem = problem.key()};
  for (int i = 0; i < std::ssize(signature.indices); ++i)
    entry.sizes.push_back(problem.extent(only(i)));
  return contents.entries.emplace_back(entry);
}

BundleContents::Entry& BundleTest::add_copy(const std::string& name, const Extents& sizes,
                                            const BundleContents::Device& device) {
  BundleContents::Kernel kernel = contents.kernels.front();
  kernel.config = name;
  kernel.device = contents.devices.size();
  contents.devices.push_back(device);
  contents.kernels.push_back(kernel);
  return contents.entries.emplace_back(
      BundleContents::Entry{.kernel = contents.kernels.size() - 1, .sizes = sizes, .label = name});
}

Bundle BundleTest::open() {
  write_bundle(path, contents);
  return Bundle(path);
}

Call::Call(const std::string& op, ProblemRequest request)
    : op_(load_operator(op)),
      request_(std::move(request)),
      problem_(bind(op_.signature, request_)),
      inputs_(random_inputs(op_.signature, problem_, 1)) {
  for (std::size_t t = 0; t < problem_.tensors.size(); ++t) {
    Layout& layout = problem_.tensors[t].layout;
    const std::int64_t lead = leading_bytes(layout);
    std::byte* memory = allocate(lead + layout.bytes());
    if (!problem_.tensors[t].output) std::ranges::copy(inputs_[t].storage, memory + lead);
    tensors.push_back({memory,
                       {kDLCPU, 0},
                       static_cast<int>(layout.shape.size()),
                       to_dlpack(layout.dtype),
                       layout.shape.data(),
                       layout.strides.data(),
                       static_cast<std::uint64_t>(lead + layout.bytes_before())});
    list.push_back(problem_.tensors[t].present ? &tensors.back() : nullptr);
  }
  options.scalars = problem_.scalars.data();
  options.scalar_count = request_.scalars.empty() ? 0 : problem_.scalars.size();
}

std::byte* Call::allocate(std::int64_t bytes) {
  std::byte* start = memory_.emplace_back(bytes + kBufferAlignment, kPoison).data();
  return start + -reinterpret_cast<std::uintptr_t>(start) % kBufferAlignment;
}

runtime::Plan Call::prepare(const Bundle& bundle) const {
  runtime::PrepareOptions asked;
  if (request_.axes) {
    asked.axes = request_.axes->data();
    asked.axis_count =
        request_.axes->empty() ? WARPFOLD_ALL_AXES : static_cast<int>(request_.axes->size());
  }
  std::vector<warpfold_dim> dims;
  dims.reserve(request_.dims.size());
  for (const auto& [name, size] : request_.dims) dims.push_back({name.c_str(), size});
  asked.dims = dims.data();
  asked.dim_count = dims.size();
  return bundle.prepare(op_.signature.name.c_str(), list, asked);
}

void Call::launch(const runtime::Plan& plan) {
  options.scratch = allocate(static_cast<std::int64_t>(plan->scratch_bytes));
  options.scratch_bytes = plan->scratch_bytes;
  plan.launch(list, options);
}

std::string Call::mistake() const {
  std::vector<Expected> expected = evaluate_reference(op_, problem_, inputs_);
  for (std::size_t t = tensors.size() - expected.size(); const Expected& output : expected) {
    const Layout& layout = problem_.tensors[t].layout;
    const auto* origin = static_cast<const std::byte*>(tensors[t].data) + tensors[t].byte_offset;
    const std::span storage(origin - layout.bytes_before(), layout.bytes());
    std::string wrong = find_wrong_element(op_.signature.tensors[t++].name, output, storage);
    if (!wrong.empty()) return wrong;
  }
  return "";
}

}  // namespace warpfold::rig
