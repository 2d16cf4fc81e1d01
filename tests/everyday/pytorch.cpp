// Against PyTorch, in both dtypes. fixtures/everyday.py made the numbers.

#include <fstream>
#include <nlohmann/json.hpp>

#include "ebb/optim.hpp"
#include "everyday/common.hpp"

namespace {

using Inputs = const std::vector<Tensor>&;

const nlohmann::json& fixture() {
    static const nlohmann::json all = nlohmann::json::parse(std::ifstream(EBB_FIXTURES "/everyday.json"));
    return all;
}

std::vector<Tensor> tensors_of(const std::string& name, const char* key, DType dtype) {
    std::vector<Tensor> tensors;
    for (const nlohmann::json& entry : fixture().at(name).at(key)) {
        const nlohmann::json& values = entry.at("values");
        tensors.push_back(tensor(values.get<Values>(), entry.at("shape").get<std::vector<Index>>(),
                                 values[0].is_number_integer() ? i64 : dtype));
    }
    return tensors;
}

double tolerance(DType dtype) { return dtype == f32 ? 1e-5 : 1e-10; }

/// The floating inputs come first. Each one's gradient is taken plainly, and in the implicit style under `checkpoint`.
void expect(const std::string& name, const Op& op) {
    for (const DType dtype : {f32, f64}) {
        INFO(fmt::format("{} in {}", name, dtype));
        const std::vector<Tensor> inputs = tensors_of(name, "inputs", dtype),
                                  slopes = tensors_of(name, "gradients", dtype);
        const Tensor dy = tensors_of(name, "dy", dtype)[0];
        CHECK(relative_error(op(inputs), tensors_of(name, "y", dtype)[0]) < tolerance(dtype));
        for (std::size_t k = 0; k < slopes.size(); ++k) {
            const auto loss = [&](T x) {
                std::vector<Tensor> given = inputs;
                given[k] = x;
                return sum(op(given) * dy);
            };
            CHECK(relative_error(gradient(loss, inputs[k]), slopes[k]) < tolerance(dtype));
            const Param p{inputs[k]};
            const Grads g = gradient([&] { return checkpoint(loss)(p.tensor()); }, params(p));
            CHECK(relative_error(g[p], slopes[k]) < tolerance(dtype));
        }
    }
}

void expect_training(const std::string& name, const Optimiser& fresh) {
    for (const DType dtype : {f32, f64}) {
        const std::vector<Tensor> inputs = tensors_of(name, "inputs", dtype);
        const Embedding table{inputs[0], {.sparse = true}};
        Optimiser opt = fresh;
        for (Index i = 0; i < inputs[1].shape(0); ++i) {
            opt.step(table, gradient([&](const Embedding& m) { return sum(sin(m(row(inputs[1], i)))); }, table));
        }
        CHECK(relative_error(table.weight, tensors_of(name, "y", dtype)[0]) < tolerance(dtype));
    }
}

}  // namespace

TEST_CASE("the everyday ops match PyTorch") {
    expect("take_along", [](Inputs x) { return take_along(x[0], x[1], 1); });
    expect("put_along", [](Inputs x) { return put_along(x[0], x[2], x[1], 2); });
    expect("sort", [](Inputs x) { return sort(x[0], {.axis = 1, .descending = true}).values; });
    expect("topk", [](Inputs x) { return topk(x[0], 2, {.largest = false}).values; });
    expect("split", [](Inputs x) { return split(x[0], {1, 2, 1}, -1)[1]; });
    const auto padded = [](PadOptions options) {
        return [=](Inputs x) { return pad(x[0], {{1, 2}, {3, 0}}, options); };
    };
    expect("pad constant", padded({.value = 1.5}));
    expect("pad reflect", padded({.mode = PadMode::reflect}));
    expect("pad replicate", padded({.mode = PadMode::replicate}));
    expect("pad circular", padded({.mode = PadMode::circular}));
    expect("flip", [](Inputs x) { return flip(x[0], {0, 2}); });
    expect("roll", [](Inputs x) { return roll(x[0], -4, 1); });
    expect("tile", [](Inputs x) { return tile(x[0], {2, 1, 3}); });
    expect("cumprod", [](Inputs x) { return cumprod(x[0], 1); });
    expect("masked_select", [](Inputs x) { return masked_select(x[0], row(x[0], 0) > 0); });
    expect("logaddexp", [](Inputs x) { return logaddexp(x[0], x[1]); });
    expect("normalize", [](Inputs x) { return normalize(x[0], {.axis = 1}); });
    expect("cosine_similarity", [](Inputs x) { return cosine_similarity(x[0], x[1]); });
    expect("ignore_label",
           [](Inputs x) { return full({}, cross_entropy(x[0], x[1], {.ignore_label = -100}), x[0].dtype()); });
    expect("ignore_label weighted", [](Inputs x) {
        const CrossEntropyOptions<> options{
            .class_weights = tensor({0.5, 2, 1, 0.25}), .label_smoothing = 0.25, .ignore_label = -100};
        return full({}, cross_entropy(x[0], x[1], options), x[0].dtype());
    });
    expect("padding_index", [](Inputs x) { return Embedding{x[0], {.padding_index = 1}}(x[1]); });
}

TEST_CASE("einsum matches PyTorch") {
    for (const char* equation : {"bij,bkj->bki", "...ij,j...", "iji->j", "bA, cb", "bi,oij,bj->bo", "...i,i->"}) {
        expect(fmt::format("einsum {}", equation), [=](Inputs x) { return einsum(equation, x); });
    }
}

TEST_CASE("a sparse embedding trains as PyTorch's") {
    expect_training("SparseAdam", Adam{0.1, {.eps = 0}});
    expect_training("Adagrad", AdaGrad{0.1});
}
