#include "densities/factored.hpp"

#include "densities/first_order.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"

namespace ebb::detail {
namespace {

struct FactoredInverse {
    static constexpr const char* name = "inverse";
    Tensor factor, inverse = {};

    Tensor result(const Tensor&) const { return inverse_from_cholesky(factor); }
    void save(Needs, const Tensor& y, const Tensor&) { inverse = y; }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, -symmetrised(matmul(matmul(inverse, dy), inverse)));
    }
};

}  // namespace

Tensor factored_inverse(const Tensor& matrix, const Tensor& factor) { return apply(FactoredInverse{factor}, matrix); }

Real factored_log_root(const Tensor& matrix, const Tensor& factor, double log_root) {
    FirstOrder node;
    node.operand(matrix, [&] { return 0.5 * factored_inverse(matrix, factor); });
    return std::move(node).result("logdet", log_root);
}

Tensor symmetrised(const Tensor& matrix) { return 0.5 * (matrix + transpose(matrix)); }

}  // namespace ebb::detail
