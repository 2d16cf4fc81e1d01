// Models whose layers are behind pointers, or missing from their trees.

#include "ebb/ebb.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/warnings.hpp"

using namespace ebb;

namespace {

struct Pointed {
    std::shared_ptr<Dense> body = std::make_shared<Dense>(3, 2);
    std::unique_ptr<Dense> head = std::make_unique<Dense>(2, 1);
    EBB_FIELDS(body, head)
};

struct Forgetful {
    Dense listed{3, 2};
    std::vector<Dense> forgotten{Dense{2, 5, {.bias = false}}};
    EBB_FIELDS(listed)
};

}  // namespace

TEST_CASE("layers behind smart pointers are saved, loaded and restored") {
    const TemporaryFolder folder;
    const Pointed saved;
    Pointed loaded;
    save(folder / "model", saved);
    CHECK(load_tensors(folder / "model").contains("head.weight"));
    load(folder / "model", loaded);
    EarlyStopping stopping{loaded};
    stopping.update(1);
    copy_params(loaded, Pointed{});
    stopping.restore();
    CHECK(flatten(loaded).to_vector() == flatten(saved).to_vector());
}

TEST_CASE("saving a model with a Param outside its tree warns once, and writes the rest") {
    const TemporaryFolder folder;
    const testing::Warnings warnings;
    const Forgetful model, meant;
    freeze(meant.forgotten);
    for (const Forgetful* one : {&model, &model, &meant}) save(folder / "model", *one);
    REQUIRE(warnings.all.size() == 1);
    CHECK_THAT(warnings.all[0], ContainsSubstring("[5, 2]") && ContainsSubstring("EBB_FIELDS"));
    CHECK(load_tensors(folder / "model").size() == 2);
}
