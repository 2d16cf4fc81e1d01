// A small GPT that learns to go on with a text, one character at a time.

#include <algorithm>
#include <ebb/ebb.hpp>

#include "support/corpus.hpp"
#include "support/curves.hpp"
#include "support/onnx.hpp"
#include "support/ranks.hpp"
#include "support/run.hpp"

using namespace ebb;
using namespace examples;

namespace {

constexpr Index context = 64, width = 128, heads = 4, depth = 4;

/// One for each block.
using Caches = std::array<KeyValueCache, depth>;

struct Gpt {
    explicit Gpt(Index characters) : tokens(characters, width) {
        const auto draw = [](Param& weight, double deviation) { weight = deviation * randn(weight.shape()); };
        draw(tokens.weight, 0.02);
        draw(positions.weight, 0.02);
        for (Index i = 0; i < depth; ++i) {
            TransformerBlock block{width, heads, 4 * width, gelu, {.causal = true, .bias = false}};
            draw(block.self_attn.in_proj_weight, 0.02);
            draw(block.linear1.weight, 0.02);
            // These add to the residual stream, whose variance should not grow with the depth.
            draw(block.self_attn.out_proj.weight, 0.02 / std::sqrt(2 * depth));
            draw(block.linear2.weight, 0.02 / std::sqrt(2 * depth));
            blocks.push_back(block);
        }
    }

    /// From [batch, length] characters to the logits of the one after each. With caches, they follow those seen so far.
    Tensor operator()(const Tensor& text, Caches* caches = nullptr) const {
        const Index seen = caches != nullptr ? caches->front().length() : 0;
        Tensor h = tokens(text) + positions(seen + arange(text.shape(1)));
        for (Index i = 0; i < depth; ++i) h = blocks[i](h, {.cache = caches != nullptr ? &(*caches)[i] : nullptr});
        return matmul(norm(h), transpose(tokens.weight));
    }

    Embedding tokens, positions{context, width};
    std::vector<TransformerBlock> blocks;
    LayerNorm norm{width, {.bias = false}};
    EBB_FIELDS(tokens, positions, blocks, norm)
};

/// A window is a context, and the character after it.
Tensor windows_at(const Tensor& text, const Tensor& starts) {
    return gather(text, unsqueeze(starts, 1) + arange(context + 1));
}

Real loss_of(const Gpt& model, const Tensor& windows) {
    return cross_entropy(model(slice(windows, 1, 0, context)), slice(windows, 1, 1, context + 1));
}

/// All the windows that follow one another in `text`, or `most` of them, evenly spread.
Tensor spread_windows(const Tensor& text, Index most) {
    const Index all = (text.size() - 1) / context, count = std::min(all, most);
    const Index stride = all / count * context;
    return windows_at(text, arange(count) * stride);
}

/// `text`, and `count` more characters.
std::vector<Index> continued(const Gpt& model, std::vector<Index> text, Index count, double temperature, Rng rng) {
    Caches caches;
    for (Index i = 0; i < count; ++i) {
        // There are no positions past the context, so full caches start again from the last half of it.
        if (caches.front().length() == context) caches = {};
        const Index unseen =
            caches.front().length() != 0 ? 1 : std::min(std::ssize(text), i == 0 ? context : context / 2);
        const Tensor logits = model(tensor(std::span(text).last(unseen), {1, unseen}, i64), &caches);
        text.push_back(sample_classes(logits / temperature, rng).data<std::int64_t>().back());
    }
    return text;
}

/// A linear warm-up over the first twentieth of the run, then a cosine down to a tenth of the peak.
double rate_at(Index step, Index steps, double peak) {
    const Index warm_up = steps / 20;
    if (step < warm_up) return peak * static_cast<double>(step + 1) / static_cast<double>(warm_up);
    return CosineSchedule{.lr = peak, .steps = steps - warm_up, .min_lr = peak / 10}(step - warm_up);
}

void train(World& world, int argc, char** argv) {
    RunSettings settings{.epochs = 0, .batch = 12, .out = "out/gpt"};
    Index steps = 2000, length = 400;
    double temperature = 0.8;
    std::string prompt, encoding;
    Flags flags("Trains a character model on a text, and writes some of its own.");
    settings.add_to(flags, {"A text file; otherwise the cache of ./run data, or else ebb's manual", "Windows"});
    flags.add("--steps", steps, "Steps in all, unless --epochs is given", {.min = 1, .max = 1e9})
        .add("--encoding", encoding, "The text's code page, such as windows-1252, if it is not UTF-8")
        .add("--prompt", prompt, "What the sample starts with")
        .add("--length", length, "Characters in the sample", {.min = 0, .max = 1e7})
        .add("--temperature", temperature, "Lower gives a safer sample", {.min = 1e-3, .max = 1e3});
    OnnxFile onnx(flags, "the model, from [batch, length] characters to logits,");
    flags.parse(argc, argv);
    onnx.require_possible();
    if (flags.given("--steps") && flags.given("--epochs")) throw Error("--steps: expected it or --epochs, got both");

    Run run(world, flags, settings);
    run.carry("--steps", steps);
    run.carry("--lr", settings.lr);
    const Corpus corpus(settings.data, encoding);
    const Tensor& text = corpus.codes();
    if (text.size() <= 10 * context) {
        throw Error(fmt::format("--data: expected more than {} characters, got {}", 10 * context, text.size()));
    }
    run.pin_data(text);
    const Index cut = text.size() * 9 / 10;
    const Tensor validation = slice(text, 0, cut, text.size());
    if (flags.given("--epochs")) steps = 1 + settings.epochs * cut / (settings.batch * context);
    const std::vector<Index> opening =
        prompt.empty() ? std::vector{text.data<std::int64_t>().front()} : corpus.encode(prompt, "--prompt");

    Gpt model(std::ssize(corpus.alphabet()));
    AdamW opt{settings.lr, {.beta2 = 0.99, .weight_decay = 0.1}};
    for (const Param& gain : params(model)) {
        if (gain.rank() == 1) opt.add_group(gain, {.weight_decay = 0});
    }
    FitOptions options = run.fit_options(onnx.outputs());
    options.steps = steps;
    options.epoch_steps = 250;
    options.schedule = [&](Index step) { return rate_at(step, steps, settings.lr); };
    options.clip_norm = 1;
    fmt::print("{}\n", summary(model));

    const auto random_windows = [&](Index step) {
        Rng draws(settings.seed, 1 + step);
        return windows_at(text, randint({settings.batch}, 0, cut - context, draws));
    };
    const auto validate = [&] {
        const Tensor windows = spread_windows(validation, opt.steps() < steps ? 128 : text.size());
        return evaluate(model, loss_of, batches(windows, 16), {.world = &world});
    };
    const History history = fit(model, opt, loss_of, random_windows, validate, options);
    exit_if_interrupted(history);

    if (!world.is_root()) return;
    onnx.save(model, unsqueeze(slice(text, 0, 0, context), 0), "length");
    std::string sample;
    for (const Index code : continued(model, opening, length, temperature, Rng(settings.seed)))
        sample += corpus.alphabet()[code];
    fmt::print("\n{}\n\n", sample);
    loss_curves(history, "Cross-entropy", "validation_loss", "character").save(settings.out / "loss.png");
    fmt::print("the curve, metrics and weights are in {}\n", settings.out.string());
    fmt::print("validation loss {:.4f}\n", history["validation_loss"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { train(world, argc, argv); });
}
