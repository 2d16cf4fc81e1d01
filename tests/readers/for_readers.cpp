// ebb's half of tools/check_readers.py, which runs it in a folder that holds PyTorch's files.

#include <ebb/ebb.hpp>

using namespace ebb;

namespace {

void write_draws() {
    const auto model = [](Trace& m) {
        m.sample("w", Normal{0, 1}, {2, 3, 2});
        m.record("table", tensor({10, 20, 30, 40, 50, 60}, {2, 3}, f64));
        for (int i = 1; i >= 0; --i) {
            m.record({"rows", i}, tensor({1, 2, 3}, f64) + 10 * i);
            for (int j = 0; j < 3; ++j) m.record({"grid", i, j}, 10 * i + j);
            m.record({"gap", 2 * i + 1}, i);
        }
        m.record("draw", 7);
        m.record("a,b.c", 8);
    };
    const SampleOptions options{.draws = 50, .warmup = 100, .chains = 3, .progress = false};
    const auto write = [](const Draws& draws, const std::string& stem) {
        draws.save_csv(stem);
        write_npy(stem + "_w.npy", draws["w"]);
        write_npy(stem + "_energy.npy", draws.statistics().energy);
    };
    write(sample(model, Nuts{}, options), "nuts");
    write(sample(model, Hmc{}, options), "hmc");
}

/// Loads PyTorch's weights, doubles them, and saves them.
void pass_weights_on() {
    const Dense first{3, 3};
    Dense last{3, 3};
    last.weight = first.weight;
    const Chain model{first, BatchNorm{3}, last};
    load("from_pytorch.safetensors", model);
    Param tied = first.weight;
    tied = 2 * tied;
    save("from_ebb.safetensors", model);
}

}  // namespace

int main() {
    try {
        write_draws();
        pass_weights_on();
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
