#include "runtime/cache.hpp"

#include <algorithm>
#include <utility>

#include "base/numbers.hpp"

namespace warpfold {
namespace {

template <typename Emit>
void emit_key(const PlanCache::Key& key, Emit emit) {
  emit(key.op);
  emit(key.context);
  key.call.emit_key(emit);
}

std::uint64_t hash_of(const PlanCache::Key& key) {
  std::uint64_t hash = 0;
  emit_key(key,
           [&](std::uint64_t word) { hash = (std::rotl(hash, 5) ^ word) * 0x9e3779b97f4a7c15; });
  return mix(hash);
}

bool key_equals(const PlanCache::Key& key, std::span<const std::uint64_t> words) {
  std::size_t count = 0;
  bool equal = true;
  emit_key(key, [&](std::uint64_t word) {
    equal = equal && count < words.size() && words[count] == word;
    ++count;
  });
  return equal && count == words.size();
}

}  // namespace

Prepared::Handle PlanCache::find(const Key& key) {
  const std::uint64_t hash = hash_of(key);
  Set& set = sets_[hash % kSets];
  const std::scoped_lock lock(set.mutex);
  for (Way& way : set.ways) {
    if (way.hash != hash || !key_equals(key, way.words)) continue;
    way.used = ++set.clock;
    return way.plan->share();
  }
  return nullptr;
}

void PlanCache::add(const Key& key, Prepared::Handle plan) {
  Way way{.hash = hash_of(key), .plan = std::move(plan)};
  emit_key(key, [&](std::uint64_t word) { way.words.push_back(word); });
  Set& set = sets_[way.hash % kSets];
  const std::scoped_lock lock(set.mutex);
  way.used = ++set.clock;
  std::swap(way, *std::ranges::min_element(set.ways, {}, &Way::used));
}

}  // namespace warpfold
