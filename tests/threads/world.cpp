// The logic of data parallelism, on threads in place of processes. tests/mpi has the real transport.

#include <barrier>
#include <cstring>
#include <functional>
#include <thread>

#include "ebb/core.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/nn/embedding.hpp"
#include "ebb/nn/losses.hpp"
#include "ebb/optim.hpp"
#include "ebb/train.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

struct Table {
    explicit Table(int size) : barrier(size), shown(size) {}
    std::barrier<> barrier;
    std::vector<std::string> shown;
};

class Seat final : public Communicator {
public:
    Seat(Table& table, int rank) : table_(table), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return static_cast<int>(table_.shown.size()); }

    void gather(const void* mine, void* all, std::size_t bytes) override {
        for (const std::string& each : show(mine, bytes))
            all = each.copy(static_cast<char*>(all), bytes) + static_cast<char*>(all);
    }
    void broadcast(void* data, std::size_t bytes) override {
        show(data, bytes)[0].copy(static_cast<char*>(data), bytes);
    }
    void sum(void* data, std::size_t count, DType dtype) override {
        detail::with_float_type(dtype, [&]<class T>(T) {
            std::vector<T> all(count * table_.shown.size());
            gather(data, all.data(), count * sizeof(T));
            for (std::size_t i = count; i < all.size(); ++i) all[i % count] += all[i];
            std::copy_n(all.begin(), count, static_cast<T*>(data));
        });
    }

private:
    std::vector<std::string> show(const void* data, std::size_t bytes) {
        table_.shown[rank_].assign(static_cast<const char*>(data), bytes);
        table_.barrier.arrive_and_wait();
        std::vector<std::string> all = table_.shown;
        table_.barrier.arrive_and_wait();
        return all;
    }

    Table& table_;
    int rank_;
};

struct Outcome {
    std::vector<double> numbers;
    std::string error;
};

std::vector<Outcome> on_ranks(int size, const std::function<std::vector<double>(World&)>& program) {
    Table table(size);
    std::vector<Outcome> outcomes(size);
    std::vector<std::thread> threads;
    threads.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
        threads.emplace_back([&, rank] {
            const detail::Scoped serial(detail::thread_context.serial, true);
            World world{std::make_unique<Seat>(table, rank)};
            try {
                outcomes[rank].numbers = program(world);
            } catch (const Error& error) {
                outcomes[rank].error = error.what();
            }
        });
    }
    for (std::thread& thread : threads) thread.join();
    return outcomes;
}

void require_everywhere(const std::vector<Outcome>& outcomes, const std::vector<double>& expected,
                        double tolerance = 1e-12) {
    for (const Outcome& outcome : outcomes) {
        REQUIRE(outcome.error.empty());
        REQUIRE(outcome.numbers == outcomes[0].numbers);
    }
    require_close(outcomes[0].numbers, expected, tolerance);
}

struct Net {
    Param hidden, output, idle;
    EBB_FIELDS(hidden, output, idle)
};

std::vector<double> train(World& world, bool implicit) {
    Rng data(5);
    const Tensor x = randn({23, 3}, f64, data), y = randn({23}, f64, data);
    seed(static_cast<std::uint64_t>(world.rank()));
    const Net net{Param{randn({3, 4}, f64)}, Param{randn({4}, f64)}, Param{ones({1})}};
    const auto loss = [](const Net& m, const Tensor& a, const Tensor& b) {
        return mean(square(matmul(tanh(matmul(a, m.hidden)), m.output) - b));
    };
    const Params ps = params(net);
    AdamW opt{0.01};
    for (Index step = 0; step < 50; ++step) {
        // Batches of 7, 7, 7 and 2 rows: uneven, and at last too few to go round three ranks.
        const Index begin = step % 4 * 7, end = std::min<Index>(begin + 7, 23);
        const Tensor a = slice(x, 0, begin, end), b = slice(y, 0, begin, end);
        if (implicit) {
            opt.step(ps, world.gradient([&](const Tensor& p, const Tensor& q) { return loss(net, p, q); }, ps, a, b));
        } else {
            opt.step(net, world.gradient(loss, net, a, b));
        }
    }
    return flatten(cast(net, f64)).to_vector();
}

}  // namespace

