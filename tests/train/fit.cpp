#include <csignal>
#include <ebb/ebb.hpp>

#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/files.hpp"
#include "support/printed.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
namespace fs = std::filesystem;

namespace {

/// 23 samples, so that the last batch is short.
struct Points {
    explicit Points(Index count = 23, std::uint64_t seed = 5) {
        Rng rng(seed);
        x = randn({count, 3}, f32, rng);
        y = sum(x, 1, {.keep_dims = true}) + 0.1 * randn({count, 1}, f32, rng);
    }
    Tensor x, y;
};

Chain plain_model() {
    seed(1);
    return {Dense{3, 4, tanh}, Dense{4, 1}};
}

/// It has noise, running state and modes.
Chain noisy_model() {
    seed(1);
    return {Dense{3, 4, tanh}, BatchNorm{4}, Dropout{0.3}, Dense{4, 1}};
}

Real squared_error(const Chain& m, const Tensor& x, const Tensor& y) { return mse(m(x), y); }

LossWithMetrics with_mae(const Chain& m, const Tensor& x, const Tensor& y) {
    const Tensor guess = m(x);
    return {mse(guess, y), {{"mae", mae(guess, y)}}};
}

std::vector<double> weights_of(const Chain& model) { return flatten(model).to_vector(); }

void check_same_history(const History& a, const History& b) {
    REQUIRE(a.names() == b.names());
    for (const std::string& name : a.names()) CHECK((name == "seconds" || a[name] == b[name]));
    CHECK(a.step_losses() == b.step_losses());
}

/// One number, which each step of `Sgd{1}` raises by 1.
struct Counter {
    Param count{zeros({1})};
    EBB_FIELDS(count)
};
Real minus_count(const Counter& model, const Tensor& /*batch*/) { return -sum(model.count); }

}  // namespace

TEST_CASE("fit gives the bits of the hand-written loop, in both styles") {
    const Points train, test(10, 6);
    const CosineSchedule schedule{.lr = 0.05, .steps = 15};
    const Chain by_hand = noisy_model();
    Adam opt;
    std::vector<double> train_losses, test_losses, test_errors;
    auto loader = batches(train.x, train.y, 5, {.seed = 3});
    for (int epoch = 0; epoch < 3; ++epoch) {
        double total = 0;
        for (const auto& batch : loader) {
            const Tensor &x = std::get<0>(batch), &y = std::get<1>(batch);
            const auto [loss, g] = value_and_gradient([&](const Chain& m) { return mse(m(x), y); }, by_hand);
            clip_by_norm(g, 0.5);
            opt.set_lr(schedule(opt.steps()));
            opt.step(by_hand, g);
            total += loss * static_cast<double>(x.shape(0));
        }
        train_losses.push_back(total / 23);
        eval_mode(by_hand);
        test_losses.push_back(value(mse(by_hand(test.x), test.y)));
        test_errors.push_back(value(mae(by_hand(test.x), test.y)));
        train_mode(by_hand);
    }

    const bool implicit = GENERATE(false, true);
    const Chain model = noisy_model();
    Adam other;
    auto training = batches(train.x, train.y, 5, {.seed = 3});
    auto validation = batches(test.x, test.y, 4, {.seed = 4});
    const FitOptions options{.epochs = 3, .schedule = schedule, .clip_norm = 0.5, .quiet = true};
    const auto closure = [&](const Tensor& x, const Tensor& y) { return with_mae(model, x, y); };
    const History history = implicit ? fit(params(model), other, closure, training, validation, options)
                                     : fit(model, other, with_mae, training, validation, options);
    CHECK(weights_of(model) == weights_of(by_hand));
    CHECK(history.names() ==
          std::vector<std::string>{"epoch", "train_loss", "train_mae", "validation_loss", "validation_mae", "seconds"});
    CHECK(history["epoch"] == std::vector<double>{1, 2, 3});
    require_close(history["train_loss"], train_losses);
    require_close(history["validation_loss"], test_losses, 1e-6);
    require_close(history["validation_mae"], test_errors, 1e-6);
    CHECK(history.steps() == 15);
    CHECK_THROWS_WITH(history["loss"], ContainsSubstring("train_loss, train_mae"));
}

