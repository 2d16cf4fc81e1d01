// Saving and loading models and whole runs.

#include <sys/resource.h>

#include <csignal>

#include "ebb/core.hpp"
#include "ebb/io/checkpoint.hpp"
#include "ebb/nn.hpp"
#include "ebb/optim.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

struct Model {
    Chain body;
    Dense head;
    Tensor scale;
    EBB_FIELDS(body, head, scale)

    explicit Model(Index classes = 2)
        : body{Dense{3, 4, tanh}, BatchNorm{4}, Dropout{0.25}}, head{4, classes}, scale{uniform({3})} {}
    Tensor operator()(const Tensor& x) const { return head(body(x * scale)); }
};

enum class Phase { warm, main };

struct Progress {
    int epoch = 0;
    Phase phase = Phase::warm;
    std::vector<double> losses;

    void ebb_archive(Archive& archive) {
        archive("epoch", epoch);
        archive("phase", phase);
        archive("losses", losses);
    }
};

/// One of everything that a checkpoint holds. fixtures/checkpoint_v1.safetensors is one of these after two epochs.
struct Run {
    explicit Run(double lr) : opt{lr}, plateau{lr, {.factor = 0.5, .patience = 0}} {}

    Checkpoint parts() {
        Checkpoint all{model};
        all.add("optimiser", opt).add("plateau", plateau).add("stopping", stopping).add("schedule", schedule);
        return all.add("rng", default_rng()).add("progress", progress).add("note", note);
    }

    void train_until(int epochs) {
        if (progress.epoch == 0) opt.add_group(model.head, {.lr = 0.5 * opt.lr(), .weight_decay = 0});
        for (; progress.epoch < epochs; ++progress.epoch) {
            const Tensor x = randn({6, 3});
            const auto [loss, g] = value_and_gradient([&](const Model& m) { return mean(square(m(x) - 1)); }, model);
            opt.step(model, g);
            opt.set_lr(plateau(loss) * schedule(opt.steps()));
            stopping.update(loss);
            progress.losses.push_back(loss);
            progress.phase = Phase::main;
        }
    }

    Model model;
    AdamW opt;
    PlateauSchedule plateau;
    CosineSchedule schedule{.steps = 30};
    EarlyStopping<Model> stopping{model};
    Progress progress;
    std::string note;
};

std::string saved(const Checkpoint& checkpoint) {
    const TemporaryFolder folder;
    save(folder / "f", checkpoint);
    return file_bytes(folder / "f");
}

template <class T>
T round_trip(const T& object) {
    const TemporaryFolder folder;
    save(folder / "f", Checkpoint{}.add("it", object));
    return load_value<T>(folder / "f", "it");
}

}  // namespace

TEST_CASE("a resumed run ends bit for bit as an unbroken one") {
    const TemporaryFolder folder;
    seed(1);
    Run unbroken{0.1};
    unbroken.note = "first";
    unbroken.train_until(7);
    save(folder / "f", unbroken.parts());
    unbroken.train_until(20);
    const std::string expected = saved(unbroken.parts());

    seed(2);
    Run resumed{0.7};
    resumed.schedule.steps = 5;
    load(folder / "f", resumed.parts());
    REQUIRE(saved(resumed.parts()) == file_bytes(folder / "f"));
    resumed.train_until(20);
    REQUIRE(saved(resumed.parts()) == expected);
}

TEST_CASE("the version 1 file loads, and is written again to the byte") {
    const std::string path = EBB_FIXTURES "/checkpoint_v1.safetensors";
    Run run{0.7};
    load(path, run.parts());
    REQUIRE(run.progress.epoch == 2);
    REQUIRE(run.note == "version 1, \"caf\xc3\xa9\"");
    REQUIRE(run.opt.steps() == 2);
    REQUIRE(run.opt.lr(run.model.head.weight) == 0.5 * run.opt.lr());
    REQUIRE(saved(run.parts()) == file_bytes(path));
}

TEST_CASE("Adam resumes with its moments and hyperparameters") {
    const TemporaryFolder folder;
    {
        const Param w{zeros({1}, f64)};
        Adam opt{0.1};
        opt.step(w, Param{ones({1}, f64)});
        save(folder / "f", w, opt);
    }
    const Param w{ones({1}, f64)};
    Adam opt{5, {.beta1 = 0.5}};
    load(folder / "f", w, opt);
    opt.step(w, Param{-ones({1}, f64)});
    REQUIRE_THAT(value(w[0]), WithinAbs(-0.0947368, 1e-7));
    REQUIRE(opt.lr() == 0.1);
    REQUIRE(opt.options().beta1 == 0.9);

    Sgd other{1};
    REQUIRE_THROWS_WITH(load(folder / "f", w, other), ContainsSubstring("of kind Sgd, and the file has Adam"));
    REQUIRE_THROWS_WITH(save(folder / "f", Param{}, opt), ContainsSubstring("in none of the checkpoint's trees"));
}

