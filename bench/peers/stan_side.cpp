// The workloads in Stan Math. Matrices are `var_value<Matrix>`, one tape entry each, wherever that is possible.
#include <stan/math/rev.hpp>

#include "../harness/harness.hpp"
#include "../harness/problems.hpp"

namespace {

namespace math = stan::math;
using bench::Case;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using math::var;
using Vars = Eigen::Matrix<var, Eigen::Dynamic, 1>;
using VarVector = math::var_value<VectorXd>;
using VarMatrix = math::var_value<MatrixXd>;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

VectorXd vector_of(const bench::Array& array) {
    return Eigen::Map<const VectorXd>(array.values.data(), std::ssize(array.values));
}

MatrixXd matrix_of(const bench::Array& array) {
    return Eigen::Map<const RowMajor>(array.values.data(), array.shape[0], array.shape[1]);
}

std::vector<double> row_major(const RowMajor& matrix) { return {matrix.data(), matrix.data() + matrix.size()}; }

/// Kept between calls, so that copying a gradient out allocates nothing.
struct Result {
    double value = 0;
    VectorXd vector;
    MatrixXd matrix;
};

/// `differentiate(result)` records, sweeps and copies out. The arena is rewound after it, not freed.
template <class Differentiate, class Read>
Case tape_case(Differentiate differentiate, Read read) {
    auto call = [differentiate, result = Result{}]() mutable -> const Result& {
        differentiate(result);
        math::recover_memory();
        return result;
    };
    return bench::make_case(call, read);
}

/// The gradient of `f` in one vector, held as `Argument`.
template <class Argument, class Function>
Case gradient_case(const VectorXd& at, Function f) {
    const auto differentiate = [=](Result& result) {
        const Argument x = at;
        var y = f(x);
        y.grad();
        result.value = y.val();
        result.vector = x.adj();
    };
    return tape_case(differentiate, [](const Result& r) { return bench::Outcome{r.value, {row_major(r.vector)}}; });
}

Case dense_10() {
    const bench::Network net = bench::network(bench::dense_10);
    const auto differentiate = [weight = matrix_of(net.layers[0].weight), bias = vector_of(net.layers[0].bias),
                                x = vector_of(net.input)](Result& result) {
        const VarMatrix w = weight;
        const VarVector b = bias;
        var y = math::sum(math::tanh(math::add(math::multiply(w, x), b)));
        y.grad();
        result.value = y.val();
        result.matrix = w.adj();
        result.vector = b.adj();
    };
    return tape_case(differentiate, [](const Result& r) {
        return bench::Outcome{r.value, {row_major(r.matrix), row_major(r.vector)}};
    });
}

Case index_sum(const bench::Sizes& sizes) {
    return gradient_case<Vars>(vector_of(bench::loop_input(sizes.get(0, bench::loop_length))), [](const Vars& x) {
        var z = 0;
        for (Eigen::Index i = 0; i < x.size(); ++i) z += x[i];
        return z;
    });
}

Case loop_add() {
    return gradient_case<Vars>(VectorXd::Constant(1, bench::loop_addend), [](const Vars& x) {
        var z = 0;
        for (Eigen::Index i = 0; i < bench::loop_length; ++i) z += x[0];
        return z;
    });
}

Case rosenbrock(const bench::Sizes& sizes) {
    return gradient_case<Vars>(vector_of(bench::loop_input(sizes.get(0, bench::loop_length))), [](const Vars& x) {
        var z = 0;
        for (Eigen::Index i = 0; i + 1 < x.size(); ++i) {
            z += 100 * math::square(x[i + 1] - math::square(x[i])) + math::square(1 - x[i]);
        }
        return z;
    });
}

Case normal_loop() {
    return gradient_case<Vars>(vector_of(bench::loop_input(bench::normal_count)), [](const Vars& x) {
        math::accumulator<var> total;
        for (Eigen::Index i = 0; i < x.size(); ++i) total.add(math::normal_lpdf<false>(x[i], 0.0, 3.0));
        return total.sum();
    });
}

Case mvnormal() {
    const bench::Gaussian g = bench::gaussian();
    return gradient_case<VarVector>(vector_of(g.x),
                                    [mean = vector_of(g.mean), factor = matrix_of(g.factor)](const VarVector& x) {
                                        return math::multi_normal_cholesky_lpdf<false>(x, mean, factor);
                                    });
}

template <class Density>
Case mvnormal_cov(Density density) {
    const bench::Gaussian g = bench::gaussian();
    const auto differentiate = [density, at = vector_of(g.x), mean = vector_of(g.mean),
                                covariance = matrix_of(g.covariance)](Result& result) {
        const VarVector x = at;
        const VarMatrix sigma = covariance;
        var y = density(x, mean, sigma);
        y.grad();
        result.value = y.val();
        result.vector = x.adj();
        result.matrix = sigma.adj();
    };
    return tape_case(differentiate, [](const Result& r) {
        return bench::Outcome{r.value, {row_major(r.vector), bench::symmetrised(row_major(r.matrix))}};
    });
}

var by_factor(const VarVector& x, const VectorXd& mean, const VarMatrix& covariance) {
    return math::multi_normal_cholesky_lpdf<false>(x, mean, math::cholesky_decompose(covariance));
}

var by_covariance(const VarVector& x, const VectorXd& mean, const VarMatrix& covariance) {
    return math::multi_normal_lpdf<false>(x, mean, covariance);
}

// Stan Math has neither of these two for `var_value`.

/// The first elements, column by column.
VarMatrix reshaped(VarVector v, Eigen::Index rows, Eigen::Index columns) {
    return math::make_callback_var(Eigen::Map<const MatrixXd>(v.val().data(), rows, columns),
                                   [v](auto& y) mutable { v.adj().head(y.size()) += y.adj().reshaped(); });
}

VarMatrix relu(VarMatrix x) {
    return math::make_callback_var(x.val().cwiseMax(0.0), [x](auto& y) mutable {
        x.adj().array() += (x.val().array() > 0).select(y.adj().array(), 0.0);
    });
}

Case bnn(bool linked) {
    const bench::BnnProblem problem = bench::bnn_problem();
    const auto density = [linked, x = matrix_of(problem.features), y = vector_of(problem.targets)](const VarVector& p) {
        const VarVector weights = p.head(60);
        const var last = p.coeff(60);
        const var sigma = linked ? math::exp(last) : last;
        const VarMatrix bias = math::rep_matrix<VarMatrix>(weights.segment(50, 5).transpose(), 10);
        const VarMatrix hidden = relu(math::add(math::multiply(x, reshaped(weights, 10, 5)), bias));
        const var total = math::std_normal_lpdf<false>(weights) + math::gamma_lpdf<false>(sigma, 0.1, 1.0) +
                          math::normal_lpdf<false>(y, math::multiply(hidden, weights.tail(5)), sigma);
        return linked ? total + last : total;
    };
    return gradient_case<VarVector>(vector_of(problem.position), density);
}

}  // namespace

int main(int argc, char** argv) {
    bench::Suite suite;
    suite.add("dense_10/reverse", dense_10);
    suite.add("index_sum/reverse", index_sum);
    suite.add("loop_add/reverse", loop_add);
    suite.add("rosenbrock/reverse", rosenbrock);
    suite.add("normal_loop/reverse", normal_loop);
    suite.add("mvnormal/reverse", mvnormal);
    suite.add("mvnormal_cov/cholesky", [] { return mvnormal_cov(by_factor); });
    suite.add("mvnormal_cov/direct", [] { return mvnormal_cov(by_covariance); });
    suite.add("bnn_unlinked/reverse", [] { return bnn(false); });
    suite.add("bnn_linked/reverse", [] { return bnn(true); });
    return bench::run(suite, argc, argv);
}
