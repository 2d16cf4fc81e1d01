#include "ops/linalg/decomposition.hpp"

#include "ebb/core/detail/ops/apply.hpp"

namespace ebb::detail {
namespace {

/// Which of the sorted `values` [..., n] are so near a neighbour that a quotient of differences would be rounding.
Tensor tied_values(const Tensor& values, double resolution, bool zero_ties) {
    const Index n = values.shape(-1);
    const double cancelling = std::cbrt(resolution * resolution);
    Tensor tied = uninitialised_like(values, boolean);
    for (Index first = 0; first < values.size(); first += n) {
        const double* line = in<double>(values) + first;
        const double doubt = resolution * std::max(std::abs(line[0]), std::abs(line[n - 1]));
        for (Index i = 0; i < n; ++i) {
            const auto meets = [&](double other) {
                return std::abs(line[i] - other) <= doubt + cancelling * std::abs(other);
            };
            out<bool>(tied)[first + i] =
                (i > 0 && meets(line[i - 1])) || (i + 1 < n && meets(line[i + 1])) || (zero_ties && meets(0));
        }
    }
    return tied;
}

/// Its first input, the adjoint of the values of the second. A sweep in that matrix sends NaNs back for the values
/// that tie. They come to the rule of the values only if the adjoint depends on those, and it then throws.
struct MarkTies {
    const char* name;
    Tensor tied, a;

    Tensor result(const Tensor& adjoint, const Tensor&) const { return stop_gradient(adjoint); }
    void backward(Backward& back, const Tensor& dy) const {
        // A sweep in the adjoint alone is forward mode, which may be differentiated in the matrix later.
        back.add(0, back.needs(1) ? where(tied, std::numeric_limits<double>::quiet_NaN(), dy) : apply(*this, dy, a));
    }
};

}  // namespace

Tensor checked_at_ties(const char* op, const Tensor& adjoint, const Tensor& a, const Tensor& values, double resolution,
                       bool zero_ties) {
    const double* numbers = in<double>(adjoint);
    const bool has_nan = std::any_of(numbers, numbers + adjoint.size(), [](double x) { return std::isnan(x); });
    if (!has_nan && !is_tracked(adjoint)) return adjoint;
    const Tensor tied = tied_values(values, resolution, zero_ties);
    if (any_true(tied & isnan(adjoint))) {
        throw MatrixError(fmt::format(
            "{}: a value that is repeated{} has no second derivative, or was given a gradient that is NaN; write a "
            "function of all the values with the matrix itself, as with trace or logdet",
            op, zero_ties ? " or zero" : ""));
    }
    return is_tracked(adjoint) && any_true(tied) ? apply(MarkTies{op, tied, a}, adjoint, a) : adjoint;
}

}  // namespace ebb::detail