TEST_CASE("validation leaves each layer's mode and the generator as they were") {
    const Points data;
    const Chain model = noisy_model();
    eval_mode(model.at<BatchNorm>(1));
    const auto noisy = [](const Chain& m, const Tensor& x, const Tensor& y) { return mse(m(x), y + randn(y.shape())); };
    auto loader = batches(data.x, data.y, 5);
    const Rng before = default_rng();
    const double first = evaluate(model, noisy, loader)["loss"];
    CHECK(default_rng() == before);
    seed(9);
    CHECK(evaluate(model, noisy, batches(data.x, data.y, 5))["loss"] == first);
    CHECK(model.at<Dropout>(2).mode.training());
    CHECK_FALSE(model.at<BatchNorm>(1).mode.training());

    const Dropout outsider{0.5};
    const auto captures = [&](const Chain& m, const Tensor& x, const Tensor& y) { return mse(m(outsider(x)), y); };
    CHECK_THROWS_WITH(evaluate(model, captures, loader), ContainsSubstring("train mode"));
    CHECK(model.at<Dropout>(2).mode.training());
}

TEST_CASE("accumulated batches step as one large batch, by rows or by the loss's own weight") {
    const Points data;
    const auto masked = [](const Chain& m, const Tensor& x, const Tensor& y) -> LossWithMetrics {
        const Tensor mask = cast(x > -0.5, f32);
        return {.loss = weighted_mean(broadcast_to(square(m(x) - y), x.shape()), mask), .weight = value(sum(mask))};
    };
    const auto train = [&](const auto& loss, Index batch, Index accumulate) {
        const Chain model = plain_model();
        Sgd opt{0.1};
        const History history = fit(model, opt, loss, batches(data.x, data.y, batch, {.seed = 1}),
                                    {.epochs = 2, .accumulate = accumulate, .quiet = true});
        CHECK(opt.steps() == 4);
        std::vector<double> numbers = weights_of(model);
        numbers.push_back(history["train_loss"].back());
        return numbers;
    };
    require_close(train(squared_error, 5, 3), train(squared_error, 15, 1), 1e-6);
    require_close(train(masked, 5, 3), train(masked, 15, 1), 1e-6);
}

TEST_CASE("a run in steps goes through passes, or calls a function for its batches") {
    const Counter model;
    Sgd opt{1};
    auto loader = batches(zeros({4}), 1);
    CHECK(fit(model, opt, minus_count, loader, {.steps = 10, .quiet = true})["step"] == std::vector<double>{4, 8, 10});
    CHECK(fit(model, opt, minus_count, loader, {.epochs = 2, .epoch_steps = 3, .quiet = true}).steps() == 6);
    CHECK(fit(model, opt, minus_count, loader, {.quiet = true}).steps() == 4);
    CHECK(model.count[0] == 20);

    std::vector<Index> asked;
    const auto make = [&](Index number) {
        asked.push_back(number);
        return zeros({2});
    };
    CHECK(fit(model, opt, minus_count, make, {.steps = 2, .accumulate = 2, .quiet = true}).size() == 1);
    CHECK(asked == std::vector<Index>{0, 1, 2, 3});
    CHECK_THROWS_WITH(fit(model, opt, minus_count, make, {.epochs = 2}), ContainsSubstring("give .steps"));
}

TEST_CASE("a second call goes on to the next orders of its batches, also when it is resumed") {
    const TemporaryFolder folder;
    const Points data;
    const auto train = [&](const std::vector<FitOptions>& calls) {
        const Chain model = plain_model();
        Sgd opt{0.1};
        auto loader = batches(data.x, data.y, 5);
        for (const FitOptions& options : calls) fit(model, opt, squared_error, loader, options);
        return weights_of(model);
    };
    CHECK(train({{.quiet = true}, {.out = folder.path(), .quiet = true}}) == train({{.epochs = 2, .quiet = true}}));
    CHECK(train({{.epochs = 2, .out = folder.path(), .resume = true, .quiet = true}}) ==
          train({{.epochs = 3, .quiet = true}}));
}

