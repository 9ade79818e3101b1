#include "base/error.hpp"
#include "base/files.hpp"
#include "base/process.hpp"
#include "deploy/fixture.hpp"
#include "deploy/lookup.hpp"
#include "devices/installed.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/recipe.hpp"
#include "log/database.hpp"
#include "tuning/one_problem.hpp"
#include "tuning/tune.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using Strings = std::vector<std::string>;

ProblemRequest rows(const Extents& shape, int alignment = kFullAlignment) {
  ProblemRequest request{.layouts = {{"x", contiguous(DType::f32, shape)}}};
  request.layouts["x"].alignment = alignment;
  return request;
}

ProblemRequest dynamic_rows(const Extents& shape) {
  ProblemRequest request = rows(shape);
  request.dynamic = {"m", "n"};
  return request;
}

auto because(const std::string& why) { return Field(&ExportResult::Omission::why, HasSubstr(why)); }

class ExportOfLog : public Export {
 protected:
  struct Logged {
    TaskId task = 0;
    std::string config;
  };

  // As `tune` would log it, with a time of its own: 1, 2, 3 and so on.
  Logged add(const ProblemRequest& request, const std::string& config = "",
             const std::function<void(Task&, Trial&)>& change = {}) {
    const KernelSpace space(make_generated(op), warpfold::bind(op.signature, request),
                            machine.target);
    Task task = make_task(space, {}, machine, Cache::cold);
    Trial trial{space.format(space.complete(config)),
                space.provider().emit(space, space.complete(config), Form::ir).code,
                {.time_us = ++last_time}};
    if (change) change(task, trial);
    Log log = Log::open_for_writing(settings.log);
    const TaskId id = log.add_task(task);
    log.set_recipe(id, make_recipe(space));
    Use use = make_use(space);
    use.task = id;
    log.add_use(use);
    log.add_trial(log.add_run(id, {}), trial);
    return {id, trial.config};
  }

  // The match, the shape that the kernel was tuned on, and its time.
  std::string run(const ProblemRequest& request) {
    const runtime::Plan plan = expect_right(runtime::Bundle(settings.bundle), op, request);
    ran = plan->config;
    const std::string label = plan->label;
    return fmt::format("{} {} {}us", name(static_cast<Match>(plan->match)),
                       label.substr(0, label.find(" f32")), plan->time_us);
  }

  Strings column(const std::string& sql) const {
    const Database database(settings.bundle, Access::read);
    Strings values;
    for (Query row = database.query(sql); row.next();) row.read(values.emplace_back());
    return values;
  }

  void expect_refusal(const std::string& cause) {
    EXPECT_THAT([&] { export_bundle(settings); },
                testing::ThrowsMessage<InputError>(HasSubstr(cause)));
  }

  Operator op = load_operator("softmax");
  Machine machine = require_machine("cpu", "");
  double last_time = 0;
  std::string ran;  // The last config.
};

TEST_F(ExportOfLog, WhatTuneFoundRunsWithItsTime) {
  const KernelSpace space(make_generated(op), warpfold::bind(op.signature, rows({8, 64})),
                          machine.target);
  const double time_us =
      tune_one(space, machine, own_processes(machine, Runner::device, space.problem()),
               {.log = settings.log, .strategy = "random", .trials = 1}, [](const auto&) {})
          .summary.best.value()
          .outcome.time_us.value();
  EXPECT_THAT(export_bundle(settings).left_out, IsEmpty());
  EXPECT_EQ(run(rows({8, 64})), fmt::format("exact 8x64 {}us", time_us));
}

