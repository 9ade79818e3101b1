#include "api/boundary.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/process.hpp"
#include "deploy/lookup.hpp"
#include "report/report.hpp"
#include "space/config_text.hpp"
#include "space/configs.hpp"

namespace warpfold {
namespace {

// "f16]", or "7]" for a value that has no name, from clang's "[Value = warpfold::DType::f16]".
template <auto Value>
constexpr std::string_view enumerator() {
  const std::string_view function = __PRETTY_FUNCTION__;
  return function.substr(function.find_last_of(":)") + 1);
}

// Whether each number has the same name in both enums, or none in either.
template <typename Own, typename Public>
constexpr bool kAgree = []<int... kValues>(std::integer_sequence<int, kValues...>) {
  return ((enumerator<Own{kValues}>() == enumerator<Public{kValues}>()) && ...);
}(std::make_integer_sequence<int, 64>());

static_assert(kAgree<DType, tuning::DType>);
static_assert(kAgree<Cache, tuning::Cache>);
static_assert(kAgree<Status, tuning::Status>);
static_assert(kAgree<Form, tuning::Form>);
static_assert(kAgree<Match, tuning::Match>);
static_assert(kAgree<ReportFormat, tuning::Format>);

// The check rests on how the compiler spells a value, so it is shown to fail where it should.
enum class Swapped { nearest, exact, by_default };
enum class Longer { exact, nearest, by_default, extra };
static_assert(!kAgree<Swapped, tuning::Match> && !kAgree<Longer, tuning::Match>);

tuning::KnobValue public_value(std::string_view text) {
  const std::optional<std::int64_t> number = as_integer(text);
  return number && std::in_range<int>(*number) && std::to_string(*number) == text
             ? tuning::KnobValue(static_cast<int>(*number))
             : std::string(text);
}

}  // namespace

void rethrow_as_public() {
  try {
    throw;
  } catch (const InputError& error) {
    throw tuning::InputError(error.what());
  } catch (const NoResult& error) {
    throw tuning::NoResult(error.what());
  } catch (const Interrupted& error) {
    throw tuning::NoResult(error.what());
  }
}

tuning::Config public_config(const ConfigSpace& space, const Config& config) {
  return public_config(space.format(config));
}

tuning::Config public_config(std::string_view formatted) {
  tuning::Config config;
  for_each_setting(formatted, [&](std::string_view knob, std::string_view value) {
    config.emplace_back(knob, public_value(value));
  });
  return config;
}

tuning::Trial public_trial(tuning::Config config, const Outcome& outcome) {
  return {std::move(config), static_cast<tuning::Status>(outcome.status), outcome.message,
          outcome.time_us};
}

void for_each_domain(
    const KernelSpace& space,
    const std::function<void(std::string, std::vector<tuning::KnobValue>)>& visit) {
  for (std::size_t s = 0; s < space.stages().size(); ++s) {
    const std::vector<Knob>& knobs = space.stages()[s].knobs();
    for (std::size_t k = 0; k < knobs.size(); ++k) {
      std::vector<tuning::KnobValue> values;
      for (const int value : values_in_use(space.stages()[s], k)) {
        values.push_back(public_value(knobs[k].spell(value)));
      }
      visit(space.prefix(s) + knobs[k].name, std::move(values));
    }
  }
}

namespace tuning {

std::string to_string(const KnobValue& value) {
  return std::visit([](const auto& each) { return fmt::format("{}", each); }, value);
}

std::string to_string(const Config& config) {
  std::string text;
  for (const auto& [knob, value] : config) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", knob, to_string(value));
  }
  return text;
}

std::string to_string(Status status) {
  return std::string(name(static_cast<warpfold::Status>(status)));
}

std::string to_string(Match match) {
  return std::string(name(static_cast<warpfold::Match>(match)));
}

}  // namespace tuning
}  // namespace warpfold