TEST_CASE("a run says why it stops early, and at which rate it resumes") {
    const TemporaryFolder folder;
    const auto train = [&](double rate, FitOptions options) {
        const Counter model;
        Sgd opt{rate};
        options.out = folder.path();
        return printed_by([&] {
            fit(
                model, opt, minus_count, batches(zeros({1}), 1), [] { return 1.0; }, options);
        });
    };
    CHECK_THAT(train(0.25, {.epochs = 9, .patience = 2}), ContainsSubstring("the patience of 2 is used up"));
    const std::string resumed = train(1, {.epochs = 5, .resume = true});
    CHECK_THAT(resumed, ContainsSubstring("at step 3, at its saved rate of 0.25") && !ContainsSubstring("stopping"));
}

TEST_CASE("early stopping brings back the best weights, and a resume may have more patience") {
    const TemporaryFolder folder;
    const std::vector<double> losses{9, 5, 3, 4, 3, 2.95, 1, 7, 7, 7, 7, 7};
    const auto train = [&](FitOptions options) {
        const Counter model;
        Sgd opt{1};
        const auto validate = [&] { return losses.at(static_cast<std::size_t>(value(model.count[0]))); };
        options.out = folder.path();
        options.quiet = true;
        const History history = fit(model, opt, minus_count, batches(zeros({1}), 1), validate, options);
        CHECK(load_tensors(folder / "model.safetensors").at("count")[0] == model.count[0]);
        CHECK(value(model.count[0]) == static_cast<double>(history.best_row().value_or(history.size() - 1) + 1));
        return std::vector<double>{static_cast<double>(history.size()), value(model.count[0])};
    };
    CHECK(train({.epochs = 3, .patience = 2}) == std::vector<double>{3, 2});
    CHECK(train({.epochs = 11, .resume = true, .patience = 2}) == std::vector<double>{4, 2});
    CHECK(train({.epochs = 11, .resume = true, .patience = 2}) == std::vector<double>{4, 2});
    CHECK(train({.epochs = 11, .resume = true, .patience = 3}) == std::vector<double>{9, 6});
    CHECK(train({.epochs = 11, .resume = true}) == std::vector<double>{11, 11});
    CHECK(train({.epochs = 11, .patience = 3, .min_delta = 0.1}) == std::vector<double>{5, 2});
    CHECK(train({.epochs = 11, .patience = 2, .monitor = "validation_loss", .maximise = true}) ==
          std::vector<double>{3, 1});
    CHECK_THROWS_WITH(train({.patience = 2, .monitor = "accuracy"}), ContainsSubstring(".monitor to be one of"));
}

