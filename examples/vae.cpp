// A variational autoencoder (Kingma and Welling, 2013) learns to draw handwritten digits.
// vae_minimal.cpp is the same without the flags and most of the pictures.

#include <ebb/ebb.hpp>

#include "support/curves.hpp"
#include "support/digits.hpp"
#include "support/onnx.hpp"
#include "support/ranks.hpp"

using namespace ebb;
using namespace examples;
namespace fs = std::filesystem;

namespace {

/// The encoder and its two heads give a Gaussian over codes; the decoder turns a code into the logits of 784 pixels.
struct Vae {
    /// The likeliest code of each image, and the pixels that it decodes to.
    std::pair<Tensor, Tensor> operator()(const Tensor& x) const {
        const Tensor codes = mu(encoder(x));
        return {codes, sigmoid(decoder(codes))};
    }

    Chain encoder;
    Dense mu, log_variance;
    Chain decoder;
    EBB_FIELDS(encoder, mu, log_variance, decoder)
};

Vae make_vae(Index latent) {
    return {.encoder = {Dense{784, 500, softplus}, Dense{500, 500, softplus}},
            .mu = Dense{500, latent},
            .log_variance = Dense{500, latent},
            .decoder = {Dense{latent, 500, softplus}, Dense{500, 500, softplus}, Dense{500, 784}}};
}

/// The data stays in bytes, and only a batch at a time becomes floats from 0 to 1.
Tensor pixels(const Tensor& images) { return reshape(cast(images, f32), {-1, 784}) / 255; }

/// The two terms of the negative evidence lower bound, in nats per image.
struct Terms {
    Real reconstruction, kl;
};

Terms negative_elbo(const Vae& vae, const Tensor& images) {
    const Tensor x = pixels(images), hidden = vae.encoder(x);
    const Tensor mu = vae.mu(hidden), log_variance = vae.log_variance(hidden);
    // With the noise drawn apart, the code is a differentiable function of its Gaussian.
    const Tensor z = mu + exp(log_variance / 2) * randn(mu.shape());
    return {.reconstruction = binary_cross_entropy(vae.decoder(z), x, {.reduction = Reduction::sum}) / x.shape(0),
            .kl = gaussian_kl(mu, log_variance)};
}

Tensor decode(const Vae& vae, const Tensor& codes) { return reshape(sigmoid(vae.decoder(codes)), {-1, 28, 28}); }

void draw_samples(const fs::path& path, const Vae& vae, Index latent) {
    save_grid(path, decode(vae, randn({96, latent})), {.title = "Samples from the prior", .columns = 12});
}

void draw_digits(const fs::path& folder, const Vae& vae, const Tensor& images) {
    const Tensor x = pixels(images);
    const auto [codes, decoded] = vae(x);
    const Index count = x.shape(0);
    save_grid(
        folder / "reconstructions.png", reshape(concat({x, decoded}), {-1, 28, 28}),
        {.title = "Reconstructions", .columns = static_cast<int>(count), .row_labels = {"test image", "decoded"}});

    // Each row goes in a straight line from the code of one digit to that of another.
    const Tensor t = reshape(linspace(0, 1, 12), {12, 1});
    std::vector<Tensor> walks;
    for (Index i = 0; i < count; i += 2) walks.push_back((1 - t) * row(codes, i) + t * row(codes, (i + 5) % count));
    save_grid(folder / "walk.png", decode(vae, concat(walks)),
              {.title = "Walks through the latent space", .columns = 12});
}

void sample_only(const fs::path& checkpoint, const fs::path& picture, std::uint64_t noise_seed) {
    const auto latent = load_value<Index>(checkpoint, "latent");
    Vae vae = make_vae(latent);
    load(checkpoint, vae);
    seed(noise_seed);
    draw_samples(picture, vae, latent);
    fmt::print("samples from {} are in {}\n", checkpoint.string(), picture.string());
}

void train(World& world, int argc, char** argv) {
    RunSettings settings{.epochs = 10, .batch = 100, .out = "out/vae"};
    Index latent = 20;
    double anneal = 0;
    std::optional<fs::path> sample_from;
    Flags flags(
        "Trains a variational autoencoder on handwritten digits, and draws what it learned. "
        "On fewer than 10,000 images the default is 40 epochs.");
    settings.add_to(flags, digits_help);
    flags.add("--latent", latent, "The length of a code", {.min = 1, .max = 4096});
    flags.add("--anneal", anneal, "Epochs over which the weight of the KL term rises from 0 to 1", {.min = 0});
    flags.add("--sample", sample_from, "Do not train: draw samples from the checkpoint in --out, or from this one");
    OnnxFile onnx(flags, "the encoder and the decoder, from [batch, 784] pixels to their code and reconstruction,");
    flags.parse(argc, argv);
    onnx.require_possible();

    if (sample_from) {
        settings.apply(world);
        return world.on_root(
            [&] { sample_only(settings.checkpoint(*sample_from), settings.out / "samples.png", settings.seed); });
    }

    Run run(world, flags, settings);
    const Mnist digits = load_digits(settings.data);
    run.pin("--latent", latent);
    run.pin("--anneal", anneal);
    run.pin_data(digits.train.labels);
    // Ten passes through a small sample are too few steps to draw well.
    if (!flags.given("--epochs") && !settings.resume && digits.train.size() < 10'000) settings.epochs = 40;
    Vae vae = make_vae(latent);
    Adam opt{settings.lr};
    FitOptions options = run.fit_options(onnx.outputs());
    options.epochs = settings.epochs;
    options.schedule = run.rate(opt);
    options.validation_name = "test";
    fmt::print("{}\n", summary(vae));

    auto loader = batches(digits.train.images, settings.batch, {.seed = settings.seed});
    const auto annealed_loss = [&](const Vae& model, const Tensor& images) {
        const double epochs = static_cast<double>(opt.steps()) / static_cast<double>(loader.size());
        const auto [reconstruction, kl] = negative_elbo(model, images);
        return reconstruction + (epochs < anneal ? epochs / anneal : 1) * kl;
    };
    const auto whole_loss = [](const Vae& model, const Tensor& images) -> LossWithMetrics {
        const auto [reconstruction, kl] = negative_elbo(model, images);
        return {reconstruction + kl, {{"kl", kl}}};
    };
    const auto test = [&] { return evaluate(vae, whole_loss, batches(digits.test.images, 250), {.world = &world}); };
    const History history = fit(vae, opt, annealed_loss, loader, test, options);
    exit_if_interrupted(history);

    if (!world.is_root()) return;
    onnx.save(vae, zeros({1, 784}));
    draw_samples(settings.out / "samples.png", vae, latent);
    draw_digits(settings.out, vae, one_of_each(digits.test));
    loss_curves(history, "Negative ELBO", "test_loss").save(settings.out / "loss.png");
    fmt::print("pictures, metrics and weights are in {}\n", settings.out.string());
    fmt::print("test -ELBO {:.2f}\n", history["test_loss"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { train(world, argc, argv); });
}