TEST_CASE("two and three ranks give the weights of one process") {
    World alone;
    const std::vector<double> expected = train(alone, false);
    REQUIRE(expected.back() == 1);
    for (const int size : {1, 2, 3}) {
        for (const bool implicit : {false, true}) {
            require_everywhere(on_ranks(size, [&](World& world) { return train(world, implicit); }), expected);
        }
    }
}

TEST_CASE("losses, terms, metrics and running statistics are weighed by count") {
    const auto program = [](World& world) {
        const Tensor x = tensor({3, 0, 0}, f64);
        std::tuple model{Param{ones({}, f64)}, State{zeros({}, f64)}, State{full({}, 0.1)}, State{zeros({}, i64)}};
        const auto loss = [&](const auto& m, const Tensor& rows) {
            std::get<1>(model) = full({}, mean(rows), f64);
            std::get<3>(model) = ones({}, i64);
            return std::tuple{mean(std::get<0>(m) * rows), 2 * mean(rows)};
        };
        const auto [total, g, term] = world.value_and_gradient(loss, model, x);
        const Tensor mine = world.shard(x);
        return std::vector{total,
                           value(std::get<0>(g)()),
                           term,
                           value(std::get<1>(model)()),
                           value(std::get<2>(model)()),
                           value(std::get<3>(model)()),
                           world.mean(value(mean(mine)), mine.size()),
                           world.sum(value(sum(mine))),
                           static_cast<double>(world.any(world.rank() == 1)),
                           static_cast<double>(world.any(false))};
    };
    for (const int size : {2, 5}) require_everywhere(on_ranks(size, program), {1, 1, 2, 1, 0.1F, 1, 1, 3, 1, 0});
}

TEST_CASE("class weights count over the whole batch") {
    const auto program = [](World& world) {
        const auto loss = [](const Param& bias, const Tensor& labels) {
            return cross_entropy(broadcast_to(bias, {labels.size(), 2}), labels, {.class_weights = tensor({1, 9})});
        };
        return world.gradient(loss, Param{zeros({2}, f64)}, tensor({0, 0, 0, 1}, i64)).to_vector();
    };
    for (const int size : {1, 2, 3, 6}) require_everywhere(on_ranks(size, program), {0.25, -0.25});
}

TEST_CASE("a weighted mean for each sample is refused, and not pooled") {
    const auto program = [](World& world) {
        const auto loss = [](const Param& w, const Tensor& x) {
            Real total = 0;
            for (Index i = 0; i < x.shape(0); ++i) total += weighted_mean(w * row(x, i), row(x, i));
            return total / x.shape(0);
        };
        try {
            world.gradient(loss, Param{ones({3})}, reshape(arange(12, f32), {4, 3}));
        } catch (const Error& error) {
            return std::vector{std::string_view(error.what()).find("of one sample") != std::string_view::npos ? 1.
                                                                                                              : 0.};
        }
        return std::vector{0.};
    };
    require_everywhere(on_ranks(2, program), {1});
}

TEST_CASE("weighted means among other terms give the loss and the gradient of one process") {
    // Some ranks have only ignored labels, some only weights of 0, and some no rows.
    const Tensor labels = GENERATE(tensor({-1, -1, 2, 0, 1}, i64), full({5}, -1, i64));
    const auto program = [&](World& world) {
        Rng rng(3);
        const Tensor inputs = randn({5, 2}, f64, rng);
        const Net net{Param{randn({2, 3}, f64, rng)}, Param{randn({3}, f64, rng)}, Param{ones({1}, f64)}};
        const auto loss = [](const Net& m, const Tensor& x, const Tensor& y) {
            const Tensor logits = matmul(x, m.hidden);
            const auto ignoring = [](const Tensor& z, const Tensor& classes) {
                return cross_entropy(z, classes, {.ignore_label = -1});
            };
            return square(cross_entropy(logits, y, {.class_weights = exp(m.output), .ignore_label = -1})) +
                   3 * checkpoint(ignoring)(logits, y) + weighted_mean(sum(logits, 1), y == 0) + mean(square(logits)) +
                   sum(square(m.idle));
        };
        const auto result = world.value_and_gradient(loss, net, inputs, labels);
        std::vector<double> numbers = flatten(result.gradient).to_vector();
        numbers.push_back(result.value);
        return numbers;
    };
    World alone;
    for (const int size : {2, 3, 7}) require_everywhere(on_ranks(size, program), program(alone));
}

