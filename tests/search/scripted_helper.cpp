// Stands in for a compiler or a worker. A binary is its config's text, and its time is made up.
//
//     scripted_helper compiler|worker JOURNAL [crash|hang KNOB=VALUE]...
//
// The journal gets a line as each request begins and as it ends.

#include <unistd.h>

#include <csignal>
#include <fstream>

#include "measure/helper.hpp"
#include "space/schedule.hpp"

using namespace warpfold;

namespace {

Outcome time_of(const Json& candidate) {
  const Schedule schedule = parse_schedule(candidate["binary"]["bytes"].get<std::string>());
  return {.time_us = 100.0 + schedule.unroll + 20 * schedule.rows_per_thread, .samples = 9};
}

Json compile(const std::string& config) {
  Schedule code = parse_schedule(config);
  code.stream = Stream::none;  // So some configs are twins.
  return {{"code", format_config(code)}, {"plan", Plan()}, {"binary", Binary{.bytes = config}}};
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto note = [&](const std::string& event) {
    std::ofstream(arguments[1], std::ios::app) << arguments[0] + " " + event + "\n";
  };
  const auto answer = [&](const Json& request) -> Json {
    if (request.contains("finalists")) {
      Json outcomes;
      for (const Json& candidate : request["finalists"]) outcomes.push_back(time_of(candidate));
      return outcomes;
    }
    const std::string config =
        request.is_string() ? request : request["candidate"]["binary"]["bytes"];
    for (std::size_t i = 2; i + 1 < arguments.size(); i += 2) {
      if (config.find(arguments[i + 1] + ",") == std::string::npos) continue;
      while (arguments[i] == "hang") pause();
      std::raise(SIGKILL);
    }
    note("begins");
    usleep(1000);
    note("ends");
    if (request.is_string()) return compile(config);
    return {{"outcome", time_of(request["candidate"])}, {"resources", Resources{.registers = 32}}};
  };
  serve([](const Json&) { return Json(12.5); }, answer);
}
