// What check.sh runs on each rank: test_mpi SCENARIO FILE [FILE TOLERANCE]. It exits with 0 if all is well.

#include <csignal>
#include <cstdlib>

#include "ebb/ebb.hpp"
#include "ebb/mpi.hpp"

using namespace ebb;

namespace {

/// One weight is larger than a bucket, some share one, and the table is sent as rows.
Chain make_model(Index width = 200) {
    return {Embedding{90, 50, {.dtype = f64, .sparse = true}}, Flatten{}, Dense{200, width, tanh, {.dtype = f64}},
            Dense{width, 3, {.dtype = f64}}};
}

/// Takes 50 steps in all, from `file` if that exists, and saves there after each ten.
void train(World& world, const std::string& scenario, const std::filesystem::path& file) {
    Rng data(1);
    const Tensor x = randint({23, 4}, 0, 90, data), y = randn({23, 3}, f64, data);
    seed(static_cast<std::uint64_t>(world.rank()));
    const bool last = world.rank() == world.size() - 1;
    const Chain model = make_model(scenario == "different" && last ? 201 : 200);
    const Params ps = params(model);
    Adam opt{1e-3};
    if (std::filesystem::exists(file)) load(file, model, opt);
    if (world.is_root()) fmt::print("from step {}\n", opt.steps());

    while (opt.steps() < 50) {
        if (last && opt.steps() == 25 && scenario == "kill") std::raise(SIGKILL);
        if (last && opt.steps() == 25 && scenario == "throw") throw Error("one rank gives up");

        const Index begin = opt.steps() % 4 * 7, end = std::min<Index>(begin + 7, 23);
        const Tensor inputs = slice(x, 0, begin, end), targets = slice(y, 0, begin, end);
        if (scenario == "implicit") {
            const auto loss = [&](const Tensor& a, const Tensor& b) { return mse(model(a), b); };
            opt.step(ps, world.gradient(loss, ps, inputs, targets));
        } else {
            const auto loss = [](const Chain& m, const Tensor& a, const Tensor& b) { return mse(m(a), b); };
            opt.step(model, world.gradient(loss, model, inputs, targets));
        }
        if (world.is_root() && opt.steps() % 10 == 0) save(file, model, opt);
    }
    const double total = value(sum(flatten(model)));
    if (world.any(total != world.sum(world.is_root() ? total : 0))) throw Error("the ranks have drifted apart");
}

/// Two files of tensors hold the same, to `tolerance`.
void compare(const std::filesystem::path& first, const std::filesystem::path& second, double tolerance) {
    const std::map<std::string, Tensor> tensors = load_tensors(first), others = load_tensors(second);
    if (tensors.empty() || tensors.size() != others.size()) {
        throw Error(fmt::format("the files hold {} and {} tensors", tensors.size(), others.size()));
    }
    for (const auto& [name, tensor] : tensors) {
        const double gap = value(max(abs(cast(tensor, f64) - cast(others.at(name), f64))));
        if (!(gap < tolerance)) throw Error(fmt::format("{} differs by {}", name, gap));
    }
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    World world = mpi_world();
    try {
        if (arguments.at(0) == "compare") {
            compare(arguments.at(1), arguments.at(2), std::stod(arguments.at(3)));
        } else if (arguments.at(0) == "threads") {
            if (world.is_root()) fmt::print("{}\n", thread_count());
        } else {
            train(world, arguments.at(0), arguments.at(1));
        }
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        return EXIT_FAILURE;
    }
}
