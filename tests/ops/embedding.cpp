#include "ebb/io/checkpoint.hpp"
#include "ebb/optim.hpp"
#include "ops/common.hpp"
#include "support/files.hpp"

namespace {

Tensor rows(std::initializer_list<detail::ListEntry> positions) { return tensor(positions, i64); }

Embedding small_table(bool sparse) {
    Rng rng(4);
    return {9, 3, {.dtype = f64, .rng = &rng, .sparse = sparse}};
}

/// It reads the table three times, once under `checkpoint`.
Real loss_of(const Embedding& table, T at) {
    const auto again = [=](T h) { return h * table(flip(at, 0)); };
    return sum(sin(checkpoint(again)(table(at)) + table(roll(at, 1, 0))));
}

Embedding gradient_at(const Embedding& table, T at) {
    return gradient([&](const Embedding& m) { return loss_of(m, at); }, table);
}

/// One step on two batches, clipped in both ways. The implicit style takes every other turn.
void train_step(const Embedding& table, Optimiser& opt, T first, T second) {
    const auto step = [&]<class Gradients>(const auto& tree, const std::function<Gradients(T)>& slopes) {
        Accumulator<Gradients> batch;
        batch.add(slopes(first), 3);
        batch.add(slopes(second), 2);
        const Gradients g = batch.take();
        clip_by_value(g, 0.6);
        REQUIRE(clip_by_norm(g, 0.5) > 0.5);
        opt.step(tree, g);
    };
    const Params ps = params(table);
    if (opt.steps() % 2 == 0) return step(table, std::function([&](T at) { return gradient_at(table, at); }));
    step(ps, std::function([&](T at) { return gradient([&] { return loss_of(table, at); }, ps); }));
}

std::vector<Optimiser> every_optimiser() {
    return {Sgd{0.1, {.momentum = 0.9, .weight_decay = 0.1}},
            Adam{0.1},
            AdamW{0.1},
            AmsGrad{0.1},
            AdaMax{0.1},
            NAdam{0.1},
            RAdam{0.1},
            RmsProp{0.1, {.momentum = 0.5, .centered = true}},
            AdaGrad{0.1},
            AdaDelta{},
            Lion{0.1}};
}

}  // namespace

TEST_CASE("an embedding's derivatives are those of a gather, however they are kept") {
    const Tensor at = tensor({2, 0, 2, 3}, {2, 2}, i64);
    for (const bool sparse : {false, true}) {
        check_op([&](T w) { return loss_of(Embedding{w * w, {.sparse = sparse}}, at); }, {{5, 2}});
    }
    const Embedding table = small_table(false);
    const auto slopes = [&] { return gradient_at(table, at).weight.tensor(); };
    CHECK(same(under(as_if_large, slopes), under(as_if_small, slopes)));
    CHECK(same(gradient_at(small_table(true), zeros({0}, i64)).weight, zeros({9, 3}, f64)));
}

TEST_CASE("every optimiser takes rows as it takes their dense form") {
    for (const Optimiser& fresh : every_optimiser()) {
        const auto trained = [&] {
            const Embedding table = small_table(false);
            Optimiser opt = fresh;
            for (int i = 0; i < 3; ++i) train_step(table, opt, rows({1, 4 + i, 1}), rows({8 - i, 1, 0}));
            return table.weight.tensor();
        };
        CHECK(relative_error(under(as_if_large, trained), under(as_if_small, trained)) < 1e-12);
    }
}

TEST_CASE("with sparse, only the rows that were read move") {
    for (const Optimiser& fresh : every_optimiser()) {
        const Embedding sparse = clone(small_table(true)), dense = small_table(false);
        const Tensor start = sparse.weight, read = rows({1, 4, 7}), unread = rows({0, 2, 3, 5, 6, 8});
        Optimiser ours = fresh, theirs = fresh;
        for (int i = 0; i < 2; ++i) {
            train_step(sparse, ours, rows({1, 4, 1}), rows({7, 1}));
            train_step(dense, theirs, rows({1, 4, 1}), rows({7, 1}));
        }
        CHECK(relative_error(gather(sparse.weight, read), gather(dense.weight, read)) < 1e-12);
        CHECK(same(gather(sparse.weight, unread), gather(start, unread)));

        const Tensor before = gather(sparse.weight, read);
        train_step(sparse, ours, rows({0, 2}), rows({3, 2}));
        CHECK(same(gather(sparse.weight, read), before));
    }
}

