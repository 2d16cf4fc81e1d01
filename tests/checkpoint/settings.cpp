// What a load does with modes and with listed numbers, and what a save does with a layer that is not listed.

#include "ebb/core.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/io/preprocess.hpp"
#include "ebb/nn.hpp"
#include "ebb/optim.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

struct Tempered {
    Dense dense{2, 2};
    double temperature = 1;
    std::vector<std::string> classes = {};
    EBB_FIELDS(dense, temperature, classes)
    Tensor operator()(const Tensor& x) const { return dense(x) / temperature; }
};

struct Untempered {
    Dense dense{2, 2};
    EBB_FIELDS(dense)
    Tensor operator()(const Tensor& x) const { return dense(x); }
};

template <class Layer>
class Forgetful {
public:
    explicit Forgetful(Layer layer) : forgotten(std::move(layer)) {}
    Dense listed{2, 2};
    Layer forgotten;
    EBB_FIELDS(listed)
};

}  // namespace

TEST_CASE("a load leaves the mode alone, unless it resumes a run") {
    const TemporaryFolder folder;
    for (const bool saved_training : {true, false}) {
        Chain model{Dense{2, 2}, Dropout{0.5}};
        Mode& mode = model.at<Dropout>(1).mode;
        Adam opt;
        mode.set_training(saved_training);
        save(folder / "f", model, opt);

        mode.set_training(!saved_training);
        load(folder / "f", model);
        CHECK(mode.training() != saved_training);
        load(folder / "f", model, opt);
        CHECK(mode.training() == saved_training);
    }
}

TEST_CASE("listed numbers and texts are saved wherever their layer is") {
    const TemporaryFolder folder;
    const Tempered warm{.temperature = 4, .classes = {"cat", "dog"}};
    save(folder / "f", std::tuple{Chain{relu, SkipConnection{warm}}, std::vector{warm}, 7});

    std::tuple fresh{Chain{relu, SkipConnection{Tempered{}}}, std::vector{Tempered{}}, 0};
    load(folder / "f", fresh);
    const Tensor x = ones({1, 2});
    CHECK(std::get<0>(fresh)(x).to_vector() == (warm(x) + x).to_vector());
    CHECK(std::get<1>(fresh)[0].temperature == 4);
    CHECK(std::get<1>(fresh)[0].classes == warm.classes);
    CHECK(std::get<2>(fresh) == 7);

    save(folder / "f", Chain{warm, Dense{2, 2}});
    Chain other{Tempered{}, Dense{2, 3}};
    CHECK_THROWS_AS(load(folder / "f", other), Error);
    CHECK(other.at<Tempered>(0).temperature == 1);

    save(folder / "f", Chain{Untempered{}, Dense{2, 3}});
    other.at<Tempered>(0).temperature = 2;
    load(folder / "f", other);
    CHECK(other.at<Tempered>(0).temperature == 2);
}

TEST_CASE("half a model is neither saved nor loaded") {
    const TemporaryFolder folder;
    const auto check = [&](auto layer) {
        Forgetful model{layer};
        std::filesystem::remove(folder / "f");
        CHECK_THROWS_WITH(save(folder / "f", model), ContainsSubstring("EBB_FIELDS"));
        CHECK(!std::filesystem::exists(folder / "f"));
        freeze(layer);
        save(folder / "f", model);
        unfreeze(layer);
        CHECK_THROWS_WITH(load(folder / "f", model), ContainsSubstring("EBB_FIELDS"));
    };
    check(Dense{2, 2});
    check(Dropout{0.5});
    check(Standardiser::fit(randn({3, 2})));
}
