// Any bytes load or give an `Error`. A refused load changes nothing, and what was loaded can be used.

#include <cstdlib>

#include "ebb/core.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/nn.hpp"
#include "ebb/optim.hpp"
#include "support/files.hpp"

namespace {

template <class Action>
bool accepted(const Action& action) {
    try {
        action();
        return true;
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {
        return false;
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace ebb;
    static const TemporaryFolder folder;
    const std::filesystem::path path = folder.write("input", {data, data + size});

    accepted([&] {
        std::size_t elements = 0;
        for (const auto& named : load_tensors(path)) elements += named.second.to_vector().size();
        if (elements > size) std::abort();
    });

    const Chain model{Dense{zeros({1, 2}), zeros({1})}, Dropout{0.5}};
    Sgd opt;
    PlateauSchedule plateau{1};
    Rng rng;
    std::vector<std::string> names;
    Checkpoint run{model};
    run.add("optimiser", opt).add("plateau", plateau).add("rng", rng).add("names", names);
    if (accepted([&] { load(path, run); })) {
        opt.step(model, clone(model));
        plateau(rng.uniform());
    } else if (any_true(flatten(model)) || opt.steps() != 0 || rng != Rng{} || !names.empty()) {
        std::abort();
    }
    accepted([&] { load(path, model, {.rename = {{"module", ""}}, .skip = {"0.bias"}, .allow_rounding = true}); });
    return 0;
}