TEST_CASE("a parameter is unused only if no rank used it, in tensors of any size") {
    const auto program = [](World& world) {
        std::vector<Param> model;
        for (const Index size : {1, 40000, 40000, 70000, 0, 1}) model.emplace_back(ones({size}));
        const auto loss = [&](const std::vector<Param>& m) {
            return world.is_root() ? sum(m[1]) + sum(m[3]) : sum(m[1]) + 2 * sum(m[2]) + sum(m[4]) + sum(m[5]);
        };
        const std::vector<Param> g = gradient(loss, model);
        world.average_gradients(g, world.is_root() ? 3 : 1);
        std::vector<double> means;
        for (const std::size_t i : {0, 1, 2, 3, 5}) means.push_back(g[i].unused() ? -1 : value(mean(g[i])));
        return means;
    };
    require_everywhere(on_ranks(2, program), {-1, 1, 0.5, 0.75, 0.25});
}

TEST_CASE("each rank draws its own noise, and the shared generator stays in step") {
    const std::vector<Outcome> outcomes = on_ranks(3, [](World& world) {
        const Param w{ones({1})};
        double noise = 0;
        const auto loss = [&](const Param& p, const Tensor& rows) {
            noise = value(sum(randn(rows.shape())));
            return sum(p);
        };
        world.gradient(loss, w, ones({5}));
        return std::vector{noise, default_rng().uniform()};
    });
    REQUIRE(outcomes[0].numbers.at(0) != outcomes[1].numbers.at(0));
    REQUIRE(outcomes[0].numbers.at(1) == outcomes[2].numbers.at(1));
}

TEST_CASE("ranks that disagree all get an error") {
    const auto require_errors = [](const std::string& text, const std::function<void(World&)>& program) {
        const auto run = [&](World& world) {
            program(world);
            return std::vector<double>{};
        };
        for (const Outcome& outcome : on_ranks(3, run)) REQUIRE_THAT(outcome.error, ContainsSubstring(text));
    };
    const auto loss = [](const auto& m, const Tensor&) { return sum(flatten(m)); };
    require_errors("rank 0 has parameter 'output', f32 [2], and rank 2 has parameter 'output', f32 [3]",
                   [&](World& world) {
                       const Net net{Param{ones({1})}, Param{ones({world.rank() == 2 ? 3 : 2})}, Param{ones({1})}};
                       world.gradient(loss, net, ones({4}));
                   });
    require_errors("rank 0 has nothing more",
                   [](World& world) { world.broadcast(std::vector<Param>(world.rank() + 1)); });
    require_errors("frozen parameter", [&](World& world) {
        const Param w{ones({1})};
        world.broadcast(w);
        if (world.rank() == 1) freeze(w);
        world.average_gradients(w, 1);
    });
    require_errors("the same batch",
                   [&](World& world) { world.gradient(loss, Param{ones({1})}, ones({4 + world.rank()})); });
    for (const Index changed : {0, 17, 39}) {
        require_errors("rank 2 has another than rank 0", [&](World& world) {
            Tensor second = ones({4, 10});
            if (world.rank() == 2) second(changed / 10, changed % 10) = 2;
            world.gradient([](const Param& p, const Tensor&, const Tensor&) { return sum(p); }, Param{ones({1})},
                           ones({4}), second);
        });
    }
    require_errors("expected every rank to make this call", [](World& world) {
        const auto uneven = [&](const Param& p, const Tensor& x) {
            return world.is_root() ? weighted_mean(p, x) : sum(p);
        };
        world.gradient(uneven, Param{ones({1})}, ones({2}));
    });
    require_errors("expected every rank to make this call",
                   [](World& world) { static_cast<void>(world.is_root() ? world.sum(1) : world.mean(1, 1)); });
    require_errors("rank 1 has left", [](World& world) {
        if (world.rank() == 1) throw Error("rank 1 has left");
        static_cast<void>(world.sum(1));
    });
    require_errors("the same number of rows", [](World& world) {
        world.gradient([](const Param& p, const Tensor&, const Tensor&) { return sum(p); }, Param{}, ones({4}),
                       ones({3}));
    });
}

