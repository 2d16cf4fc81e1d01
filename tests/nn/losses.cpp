#include <numbers>

#include "support.hpp"

using namespace ebb;
using std::numbers::ln2;
using testing::inf, testing::not_a_number, testing::relative_error, testing::same;

namespace {

using Loss = Real (*)(const Tensor&, const Tensor&);

#define MEAN_OF(name) +[](const Tensor& a, const Tensor& b) { return name(a, b); }

const Loss pairwise_losses[] = {MEAN_OF(mse),
                                MEAN_OF(mae),
                                MEAN_OF(huber_loss),
                                MEAN_OF(cross_entropy),
                                MEAN_OF(binary_cross_entropy),
                                MEAN_OF(binary_focal_loss),
                                MEAN_OF(hinge_loss),
                                MEAN_OF(poisson_loss),
                                MEAN_OF(kl_divergence),
                                MEAN_OF(gaussian_kl)};

Tensor slopes(Loss loss, const Tensor& a, const Tensor& b) {
    return gradient([&](const Tensor& x) { return loss(x, b); }, a);
}

Tensor cycling_labels(Index rows, Index classes) {
    std::vector<Index> labels(rows);
    for (Index i = 0; i < rows; ++i) labels[i] = i * 7 % classes;
    return tensor(labels, i64);
}

}  // namespace

TEST_CASE("Losses pass the gradient check in both arguments") {
    for (const Loss loss : pairwise_losses) {
        if (loss == pairwise_losses[6]) continue;  // The hinge's targets cannot vary.
        if (loss == pairwise_losses[3] || loss == pairwise_losses[8]) {
            check_op([=](const Tensor& a, const Tensor& b) { return square(loss(log_softmax(a), softmax(b))); },
                     {{3, 7}, {3, 7}});
            continue;
        }
        // Squared, so that the adjoint of the loss is itself tracked under nesting.
        check_op([=](const Tensor& a, const Tensor& b) { return square(loss(4 * a - 2, b)); }, {{3, 7}, {3, 7}},
                 {.low = 0.1, .high = 0.9});
    }
    check_op([](const Tensor& a) { return hinge_loss(a, tensor({1, -1, -1, 1, 1}, i64)); }, {{5}});
    check_op(
        [](const Tensor& a, const Tensor& b) {
            return square(binary_cross_entropy(a, sigmoid(b), {.reduction = Reduction::none, .positive_weight = 2}));
        },
        {{19}, {19}});
    check_op([](const Tensor& a, const Tensor& b) { return gaussian_kl(a, b, {.reduction = Reduction::none}); },
             {{2, 3}, {2, 3}});
}

TEST_CASE("Losses on labels pass the gradient check") {
    const Index classes = GENERATE(2, 4, 10, 16, 19);
    const Tensor labels = reshape(cycling_labels(6, classes), {2, 3});
    const Shape shape{2, 3, classes};
    check_op([&](const Tensor& x) { return square(cross_entropy(x, labels)); }, {shape});
    check_op(
        [&](const Tensor& x) { return square(cross_entropy(x, cast(labels, u8), {.reduction = Reduction::none})); },
        {shape});
    check_op([&](const Tensor& x) { return focal_loss(x, labels); }, {shape});
    check_op(
        [&](const Tensor& x, const Tensor& w) {
            return cross_entropy(x, labels, {.class_weights = exp(w), .label_smoothing = 0.1});
        },
        {shape, {classes}});
}

TEST_CASE("Fused losses equal their formulas across blocks and threads") {
    const DType dtype = GENERATE(f32, f64);
    const double tolerance = dtype == f32 ? 1e-5 : 1e-12;
    for (const Shape& shape : {Shape{9001, 3}, Shape{700, 37}, Shape{5, 5003}}) {
        const Tensor logits = 5 * randn(shape, dtype), labels = cycling_labels(shape[0], shape[1]);
        const Tensor hot = cast(reshape(labels, {-1, 1}) == arange(shape[1]), dtype);
        const auto fused = value_and_gradient(
            [&](const Tensor& x) {
                return cross_entropy(x, labels, {.reduction = Reduction::sum}) +
                       binary_cross_entropy(x, hot, {.reduction = Reduction::sum});
            },
            logits);
        const auto spelled =
            value_and_gradient([&](const Tensor& x) { return sum(softplus(x) - hot * (x + log_softmax(x))); }, logits);
        CHECK_THAT(fused.value, WithinRel(spelled.value, tolerance));
        CHECK(relative_error(fused.gradient, spelled.gradient) < tolerance);
    }
}

