#include <any>

#include "core/common.hpp"

namespace {

Param scalar(double x) { return Param{full({}, x, f64)}; }

struct Pair {
    Param p, r;
    EBB_FIELDS(p, r)
};

struct Everything {
    Pair pair{scalar(1), scalar(2)};
    std::vector<Param> list{scalar(3), pair.p};
    std::map<std::string, std::array<Param, 1>> named{{"a", {scalar(4)}}};
    std::tuple<Param, int> mixed{scalar(5), 0};
    std::optional<Param> present = scalar(6), absent;
    State running{ones({2}, f64)}, steps{zeros({}, i64)};
    Mode mode;
    Tensor constant = ones({1}, f64);
    double rate = 0.5;
    EBB_FIELDS(pair, list, named, mixed, present, absent, running, steps, mode, constant, rate)
};

struct Forgetful {
    Param listed = scalar(1);
    std::vector<Param> forgotten{scalar(2)};
    EBB_FIELDS(listed)
};

struct PlainlyForgetful {
    Param listed;
    int size = 0;
    Pair forgotten;
    std::any anything;
    EBB_FIELDS(listed)
};
static_assert(detail::members_that_are<detail::IsTrainable, PlainlyForgetful>() == 2);

}  // namespace

TEST_CASE("paths read as PyTorch's, and a tied cell appears once") {
    const Everything tree;
    const Params ps = params(tree);
    CHECK(ps.names() == std::vector<std::string>{"pair.p", "pair.r", "list.0", "named.a.0", "mixed.0", "present"});
    CHECK(same_cell(ps["pair.r"], ps[1]));
    CHECK(parameter_count(tree) == 6);
    CHECK(flatten(tree).to_vector() == Values{1, 2, 3, 4, 5, 6});
    CHECK(params(tree.pair, tree.pair.p, tree.list).names() == std::vector<std::string>{"0.p", "0.r", "2.0"});
    CHECK_THROWS_WITH(ps["nothing"], ContainsSubstring("nothing"));

    struct Local {
        Param only = scalar(1);
        EBB_FIELDS(only)
    };
    CHECK(params(Local{}).names()[0] == "only");
}

TEST_CASE("a tied weight's gradient is summed, in both styles") {
    const Param w = scalar(1);
    const Pair tied{w, w};
    const auto loss = [](const Pair& m) { return 2 * m.p() + sum(3 * m.r); };
    const Pair g = gradient(loss, tied);
    CHECK((value(g.p) == 5 && same_cell(g.p, g.r) && !same_cell(g.p, w)));
    const Grads gs = gradient([&] { return loss(tied); }, params(tied, w));
    CHECK((gs.size() == 1 && value(gs[w]) == 5));
    CHECK_THROWS_WITH(gs[scalar(1)], ContainsSubstring("not in the Params"));
}

TEST_CASE("tracking follows the cell") {
    Pair model{scalar(2), scalar(3)};
    const Tensor snapshot = transpose(model.p);
    const Pair g = gradient([&](const Pair& m) { return sum(m.p * model.r * snapshot); }, model);
    CHECK(flatten(g).to_vector() == Values{6, 4});

    const Params ps = params(model);
    model.p = full({}, 10, f64);
    CHECK(value(snapshot) == 2);
    CHECK(value(gradient([&] { return sum(model.p * model.r); }, ps)[model.r]) == 10);
    CHECK(value(gradient([](const Pair& m) { return sum(stop_gradient(m).p * m.p); }, model).p) == 10);
    CHECK(value(gradient([](const Param& p) { return sum(p * p); }, model.r)) == 6);

    const auto writes = [&] {
        model.p = zeros({}, f64);
        return sum(model.p);
    };
    CHECK_THROWS_WITH(gradient(writes, ps), ContainsSubstring("being differentiated"));
    CHECK_THROWS_WITH(model.p = zeros({2}, f64), ContainsSubstring("f64[]") && ContainsSubstring("f64[2]"));
    CHECK_THROWS_AS(model.p = zeros({}), Error);
    model.p -= 4;
    CHECK(value(model.p) == 6);
}

TEST_CASE("unused and frozen parameters read as zeros and are marked") {
    const Everything tree;
    freeze(tree.pair.r);
    const auto loss = [](const Everything& m) {
        static_cast<void>(m.present->tensor()() * sum(m.named.at("a")[0]));  // computed, but no part of the loss
        return m.pair.p() * m.list[1]() * m.pair.r() - 0 * m.list[0]();
    };
    const Everything g = gradient(loss, tree);
    CHECK(flatten(g).to_vector() == Values{4, 0, 0, 0, 0, 0});
    std::vector<bool> unused;
    for (const Param& p : params(g)) unused.push_back(p.unused());
    CHECK(unused == std::vector{false, true, false, true, true, true});
    unfreeze(tree);
    CHECK(value(gradient(loss, tree).pair.r) == 1);
}