TEST_CASE("one optimiser may serve several models, in any order of parts") {
    const TemporaryFolder folder;
    const Dense actor{2, 2}, critic{2, 1};
    Sgd opt{0.1, {.momentum = 0.9}};
    opt.step(std::tie(actor, critic), clone(std::pair{actor, critic}));
    const Checkpoint first = Checkpoint{}.add("opt", opt).add("actor", actor).add("critic", critic);
    save(folder / "f", first);

    const Dense new_actor{2, 2}, new_critic{2, 1};
    Optimiser new_opt = Sgd{};
    const Checkpoint second = Checkpoint{}.add("critic", new_critic).add("actor", new_actor).add("opt", new_opt);
    load(folder / "f", second);
    REQUIRE(saved(second) == saved(first));
}

TEST_CASE("values come back exactly") {
    for (const double x : {0.1, -0.0, 5e-324, 1.7976931348623157e308, double{-INFINITY}}) {
        REQUIRE_THAT(round_trip(x), WithinULP(x, 0));
    }
    REQUIRE(std::isnan(round_trip(double{NAN})));
    REQUIRE(round_trip(0.1F) == 0.1F);
    REQUIRE(round_trip(INT64_MIN) == INT64_MIN);
    REQUIRE(round_trip(UINT64_MAX) == UINT64_MAX);
    for (const std::string& text : {std::string(), std::string("a\0\"\\\n", 5), std::string("Latin-1 caf\xe9")}) {
        REQUIRE(round_trip(text) == text);
    }
    REQUIRE(round_trip(std::vector<std::string>{"a", ""}) == std::vector<std::string>{"a", ""});
    REQUIRE(round_trip(std::vector{true, false}) == std::vector{true, false});
    REQUIRE(round_trip(std::vector<double>{}).empty());
    REQUIRE(round_trip(std::optional<int>{4}) == 4);
    REQUIRE(round_trip(Rng(3)) == Rng(3));
    REQUIRE(round_trip(transpose(tensor({1, 2, 3, 4, 5, 6}, {2, 3}, i64))).to_vector() ==
            std::vector<double>{1, 4, 2, 5, 3, 6});
}

TEST_CASE("numbers and optimisers in EBB_FIELDS are saved too") {
    struct All {
        Param w{ones({1})};
        Sgd opt{0.5};
        int epoch = 0;
        EBB_FIELDS(w, opt, epoch)
    } all, other;
    const TemporaryFolder folder;
    all.epoch = 4;
    all.opt.step(all.w, clone(all.w));
    save(folder / "f", all);
    load(folder / "f", other);
    REQUIRE(other.epoch == 4);
    REQUIRE(saved(Checkpoint{other}) == file_bytes(folder / "f"));
}

TEST_CASE("parts are read one at a time, and a wrong type or name is an error") {
    const TemporaryFolder folder;
    Model model;
    eval_mode(model);
    const auto path = folder / "f";
    save(path, Checkpoint{model}.add("latent", 300).add("rate", 0.5).add("name", "vae"));
    REQUIRE(load_value<int>(path, "latent") == 300);
    REQUIRE_THROWS_WITH(load_value<std::uint8_t>(path, "latent"), ContainsSubstring("from 0 to 255, and is '300'"));
    REQUIRE_THROWS_WITH(load_value<int>(path, "rate"), ContainsSubstring("is '0.5'"));
    REQUIRE_THROWS_WITH(load_value<double>(path, "name"), ContainsSubstring("should be a number"));
    REQUIRE_THROWS_WITH(load_value<int>(path, "width"),
                        EndsWith("the part 'width' is missing: the file has the parts 'latent', 'name', 'rate'"));

    Model other;
    load(path, other);
    eval_mode(other);
    const Tensor x = randn({2, 3});
    REQUIRE(other(x).to_vector() == model(x).to_vector());
    REQUIRE_THROWS_WITH(load(path, std::as_const(other)), ContainsSubstring("const"));
    REQUIRE_THROWS_AS(Checkpoint{}.add("a", 1).add("a", 2), Error);
    REQUIRE_THROWS_AS(Checkpoint{}.add("a.b", 1), Error);
}

