// The ways in which a parameter can be read but not trained.

#include <ebb/core.hpp>
#include <ebb/nn.hpp>

#include "support/catch.hpp"
#include "support/warnings.hpp"

using namespace ebb;
using ebb::testing::Warnings;

namespace {

using Names = std::vector<std::string>;

Chain two_layers() { return {Dense{3, 2, tanh}, Dense{2, 1}}; }

Real output(const auto& model) { return sum(model(ones({4, 3}))); }

struct Shared {
    std::shared_ptr<Dense> body = std::make_shared<Dense>(3, 2, static_cast<Activation>(tanh));
    std::shared_ptr<const Dense> head = std::make_shared<Dense>(2, 1);
    std::shared_ptr<Dense> absent;
    EBB_FIELDS(body, head, absent)
    Tensor operator()(const Tensor& x) const { return (*head)((*body)(x)); }
};

/// Listed in another order than declared.
struct Unique {
    std::unique_ptr<Dense> head = std::make_unique<Dense>(2, 1);
    std::unique_ptr<Dense> body = std::make_unique<Dense>(3, 2, static_cast<Activation>(tanh));
    double gain = 1;
    EBB_FIELDS(body, head, gain)
    Tensor operator()(const Tensor& x) const { return gain * (*head)((*body)(x)); }
};

struct Node {
    Param weight{ones({1})};
    std::vector<std::unique_ptr<Node>> children;
    std::map<std::string, std::optional<std::shared_ptr<Node>>> named;
    EBB_FIELDS(weight, children, named)
};

template <class Member>
struct Unlisted {
    Dense listed{3, 1};
    Member forgotten{};
    EBB_FIELDS(listed)
};

struct Module {
    virtual ~Module() = default;
    virtual Tensor operator()(const Tensor& x) const = 0;
};

struct Opaque;

}  // namespace

TEST_CASE("a Params that a replaced layer has made stale is refused") {
    const auto check = [](const auto& loss) {
        Chain model = two_layers();
        const Params ps = params(model);
        gradient([&] { return loss(model); }, ps);
        model[-1] = Dense{2, 1};
        const auto advice = Catch::Matchers::Matches(".*\"1.weight\".*call params again.*");
        CHECK_THROWS_WITH(gradient([&] { return loss(model); }, ps), advice);
        CHECK_THROWS_WITH(pullback([&] { return loss(model); }, ps), advice);
        gradient([&] { return loss(model); }, params(model));
    };
    check([](const Chain& m) { return output(m); });
    check([](const Chain& m) { return sum(checkpoint([&](const Tensor& x) { return m(x); })(ones({4, 3}))); });
    check([](const Chain& m) { return sum(gradient([&](const Tensor& x) { return sum(m(x)); }, ones({4, 3}))); });
}

TEST_CASE("parameters that are left out on purpose stay quiet") {
    const Warnings warnings;
    const Chain generator{Dense{3, 3}, BatchNorm{3}}, critic = two_layers();
    const Dense spare{1, 1};
    const auto both = [&] { return sum(critic(generator(randn({4, 3})))); };
    gradient(both, params(generator));
    gradient(both, params(critic));
    gradient(both, params(generator, critic, spare));
    gradient([&] { return output(critic) * output(stop_gradient(generator)); }, params(critic, spare));
    gradient([&] { return output(unflatten(critic, flatten(critic))); }, params(critic, spare));
    freeze(spare);
    gradient(both, params(critic, spare));
    unfreeze(spare);
    freeze(generator);
    gradient(both, params(critic, spare));
    CHECK(warnings.all.empty());
}

TEMPLATE_TEST_CASE("layers behind smart pointers are trained, and their gradients are apart", "", Shared, Unique) {
    const Warnings warnings;
    const TestType model;
    const Chain plain{*model.body, *model.head};
    const auto loss = [](const auto& m) { return output(m); };
    const std::vector<double> before = flatten(plain).to_vector(), slopes = flatten(gradient(loss, plain)).to_vector();
    CHECK(params(model).names() == Names{"body.weight", "body.bias", "head.weight", "head.bias"});

    const TestType g = gradient(loss, model), snapshot = clone(model);
    CHECK(g.body != model.body);
    CHECK(flatten(g).to_vector() == slopes);
    CHECK(flatten(pullback(loss, model).second(1)).to_vector() == slopes);
    CHECK(flatten(model).to_vector() == before);
    CHECK(same_cell(model.body->weight, plain.at<Dense>(0).weight));

    copy_params(model, g);
    CHECK(flatten(snapshot).to_vector() == before);
    CHECK(cast(model, f64).head->weight.dtype() == f64);
    CHECK(model.head->weight.dtype() == f32);
    CHECK_THAT(summary(model), ContainsSubstring("head: Dense{2, 1}") && !ContainsSubstring("absent"));
    CHECK(warnings.all.empty());
}