TEST_CASE("a run that is stopped or fails at any step resumes to the same bits") {
    const Points train, test(10, 6);
    const bool implicit = GENERATE(false, true), crashes = GENERATE(false, true);
    // A run ends after `last_batch` batches. A new program has another seed, and so would shuffle otherwise.
    const auto attempt = [&](const fs::path& out, Index last_batch, std::uint64_t program_seed) {
        const Chain model = noisy_model();
        seed(program_seed);
        Adam opt{0.05};
        PlateauSchedule plateau{0.05, {.factor = 0.5, .patience = 0, .threshold = 0.5}};
        std::atomic<bool> stop = false;
        const auto loss = [&](const Chain& m, const Tensor& x, const Tensor& y) {
            if (m.at<Dropout>(2).mode.training() && --last_batch == 0) stop = true;
            if (stop && crashes) throw std::runtime_error("the power went");
            return with_mae(m, x, y);
        };
        const auto closure = [&](const Tensor& x, const Tensor& y) { return loss(model, x, y); };
        const auto lower = [&](const History& so_far) { opt.set_lr(plateau(so_far["validation_loss"].back())); };
        const FitOptions options{.epochs = 3,
                                 .out = out,
                                 .resume = true,
                                 .save_every = 2,
                                 .patience = 5,
                                 .accumulate = 2,
                                 .after_epoch = lower,
                                 .stop = &stop,
                                 .quiet = true,
                                 .extras = Checkpoint{}.add("plateau", plateau)};
        auto training = batches(train.x, train.y, 5);
        auto validation = batches(test.x, test.y, 4);
        return implicit ? fit(params(model), opt, closure, training, validation, options)
                        : fit(model, opt, loss, training, validation, options);
    };
    const TemporaryFolder folder;
    const History unbroken = attempt(folder / "unbroken", -1, 1);
    CHECK_FALSE(unbroken.interrupted());
    for (const Index last_batch : {5, 6, 8, 10, 12}) {
        const fs::path out = folder / std::to_string(last_batch);
        if (crashes) {
            CHECK_THROWS_WITH(attempt(out, last_batch, 1), "the power went");
        } else {
            CHECK(attempt(out, last_batch, 1).interrupted());
        }
        CHECK_FALSE(exists(out / "model.safetensors"));
        check_same_history(attempt(out, -1, 2), unbroken);
        CHECK((file_bytes(out / "model.safetensors") == file_bytes(folder / "unbroken/model.safetensors")));
        CHECK(read_csv(out / "metrics.csv").numbers("train_mae", {.dtype = f64}).to_vector() == unbroken["train_mae"]);
        CHECK_FALSE(exists(out / "earlier-1"));
    }
    CHECK_NOTHROW(load(folder / "unbroken/model.safetensors", noisy_model()));
}

TEST_CASE("a resume refuses what would make it another run, and changes nothing") {
    const TemporaryFolder folder;
    const Points data;
    Chain model = plain_model();
    Adam opt;
    FitOptions options{.epochs = 2, .out = folder.path(), .resume = true, .quiet = true};
    const auto go = [&](auto&& training) { return fit(model, opt, squared_error, training, options); };
    go(batches(data.x, data.y, 5));
    const std::string saved = file_bytes(folder / "checkpoint.safetensors");
    model = plain_model();

    Tensor changed = data.y;
    changed(17, 0) = 100;
    const Points fewer(22);
    CHECK_THROWS_WITH(go(batches(data.x, changed, 5)), ContainsSubstring("trained on other data"));
    CHECK_THROWS_WITH(go(batches(fewer.x, fewer.y, 5)), ContainsSubstring("of 23 samples, and cannot go on with 22"));
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 4)), ContainsSubstring("batch size of 5, and cannot go on with 4"));
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 5, {.drop_last = true})), ContainsSubstring(".drop_last"));
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 5, {.shuffle = false})), ContainsSubstring(".shuffle"));
    CHECK_THROWS_WITH(fit(model, opt, squared_error, batches(data.x, data.y, 5), batches(data.x, data.y, 5), options),
                      ContainsSubstring("validated on other data"));
    options.accumulate = 2;
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 5)), ContainsSubstring(".accumulate"));
    options.accumulate = 1;
    options.epochs = 1;
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 5)), ContainsSubstring("past 1 already"));
    options.resume_from = folder / "absent";
    CHECK_THROWS_WITH(go(batches(data.x, data.y, 5)), ContainsSubstring("absent"));
    CHECK((file_bytes(folder / "checkpoint.safetensors") == saved));
    CHECK(weights_of(model) == weights_of(plain_model()));

    options = {.epochs = 3, .out = folder.path(), .resume = true, .quiet = true, .allow_other_data = true};
    CHECK(go(batches(data.x, changed, 5)).size() == 3);
}

namespace {

struct Sample {
    Tensor x;
    double scale = 1;
    std::optional<Tensor> y{};
};

/// Makes its batches, which are plain structs.
struct Maker {
    static Index size() { return 6; }
    Sample batch(const std::vector<Index>& rows, Rng& rng) const {
        return {randn({std::ssize(rows), 3}, f32, rng), scale, full({std::ssize(rows), 1}, target)};
    }
    double scale = 1, target = 0;
};

struct Derived : Sample {
    int extra = 0;
};
struct WithArray {
    int numbers[2];
    Tensor x;
};

}  // namespace

