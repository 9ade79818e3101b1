#pragma once

#include <nlohmann/json.hpp>

#include "report/changes.hpp"
#include "report/findings.hpp"

// The parts that the JSON report and the page's data have in common.
namespace warpfold::reports {

using Json = nlohmann::ordered_json;

// A member of an object. An absent figure is null.
struct Field {
  template <typename Value>
  Field(const char* name, Value&& of) : key(name), value(std::forward<Value>(of)) {}
  template <typename Value>
  Field(const char* name, std::optional<Value> of) : key(name), value(of ? Json(*of) : Json()) {}

  const char* key;
  mutable Json value;  // To be moved out of a list.
};

// Several times faster than Json's own lists, whose objects copy their members as they grow.
Json object(std::initializer_list<Field> fields, Json first = Json::object());

// On one line. Drivers' and compilers' messages need not be UTF-8.
std::string dump(const Json& json);

Json operator_json(const Findings& findings, const OperatorGain& group);
Json map_json(const Findings& findings, const WinnerMap& map);
Json range_json(const Findings& findings, const Range& range);
Json cause_json(const Cause& cause);
Json counts_json(const Changes& changes);

}  // namespace warpfold::reports
