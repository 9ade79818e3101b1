#include "kernels/provider.hpp"

#include "base/error.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/user/user_provider.hpp"

namespace warpfold {
namespace {

std::vector<ProviderKind>& added_kinds() {
  static std::vector<ProviderKind> kinds;
  return kinds;
}

}  // namespace

Candidate build_candidate(const KernelSpace& space, const Config& config, Runner runner) {
  Compiled compiled = space.provider().build(space, config, runner);
  if (!compiled.candidate) throw CompileError(compiled.failure.message);
  return std::move(*compiled.candidate);
}

void add_provider_kind(ProviderKind kind) { added_kinds().push_back(std::move(kind)); }

Provider parse_provider(const OperatorFile& file) {
  for (const ProviderKind& kind : added_kinds()) {
    if (Provider provider = kind(file)) return provider;
  }
  if (Provider provider = unpack_user_kernel(file)) return provider;
  return make_generated(parse_operator(file.source, file.name));
}

Provider load_provider(const std::string& name_or_path) {
  const OperatorFile file = read_operator_file(name_or_path);
  for (const ProviderKind& kind : added_kinds()) {
    if (Provider provider = kind(file)) return provider;
  }
  if (Provider provider = load_user_kernel(file)) return provider;
  return make_generated(parse_operator(file.source, file.name));
}

Explain default_explainer() { return explain_generated({}); }

}  // namespace warpfold