TEST_CASE("a loss that reaches no parameter is an error") {
    const Param p = scalar(1);
    CHECK(value(gradient([&] { return sum(p); }, params(p))[p]) == 1);
    CHECK_THROWS_WITH(gradient([&] { return sum(stop_gradient(p)); }, params(p)), ContainsSubstring("no parameter"));
}

TEST_CASE("a Param outside the tree is reported") {
    const Forgetful model;
    CHECK_THROWS_WITH(params(model), ContainsSubstring("EBB_FIELDS"));
    CHECK_THROWS_WITH(clone(model), ContainsSubstring("EBB_FIELDS"));
    CHECK_THROWS_WITH(gradient([](const Forgetful& m) { return sum(m.listed); }, model),
                      ContainsSubstring("EBB_FIELDS"));
    freeze(model.forgotten);
    CHECK(params(model).size() == 1);
    CHECK_THROWS_WITH(gradient([](const auto&) { return 0.0; }, std::vector{ones({1})}), ContainsSubstring("none"));
}

TEST_CASE("copies share cells; clones, casts and maps do not") {
    Everything tree;
    const Everything shared = tree, deep = clone(tree), narrow = cast(tree, f32);
    tree.pair.p = full({}, 9, f64);
    tree.running = zeros({2}, f64);
    eval_mode(tree);
    CHECK((value(shared.pair.p) == 9 && !shared.mode.training()));
    CHECK((value(deep.pair.p) == 1 && deep.running[0] == 1 && deep.mode.training()));
    CHECK(same_cell(deep.pair.p, deep.list[1]));
    CHECK((narrow.list[0].dtype() == f32 && narrow.running.dtype() == f32 && narrow.constant.dtype() == f32));
    CHECK(narrow.steps.dtype() == i64);
    CHECK(flatten(map_params([](T a, T b) { return a - b; }, tree, deep)).to_vector() == Values{8, 0, 0, 0, 0, 0});

    blend_params(tree, deep, 0.25);
    CHECK((value(tree.pair.p) == 7 && tree.running[0] == 0.25));
    copy_params(tree, deep);
    CHECK((value(shared.pair.p) == 1 && !tree.mode.training()));

    // Each is blended with what the other held before, and a snapshot keeps its numbers.
    const Param left = scalar(1), right = scalar(5), lone = scalar(2);
    const Tensor snapshot = lone;
    blend_params(std::vector{left, right, lone}, std::vector{right, left, scalar(6)}, 0.25);
    CHECK((value(left) == 2 && value(right) == 4 && value(lone) == 3 && value(snapshot) == 2));

    const Pair to{scalar(1), scalar(1)};
    CHECK_THROWS_WITH(copy_params(to, Pair{scalar(2), Param{ones({3}, f64)}}), ContainsSubstring("at r"));
    CHECK(value(to.p) == 1);
}

TEST_CASE("flatten and unflatten are differentiable") {
    const Pair shape{Param{zeros({2, 2})}, Param{zeros({2})}};
    check_op(
        [&](T flat) {
            const Pair m = unflatten(shape, flat);
            return flatten(m) * sum(matmul(m.p, m.r));
        },
        {{6}});
    check_op(
        [&](T flat) {
            return flatten(gradient([](const Pair& m) { return sum(tanh(matmul(m.p, m.r))); }, unflatten(shape, flat)));
        },
        {{6}});
    CHECK_THROWS_WITH(unflatten(shape, zeros({5})), ContainsSubstring("[6]") && ContainsSubstring("[5]"));
    CHECK_THROWS_WITH(unflatten(shape, zeros({7})), ContainsSubstring("[7]"));
}

TEST_CASE("a gradient inside a loss, and a pullback, work on trees") {
    const Pair model{scalar(2), scalar(3)};
    const auto penalty = [](const Pair& m) {
        return sum(square(gradient([](const Pair& n) { return sum(n.p * n.p * n.r); }, m).p));  // (2 p r)^2
    };
    CHECK(flatten(gradient(penalty, model)).to_vector() == Values{144, 96});

    Pair changing = clone(model);
    const auto [y, back] = pullback([&] { return stack({changing.p * changing.r, changing.p}); }, params(changing));
    changing.r = zeros({}, f64);
    CHECK(value(back(tensor({1, 10}, f64))[changing.p]) == 13);
}

TEST_CASE("many parameters are found by hashing") {
    std::vector<Param> many;
    for (int i = 0; i < 500; ++i) many.push_back(i % 5 == 4 ? many[i / 2] : scalar(i));
    const auto loss = [](const std::vector<Param>& all) {
        Real total = 0;
        for (const Param& p : all) total += p();
        return total;
    };
    CHECK(parameter_count(many) == 400);
    CHECK(sum(flatten(gradient(loss, many))) == 500);
}