TEST_CASE("other data is noticed in a data set that makes its batches") {
    const TemporaryFolder folder;
    const auto go = [&](const Maker& data) {
        Adam opt;
        const auto loss = [](const Chain& m, const Sample& batch) { return batch.scale * mse(m(batch.x), *batch.y); };
        return fit(plain_model(), opt, loss, batches(data, 4), {.out = folder.path(), .resume = true, .quiet = true});
    };
    go({});
    CHECK(go({}).steps() == 2);
    CHECK_THROWS_WITH(go({.scale = 2}), ContainsSubstring("other data"));
    CHECK_THROWS_WITH(go({.target = 1}), ContainsSubstring("other data"));

    // A struct that cannot be taken apart is still a batch.
    Derived derived;
    WithArray with_array{};
    CHECK_FALSE(detail::parts_of_batch(derived).divisible);
    CHECK_FALSE(detail::parts_of_batch(with_array).divisible);
}

TEST_CASE("a loss or a weight that is not finite is an error, and spares the checkpoint") {
    const TemporaryFolder folder;
    const Counter model;
    Sgd opt{1};
    FitOptions options{.epochs = 1, .out = folder.path(), .resume = true, .quiet = true};
    fit(model, opt, minus_count, batches(zeros({2}), 1), options);
    const std::string saved = file_bytes(folder / "checkpoint.safetensors");
    options.epochs = 2;

    const auto nan_at_3 = [](const Counter& m, const Tensor&) { return sum(m.count) * (m.count[0] == 3 ? NAN : -1); };
    CHECK_THROWS_WITH(fit(model, opt, nan_at_3, batches(zeros({2}), 1), options),
                      ContainsSubstring("the loss became NaN at step 4, in epoch 2/2"));
    CHECK(model.count[0] == 3);
    const auto steep_at_3 = [](const Counter& m, const Tensor&) { return sqrt(3 - m.count[0]) * 2; };
    CHECK_THROWS_WITH(fit(model, opt, steep_at_3, batches(zeros({2}), 1), options),
                      ContainsSubstring("a weight became infinite"));
    options.clip_norm = 1;
    CHECK_THROWS_WITH(fit(model, opt, steep_at_3, batches(zeros({2}), 1), options),
                      ContainsSubstring("the gradient became"));
    CHECK_THROWS_WITH(fit(
                          model, opt, minus_count, batches(zeros({2}), 1), [] { return HUGE_VAL; }, options),
                      ContainsSubstring("the validation loss became infinite"));
    CHECK((file_bytes(folder / "checkpoint.safetensors") == saved));
}

TEST_CASE("a new run keeps the earlier one, and holds its folder") {
    const TemporaryFolder folder;
    set_log_level(LogLevel::off);
    const Counter model;
    Sgd opt{1};
    FitOptions options{.out = folder.path(), .quiet = true, .outputs = {folder / "picture.png"}};
    fit(model, opt, minus_count, batches(zeros({2}), 1), options);
    folder.write("picture.png", "first");
    folder.write("notes.txt", "mine");
    options.after_epoch = [&](const History&) {
        CHECK_THROWS_WITH(RunFolder(folder.path()), ContainsSubstring("writing"));
    };
    fit(model, opt, minus_count, batches(zeros({2}), 1), options);
    set_log_level(LogLevel::warning);

    CHECK(load_tensors(folder / "earlier-1/model.safetensors").at("count")[0] == 2);
    CHECK(load_tensors(folder / "model.safetensors").at("count")[0] == 4);
    CHECK(file_bytes(folder / "notes.txt") == "mine");
    // The checkpoint, the weights, the table, the TensorBoard log and the picture.
    CHECK(std::distance(fs::directory_iterator(folder / "earlier-1"), {}) == 5);
    for (const fs::path& file : fs::directory_iterator(folder.path())) {
        if (file.extension() == ".ebb") CHECK_THAT(file_bytes(file), ContainsSubstring("train_loss"));
    }
}