TEST_CASE("which rows a sparse step takes") {
    Embedding table{zeros({3, 1}), {.sparse = true}};
    const auto slopes = [&](double a, double b) {
        return gradient([&](const Embedding& m) { return sum(m(rows({1, 1})) * tensor({a, b}, {2, 1})); }, table);
    };
    SECTION("repeats are summed first") {
        AdaGrad{1}.step(table, slopes(3, -1));
        CHECK(table.weight.to_vector() == Values{0, -1, 0});
    }
    Sgd decay{0.5, {.weight_decay = 1}};
    table.weight = ones({3, 1});
    SECTION("a row with a gradient of zero was still read, even once the whole has been looked at") {
        const Embedding g = slopes(1, -1);
        CHECK(g.weight.to_vector() == Values{0, 0, 0});
        decay.step(table, g);
        CHECK(table.weight.to_vector() == Values{1, 0.5, 1});
    }
    SECTION("of a gradient that has been changed, those that are not zero") {
        Embedding g = slopes(1, 1);
        g.weight.scatter(rows({2}), ones({}));
        decay.step(table, map_params([](T x) { return 2 * x; }, g));
        CHECK(table.weight.to_vector() == Values{1, -1.5, -0.5});
    }
    SECTION("a weight that is replaced stays sparse") {
        Embedding other = table;
        other.weight = Param{ones({2, 1})};
        decay.step(other, gradient([](const Embedding& m) { return sum(m(rows({0}))); }, other));
        CHECK(other.weight.to_vector() == Values{0, 1});
    }
}

TEST_CASE("a sparse table that is tied to a Dense trains as a dense one") {
    const auto trained = [](bool sparse) {
        const Embedding table = small_table(sparse);
        const Dense scores{table.weight};
        const Params ps = params(table, scores);
        AdamW opt{0.1};
        for (int i = 0; i < 3; ++i) {
            const auto loss = [&] {  // The table is read both before and after the product.
                const Real fit = cross_entropy(scores(table(rows({i, 5}))), rows({3, 4}));
                return fit + loss_of(table, rows({2, 2}));
            };
            opt.step(ps, gradient(loss, ps));
        }
        return table.weight.tensor();
    };
    CHECK(relative_error(trained(true), trained(false)) < 1e-12);
}

TEST_CASE("a step costs memory for the rows that were read, not for the table") {
    for (const bool sparse : {false, true}) {
        const Embedding table{ones({100'000, 8}), {.sparse = sparse}};
        Optimiser opt = AdamW{};
        const auto step = [&] { train_step(table, opt, rows({5, 99'999, 5}), rows({0, 70'000})); };
        step();
        CHECK(peak_of(step) < 100'000);
        CHECK(peak_of(step) < 100'000);
    }
}

TEST_CASE("sparse training resumes from a checkpoint") {
    const TemporaryFolder folder;
    const Embedding table = small_table(true), resumed{9, 3, {.dtype = f64, .sparse = true}};
    Optimiser opt = AdamW{0.1}, later = AdamW{};
    train_step(table, opt, rows({1, 2}), rows({3, 1}));
    save(folder / "run", table, opt);
    load(folder / "run", resumed, later);
    train_step(table, opt, rows({1, 5}), rows({6, 1}));
    train_step(resumed, later, rows({1, 5}), rows({6, 1}));
    CHECK(same(resumed.weight, table.weight));
}

TEST_CASE("the padding row starts as zeros and gets no gradient") {
    for (const bool sparse : {false, true}) {
        const Embedding table{4, 2, {.dtype = f64, .padding_index = 1, .sparse = sparse}};
        const Tensor at = rows({1, 3, 1});
        const auto loss = [&](const Embedding& m) { return sum(exp(m(at))); };
        AdamW{0.1}.step(table, gradient(loss, table));
        CHECK(same(row(table.weight, 1), zeros({2}, f64)));
        CHECK(at.to_vector() == Values{1, 3, 1});
        const Tensor curvature = hessian([&](T w) { return loss(Embedding{w, {.padding_index = 1}}); }, zeros({4, 1}));
        CHECK(masked_select(curvature, curvature != 0).to_vector() == Values{1});
    }
    CHECK(Embedding{4, 2, {.padding_index = 0, .sparse = true}}.label() == "Embedding{4, 2, padding index 0, sparse}");
    CHECK_ERROR((Embedding{4, 2, {.padding_index = 4}}), "Embedding{4, 2", "0 to 3, got 4");
}
