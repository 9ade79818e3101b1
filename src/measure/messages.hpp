#pragma once

#include "base/rpc.hpp"
#include "devices/json.hpp"
#include "measure/worker.hpp"
#include "problem/json.hpp"

// What a worker and its parent send each other.
namespace warpfold {

WARPFOLD_JSON(Outcome, status, message, time_us, spread_us, samples)
WARPFOLD_JSON(OperatorFile, source, name)
WARPFOLD_JSON(Candidate, plan, binary)
WARPFOLD_JSON(Measurement, outcome, resources)
WARPFOLD_JSON(Comparison::Entry, candidate, fitted)
WARPFOLD_JSON(Comparison, entries, cache, seconds)

inline Json write_given(const GivenInputs& given) {
  Json list = Json::array();
  for (const auto& [t, tensor] : given) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor.storage.data());
    list.push_back({{"tensor", t},
                    {"bytes", Json::binary(std::vector(bytes, bytes + tensor.storage.size()))}});
  }
  return list;
}

inline GivenInputs read_given(const Json& list, const Problem& problem) {
  GivenInputs given;
  for (const Json& entry : list) {
    const int t = entry["tensor"];
    const auto bytes = std::as_bytes(std::span(entry["bytes"].get_binary()));
    given[t].layout = problem.tensors[t].layout;
    given[t].storage.assign(bytes.begin(), bytes.end());
  }
  return given;
}

}  // namespace warpfold