TEST_F(ExportOfLog, AWinnerServesSimilarBatchesAndAddressesWithoutItsTime) {
  const Logged many = add(rows({32, 256}), "stream=stores");
  const Logged one = add(rows({1, 48}), "keep=reload,unroll=2");
  export_bundle(settings);
  EXPECT_EQ(run(rows({32, 256})), "exact 32x256 1us");
  for (const std::int64_t batch : {32, 16, 64}) {
    ProblemRequest request = rows({batch, 256}, 4);
    request.layouts["y"] = request.layouts["x"];
    EXPECT_EQ(run(request), "nearest 32x256 0us");
    EXPECT_EQ(ran, many.config);
  }
  EXPECT_EQ(run(rows({2, 48})), "nearest 1x48 0us");
  EXPECT_EQ(ran, one.config);
  for (const Extents& untimed : {Extents{32, 255}, {15, 256}, {65, 256}, {3, 48}})
    EXPECT_THAT(run(rows(untimed)), testing::StartsWith("default"));
  ProblemRequest middle = rows({3, 20, 5});
  middle.axes = Extents{1};
  EXPECT_EQ(run(middle), "default columns 0us");
}

TEST_F(ExportOfLog, ACoverGivesItsKeptKernelsAndNoOthers) {
  const Logged small = add(dynamic_rows({8, 64}), "keep=registers");
  const Logged middle = add(dynamic_rows({8, 256}), "keep=reload,unroll=2");
  const Logged large = add(dynamic_rows({8, 4096}), "keep=reload,unroll=1");
  Log::open_for_writing(settings.log)
      .add_kernel_set({"range",
                       {{small.task, small.task, small.config, 10, 0},
                        {small.task, large.task, large.config, 20, 1},
                        {middle.task, large.task, large.config, 30, 0},
                        {large.task, large.task, large.config, 40, 0}}});
  export_bundle(settings);
  EXPECT_THAT(column("SELECT DISTINCT config FROM contents WHERE NOT fallback"),
              testing::UnorderedElementsAre(small.config, large.config));
  EXPECT_EQ(run(rows({5, 50})), "nearest 8x64 0us");
  EXPECT_EQ(ran, small.config);
  EXPECT_EQ(run(rows({5, 80})), "nearest 8x64 0us");
  EXPECT_EQ(ran, large.config);
}

TEST_F(ExportOfLog, ARangesKernelServesOnlyWhereItBeatTheFallback) {
  const Logged fast = add(dynamic_rows({16, 1024}), "keep=reload,unroll=2");
  const Logged slow = add(dynamic_rows({16, 100}), "keep=reload,unroll=1");
  Log::open_for_writing(settings.log)
      .add_kernel_set({.label = "range",
                       .timings = {{fast.task, fast.task, fast.config, 10},
                                   {slow.task, slow.task, slow.config, 3}},
                       .fallback_us = {{fast.task, 12}, {slow.task, 2}},
                       .regions = {{{1, 16}, {4, 1024}, fast.task, fast.task, fast.config, 1.2},
                                   {{5, 16}, {16, 1024}, slow.task, 0, "", 1},
                                   {{17, 16}, {256, 1024}, fast.task}}});
  export_bundle(settings);
  EXPECT_EQ(run(rows({16, 1024})), "exact 16x1024 10us");
  EXPECT_EQ(run(rows({1, 100})), "nearest 16x1024 0us");
  for (const Extents& shape : {Extents{16, 100}, {16, 1000}, {256, 16}, {4, 1025}})
    EXPECT_THAT(run(rows(shape)), testing::StartsWith("default"));
}

TEST_F(ExportOfLog, OnlyTheCodeThatWasTimedHasATime) {
  add(rows({8, 16}), "", [](Task& task, Trial&) { --task.key.generator; });
  add(rows({8, 32}), "", [](Task&, Trial& trial) { trial.code = "other"; });
  add(rows({8, 48}), "", [](Task& task, Trial& trial) {
    --task.key.generator;
    trial.config = "gone=1";
  });
  EXPECT_THAT(export_bundle(settings).left_out,
              ElementsAre(because("another version"), because("other code"), because("gone")));
  EXPECT_EQ(run(rows({8, 16})), "nearest 8x16 0us");
  EXPECT_EQ(run(rows({8, 32})), "nearest 8x32 0us");
}