TEST_CASE("Cross-entropy at the edge") {
    const DType dtype = GENERATE(f32, f64);
    const Loss loss = MEAN_OF(cross_entropy);
    const Tensor logits = tensor({-inf, 1, 1}, {1, 3}, dtype);
    for (const Tensor& target : {tensor({1}, i64), tensor({0, 1, 0}, {1, 3}, dtype)}) {
        CHECK_THAT(value(loss(logits, target)), WithinRel(ln2, 1e-6));
        CHECK(relative_error(slopes(loss, logits, target), tensor({0, -0.5, 0.5}, {1, 3}, dtype)) < 1e-6);
    }
    CHECK(loss(logits, tensor({0}, i64)) == inf);
    CHECK(loss(tensor({1e30, -1e30}, dtype), tensor({0}, {}, i64)) == 0);
    CHECK(slopes(loss, zeros({0, 3}, dtype), zeros({0}, i64)).shape() == Shape{0, 3});

    const Tensor half_bad = tensor({not_a_number, 0, 0, 0}, {2, 2}, dtype), labels = tensor({1, 1}, i64);
    const auto second = [&](const Tensor& x) {
        return Real(cross_entropy(x, labels, {.reduction = Reduction::none})[1]);
    };
    CHECK(same(gradient(second, half_bad), tensor({0, 0, 0.5, -0.5}, {2, 2}, dtype)));
}

TEST_CASE("Binary cross-entropy at the edge") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor logits = tensor({40, 0, -1000, 1000}, dtype), target = tensor({0, 0, 1, 1}, dtype);
    const Tensor terms = binary_cross_entropy(logits, target, {.reduction = Reduction::none});
    CHECK(terms[0] == 40);
    CHECK_THAT(value(terms[1]), WithinRel(ln2, 1e-6));
    CHECK(terms[2] == 1000);
    CHECK(terms[3] == 0);
    const Loss loss = MEAN_OF(binary_cross_entropy);
    CHECK(same(4 * slopes(loss, logits, target), tensor({1, 0.5, -1, 0}, dtype)));
    CHECK(loss(tensor({inf, -inf}, dtype), tensor({1, 0}, boolean)) == 0);
    CHECK_THAT(value(loss(tensor({30}, dtype), tensor({1}, u8))), WithinRel(std::exp(-30.0), 1e-5));
}

TEST_CASE("Sure predictions and zero targets have finite losses and gradients") {
    CHECK(kl_divergence(tensor({-inf, 0}), tensor({0, 1})) == 0);
    CHECK(poisson_loss(tensor({-inf}), tensor({0})) == 0);
    const Loss focal = [](const Tensor& a, const Tensor& b) { return focal_loss(a, b, {.gamma = 0.5}); };
    const Loss binary = [](const Tensor& a, const Tensor& b) { return binary_focal_loss(a, b, {.gamma = 0.5}); };
    CHECK(all_true(isfinite(slopes(focal, tensor({200, 0, 20, 0}, {2, 2}), tensor({0, 0}, i64)))));
    CHECK(all_true(isfinite(slopes(binary, tensor({200, -200}), tensor({1, 0})))));
}

TEST_CASE("A NaN prediction shows in every loss") {
    for (const Loss loss : pairwise_losses) {
        CHECK(isnan(loss(tensor({0, not_a_number}), loss == pairwise_losses[6] ? ones({2}) : tensor({0, 1}))));
    }
    for (const Index at : {0, 1, 2}) {
        Tensor logits = zeros({1, 3});
        logits(0, at) = not_a_number;
        CHECK(isnan(cross_entropy(logits, tensor({1}, i64))));
    }
}