TEST_CASE("the rows of an embedding's gradient are averaged as its dense form is") {
    // Ranks have unequal numbers of rows, and at last one has none. With `mixed`, one rank's gradient is dense.
    const auto program = [](bool mixed) {
        return [=](World& world) {
            const Embedding table{reshape(linspace(-1, 1, 16, f64), {8, 2}), {.padding_index = 0, .sparse = true}};
            const auto loss = [=](const Embedding& m, const Tensor& at) {
                return mean(sin(m(at))) + (mixed && any_true(at == 6) ? 0 * sum(m.weight) : 0);
            };
            AdamW opt{0.1};
            for (const Tensor& batch : {tensor({1, 6, 1, 1, 3}, i64), tensor({0, 0, 0}, i64), tensor({5, 1}, i64)}) {
                opt.step(table, world.gradient(loss, table, batch));
            }
            return table.weight.to_vector();
        };
    };
    for (const bool mixed : {false, true}) {
        World alone;
        require_everywhere(on_ranks(3, program(mixed)), program(mixed)(alone));
    }
}

TEST_CASE("fit on three ranks is fit on one, and a request to one rank stops all") {
    Rng data(5);
    // Batches of 7, 7, 7 and 2 rows, and two validation batches: both leave a rank with nothing.
    const LabelledImages samples{randn({23, 3}, f64, data), randn({23}, f64, data)};
    const TemporaryFolder folder;
    const auto program = [&](World& world, Index stop_at) {
        seed(1);
        const Net net{Param{randn({3, 4}, f64)}, Param{randn({4}, f64)}, Param{ones({1}, f64)}};
        AdamW opt{0.01};
        std::atomic<bool> stop = false;
        const auto loss = [&](const Net& m, const LabelledImages& batch) -> LossWithMetrics {
            if (world.rank() == 1 && opt.steps() == stop_at) stop = true;
            const Tensor error = matmul(tanh(matmul(batch.images, m.hidden)), m.output) - batch.labels;
            return {mean(square(error)), {{"mae", mean(abs(error))}}};
        };
        const History history = fit(net, opt, loss, batches(samples, 7), batches(samples, 12),
                                    {.epochs = 3,
                                     .out = folder / std::to_string(world.size()),
                                     .resume = true,
                                     .world = &world,
                                     .stop = &stop,
                                     .quiet = true});
        if (history.interrupted()) return std::vector{static_cast<double>(history.steps())};
        std::vector<double> numbers = flatten(net).to_vector();
        for (const char* name : {"train_loss", "train_mae", "validation_loss", "validation_mae"})
            numbers.insert(numbers.end(), history[name].begin(), history[name].end());
        return numbers;
    };
    World alone;
    require_everywhere(on_ranks(3, [&](World& world) { return program(world, 5); }), {6});
    require_everywhere(on_ranks(3, [&](World& world) { return program(world, -1); }), program(alone, -1));

    const RunFolder taken(folder / "3");
    for (const Outcome& outcome : on_ranks(3, [&](World& world) { return program(world, -1); }))
        CHECK_THAT(outcome.error, ContainsSubstring("is writing here") || ContainsSubstring("rank 0 has failed"));
}