TEST_CASE("a load lists every problem and changes nothing") {
    const TemporaryFolder folder;
    Run run{0.1};
    run.train_until(2);
    save(folder / "f", run.parts());

    Run other{0.2};
    other.model.head = Dense{4, 3, {.bias = false}};
    other.model.body = Chain{Dense{3, 4}, BatchNorm{4}, Dropout{0.25}, Dense{4, 4}};
    const std::string before = saved(other.parts());
    REQUIRE_THROWS_WITH(load(folder / "f", other.parts()),
                        ContainsSubstring("'head.weight' should be f32 [3, 4], and is F32 [2, 4]") &&
                            ContainsSubstring("'head.bias' is extra") &&
                            ContainsSubstring("'body.3.weight' is missing") &&
                            ContainsSubstring("'body.3.bias' is missing"));
    REQUIRE(saved(other.parts()) == before);

    const auto loads_inside = [&](const Dense& head) {
        load(folder / "f", run.parts());
        return sum(head.weight);
    };
    run.train_until(3);
    const std::string later = saved(run.parts());
    REQUIRE_THROWS_WITH(gradient(loads_inside, run.model.head), ContainsSubstring("being differentiated"));
    REQUIRE(saved(run.parts()) == later);
}

TEST_CASE("rename and skip loosen a load by name, for the optimiser too") {
    const TemporaryFolder folder;
    const auto path = folder / "f";
    Run run{0.1};
    run.train_until(2);
    save(path, run.model, run.opt);

    Model wider{5};
    AdamW opt;
    const Tensor head = wider.head.weight;
    load(path, wider, opt, {.skip = {"head"}});
    REQUIRE(flatten(wider.body).to_vector() == flatten(run.model.body).to_vector());
    REQUIRE(wider.head.weight.to_vector() == head.to_vector());
    REQUIRE_NOTHROW(opt.step(wider, clone(wider)));

    std::map<std::string, Model> wrapped{{"module", Model{}}};
    load(path, wrapped, opt, {.rename = {{"", "module"}}});
    save(folder / "wrapped", wrapped, opt);
    Model bare;
    load(folder / "wrapped", bare, opt, {.rename = {{"module.", ""}}});
    REQUIRE(saved(Checkpoint{bare}.add("optimiser", opt)) == file_bytes(path));

    const Dense alone{4, 2};
    load(path, alone, {.rename = {{"head", ""}}, .skip = {"body", "scale"}});
    REQUIRE(alone.weight.to_vector() == run.model.head.weight.to_vector());

    REQUIRE_THROWS_WITH(load(path, bare, {.skip = {"hea"}}), ContainsSubstring("skip: nothing is named 'hea'"));
    REQUIRE_THROWS_WITH(load(path, bare, {.rename = {{"tail", "head"}}}),
                        ContainsSubstring("rename: nothing is named"));
    REQUIRE_THROWS_WITH(load(path, bare, {.rename = {{"head", "body.0"}}}), ContainsSubstring("two entries become"));
}

TEST_CASE("f64 is rounded to f32 only by leave") {
    const TemporaryFolder folder;
    const Dense wide{2, 2, {.dtype = f64}}, narrow{2, 2};
    save(folder / "f", wide);
    REQUIRE_THROWS_WITH(load(folder / "f", narrow), ContainsSubstring("allow_rounding"));
    load(folder / "f", narrow, {.allow_rounding = true});
    REQUIRE(narrow.weight.to_vector<float>() == wide.weight.to_vector<float>());
}

TEST_CASE("a save that fails leaves the previous file whole") {
    const TemporaryFolder folder;
    save(folder / "f", Dense{2, 2});
    const std::string before = file_bytes(folder / "f");

    // To the writer, a cap on the size of files is a full disk.
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{4096, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    bool refused = false;
    try {
        save(folder / "f", Dense{200, 200});
    } catch (const Error&) {
        refused = true;
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    REQUIRE(refused);

    using Named = std::map<std::string, Param>;
    REQUIRE_THROWS_WITH(save(folder / "f", Named{{"\xff", Param{}}}), ContainsSubstring("not UTF-8"));
    REQUIRE_THROWS_WITH(save(folder / "f", Named{{"ebb/x", Param{}}}), ContainsSubstring("reserved"));
    REQUIRE_THROWS_WITH(save(folder / "f", Named{{"__metadata__", Param{}}}), ContainsSubstring("reserved"));
    REQUIRE(file_bytes(folder / "f") == before);
    REQUIRE(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}
