#pragma once

#include <mutex>

#include "ebb/prob/draws.hpp"
#include "models/survey.hpp"

namespace ebb::detail {

/// Collects the values of a model's sites, a row for each draw. Several threads may keep different rows at once.
class DrawTable {
public:
    /// It keeps a reference to `model_sites`, of which one at least has values.
    DrawTable(const std::vector<Site>& model_sites, Index chains, Index draws);

    /// Throws if a generated site has another shape than in an earlier draw.
    void keep(Index row, const KeptValues& draw);
    /// The same for a model that generates nothing.
    void keep(Index row, std::span<const double> numbers) {
        std::copy(numbers.begin(), numbers.end(), out<double>(values_) + row * columns_);
    }

    const std::vector<DrawnSite>& sites() const { return sites_; }
    /// [chain, draw, column].
    const Tensor& values() const { return values_; }

private:
    void lay_out(const KeptValues& draw);

    const std::vector<Site>& model_sites_;
    Index chains_, draws_, columns_ = 0;
    std::vector<DrawnSite> sites_;
    Tensor values_;
    std::mutex mutex_;
};

}  // namespace ebb::detail
