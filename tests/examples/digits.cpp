#include <ebb/nn.hpp>
#include <ebb/optim.hpp>

#include "support/idx_bytes.hpp"
#include "training.hpp"

using namespace ebb;
namespace fs = std::filesystem;

namespace {

/// Writes 150 training and 30 test digits of the sample into `inner`.
void write_few_digits(const TemporaryFolder& folder, const fs::path& inner = "few") {
    static const Mnist sample = load_mnist(EBB_SAMPLE_DATA);
    const auto write = [&](const std::string& split, const LabelledImages& all, std::uint32_t count) {
        const auto [images, labels] = *batches(all, count, {.seed = 1}).begin();
        const auto bytes = [](const Tensor& x) { return std::string(x.to_vector<char>().data(), x.size()); };
        folder.write(inner / (split + "-images-idx3-ubyte"), idx_bytes(0x08, {count, 28, 28}, bytes(images)));
        folder.write(inner / (split + "-labels-idx1-ubyte"), idx_bytes(0x08, {count}, bytes(labels)));
    };
    write("train", sample.train, 150);
    write("t10k", sample.test, 30);
}

/// The part "history", as the examples of ebb 0.1 wrote it.
struct OldHistory {
    void ebb_archive(Archive& archive) {
        archive("names", names);
        archive("columns", columns);
        archive("step_losses", step_losses);
        archive("loss_sum", loss_sum);
        archive("samples", samples);
        archive("seconds", seconds);
    }

    std::vector<std::string> names;
    std::vector<std::vector<double>> columns;
    std::vector<float> step_losses;
    double loss_sum = 0, seconds = 0;
    Index samples = 0;
};

}  // namespace

TEST_CASE("first learns a sine wave") {
    const TemporaryFolder folder;
    CHECK_THAT(number_after(succeed(folder, "first").last_line(), "sin(1) is about "), WithinAbs(0.841, 0.06));
}

TEST_CASE("mlp learns the sample, alike in both styles") {
    const TemporaryFolder folder;
    const Outcome outcome = succeed(folder, "mlp", {"--epochs", "3"});
    CHECK_THAT(outcome.out, StartsWith("data: 4000 training and 1000 test images") && ContainsSubstring("(the sample"));
    CHECK(outcome.out.find_first_of("\r\x1b") == std::string::npos);
    CHECK(number_after(outcome.last_line(), "test accuracy ") > 88);
    CHECK_THAT(outcome.last_line(), EndsWith("%\n"));
    check_picture(folder / "out/mlp/curves.png");
    check_picture(folder / "out/mlp/mistakes.png");
    CHECK_THAT(timeless_metrics(folder / "out/mlp"),
               StartsWith("epoch,train_loss,test_loss,test_accuracy\n1,") && ContainsSubstring("\n3,"));

    succeed(folder, "mlp", {"--epochs", "3", "--style", "implicit", "--out", "implicit"});
    CHECK(same_file(folder, "out/mlp", "implicit", "model.safetensors"));
}

TEST_CASE("LeNet learns the sample") {
    const TemporaryFolder folder;
    const Outcome outcome = succeed(folder, "mlp", {"--model", "lenet", "--epochs", "1", "--batch", "32"});
    CHECK_THAT(outcome.out, ContainsSubstring("Conv2d"));
    CHECK(number_after(outcome.last_line(), "test accuracy ") > 80);
}

TEST_CASE("vae learns the sample, and samples from its checkpoint") {
    const TemporaryFolder folder;
    const Outcome outcome = succeed(folder, "vae", {"--epochs", "2", "--latent", "8"});
    // An untrained decoder costs 784 ln 2 = 543 nats.
    CHECK(number_after(outcome.last_line(), "test -ELBO ") < 215);
    for (const char* name : {"samples.png", "reconstructions.png", "walk.png", "loss.png"})
        check_picture(folder / "out/vae" / name);

    const std::string checkpoint = file_bytes(folder / "out/vae/checkpoint.safetensors");
    CHECK_THAT(succeed(folder, "vae", {"--sample"}).out, !ContainsSubstring("epoch"));
    succeed(folder, "vae", {"--sample", "out/vae/checkpoint.safetensors", "--out", "same"});
    succeed(folder, "vae", {"--sample", "out/vae", "--out", "other", "--seed", "2"});
    CHECK(same_file(folder, "out/vae", "same", "samples.png"));
    CHECK_FALSE(same_file(folder, "out/vae", "other", "samples.png"));
    CHECK((checkpoint == file_bytes(folder / "out/vae/checkpoint.safetensors")));
}

TEST_CASE("vae_minimal learns, and writes a sheet of samples") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    CHECK(number_after(succeed(folder, "vae_minimal", {"few"}).last_line(), "test -ELBO ") < 250);
    check_picture(folder / "out/vae_minimal/samples.png");
    check_refusal(run(folder, "vae_minimal", {"absent"}), "absent");
}

