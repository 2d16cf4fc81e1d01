// Tunes a pretrained BERT to classify texts, from a CSV file of texts and their labels.

#include <algorithm>
#include <ebb/ebb.hpp>
#include <ebb/pretrained.hpp>

#include "support/model_folder.hpp"
#include "support/ranks.hpp"

using namespace ebb;
using namespace examples;

namespace {

struct Classifier {
    TextEncoder encoder;
    Dropout dropout;
    Dense head;
    EBB_FIELDS(encoder, dropout, head)

    /// [texts, classes], from the mean of each text's hidden states.
    Tensor operator()(const Tensor& ids, const Tensor& real) const {
        // The padding past the longest text would only take time.
        const Tensor lengths = sum(real, 1, {.keep_dims = true});
        const auto cut = [&](const Tensor& x) { return slice(x, 1, 0, static_cast<Index>(value(max(lengths)))); };
        const Tensor hidden = encoder(cut(ids), {.key_mask = cut(real)});
        return head(dropout(sum(hidden * unsqueeze(cut(real), 2), 1) / lengths));
    }
};

LossWithMetrics loss_of(const Classifier& model, const Tensor& ids, const Tensor& real, const Tensor& labels) {
    const Tensor logits = model(ids, real);
    return {cross_entropy(logits, labels), {{"accuracy", accuracy(logits, labels)}}};
}

void tune(World& world, int argc, char** argv) {
    RunSettings settings{.epochs = 3, .batch = 16, .lr = 5e-5, .out = "out/classify"};
    std::string folder, text_column = "text", label_column = "label", encoding, separator, query;
    Index length = 128;
    Flags flags("Tunes a pretrained BERT to classify texts.");
    flags.add("--model", folder, "A Hugging Face folder with a BERT or a MiniLM");
    settings.add_to(flags, {"A CSV file with a column of texts and one of labels", "Texts"});
    flags.add("--text", text_column, "The column of texts")
        .add("--label", label_column, "The column of labels")
        .add("--length", length, "The tokens of a text that are read; the rest is dropped", {.min = 3, .max = 1e6})
        .add("--encoding", encoding, "The file's code page, such as windows-1252, if it is not UTF-8")
        .add("--separator", separator, "What divides the columns, if the file does not show it", {",", ";", "|", "tab"})
        .add("--try", query, "A text to classify at the end");
    flags.parse(argc, argv);

    Run run(world, flags, settings);
    pin_model(run, settings, folder);
    run.pin("--text", text_column);
    run.pin("--label", label_column);
    run.pin("--length", length);
    run.carry("--encoding", encoding);
    run.carry("--separator", separator);
    run.carry("--lr", settings.lr);
    if (settings.data.empty()) throw Error("--data: expected a CSV file, got none");

    const Table table =
        read_csv(settings.data, {.separator = separator == "tab" ? '\t' : separator[0], .encoding = encoding});
    const Categories classes = Categories::fit(table, label_column);
    if (classes.size() < 2) throw Error(fmt::format("--label: expected 2 classes or more, got {}", classes.size()));
    const Tensor labels = classes.encode(table, label_column);

    const Tokenizer tokenizer = load_tokenizer(folder);
    const TextEncoder encoder = load_text_encoder(folder, {.map = false});
    const EncodeOptions reading{.max_length = std::min(length, encoder.max_length()), .plain_text = true};
    const TokenBatch tokens = tokenizer.encode_batch(table.text(text_column), reading);
    run.pin_data(concat({reshape(tokens.ids, {-1}), labels}));
    const Tensor order = permutation(table.size());
    const auto part = [&](Index begin, Index end) {
        const Tensor rows = slice(order, 0, begin, end);
        return std::tuple{gather(tokens.ids, rows), gather(tokens.mask, rows), gather(labels, rows)};
    };
    const Index cut = table.size() - std::max<Index>(table.size() / 5, 1);
    fmt::print("{} texts to train on and {} to validate on, in {} classes\n", cut, table.size() - cut, classes.size());

    const Classifier model{encoder, Dropout{0.1}, Dense{encoder.width(), classes.size()}};
    train_mode(model);
    const Index steps = settings.epochs * ((cut + settings.batch - 1) / settings.batch);
    AdamW opt{settings.lr, {.weight_decay = 0.01}};
    opt.add_group(model.head, {.lr = 20 * settings.lr});  // It starts from nothing, and so has further to go.
    FitOptions options = run.fit_options({settings.out / "encoder", settings.out / "head.safetensors"});
    options.epochs = settings.epochs;
    options.schedule = CosineSchedule{.lr = settings.lr, .steps = steps, .min_lr = settings.lr / 10};
    options.clip_norm = 1;
    const History history = fit(model, opt, loss_of, batches(part(0, cut), settings.batch, {.seed = settings.seed}),
                                batches(part(cut, table.size()), settings.batch), options);
    exit_if_interrupted(history);

    if (!world.is_root()) return;
    eval_mode(model);
    save_pretrained(settings.out / "encoder", model.encoder);
    save(settings.out / "head.safetensors", Checkpoint{model.head}.add("classes", classes));
    if (flags.given("--try")) {
        const TokenBatch one = tokenizer.encode_batch({query}, reading);
        const Tensor chances = row(softmax(model(one.ids, one.mask)), 0);
        fmt::print("it is {}, with a probability of {:.2f}\n", classes.names()[argmax(chances)], value(max(chances)));
    }
    fmt::print("the encoder, the head and the metrics are in {}\n", settings.out.string());
    fmt::print("validation accuracy {:.2f}%\n", 100 * history["validation_accuracy"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { tune(world, argc, argv); });
}
