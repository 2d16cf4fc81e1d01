#include "ebb/nn/lora.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"

namespace ebb {
namespace detail {

/// A `Dense` lists its weight, its bias if it has one, and then the place of its adapter.
class DenseFinder final : public Visitor {
public:
    DenseFinder() { dense_finder = this; }

    void param(Param& param) override {
        if (is_target(path(), "weight")) weight_ = &param;
    }
    void note(OptionalLora& lora) {
        const std::string own = path();
        const std::size_t dot = own.rfind('.');
        if (weight_ == nullptr || weight_->rank() != 2) return;
        places.push_back({own.substr(0, dot == std::string::npos ? 0 : dot), weight_, &lora});
    }

    std::vector<DensePlace> places;

private:
    Param* weight_ = nullptr;
};

namespace {

Tensor plus_change(const Tensor& weight, const Lora& lora) {
    const MixedPrecision exact(false);
    return weight + matmul(lora.b, lora.scale * lora.a);
}

/// As in PEFT: `a` is drawn as PyTorch draws a linear layer's weight, and `b` is zero.
Lora new_adapter(const Param& weight, const LoraOptions& options) {
    const DType dtype = computed_as(weight.dtype());
    const auto rank = static_cast<double>(options.rank);
    const double bound = 1 / std::sqrt(static_cast<double>(weight.shape(1)));
    Rng& rng = options.rng != nullptr ? *options.rng : default_rng();
    return {Param{uniform({options.rank, weight.shape(1)}, -bound, bound, dtype, rng)},
            Param{zeros({weight.shape(0), options.rank}, dtype)}, options.alpha.value_or(rank) / rank};
}

std::vector<DensePlace> targeted_places(TreeRef tree, const std::vector<std::string>& targets) {
    std::vector<DensePlace> places = dense_places(tree);
    if (places.empty()) fail("add_lora: expected a model with a Dense layer, got none");
    for (const std::string& target : targets) {
        const auto fits = [&](const DensePlace& place) { return is_target(place.path, target); };
        if (std::any_of(places.begin(), places.end(), fits)) continue;
        std::set<std::string> names;
        for (const DensePlace& place : places) names.insert(place.path.substr(place.path.rfind('.') + 1));
        fail("add_lora: no Dense layer is named '{}'; their paths end in {}", target, fmt::join(names, ", "));
    }
    std::erase_if(places, [&](const DensePlace& place) {
        const auto fits = [&](const std::string& target) { return is_target(place.path, target); };
        return !targets.empty() && std::none_of(targets.begin(), targets.end(), fits);
    });
    return places;
}

}  // namespace

std::vector<DensePlace> dense_places(TreeRef tree) {
    DenseFinder finder;
    tree.walk(finder);
    return std::move(finder.places);
}

bool is_target(std::string_view path, std::string_view target) {
    return path.ends_with(target) && (path.size() == target.size() || path[path.size() - target.size() - 1] == '.');
}

void freeze_around_adapters(TreeRef tree) {
    std::vector<Param> trained;
    for (const DensePlace& place : dense_places(tree)) {
        if (!place.lora->has_value()) continue;
        for (const Param& factor : {(*place.lora)->a, (*place.lora)->b}) {
            if (!factor.frozen()) trained.push_back(factor);
        }
    }
    set_frozen(tree, true);
    set_frozen(trained, false);
}

Tensor adapted_weight(const Dense& layer) {
    return layer.lora.has_value() ? plus_change(layer.weight, *layer.lora) : layer.weight.tensor();
}

void add_adapters(TreeRef tree, const LoraOptions& options) {
    require_at_least("add_lora", "a rank", options.rank, 1);
    if (options.alpha) require_positive("add_lora", "alpha", *options.alpha);
    const std::vector<DensePlace> places = targeted_places(tree, options.targets);
    // Layers that share a weight share its adapter.
    std::map<const void*, Lora> adapters;
    for (const DensePlace& place : places) {
        if (place.lora->has_value())
            fail("add_lora: the layer '{}' has an adapter already; merge_lora folds that in", place.path);
        if (!adapters.contains(identity(*place.weight)))
            adapters.emplace(identity(*place.weight), new_adapter(*place.weight, options));
    }
    freeze_around_adapters(tree);
    for (const DensePlace& place : places) *place.lora = adapters.at(identity(*place.weight));
}

void merge_adapters(TreeRef tree) {
    // Everything is computed before anything is changed.
    std::map<std::array<const void*, 3>, Param> by_cells;
    std::vector<std::pair<DensePlace, Param>> merged;
    for (const DensePlace& place : dense_places(tree)) {
        if (!place.lora->has_value()) continue;
        const Lora& lora = **place.lora;
        cell_of(lora.a).require_writable("merge_lora");
        const auto [entry, is_new] =
            by_cells.try_emplace({identity(*place.weight), identity(lora.a), identity(lora.b)});
        if (is_new) entry->second = Param{stop_gradient(plus_change(*place.weight, lora))};
        cell_of(entry->second).frozen = place.weight->frozen();
        merged.emplace_back(place, entry->second);
    }
    if (merged.empty()) fail("merge_lora: expected a model with an adapter, got none");
    for (const auto& [place, weight] : merged) {
        *place.weight = weight;
        *place.lora = {};
    }
}

}  // namespace detail

Lora* OptionalLora::copy(const Lora& lora) { return new Lora(lora); }

void OptionalLora::Delete::operator()(Lora* lora) const noexcept { delete lora; }

void OptionalLora::ebb_walk(detail::Visitor& visitor) {
    if (visitor.dense_finder != nullptr) return visitor.dense_finder->note(*this);
    if (held_ != nullptr) detail::walk(*held_, visitor);
}

}  // namespace ebb
