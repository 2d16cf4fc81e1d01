// Against PyTorch, in both dtypes. fixtures/ops.py made the numbers.

#include "ebb/optim.hpp"
#include "ops/common.hpp"
#include "support/reference.hpp"

namespace {

using Inputs = const std::vector<Tensor>&;

/// Each gradient is taken plainly, and in the implicit style under `checkpoint`.
void expect(const std::string& name, const Op& op) {
    for (const DType dtype : {f32, f64}) {
        Reference reference("ops", name, dtype);
        const auto key = [](std::size_t k) { return fmt::format("x{}", k); };
        std::vector<Tensor> inputs;
        while (reference.has(key(inputs.size()))) inputs.push_back(reference[key(inputs.size())]);
        reference.expect("y", op(inputs));
        for (std::size_t k = 0; k < inputs.size(); ++k) {
            if (inputs[k].dtype() == i64) continue;
            const auto loss = [&](T x) {
                std::vector<Tensor> given = inputs;
                given[k] = x;
                return sum(op(given) * reference["d y"]);
            };
            reference.expect("d " + key(k), gradient(loss, inputs[k]));
            const Param p{inputs[k]};
            reference.expect("d " + key(k), gradient([&] { return checkpoint(loss)(p.tensor()); }, params(p))[p]);
        }
        reference.expect_all_used();
    }
}

void expect_training(const std::string& name, const Optimiser& fresh) {
    for (const DType dtype : {f32, f64}) {
        Reference reference("ops", name, dtype);
        const Embedding table{reference["start"], {.sparse = true}};
        const Tensor batches = reference["batches"];
        Optimiser opt = fresh;
        for (Index i = 0; i < batches.shape(0); ++i) {
            opt.step(table, gradient([&](const Embedding& m) { return sum(sin(m(row(batches, i)))); }, table));
        }
        reference.expect("end", table.weight);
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
