// CTC, Muon and the metrics, against PyTorch and scikit-learn. fixtures/training.py made the numbers.

#include <ebb/ebb.hpp>

#include "support/close.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"
#include "support/reference.hpp"

using namespace ebb;
using testing::Reference, testing::relative_error;

namespace {

Tensor integers(std::initializer_list<detail::ListEntry> values) { return tensor(values, i64); }

/// Keeps a number for each row, and fails on request.
struct RowScaled {
    double weight_decay = 0;
    EBB_FIELDS(weight_decay)
    static constexpr const char* name = "RowScaled";
    static std::vector<RuleState> state() { return {{"row_squares"}}; }

    void update_tensor(TensorStep& step) const {
        const Tensor squares = sum(square(step.gradient), -1, {.keep_dims = true});
        step.state[0] = step.count == 1 ? squares : step.state[0] + squares;
        step.weight = (1 - weight_decay) * step.weight - step.lr * step.gradient / sqrt(step.state[0]);
        if (any_true(squares == 0)) step.weight = squares;
    }
};

}  // namespace

TEST_CASE("ctc_loss matches PyTorch") {
    const std::string name = GENERATE("ctc", "ctc blank last");
    const DType dtype = GENERATE(f64, f32);
    Reference torch("training", name, dtype);
    const Tensor logits = torch["logits"], labels = torch["labels"], dy = torch["d y"];
    const Tensor steps = torch["input lengths"], counts = torch["label lengths"];
    const Index blank = name == "ctc" ? 0 : 3;
    const auto loss = [&]<class R>(const Tensor& x, R reduction) {
        return ctc_loss(x, labels, steps, counts, CtcOptions<R>{reduction, blank, true});
    };
    torch.expect("y", loss(logits, Reduction::none));
    torch.expect("y", loss(log_softmax(logits), Reduction::none));
    torch.expect("mean", full({}, loss(logits, Reduction(Reduction::mean)), dtype));
    torch.expect("sum", full({}, loss(logits, Reduction(Reduction::sum)), dtype));
    const Tensor padded = where(unsqueeze(arange(7) < unsqueeze(steps, 1), 2), logits, NAN);
    for (const Tensor& x : {logits, padded}) {
        torch.expect("d logits", gradient([&](const Tensor& in) { return sum(loss(in, Reduction::none) * dy); }, x));
    }
    torch.expect_all_used();
}

TEST_CASE("ctc_loss has all its derivatives, knows its limits, and refuses bad input") {
    const Tensor labels = reshape(integers({1, 1, 2, -100}), {2, 2}), steps = integers({4, 3}),
                 counts = integers({2, 1});
    check_op([&](const Tensor& x) { return ctc_loss(x, labels, steps, counts); }, {{2, 4, 3}});

    const Tensor even = zeros({2, 4, 3});
    const Tensor terms = ctc_loss(even, labels, integers({2, 0}), integers({2, 0}), {.reduction = Reduction::none});
    CHECK(terms.to_vector() == std::vector<double>{HUGE_VAL, 0});
    // Of the 3^1000 equally likely paths, 1000 * 1001 / 2 spell one label.
    const Real long_one = ctc_loss(zeros({1, 1000, 3}, f64), ones({1, 1}, i64), integers({1000}), integers({1}));
    CHECK_THAT(value(long_one), WithinRel(1000 * std::log(3) - std::log(500500), 1e-12));

    CHECK_THROWS_WITH(ctc_loss(even, labels, integers({5, 3}), counts), ContainsSubstring("input lengths from 0 to 4"));
    CHECK_THROWS_WITH(ctc_loss(even, labels, steps, integers({2, 3})), ContainsSubstring("label lengths from 0 to 2"));
    CHECK_THROWS_WITH(ctc_loss(even, labels, steps, integers({2, 2})), ContainsSubstring("got -100 at [1, 1]"));
    CHECK_THROWS_WITH(ctc_loss(even, labels, steps, counts, {.blank = 2}), ContainsSubstring("other than the blank"));
    CHECK_THROWS_WITH(ctc_loss(even, labels, steps, counts, {.blank = 3}), ContainsSubstring("a blank from 0 to 2"));
    CHECK_THROWS_WITH(ctc_loss(zeros({4, 2, 3}), labels, steps, counts), ContainsSubstring("[batch, time, classes]"));
}

TEST_CASE("Muon matches PyTorch") {
    const std::map<std::string, Muon> optimisers{
        {"muon wide", Muon{}},
        {"muon tall", Muon{0.1, {.momentum = 0.8, .nesterov = false, .weight_decay = 0.3}}},
        {"muon matched", Muon{0.1, {.ns_steps = 3, .match_rms_adamw = true}}}};
    const DType dtype = GENERATE(f64, f32);
    // Muon does not see the scale of its gradients, and takes a convolution's weight as a matrix.
    const bool stretched = GENERATE(false, true);
    for (const auto& named : optimisers) {
        Reference torch("training", named.first, dtype);
        const Tensor start = torch["start"];
        const Shape shape = stretched ? Shape{start.shape(0), 1, start.shape(1)} : start.shape();
        const Param weight{reshape(start, shape)};
        Muon opt = named.second;
        for (Index i = 0; i < 4; ++i) {
            opt.step(weight, Param{reshape(row(torch["gradients"], i), shape) * (stretched ? 0x1p100 : 1)});
        }
        const Tensor end = reshape(weight, start.shape());
        torch.expect("exact", end);
        CHECK(relative_error(end - start, torch["rounded"] - start) < 0.1);  // PyTorch iterates in bf16.
    }
}