TEST_CASE("Losses never broadcast, and refuse what they cannot mean") {
    for (const Loss loss : pairwise_losses) {
        CHECK_ERROR(loss(ones({2, 1}), ones({2})), "[2, 1]");
        CHECK_ERROR(loss(ones({2, 2}), ones({2})), "[2, 2]", "[2]");
        CHECK_ERROR(loss(ones({2, 3}), ones({1, 3})), "[2, 3]", "[1, 3]");
        CHECK_ERROR(loss(ones({2}), ones({2}, f64)), "f32", "f64");
    }
    const Tensor logits = zeros({2, 3}), labels = tensor({0, 1}, i64);
    CHECK_ERROR(cross_entropy(logits, tensor({0, 3}, i64)), "cross_entropy", "0 to 2", "got 3");
    CHECK_ERROR(cross_entropy(logits, tensor({-7, 0}, i64), {.label_smoothing = 0.1}), "got -7");
    CHECK_ERROR(focal_loss(logits, tensor({0, 200}, u8)), "focal_loss", "got 200");
    CHECK_ERROR(cross_entropy(logits, zeros({2, 1}, i64)), "[2, 3]", "[2, 1]");
    CHECK_ERROR(cross_entropy(logits, labels, {.class_weights = ones({2})}), "[3]", "[2]");
    CHECK_ERROR(cross_entropy(logits, labels, {.label_smoothing = 2}), "label_smoothing", "2");
    CHECK_ERROR(binary_cross_entropy(zeros({2}), tensor({1, 255})), "[0, 1]", "255");
    CHECK_ERROR(hinge_loss(zeros({2}), labels), "-1 or 1", "got 0");
    CHECK_ERROR(poisson_loss(zeros({1}), tensor({-2})), "-2");
    CHECK_ERROR(huber_loss(logits, logits, {.delta = 0}), "delta");
}

TEST_CASE("Target probabilities are a distribution over two classes or more, on the last axis") {
    const Tensor even = full({1, 2}, -ln2), on_axis_1 = softmax(reshape(arange(12, f32), {2, 3, 2}), 1);
    for (const Loss loss : {MEAN_OF(cross_entropy), MEAN_OF(kl_divergence)}) {
        CHECK_ERROR(loss(even, tensor({4, -3}, {1, 2})), "probabilities of at least 0", "-3");
        CHECK_ERROR(loss(even, tensor({1, 1}, {1, 2})), "sum to 1", "got 2 in row 0");
        CHECK_ERROR(loss(even, tensor({0, 0}, {1, 2})), "sum to 1", "got 0");
        CHECK_ERROR(loss(log(on_axis_1), on_axis_1), "[2, 3, 2]", "move the classes last");
        CHECK_ERROR(loss(zeros({2, 1}), ones({2, 1})), "two classes or more", "binary_cross_entropy");
        CHECK(isfinite(loss(full({3}, -std::log(3)), full({3}, 0.333))));
        CHECK(isnan(loss(even, tensor({not_a_number, 1.0}, {1, 2}))));
    }
    CHECK_ERROR(cross_entropy(zeros({2, 1}), zeros({2}, i64)), "two classes or more");
    CHECK_ERROR(cross_entropy(zeros({2, 1}), zeros({2}, i64), {.ignore_label = 5}), "two classes or more");
    CHECK_ERROR(focal_loss(zeros({2, 1}), zeros({2}, i64)), "two classes or more");
    CHECK_ERROR(kl_divergence(exp(even), exp(even)), "expected log-probabilities", "log_softmax");
}

