// The subcommands that list what there is: ops and devices.

#include <fmt/format.h>

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

int ops_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  Rows rows;
  for (const tuning::OperatorInfo& op : tuning::ops()) {
    list.push_back({{"name", op.name},
                    {"description", op.description},
                    {"inputs", op.inputs},
                    {"outputs", op.outputs},
                    {"example", op.example}});
    rows.push_back({op.name, fmt::format("{} -> {}: {}", fmt::join(op.inputs, ", "),
                                         fmt::join(op.outputs, ", "), op.description)});
  }
  options.json ? print_json(list) : print_table(rows, "<w");
  return kDone;
}

int devices_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  Rows rows;
  for (const tuning::DeviceInfo& device : tuning::devices()) {
    list.push_back({{"api", device.api},
                    {"model", device.model},
                    {"arch", device.arch},
                    {"target", device.target},
                    {"units", device.units},
                    {"cache_bytes", device.cache_bytes},
                    {"memory_bytes", device.memory_bytes},
                    {"driver", device.driver},
                    {"index", device.index}});
    const double cache = static_cast<double>(device.cache_bytes) / 0x1p20;
    rows.push_back(
        {device.target,
         fmt::format("{}: {} units, {}{:.1f} GiB of memory; {}", device.model, device.units,
                     cache > 0 ? fmt::format("{:.3g} MiB of cache, ", cache) : "",
                     static_cast<double>(device.memory_bytes) / 0x1p30, device.driver)});
  }
  options.json ? print_json(list) : print_table(rows, "<w");
  return kDone;
}

}  // namespace

void declare_listings(const Subcommands& subcommands) {
  Flags ops = subcommands.add("ops", ops_command, "List the built-in operators");
  ops.json();
  ops.example({"warpfold ops"});

  Flags devices = subcommands.add("devices", devices_command, "List this machine's devices");
  devices.json();
  devices.example({"warpfold devices"});
}

}  // namespace warpfold::cli
