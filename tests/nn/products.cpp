// Which products of a model reach oneDNN, by oneDNN's own log.

#include <dnnl.h>

#include <sstream>

#include "ebb/core.hpp"
#include "ebb/nn.hpp"
#include "support/catch.hpp"
#include "support/printed.hpp"

using namespace ebb;

namespace {

/// How many times oneDNN reports `event` for a matmul primitive during `work`, on one thread.
template <class Work>
int matmuls_logged(const std::string& event, Work work) {
    const int threads = thread_count();
    set_threads(1);
    std::istringstream lines(printed_by([&] {
        dnnl_set_verbose(2);
        work();
        dnnl_set_verbose(0);
    }));
    set_threads(threads);

    int count = 0;
    for (std::string line; std::getline(lines, line);) {
        count += static_cast<int>(line.find("," + event) != std::string::npos &&
                                  line.find(",cpu,matmul,") != std::string::npos);
    }
    return count;
}

void differentiate(const Chain& model, Index batch, Index width) {
    gradient([x = ones({batch, width})](const Chain& m) { return sum(m(x)); }, model);
}

}  // namespace

TEST_CASE("the large products of layers and their gradients run on oneDNN", "[thresholds]") {
    // Three products for each wide layer, less the one for the constant input.
    const Chain encoder{Dense{784, 500, softplus}, Dense{500, 500, softplus}, Dense{500, 20}};
    CHECK(matmuls_logged("exec", [&] { differentiate(encoder, 100, 784); }) == 5);
    const Chain classifier{Dense{784, 256, relu}, Dense{256, 128, relu}, Dense{128, 10}};
    CHECK(matmuls_logged("exec", [&] { differentiate(classifier, 128, 784); }) == 5);
    CHECK(matmuls_logged("exec", [&] { differentiate(classifier, 1, 784); }) == 0);

    const auto product = [](const Tensor& a, const Tensor& b) { return sum(matmul(a, b)); };
    CHECK(matmuls_logged("exec", [&] { gradient(product, ones({64, 128}), ones({128, 128})); }) == 3);
    CHECK(matmuls_logged("exec", [&] { gradient(product, ones({63, 128}), ones({128, 128})); }) == 0);
}

TEST_CASE("on AVX2, oneDNN gets no product whose strides would thrash its cache", "[thresholds]") {
    const bool avoids = instruction_set() == "avx2";
    CHECK(matmuls_logged("exec", [] { matmul(ones({128, 64}), ones({64, 512})); }) == (avoids ? 0 : 1));
    CHECK(matmuls_logged("exec", [] { matmul(ones({128, 64}), ones({64, 500})); }) == 1);
}

TEST_CASE("a new batch size makes no new primitive", "[thresholds]") {
    const Chain model{Dense{150, 170, relu}, Dense{170, 190}};
    CHECK(matmuls_logged("create", [&] { differentiate(model, 70, 150); }) > 0);
    const auto sweep = [&] {
        for (Index batch = 71; batch < 300; ++batch) differentiate(model, batch, 150);
    };
    CHECK(matmuls_logged("create", sweep) == 0);
}