TEST_CASE("A loss that takes logits refuses what sigmoid or softmax made") {
    const Tensor z = tensor({5, -5, 1, 0}, {2, 2}), y = tensor({1, 0, 0, 1}, {2, 2}), labels = tensor({0, 1}, i64);
    const auto through = [&](Loss loss, const Tensor& target, const AnyLayer& layer) {
        return gradient([&](const Tensor& x) { return loss(layer(x), target); }, z);
    };
    const Loss binary = MEAN_OF(binary_cross_entropy);
    using T = const Tensor&;
    const std::vector<AnyLayer> squashing{Chain{sigmoid},
                                          Dense{2, 2, sigmoid},
                                          Chain{Dense{2, 2}, sigmoid, Flatten{}},
                                          [](T x) {
                                              return reshape(sigmoid(reshape(x, {4})), {2, 2});
                                          },
                                          [](T x) { return clamp(transpose(sigmoid(x)), 0.01, 0.99); },
                                          [](T x) { return cast(sigmoid(cast(x, f64)), f32); },
                                          [](T x) {
                                              return slice(sigmoid(concat({x, x})), 0, 1, 3);
                                          },
                                          [](T x) {
                                              return stack({sigmoid(row(x, 0)), row(sigmoid(x), 1)});
                                          }};
    for (const AnyLayer& layer : squashing) {
        for (const Loss loss : {binary, MEAN_OF(binary_focal_loss), MEAN_OF(cross_entropy)}) {
            CHECK_ERROR(through(loss, y, layer), "expected logits", "leave the sigmoid out");
        }
    }
    for (const Loss loss : {MEAN_OF(cross_entropy), MEAN_OF(focal_loss)}) {
        CHECK_ERROR(through(loss, labels, Chain{Dense{2, 2}, softmax}), "the result of softmax");
    }
    CHECK_ERROR(through(MEAN_OF(poisson_loss), y, Dense{2, 2, exp}), "a log-rate", "exp");
    CHECK_ERROR(gradient([](T x) { return gaussian_kl(x, softplus(x)); }, z), "a log-variance", "softplus");

    const std::vector<AnyLayer> fine{Chain{sigmoid, Dense{2, 2}}, [](T x) { return 30 * sigmoid(x); },
                                     [](T x) {
                                         return slice(concat({sigmoid(x), x}), 0, 2, 4);
                                     }};
    for (const AnyLayer& layer : fine) CHECK(all_true(isfinite(through(binary, y, layer))));
    CHECK(relative_error(through(MEAN_OF(cross_entropy), labels, Chain{log_softmax}),
                         slopes(MEAN_OF(cross_entropy), z, labels)) < 1e-6);
    // Small logits lie in [0, 1] too.
    CHECK(relative_error(slopes(binary, y, y), (sigmoid(y) - y) / 4) < 1e-6);
}

TEST_CASE("A weighted mean") {
    CHECK(weighted_mean(tensor({1.0, 5.0, not_a_number}), tensor({3, 1, 0})) == 2);
    CHECK(weighted_mean(tensor({1, 5}), tensor({0, 1}, boolean)) == 5);
    CHECK(weighted_mean(tensor({1, 5}), zeros({2})) == 0);
    check_op([](const Tensor& x, const Tensor& w) { return weighted_mean(x, exp(w)); }, {{2, 3}, {2, 3}});
    CHECK_ERROR(weighted_mean(ones({2}), tensor({1, -1})), "weights of at least 0", "-1");
    CHECK_ERROR(weighted_mean(ones({2, 1}), ones({2})), "[2, 1]", "[2]");
}

TEST_CASE("Accuracy and the confusion matrix") {
    const Tensor scores = tensor({5, 1, 0, 0, 2, 1, 0, 3, 1, 0, 0, 9}, {4, 3}), labels = tensor({0, 1, 2, 2}, u8);
    const Tensor counts = tensor({1, 0, 0, 0, 1, 0, 0, 1, 1}, {3, 3}, i64);
    CHECK(accuracy(scores, labels) == 0.75);
    CHECK(accuracy(tensor({-1, 2}) > 0, tensor({0, 0}, i64)) == 0.5);
    CHECK(same(confusion_matrix(scores, labels), counts));
    CHECK(same(confusion_matrix(argmax(scores, 1), labels, 3), counts));
    CHECK_ERROR(accuracy(scores, zeros({4, 1}, i64)), "[4, 3]", "[4, 1]");
    CHECK_ERROR(accuracy(zeros({4, 1}), zeros({4}, i64)), "logits > 0");
    CHECK_ERROR(accuracy(tensor({-1, 2}) > 0, tensor({-1, 1}, i64)), "0 to 1", "got -1");
    CHECK_ERROR(accuracy(labels, tensor({0, 1, 2, -100}, i64)), "at least 0", "-100");
    CHECK(std::isnan(accuracy(scores * not_a_number, labels)));
    CHECK_ERROR(confusion_matrix(scores * not_a_number, labels), "NaN");
    CHECK_ERROR(confusion_matrix(labels, labels, 2), "got 2");
    CHECK_ERROR(confusion_matrix(labels, labels), "number of classes");
}
