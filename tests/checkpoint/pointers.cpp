// Models whose layers are behind pointers.

#include "ebb/ebb.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

struct Pointed {
    std::shared_ptr<Dense> body = std::make_shared<Dense>(3, 2);
    std::unique_ptr<Dense> head = std::make_unique<Dense>(2, 1);
    EBB_FIELDS(body, head)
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
