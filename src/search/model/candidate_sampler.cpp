#include "search/model/candidate_sampler.hpp"

#include <algorithm>

namespace warpfold {
namespace {

using Position = ConfigTable::Position;

// Not a power of two, which would make matrix columns collide in the cache.
constexpr std::size_t kCandidates = 2000;
constexpr std::size_t kCentres = 4;

}  // namespace

CandidateSampler::CandidateSampler(const ConfigTable& table, const Features& features,
                                   std::uint64_t seed)
    : random_(seed), shuffled_(shuffled_configs(table, seed)) {
  for (std::size_t k = 0; k < table.knobs.size(); ++k) {
    std::vector<Position>& column = columns_.emplace_back(table.size());
    for (ConfigId config = 0; config < table.size(); ++config)
      column[config] = table.row(config)[k];
  }
  if (features.estimates.cols() == 0) return;
  const Eigen::VectorXf mean = features.estimates.rowwise().mean();
  promising_ = shuffled_;
  std::ranges::sort(promising_, {},
                    [&](ConfigId config) { return std::pair(-mean[config], config); });
}

// Groups the configs by the number of knobs in which they differ from the nearest centre.
std::vector<std::vector<ConfigId>> CandidateSampler::rings_around(
    std::span<const ConfigId> centres) const {
  if (centres.empty()) return {};
  std::vector<Position> nearest(shuffled_.size(), columns_.size());
  std::vector<Position> apart(shuffled_.size());
  for (const ConfigId centre : centres) {
    std::ranges::fill(apart, 0);
    for (const std::vector<Position>& column : columns_) {
      std::ranges::transform(apart, column, apart.begin(),
                             [own = column[centre]](Position count, Position other) {
                               return count + (other == own ? 0 : 1);
                             });
    }
    std::ranges::transform(nearest, apart, nearest.begin(),
                           [](Position a, Position b) { return std::min(a, b); });
  }
  std::vector<std::vector<ConfigId>> rings(columns_.size() + 1);
  for (ConfigId config = 0; config < nearest.size(); ++config) {
    rings[nearest[config]].push_back(config);
  }
  return rings;
}

std::vector<ConfigId> CandidateSampler::draw(std::span<const ConfigId> fastest,
                                             const std::function<bool(ConfigId)>& is_untried) {
  std::vector<ConfigId> candidates;
  std::vector<bool> chosen(shuffled_.size());
  const auto fill = [&](const std::vector<ConfigId>& from, std::size_t start, std::size_t size) {
    for (std::size_t i = 0; i < from.size() && candidates.size() < size; ++i) {
      const ConfigId config = from[(start + i) % from.size()];
      if (chosen[config] || !is_untried(config)) continue;
      chosen[config] = true;
      candidates.push_back(config);
    }
  };
  for (auto& ring : rings_around(fastest.first(std::min(kCentres, fastest.size())))) {
    if (candidates.size() == kCandidates / 2) break;
    random_.shuffle(ring);
    fill(ring, 0, kCandidates / 2);
  }
  fill(promising_, 0, candidates.size() + kCandidates / 4);
  fill(shuffled_, random_.below(shuffled_.size()), kCandidates);
  return candidates;
}

}  // namespace warpfold