TEST_CASE("Muon steps a vector as AdamW does, and resumes from a checkpoint") {
    seed(1);
    const Dense layer{3, 2}, other = clone(layer);
    Muon muon{0.01};
    AdamW adam{0.01, {.weight_decay = 0.1}};
    const auto slope = [&] { return map_params([](const Tensor& w) { return randn(w.shape()); }, layer); };
    for (int step = 0; step < 5; ++step) {
        const Dense g = slope();
        muon.step(layer, g);
        adam.step(other, g);
    }
    require_close(params(layer)["bias"].to_vector(), params(other)["bias"].to_vector(), 1e-6);

    const TemporaryFolder folder;
    save(folder / "run", layer, muon);
    Muon resumed;
    load(folder / "run", other, resumed);
    const Dense g = slope();
    muon.step(layer, g);
    resumed.step(other, g);
    CHECK(flatten(layer).to_vector() == flatten(other).to_vector());

    const Param still{ones({2, 2})};
    Muon{0.1, {.weight_decay = 0}}.step(still, Param{zeros({2, 2})});
    CHECK(still.to_vector() == std::vector<double>{1, 1, 1, 1});
    CHECK_THROWS_WITH((Muon{0.1, {.ns_steps = 0}}), ContainsSubstring("ns_steps"));
}

TEST_CASE("a rule that sees whole tensors gets groups and ties, and a step that throws has written nothing") {
    const Param a{ones({1, 2})}, b{ones({1, 2})}, g{tensor({3, 4}, {1, 2})}, none{zeros({1, 2})};
    OptimiserWith<RowScaled> opt{1};
    opt.add_group(b, {.lr = 0.5, .weight_decay = 1});
    CHECK_THROWS_WITH(opt.step(std::vector{a, b}, std::vector{g, none}), ContainsSubstring("leave '1' as f32"));
    CHECK(a.to_vector() == std::vector<double>{1, 1});
    opt.step(std::vector{a, b, a}, std::vector{g, g, g});
    require_close(a.to_vector(), {0.4, 0.2}, 1e-6);
    require_close(b.to_vector(), {-0.3, -0.4}, 1e-6);
    opt.step(a, g);
    require_close(a.to_vector(), {0.4 - 3 / std::sqrt(50), 0.2 - 4 / std::sqrt(50)}, 1e-6);
}

TEST_CASE("the metrics match scikit-learn") {
    const auto number = [](double x) { return full({}, x, f64); };
    const auto expect_counts = [&](Reference& sklearn, const Tensor& guess, const std::string& name, Average average) {
        sklearn.expect("precision " + name, number(precision(guess, sklearn["labels"], {average})));
        sklearn.expect("recall " + name, number(recall(guess, sklearn["labels"], {average})));
        sklearn.expect("f1 " + name, number(f1_score(guess, sklearn["labels"], {average})));
    };
    Reference two("training", "two classes", f64), many("training", "many classes", f64);
    expect_counts(two, two["scores"] > 0, "binary", Average::binary);
    two.expect("auc", number(roc_auc(two["scores"], two["labels"])));
    two.expect_all_used();
    for (const Tensor& guess : {many["logits"], argmax(many["logits"], 1)}) {
        expect_counts(many, guess, "macro", Average::macro);
        expect_counts(many, guess, "weighted", Average::weighted);
        expect_counts(many, guess, "micro", Average::micro);
    }
    many.expect("auc of four", number(roc_auc(softmax(slice(many["logits"], 1, 0, 4)), many["labels"])));
    many.expect_all_used();

    Reference numbers("training", "regression", f64);
    const Tensor guesses = numbers["guesses"], targets = numbers["targets"];
    for (const double scale : {1.0, 0x1p600, 0x1p-600})
        numbers.expect("all", number(r2_score(guesses * scale, targets * scale)));
    numbers.expect("first", number(r2_score(row(transpose(guesses), 0), row(transpose(targets), 0))));
}

TEST_CASE("the metrics at their edges") {
    const Tensor labels = integers({0, 1, 1}), tenths = full({3}, 0.1, f64);
    CHECK(precision(integers({0, 0, 0}), labels) == 0);
    CHECK(f1_score(integers({0}), integers({0})) == 0);
    CHECK(std::isnan(recall(zeros({0}, i64), zeros({0}, i64))));
    CHECK(std::isnan(recall(full({3, 2}, NAN), labels)));
    for (const Average average : {Average::binary, Average::macro, Average::micro, Average::weighted}) {
        for (const double share : {0.0, 0.3, 1.0}) {
            const Tensor guess = uniform({50}) < share, truth = uniform({50}) < share * share;
            for (const auto metric : {precision, recall, f1_score}) {
                CHECK(metric(guess, truth, {average}) == metric(cast(guess, i64), cast(truth, i64), {average}));
            }
        }
    }
    CHECK_THROWS_WITH(precision(integers({0, 2, 1}), labels), ContainsSubstring("set .average"));

    CHECK(roc_auc(tenths, labels) == 0.5);
    CHECK(std::isnan(roc_auc(tenths, integers({1, 1, 1}))));
    CHECK(std::isnan(roc_auc(tensor({0, NAN, 1}), labels)));
    CHECK_THROWS_WITH(roc_auc(tenths, integers({-1, 1, 1})), ContainsSubstring("got -1"));
    CHECK_THROWS_WITH(roc_auc(ones({3, 2}), labels), ContainsSubstring("softmax"));

    CHECK(r2_score(tenths, tenths) == 1);
    CHECK(r2_score(2 * tenths, tenths) == 0);
    CHECK(std::isnan(r2_score(tenths * NAN, tenths)));
    CHECK(std::isnan(r2_score(ones({1}), ones({1}))));
    CHECK_THROWS_WITH(r2_score(ones({3, 1}), ones({3})), ContainsSubstring("one shape"));
}