TEST_CASE("--precision mixed rounds where it is made to, and is kept with the run") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    const auto forced = [&](const Arguments& arguments) {
        const Outcome outcome =
            Program(folder, "mlp", Arguments{"--data", "few"} + arguments, {"env", "EBB_FORCE_BF16=1"}).finish();
        REQUIRE(outcome.status == 0);
        return outcome.out.find("--precision mixed would be quicker") != std::string::npos;
    };
    CHECK(forced({"--epochs", "2", "--out", "exact"}) == has_fast_bf16());
    CHECK_FALSE(forced({"--epochs", "2", "--out", "mixed", "--precision", "mixed"}));
    forced({"--epochs", "1", "--out", "resumed", "--precision", "mixed"});
    forced({"--epochs", "2", "--out", "resumed", "--resume"});
    CHECK_FALSE(same_file(folder, "exact", "mixed", "model.safetensors"));
    CHECK(same_file(folder, "resumed", "mixed", "model.safetensors"));
}

TEST_CASE("a run in the format of ebb 0.1 resumes") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    succeed(folder, "mlp", {"--data", "few", "--epochs", "2", "--out", "unbroken"});
    succeed(folder, "mlp", {"--data", "few", "--epochs", "1", "--out", "new"});

    Checkpoint old{Chain{Flatten{}, Dense{784, 256, relu}, Dense{256, 128, relu}, Dense{128, 10}}};
    old.add("optimiser", Adam{}).add("rng", Rng{}).add("history", OldHistory{}).add("data", "").add("model", "");
    old.add("epochs", 0).add("batch", 0).add("seed", 0).add("data_fingerprint", std::uint64_t{});
    const std::string metric = "ebb/history.metric_";
    load(folder / "new/checkpoint.safetensors", old, {.skip = {metric + "names", metric + "sums", metric + "weights"}});
    fs::create_directory(folder / "old");
    save(folder / "old/checkpoint.safetensors", old);

    succeed(folder, "mlp", {"--resume", "--epochs", "2", "--out", "old", "--style", "implicit"});
    CHECK(same_file(folder, "old", "unbroken", "model.safetensors"));
    CHECK(timeless_metrics(folder / "old") == timeless_metrics(folder / "unbroken"));
}

TEST_CASE("annealing lets the KL term grow") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    const auto kl = [&](const std::string& anneal) {
        const Arguments arguments{"--data", "few", "--epochs", "1", "--batch", "10", "--anneal", anneal};
        return number_after(succeed(folder, "vae", arguments).out, "test_kl ");
    };
    CHECK(kl("1000") > 2 * kl("0"));
}

TEST_CASE("the data comes from --data, else from the cache") {
    const TemporaryFolder folder;
    write_few_digits(folder, "ebb/mnist");
    write_few_digits(folder);
    CHECK_THAT(succeed(folder, "mlp", {"--epochs", "1"}).out, ContainsSubstring("ebb/mnist (the cache)"));
    CHECK_THAT(succeed(folder, "mlp", {"--epochs", "1", "--data", "few"}).out, ContainsSubstring("few\n"));
}

TEST_CASE("one image is enough, and no mistake to draw is no error") {
    const TemporaryFolder folder;
    for (const std::string split : {"train", "t10k"}) {
        folder.write(split + "-images-idx3-ubyte", blank_digits(1));
        folder.write(split + "-labels-idx1-ubyte", digit_labels(1));
    }
    CHECK(succeed(folder, "mlp", {"--data", ".", "--epochs", "1"}).last_line() == "test accuracy 100.00%\n");
    succeed(folder, "vae", {"--data", ".", "--epochs", "1", "--latent", "1"});
}

TEST_CASE("a run that is stopped or killed, and resumed, ends as an unbroken one") {
    const std::string name = GENERATE("mlp", "vae");
    const int signal = GENERATE(SIGINT, SIGKILL);
    const TemporaryFolder folder;
    write_few_digits(folder);
    Arguments settings{"--data", "few", "--batch", "32", "--seed", "7", "--lr", "0.002"};
    if (name == "vae") settings = settings + Arguments{"--latent", "3", "--anneal", "2.5"};

    Program program(folder, name, settings + Arguments{"--epochs", "1000", "--out", "broken"});
    REQUIRE(program.wait_for("epoch 1/"));
    const Outcome stopped = program.stop(signal);
    CHECK(stopped.status == 128 + signal);
    if (signal == SIGINT) CHECK_THAT(stopped.last_line(), StartsWith("stopped at step"));

    // The settings come back from the checkpoint.
    const std::string epochs = std::to_string(static_cast<int>(number_after(stopped.out, "\nepoch ")) + 2);
    const Outcome resumed = succeed(folder, name, {"--resume", "--epochs", epochs, "--out", "broken"});
    const Outcome unbroken = succeed(folder, name, settings + Arguments{"--epochs", epochs, "--out", "unbroken"});
    CHECK_THAT(resumed.out, !ContainsSubstring("epoch 1/"));
    CHECK(resumed.last_line() == unbroken.last_line());
    CHECK(same_file(folder, "broken", "unbroken", "model.safetensors"));
    CHECK(timeless_metrics(folder / "broken") == timeless_metrics(folder / "unbroken"));
}

