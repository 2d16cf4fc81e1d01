// A variational autoencoder learns to draw digits. Its argument is a folder that holds MNIST.

#include <ebb/ebb.hpp>

using namespace ebb;

constexpr Index latent = 20;

struct Vae {
    Chain encoder{Dense{784, 500, softplus}, Dense{500, 500, softplus}};
    Dense mu{500, latent}, log_variance{500, latent};
    Chain decoder{Dense{latent, 500, softplus}, Dense{500, 500, softplus}, Dense{500, 784}};
    EBB_FIELDS(encoder, mu, log_variance, decoder)
};

/// The negative evidence lower bound, in nats per image.
LossWithMetrics negative_elbo(const Vae& vae, const Tensor& images) {
    const Tensor x = reshape(cast(images, f32), {-1, 784}) / 255, hidden = vae.encoder(x);
    const Tensor mu = vae.mu(hidden), log_variance = vae.log_variance(hidden);
    // The reparameterisation trick: scaling fixed noise makes the draw differentiable.
    const Tensor z = mu + exp(log_variance / 2) * randn(mu.shape());
    const Real reconstruction = binary_cross_entropy(vae.decoder(z), x, {.reduction = Reduction::sum}) / x.shape(0);
    const Real kl = gaussian_kl(mu, log_variance);
    return {reconstruction + kl, {{"kl", kl}}};
}

int main(int argc, char** argv) try {
    seed(1);
    const Mnist mnist = load_mnist(argc > 1 ? argv[1] : "data/mnist-sample");
    Vae vae;
    Adam opt{1e-3};
    const History history =
        fit(vae, opt, negative_elbo, batches(mnist.train.images, 100), batches(mnist.test.images, 250),
            {.epochs = 10, .out = "out/vae_minimal", .outputs = {"out/vae_minimal/samples.png"}});

    // A sheet of 8 by 12 digits, decoded from random codes.
    const Tensor digits = reshape(sigmoid(vae.decoder(randn({96, latent}))), {8, 12, 28, 28});
    write_png("out/vae_minimal/samples.png", reshape(permute(digits, {0, 2, 1, 3}), {8 * 28, 12 * 28}));
    fmt::print("the samples are in out/vae_minimal\ntest -ELBO {:.2f}\n", history["validation_loss"].back());
} catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
}