TEST_CASE("pointers nest in chains, containers and themselves, and keep their ties") {
    const Warnings warnings;
    const Chain chain{Shared{}};
    const std::vector<double> before = flatten(chain).to_vector();
    const Chain g = gradient([](const Chain& m) { return output(m); }, chain);
    CHECK(g.at<Shared>(0).head->bias[0] == 4);
    CHECK(flatten(chain).to_vector() == before);

    Node root;
    root.children.push_back(std::make_unique<Node>());
    root.named["a"] = root.named["b"] = std::make_shared<Node>();
    CHECK(params(root).names() == Names{"weight", "children.0.weight", "named.a.weight"});
    const Node copy = clone(root);
    CHECK(!same_cell(copy.children[0]->weight, root.children[0]->weight));
    const auto weight_at = [](const Node& node, const char* name) { return node.named.at(name).value()->weight; };
    CHECK(same_cell(weight_at(copy, "a"), weight_at(copy, "b")));
    CHECK(!same_cell(weight_at(copy, "a"), weight_at(root, "a")));
    CHECK(warnings.all.empty());
}

TEST_CASE("what a pointer hides is reported") {
    const auto is_refused = [](const auto& model) {
        try {
            params(model);
        } catch (const Error& error) {
            CHECK_THAT(error.what(), ContainsSubstring("neither trained nor saved"));
            return true;
        }
        return false;
    };
    CHECK(is_refused(Unlisted<std::shared_ptr<Dense>>{}));
    CHECK(is_refused(Unlisted<std::shared_ptr<Dropout>>{}));
    CHECK(is_refused(Unlisted<std::unique_ptr<Chain>>{}));
    CHECK(is_refused(Unlisted<std::vector<std::shared_ptr<Param>>>{}));
    CHECK(is_refused(Unlisted<const Dense*>{}));
    CHECK(is_refused(Unlisted<Shared*>{}));
    CHECK(!is_refused(Unlisted<std::shared_ptr<Tensor>>{}));
    CHECK(!is_refused(Unlisted<std::shared_ptr<Opaque>>{}));
    CHECK(!is_refused(Unlisted<Rng*>{}));

    struct ThroughBase {
        Dense listed{3, 1};
        std::shared_ptr<Module> module;
        EBB_FIELDS(listed, module)
    };
    CHECK(is_refused(ThroughBase{}));
    struct NoFields {
        std::shared_ptr<Dense> inner;
        Tensor operator()(const Tensor& x) const { return (*inner)(x); }
    };
    CHECK(is_refused(Chain{NoFields{}}));
    const Dense outside{3, 1};
    CHECK(is_refused(Chain{std::cref(outside)}));

    const auto forgetful = std::make_shared<Unlisted<std::vector<Dense>>>();
    forgetful->forgotten.push_back(outside);
    CHECK_THROWS_WITH(params(forgetful), ContainsSubstring("EBB_FIELDS"));
    CHECK_THROWS_WITH(clone(forgetful), ContainsSubstring("EBB_FIELDS"));

    struct Base {
        virtual ~Base() = default;
        Param weight{ones({1})};
        EBB_FIELDS(weight)
    };
    struct Derived : Base {};
    CHECK_THROWS_WITH(params(std::vector<std::shared_ptr<Base>>{std::make_shared<Derived>()}),
                      ContainsSubstring("derived class"));
    CHECK_THROWS_WITH(clone(std::unique_ptr<Base>(std::make_unique<Derived>())), ContainsSubstring("derived class"));
}

