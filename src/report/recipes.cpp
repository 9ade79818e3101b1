#include "report/recipes.hpp"

#include "base/error.hpp"
#include "kernels/recipe.hpp"
#include "space/configs.hpp"

namespace warpfold::reports {

std::optional<OperatorOutline> outline_of(const Recipe& recipe) try {
  const Provider provider = read_provider(recipe);
  const Signature& signature = provider->signature();
  OperatorOutline outline{signature, provider->main_knob(),
                          provider->explainer(read_problem(recipe, signature))};
  if (const UserKernel* kernel = provider->user_kernel()) outline.reference = kernel->reference;
  if (const Provider generated = provider->generated())
    outline.generated_meaning = generated->meaning();
  return outline;
} catch (const InputError&) {
  return std::nullopt;
}

Code code_of(const Recipe& recipe, const Trial& trial) try {
  const KernelSpace space = load_recipe(recipe);
  const Config config = parse_logged(space, trial.config);
  if (const auto refusal = space.refusal(config)) return {.failure = *refusal};
  const auto [language, text, code] = space.provider().emit(space, config, std::nullopt);
  return {language, text, code == trial.code};
} catch (const std::exception& error) {
  return {.failure = error.what()};
}

}  // namespace warpfold::reports