TEST_CASE("fit touches the signal handlers only if asked, and puts them back") {
    static volatile std::sig_atomic_t host_calls = 0;
    host_calls = 0;
    const auto earlier = std::signal(SIGTERM, [](int) { host_calls = host_calls + 1; });
    const auto steps_with = [](bool stop_on_signal) {
        Sgd opt{1};
        const auto loss = [](const Counter& m, const Tensor& batch) {
            if (m.count[0] == 2) std::raise(SIGTERM);
            return minus_count(m, batch);
        };
        return fit(Counter{}, opt, loss, batches(zeros({9}), 1), {.stop_on_signal = stop_on_signal, .quiet = true})
            .steps();
    };
    CHECK(steps_with(true) == 3);
    CHECK(host_calls == 0);
    CHECK(steps_with(false) == 9);
    CHECK(host_calls == 1);
    CHECK(steps_with(true) == 3);
    std::signal(SIGTERM, earlier);
}

TEST_CASE("a filtered Params trains and saves only what it holds") {
    const TemporaryFolder folder;
    const Points data;
    const Chain model = plain_model();
    const Params all = params(model), biases = all.filter([](std::string_view name) { return name.ends_with("bias"); });
    CHECK(biases.names() == std::vector<std::string>{"0.bias", "1.bias"});
    CHECK(same_cell(biases["1.bias"], all["1.bias"]));
    CHECK(all.filter([](std::string_view) { return false; }).empty());

    Adam opt;
    const auto loss = [&](const Tensor& x, const Tensor& y) { return mse(model(x), y); };
    fit(biases, opt, loss, batches(data.x, data.y, 5), {.out = folder.path(), .quiet = true});
    const Params fresh = params(plain_model());
    for (const auto& [name, p] : all.named()) CHECK((p.to_vector() == fresh[name].to_vector()) != biases.contains(p));
    CHECK(load_tensors(folder / "model.safetensors").size() == 2);
    CHECK_FALSE(load_tensors(folder / "checkpoint.safetensors").contains("0.weight"));
}

TEST_CASE("the option of mixed precision covers training, and not validation") {
    const bool mixed = GENERATE(false, true);
    const auto in_scope = [] { return detail::thread_context.mixed_precision != nullptr ? 1.0 : 0.0; };
    const auto loss = [&](const Counter& m, const Tensor& batch) -> LossWithMetrics {
        return {minus_count(m, batch), {{"rounds", in_scope()}}};
    };
    Sgd opt{1};
    auto loader = batches(zeros({2}), 1);
    const History history = testing::under({.forces_bf16 = true}, [&] {
        return fit(Counter{}, opt, loss, loader, loader, {.mixed_precision = mixed, .quiet = true});
    });
    CHECK(history["train_rounds"].back() == (mixed ? 1 : 0));
    CHECK(history["validation_rounds"].back() == 0);
}

TEST_CASE("fit refuses options and losses that make no sense") {
    const Counter model;
    Sgd opt{1};
    const auto refuses = [&](const FitOptions& options, const std::string& problem) {
        CHECK_THROWS_WITH(fit(model, opt, minus_count, batches(zeros({2}), 1), options), ContainsSubstring(problem));
    };
    refuses({.epochs = 0}, ".epochs of 1 or more");
    refuses({.epochs = 1, .steps = 1}, "got both");
    refuses({.resume = true}, "needs .out");
    refuses({.save_every = 1}, "needs .out");
    refuses({.patience = 1}, "needs validation");
    refuses({.maximise = true}, "needs .patience");
    refuses({.clip_norm = 0}, ".clip_norm");
    refuses({.accumulate = 0}, ".accumulate");
    CHECK_THROWS_WITH(fit(model, opt, minus_count, batches(zeros({2}), 3, {.drop_last = true})),
                      ContainsSubstring("got none from 2 samples"));
    const auto twice = [](const Counter& m, const Tensor&) -> LossWithMetrics {
        return {m.count[0], {{"a", 1}, {"a", 2}}};
    };
    CHECK_THROWS_WITH(fit(model, opt, twice, batches(zeros({2}), 1)), ContainsSubstring("'a' twice"));
    CHECK(opt.steps() == 0);
}
