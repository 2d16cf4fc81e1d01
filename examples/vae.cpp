// A variational autoencoder (Kingma and Welling, 2013) learns to draw handwritten digits.

#include <ebb/ebb.hpp>

#include "support/digits.hpp"
#include "support/onnx.hpp"
#include "support/plot.hpp"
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
    TrainingOptions options{.epochs = 10, .batch = 100, .out = "out/vae"};
    Index latent = 20;
    double anneal = 0;
    std::optional<fs::path> sample_from;
    Flags flags(
        "Trains a variational autoencoder on handwritten digits, and draws what it learned. "
        "On fewer than 10,000 images the default is 40 epochs.");
    options.add_to(flags, digits_help);
    flags.add("--latent", latent, "The length of a code", {.min = 1, .max = 4096});
    flags.add("--anneal", anneal, "Epochs over which the weight of the KL term rises from 0 to 1", {.min = 0});
    flags.add("--sample", sample_from, "Do not train: draw samples from the checkpoint in --out, or from this one");
    OnnxFile onnx(flags, "the encoder and the decoder, from [batch, 784] pixels to their code and reconstruction,");
    flags.parse(argc, argv);
    onnx.require_possible();
    options.more_outputs = onnx.outputs();

    if (sample_from) {
        options.apply(world);
        return on_root(
            world, [&] { sample_only(options.checkpoint(*sample_from), options.out / "samples.png", options.seed); });
    }

    DigitTraining training(world, flags, options);
    training.pin("--latent", latent);
    training.pin("--anneal", anneal);
    // Ten passes through a small sample are too few steps to draw well.
    if (!flags.given("--epochs") && !options.resume && training.data().train.size() < 10'000) options.epochs = 40;
    Vae vae = make_vae(latent);
    Adam opt{options.lr};
    training.start(vae, opt);
    fmt::print("{}\n", summary(vae));

    const auto loss_of = [&](const Vae& model, const Tensor& images) {
        const double kl_weight = training.elapsed() < anneal ? training.elapsed() / anneal : 1;
        const auto [reconstruction, kl] = negative_elbo(model, images);
        return reconstruction + kl_weight * kl;
    };
    auto loader = batches(training.data().train.images, options.batch, {.seed = options.seed});
    loader.seek(opt.steps());
    while (training.next_period()) {
        for (const Tensor& images : loader) {
            // This is `value_and_gradient`, with the batch shared among any MPI ranks. The gradient is another Vae.
            const auto [loss, g] = world.value_and_gradient(loss_of, vae, images);
            opt.step(vae, g);
            training.end_step(loss);
        }
        training.end_epoch([&](const Tensor& images, const Tensor& /*labels*/) -> Metrics {
            const auto [reconstruction, kl] = negative_elbo(vae, images);
            return {{"test_loss", value(reconstruction + kl)}, {"test_kl", value(kl)}};
        });
    }

    if (!world.is_root()) return;
    onnx.save(vae, zeros({1, 784}));
    draw_samples(options.out / "samples.png", vae, latent);
    draw_digits(options.out, vae, one_of_each(training.data().test));
    training.history().loss_curves("Negative ELBO", "test_loss").save(options.out / "loss.png");
    fmt::print("pictures, metrics and weights are in {}\n", options.out.string());
    fmt::print("test -ELBO {:.2f}\n", training.history()["test_loss"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { train(world, argc, argv); });
}
