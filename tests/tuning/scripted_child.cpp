// Stands in for a compiler or a worker. A binary is its config's text, and its time is made up.
//
//     scripted_child compiler|worker JOURNAL [crash|hang KNOB=VALUE]...
//
// The journal gets a line as each request begins and as it ends.

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <map>

#include "kernels/messages.hpp"
#include "problem/text.hpp"
#include "schedule/spaces.hpp"

using namespace warpfold;

namespace {

// Of each stage, by its prefix.
std::map<std::string, Schedule> schedules_of(const std::string& config) {
  std::map<std::string, std::string> texts;
  for (const auto& [key, value] : parse_assignments(config, "config")) {
    const std::size_t start = key.find('.') + 1;
    texts[key.substr(0, start)] += key.substr(start) + "=" + value + ",";
  }
  std::map<std::string, Schedule> schedules;
  for (const auto& [prefix, text] : texts) schedules[prefix] = parse_schedule(text);
  return schedules;
}

Outcome time_of(const Json& candidate) {
  double time_us = 0;
  for (const auto& [prefix, schedule] : schedules_of(candidate["binary"]["bytes"])) {
    time_us += 100 + schedule.unroll + 20 * schedule.rows_per_thread;
  }
  return {.time_us = time_us, .samples = 9};
}

Json compile(const std::string& config) {
  std::string code;
  for (auto [prefix, schedule] : schedules_of(config)) {
    schedule.stream = Streaming::none;  // So some configs have the same code.
    code += format_schedule(schedule);
  }
  return Compiled{.candidate = Candidate{.binary = {.bytes = config}}, .code = code};
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto note = [&](const std::string& event) {
    std::ofstream(arguments[1], std::ios::app) << arguments[0] + " " + event + "\n";
  };
  const auto answer = [&](const Json& request) -> Json {
    if (request.contains("problem")) return {{"copy_gbps", 12.5}, {"unproved", Json::array()}};
    if (request.contains("finalists")) {
      Json outcomes;
      for (const Json& candidate : request["finalists"]) outcomes.push_back(time_of(candidate));
      return {{"outcomes", outcomes}};
    }
    const std::string config =
        request.contains("recipe") ? request["config"] : request["candidate"]["binary"]["bytes"];
    for (std::size_t i = 2; i + 1 < arguments.size(); i += 2) {
      if (config.find(arguments[i + 1] + ",") == std::string::npos) continue;
      while (arguments[i] == "hang") pause();
      std::raise(SIGKILL);
    }
    note("begins");
    usleep(1000);
    note("ends");
    if (request.contains("recipe")) return compile(config);
    return {{"outcome", time_of(request["candidate"])}, {"resources", Resources{.registers = 32}}};
  };
  serve([](const Json&) { return Json(); }, answer);
}