TEST_CASE("a summary marks ties") {
    CHECK(summary(std::vector<Chain>(2, two_layers())) ==
          "vector                    11 parameters\n"
          "  0: Chain                11\n"
          "    0: Dense{3, 2, tanh}   8\n"
          "    1: Dense{2, 1}         3\n"
          "  1: Chain                11 (tied to 0)\n"
          "    0: Dense{3, 2, tanh}   8\n"
          "    1: Dense{2, 1}         3");
    const Embedding table{5, 2};
    const Chain language{Chain{table, relu}, Dense{table.weight, zeros({5})}};
    CHECK_THAT(summary(language), EndsWith("15 (10 tied to 0.0)"));
}

TEST_CASE("a mode or a state that is left out is refused, unless it is frozen") {
    const Unlisted<Dropout> noisy{.forgotten = Dropout{0.5}};
    const auto of_mode = Catch::Matchers::Matches(".*Dropout.*EBB_FIELDS.*");
    CHECK_THROWS_WITH(eval_mode(noisy), of_mode);
    CHECK_THROWS_WITH(train_mode(noisy), of_mode);
    CHECK_THROWS_WITH(params(noisy), of_mode);
    CHECK_THROWS_WITH(clone(noisy), of_mode);
    CHECK_THROWS_WITH(gradient([](const auto& m) { return output(m.listed); }, noisy), of_mode);
    CHECK_THROWS_WITH(eval_mode(Chain{[layer = Dropout{0.5}](const Tensor& x) { return layer(x); }}), of_mode);
    freeze(noisy.forgotten);
    eval_mode(clone(noisy));
    CHECK(noisy.forgotten.mode.training());

    const Unlisted<State> counting{.forgotten = State{zeros({2})}};
    CHECK_THROWS_WITH(cast(counting, f64), ContainsSubstring("State of shape [2]"));
    CHECK_THROWS_WITH(copy_params(counting, Unlisted<State>{}), ContainsSubstring("State of shape [2]"));
}

TEST_CASE("blending or copying a cell onto itself is refused, unless it is frozen") {
    const Chain model = two_layers(), backbone = two_layers();
    blend_params(clone(model), model, 0.1);
    const State shared{ones({1})};
    blend_params(std::tuple{shared, clone(model)}, std::tuple{shared, model}, 0.1);
    freeze(backbone);
    blend_params(Chain{backbone, clone(model)}, Chain{backbone, model}, 0.1);
    CHECK_THROWS_WITH(blend_params(Chain(model), model, 0.1), StartsWith("blend_params") && ContainsSubstring("clone"));
    unfreeze(backbone);
    const Chain target = two_layers();
    const std::vector<double> before = flatten(target).to_vector();
    CHECK_THROWS_WITH(copy_params(Chain{target, backbone}, Chain{model, backbone}),
                      StartsWith("copy_params") && ContainsSubstring("\"1.0.weight\""));
    CHECK(flatten(target).to_vector() == before);
}

TEST_CASE("names and cells are walked together") {
    const Chain model = two_layers();
    for (auto& [name, p] : params(model).named()) {
        if (name.ends_with("bias")) p = ones(p.shape());
    }
    CHECK(model.at<Dense>(0).bias.to_vector() == std::vector<double>{1, 1});
}

TEST_CASE("a cell is scattered into in place") {
    Param table{zeros({3, 2})};
    const auto address = [&] { return table.tensor().data<float>().data(); };
    const float* before = address();
    table.scatter(tensor({2}, i64), ones({1, 2}));
    table.scatter_add(tensor({0, 0}, i64), ones({}), 1);
    CHECK(address() == before);
    const std::vector<double> written{2, 0, 2, 0, 3, 1};
    CHECK(table.to_vector() == written);

    CHECK_THROWS_WITH(table.scatter(tensor({3}, i64), ones({1, 2})), StartsWith("scatter: index 3"));
    CHECK_THROWS_AS(table.scatter(tensor({0}, i64), ones({2, 2})), Error);
    CHECK_THROWS_AS(table.scatter_add(tensor({0}, i64), ones({1, 2}, f64)), Error);
    const auto writes = [&] {
        table.scatter(tensor({0}, i64), ones({}));
        return sum(table);
    };
    CHECK_THROWS_WITH(gradient(writes, params(table)), ContainsSubstring("being differentiated"));
    CHECK(table.to_vector() == written);

    const Tensor snapshot = table;
    table.scatter(tensor({0}, i64), zeros({}));
    CHECK((snapshot.to_vector() == written && table(0, 0) == 0));
}