TEST_CASE("a resumed run refuses what would make it another run") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    const Outcome first = succeed(folder, "mlp", {"--data", "few", "--epochs", "2"});
    CHECK(succeed(folder, "mlp", {"--resume"}).last_line() == first.last_line());
    check_refusal(run(folder, "mlp", {"--resume", "--batch", "5"}),
                  "started with --batch 128, and cannot go on with 5");
    check_refusal(run(folder, "mlp", {"--resume", "--model", "lenet"}), "started with --model mlp");
    check_refusal(run(folder, "mlp", {"--resume", "--data", EBB_SAMPLE_DATA}), "trained on other data");
    check_refusal(run(folder, "mlp", {"--resume", "--epochs", "1"}), "past 1 already");
    check_refusal(run(folder, "vae", {"--resume", "out/mlp"}), "latent");
    fs::resize_file(folder / "out/mlp/checkpoint.safetensors", 100'000);
    check_refusal(run(folder, "mlp", {"--resume"}), "checkpoint.safetensors");
}

TEST_CASE("a new run sets aside the one in its folder, and a resumed run does not") {
    const TemporaryFolder folder;
    write_few_digits(folder);
    folder.write("run/notes.txt", "mine");
    const Arguments settings{"--data", "few", "--epochs", "1", "--out", "run"};
    CHECK_THAT(succeed(folder, "mlp", settings).out, !ContainsSubstring("earlier"));
    fs::copy(folder / "run", folder / "first");
    check_refusal(run(folder, "mlp", {"--data", "absent", "--out", "run"}), "absent");

    CHECK_THAT(succeed(folder, "vae", settings).out, ContainsSubstring("an earlier run to run/earlier-1\n"));
    for (const char* name : {"checkpoint.safetensors", "model.safetensors", "metrics.csv", "curves.png"})
        CHECK(same_file(folder, "first", "run/earlier-1", name));
    CHECK(file_bytes(folder / "run/notes.txt") == "mine");
    CHECK_THAT(succeed(folder, "vae", {"--resume", "run", "--out", "./run/"}).out, !ContainsSubstring("earlier"));

    // Going back to the first run must not cost the second.
    succeed(folder, "mlp", {"--resume", "run/earlier-1", "--epochs", "2", "--out", "run"});
    CHECK(load_value<Index>(folder / "run/earlier-2/checkpoint.safetensors", "latent") == 20);
    CHECK(same_file(folder, "first", "run/earlier-1", "checkpoint.safetensors"));

    Program running(folder, "mlp", {"--resume", "--epochs", "100000", "--out", "run"});
    REQUIRE(running.wait_for("epoch 3/"));
    check_refusal(run(folder, "mlp", settings), "is writing here");
}

TEST_CASE("a loss that turns NaN stops the run, and spares the checkpoint") {
    const std::string name = GENERATE("mlp", "vae");
    const TemporaryFolder folder;
    write_few_digits(folder);
    succeed(folder, name, {"--data", "few", "--epochs", "1", "--out", "run"});
    const std::string checkpoint = file_bytes(folder / "run/checkpoint.safetensors");
    check_refusal(run(folder, name, {"--resume", "--epochs", "3", "--lr", "1e30", "--out", "run"}),
                  "the loss became NaN");
    CHECK((checkpoint == file_bytes(folder / "run/checkpoint.safetensors")));
}

TEST_CASE("bad input gives one line, before training starts") {
    const std::string name = GENERATE("mlp", "vae");
    const TemporaryFolder folder;
    const auto refuses = [&](const Arguments& arguments, const std::string& problem) {
        INFO(name << ' ' << arguments.front());
        check_refusal(run(folder, name, arguments), problem);
    };
    refuses({"--epoch", "1"}, "--epoch");
    refuses({"--epochs"}, "--epochs");
    refuses({"--epochs", "0"}, "--epochs: expected a whole number from 1");
    refuses({"--batch", "1.5"}, "got \"1.5\"");
    refuses({"--lr", "nan"}, "--lr: expected a finite number");
    refuses({"--seed", "-1"}, "--seed");
    refuses({"--threads", "99999999999"}, "--threads");
    refuses({name == "mlp" ? "--style" : "--latent", "none"}, "got \"none\"");
    refuses({"--out", folder.write("file", "") / "inner"}, "--out: cannot write in");
    fs::create_directories(folder / "taken/checkpoint.safetensors");
    refuses({"--out", "taken"}, "checkpoint.safetensors");
    refuses({"--resume"}, "checkpoint.safetensors: cannot read");
    refuses({"--data", "absent"}, "absent: expected a folder");

    const auto refuses_file = [&](const std::string& file, const std::string& bytes, const std::string& problem) {
        write_few_digits(folder);
        folder.write("few/" + file, bytes);
        refuses({"--data", "few"}, file + ": " + problem);
    };
    refuses_file("t10k-images-idx3-ubyte", blank_digits(30).substr(0, 999), "truncated");
    refuses_file("train-images-idx3-ubyte", digit_labels(150), "expected images");
    refuses_file("train-labels-idx1-ubyte", digit_labels(149), "expected 150 labels");

    CHECK_THAT(succeed(folder, name, {"--help"}).out, ContainsSubstring("--resume"));
}