TEST_F(ExportOfLog, TheCacheModeChoosesWhereAProblemHasBoth) {
  const auto warm = [](Task& task, Trial&) { task.key.cache = "warm"; };
  add(rows({8, 16}), "", warm);
  add(rows({8, 16}));
  add(rows({8, 32}), "", warm);
  EXPECT_THAT(export_bundle(settings).left_out, ElementsAre(because("cold cache, serves")));
  EXPECT_EQ(run(rows({8, 16})), "exact 8x16 2us");
  EXPECT_EQ(run(rows({8, 32})), "exact 8x32 3us");
  settings.cache = Cache::warm;
  export_bundle(settings);
  EXPECT_EQ(run(rows({8, 16})), "exact 8x16 1us");
}

TEST_F(ExportOfLog, TheLatestMeaningWinsANameUnlessOneIsAskedFor) {
  const Operator first = op = load_operator("sum");
  add(rows({8, 16}));
  std::string source = load_operator("max").source;
  op = parse_operator(source.replace(source.find("\"max\""), 5, "\"sum\""), "mine.toml");
  add(rows({8, 16}));
  EXPECT_THAT(export_bundle(settings).left_out, ElementsAre(because("was tuned later")));
  EXPECT_EQ(run(rows({8, 16})), "exact 8x16 2us");
  settings.ops = {"sum"};
  EXPECT_THAT(export_bundle(settings).left_out, ElementsAre(because("was asked for")));
  op = first;
  EXPECT_EQ(run(rows({8, 16})), "exact 8x16 1us");
}

TEST_F(ExportOfLog, AScalarThatWasTunedWithAnotherValueMustBeGiven) {
  op = load_operator("rms_norm");
  ProblemRequest small = rows({8, 16});
  small.scalars = {{"eps", 1e-6}};
  add(small);
  add(rows({8, 4096}));
  export_bundle(settings);
  const auto launch = [&](const Extents& shape, const double* eps = nullptr) {
    std::vector<float> x(shape[0] * shape[1], 1), y = x;
    Extents sizes = shape;
    const DLTensor in{.data = x.data(),
                      .device = {kDLCPU, 0},
                      .ndim = 2,
                      .dtype = {kDLFloat, 32, 1},
                      .shape = sizes.data()};
    DLTensor weight = in, out = in;
    weight.ndim = 1;
    weight.shape = &sizes[1];
    out.data = y.data();
    const std::vector<const DLTensor*> tensors = {&in, &weight, &out};
    const runtime::Bundle bundle(settings.bundle);
    const runtime::Plan plan(bundle.find("rms_norm"), {tensors.data(), tensors.size()});
    runtime::LaunchOptions options;
    options.scalars = eps;
    options.scalar_count = eps != nullptr ? 1 : 0;
    plan.launch({tensors.data(), tensors.size()}, options);
  };
  const auto refusal =
      testing::ThrowsMessage<runtime::Error>(HasSubstr("eps=1e-06, but the default is 1e-05"));
  EXPECT_THAT(([&] { launch({8, 16}); }), refusal);
  EXPECT_THAT(([&] { launch({3, 50}); }), refusal) << "a fallback";
  EXPECT_NO_THROW(launch({8, 4096}));
  EXPECT_NO_THROW(launch({8, 16}, &small.scalars["eps"]));

  add(rows({8, 16}));
  export_bundle(settings);
  EXPECT_NO_THROW(launch({3, 50}));
}

