// A workload's matrix products and nothing else, each by whichever of oneDNN and Eigen does it fastest.
#include <Eigen/Core>
#include <algorithm>
#include <compare>
#include <limits>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "../harness/problems.hpp"
#include "../harness/timing.hpp"
#include "limits.hpp"

namespace bench {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// [m, n] = [m, k] [k, n], where either operand may be stored transposed.
struct Product {
    std::ptrdiff_t m, n, k;
    bool a_transposed, b_transposed;

    auto operator<=>(const Product&) const = default;  // NOLINT(modernize-use-nullptr): its 0 is no pointer.
};

template <class T>
using Kernel = std::function<void(const T* a, const T* b, T* c)>;

template <class T>
Kernel<T> eigen_kernel(Product p) {
    return [p](const T* a_data, const T* b_data, T* c_data) {
        using Operand = Eigen::Map<const Matrix<T>>;
        Eigen::Map<Matrix<T>> c(c_data, p.m, p.n);
        if (p.a_transposed) {
            c.noalias() = Operand(a_data, p.k, p.m).transpose() * Operand(b_data, p.k, p.n);
        } else if (p.b_transposed) {
            c.noalias() = Operand(a_data, p.m, p.k) * Operand(b_data, p.n, p.k).transpose();
        } else {
            c.noalias() = Operand(a_data, p.m, p.k) * Operand(b_data, p.k, p.n);
        }
    };
}

Kernel<float> sgemm_kernel(Product p) {
    return [p](const float* a, const float* b, float* c) {
        dnnl_sgemm(p.a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N', p.m, p.n, p.k, 1, a,
                   p.a_transposed ? p.m : p.k, b, p.b_transposed ? p.k : p.n, 0, c, p.n);
    };
}

Kernel<float> primitive_kernel(Product p) {
    using dnnl::memory;
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    const auto describe = [](std::ptrdiff_t rows, std::ptrdiff_t columns, bool transposed) {
        const auto layout = transposed ? memory::format_tag::ba : memory::format_tag::ab;
        return memory::desc({rows, columns}, memory::data_type::f32, layout);
    };
    const memory::desc a = describe(p.m, p.k, p.a_transposed);
    const memory::desc b = describe(p.k, p.n, p.b_transposed);
    const memory::desc c = describe(p.m, p.n, false);
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul matmul(dnnl::matmul::primitive_desc(engine, a, b, c));
#else
    const dnnl::matmul matmul(dnnl::matmul::primitive_desc(dnnl::matmul::desc(a, b, c), engine));
#endif
    const std::unordered_map<int, memory> operands{{DNNL_ARG_SRC, memory(a, engine, nullptr)},
                                                   {DNNL_ARG_WEIGHTS, memory(b, engine, nullptr)},
                                                   {DNNL_ARG_DST, memory(c, engine, nullptr)}};
    return
        [engine, matmul, operands, stream = dnnl::stream(engine)](const float* left, const float* right, float* out) {
            operands.at(DNNL_ARG_SRC).set_data_handle(const_cast<float*>(left));
            operands.at(DNNL_ARG_WEIGHTS).set_data_handle(const_cast<float*>(right));
            operands.at(DNNL_ARG_DST).set_data_handle(out);
            matmul.execute(stream, operands);
        };
}

template <class T>
Kernel<T> fastest_kernel(Product p, const T* a, const T* b, T* c) {
    if constexpr (std::is_same_v<T, double>) {
        return eigen_kernel<double>(p);  // oneDNN has no f64 product.
    } else {
        const std::ptrdiff_t calls = 1 + 1'000'000 / (1000 + p.m * p.n * p.k);
        Kernel<T> fastest;
        double least = std::numeric_limits<double>::infinity();
        for (const Kernel<T>& kernel : {eigen_kernel<float>(p), sgemm_kernel(p), primitive_kernel(p)}) {
            for (int trial = 0; trial < 4; ++trial) {
                const double seconds = seconds_of([&] {
                    for (std::ptrdiff_t i = 0; i < calls; ++i) kernel(a, b, c);
                });
                if (seconds < least) std::tie(least, fastest) = std::pair{seconds, kernel};
            }
        }
        return fastest;
    }
}

/// The products of dense layers, on buffers of each layer's own, so that caches hold what they would in the workload.
template <class T>
class Products {
public:
    enum Passes { forward_only, with_weight_gradient, with_both_gradients };

    void add_layer(std::ptrdiff_t batch, std::ptrdiff_t in, std::ptrdiff_t out, Passes passes) {
        T* x = buffer(batch, in);
        T* weight = buffer(out, in);
        T* y = buffer(batch, out);
        add({batch, out, in, false, true}, x, weight, y);
        if (passes >= with_weight_gradient) add({out, in, batch, true, false}, y, x, buffer(out, in));
        if (passes >= with_both_gradients) add({batch, in, out, false, false}, y, weight, buffer(batch, in));
    }

    Case into_case() && {
        auto call = [calls = std::move(calls_), buffers = std::move(buffers_)] {
            for (const auto& product : calls) product();
            return 0;
        };
        Case made = make_case(std::move(call), [](int) { return Outcome{}; });
        made.flops = flops_;
        return made;
    }

private:
    T* buffer(std::ptrdiff_t rows, std::ptrdiff_t columns) {
        return buffers_.emplace_back(Matrix<T>::Random(rows, columns)).data();
    }

    void add(Product p, const T* a, const T* b, T* c) {
        if (!kernels_.contains(p)) kernels_[p] = fastest_kernel(p, a, b, c);
        calls_.push_back([kernel = kernels_[p], a, b, c] { kernel(a, b, c); });
        flops_ += 2 * static_cast<double>(p.m * p.n * p.k);
    }

    std::vector<Matrix<T>> buffers_;
    std::map<Product, Kernel<T>> kernels_;
    std::vector<std::function<void()>> calls_;
    double flops_ = 0;
};

template <class T>
Case network_products(const NetworkSize& size, bool gradient = true) {
    using P = Products<T>;
    P products;
    for (std::size_t i = 0; i + 1 < size.widths.size(); ++i) {
        const auto backward = i == 0 ? P::with_weight_gradient : P::with_both_gradients;
        products.add_layer(size.batch, size.widths[i], size.widths[i + 1], gradient ? backward : P::forward_only);
    }
    return std::move(products).into_case();
}

template <class T>
Case vae_products() {
    using P = Products<T>;
    P products;
    const VaeProblem problem = vae_problem();
    for (const Layer& layer : problem.layers) {
        const auto passes = &layer == problem.layers.data() ? P::with_weight_gradient : P::with_both_gradients;
        products.add_layer(problem.images.shape[0], layer.weight.shape[1], layer.weight.shape[0], passes);
    }
    return std::move(products).into_case();
}

}  // namespace

void add_products(Suite& suite) {
    suite.add("mlp_small/products", [] { return network_products<float>(mlp_small); });
    suite.add("mlp_large/products", [] { return network_products<float>(mlp_large); });
    suite.add("dense_10/products", [] { return network_products<double>(dense_10); });
    suite.add("dense_128/products", [] { return network_products<float>(dense_128); });
    suite.add("vae_f32/products", vae_products<float>);
    suite.add("vae_f64/products", vae_products<double>);
    suite.add("step_vae/products", vae_products<float>);
    suite.add("step_mnist/products", [] { return network_products<float>(step_mnist); });
    suite.add("step_tiny/products", [] { return network_products<float>(step_tiny); });
    suite.add("predict_1/products", [] { return network_products<float>(predict_1, false); });
}

}  // namespace bench