TEST_F(ExportOfLog, FallbacksHaveTheLoggedMixOfTypes) {
  op = load_operator("rms_norm");
  ProblemRequest request{.layouts = {{"x", contiguous(DType::f16, {8, 16})}},
                         .dtype = DType::f16,
                         .dtypes = {{"weight", DType::f32}}};
  add(request);
  export_bundle(settings);
  EXPECT_THAT(column("SELECT DISTINCT label FROM contents WHERE label LIKE 'any%' ORDER BY 1"),
              ElementsAre("any layout f16 without weight", "any layout f16,weight=f32"));
  request.layouts["x"] = {DType::f16, {3, 7}, {1, 4}};
  EXPECT_THAT(run(request), HasSubstr("default"));
}

TEST_F(ExportOfLog, ItIsMadeForGpusThatAreNotHere) {
  op = load_operator("sum");
  add(rows({8, 16}));
  machine = {find_target("", "H100"), DeviceInfo{}, "NVIDIA H100 80GB HBM3"};
  add(rows({4096, 1024}));
  settings.devices = {"h100", "MI300X"};
  const ExportResult result = export_bundle(settings);
  EXPECT_THAT(result.left_out, IsEmpty());
  EXPECT_THAT(column("SELECT api || ' ' || model || ' ' || arch || ' ' || units FROM devices"),
              ElementsAre("cuda NVIDIA H100 80GB HBM3 sm_90 132", "hip MI300X gfx942 0"));
  EXPECT_EQ(result.devices.at(0).timed, 1);
  EXPECT_EQ(result.devices.at(1).tuned, 0);
  EXPECT_THAT(column("SELECT DISTINCT config FROM contents WHERE model = 'MI300X' AND "
                     "label LIKE 'few long%'"),
              ElementsAre(HasSubstr("reduce=grid")));

  // Each kernel's binaries, as ELF's magic and machine number, or PTX's target.
  const Strings kinds = column(R"sql(
    SELECT DISTINCT group_concat(kind) FROM (
      SELECT kernel_id, format || ' ' || iif(
          format = 'ptx', instr(CAST(bytes AS TEXT), '.target sm_90') > 0,
          hex(substr(bytes, 1, 4)) || ' ' || hex(substr(bytes, 19, 1))) AS kind
      FROM kernel_binaries JOIN binaries ON id = binary_id ORDER BY kernel_id, preference)
    GROUP BY kernel_id)sql");
  // The probe does not look in pip's wheels, where the command may find one too.
  const std::string both = "cubin 7F454C46 BE,ptx 1";
  EXPECT_THAT(kinds,
              ElementsAre(testing::AnyOf(both, installed::has_ptxas("sm_90") ? both : "ptx 1"),
                          "code_object 7F454C46 E0"));
}

TEST_F(ExportOfLog, ATypeThatTheDeviceLacksIsLeftOutOnce) {
  settings.ops = {"copy"};
  settings.targets = {"opencl:adreno"};
  settings.dtypes = {DType::f64};
  const ExportResult result = export_bundle(settings);
  EXPECT_THAT(result.left_out, ElementsAre(because("has no f64")));
  EXPECT_EQ(result.devices.at(0).fallbacks, 3);
}

TEST_F(ExportOfLog, WhatCannotBeDoneIsSaidAndNothingIsOverwritten) {
  expect_refusal("no such log; run warpfold tune first, or pass --op");
  add(rows({8, 16}));
  settings.devices = {"H100"};
  expect_refusal("no result for those devices");
  settings.devices = {"H1OO"};
  expect_refusal("unknown device 'H1OO'");
  settings.devices.clear();

  const std::atomic<bool> stop = true;
  settings.stop = &stop;
  EXPECT_THROW(export_bundle(settings), Interrupted);
  EXPECT_FALSE(exists(settings.bundle));

  const std::string before = read_file(settings.log);
  settings.bundle = folder / "." / "log.db";
  expect_refusal("not a warpfold bundle");
  std::filesystem::create_hard_link(settings.log, settings.bundle = folder / "link");
  expect_refusal("not a warpfold bundle");
  EXPECT_TRUE(read_file(settings.log) == before);
}

}  // namespace
}  // namespace warpfold
