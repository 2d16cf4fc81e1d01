// Tunes a pretrained language model with LoRA, on a text or on pairs of a prompt and a completion.

#include <ebb/ebb.hpp>
#include <ebb/pretrained.hpp>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/model_folder.hpp"
#include "support/ranks.hpp"

using namespace ebb;
using namespace examples;

namespace {

/// Rows of tokens, padded on the right. Each tensor is [rows, length].
struct Sequences {
    Tensor ids, real, predicted;

    auto tuple() const { return std::tuple{ids, real, predicted}; }
    Sequences rows(const Tensor& which) const {
        return {gather(ids, which), gather(real, which), gather(predicted, which)};
    }
};

/// The text in windows of `length` tokens, or in shorter ones if there would be fewer than two.
Sequences windows_of(const Tokenizer& tokenizer, const std::string& text, Index length) {
    const Tensor tokens = tokenizer.encode(text);
    if (tokens.size() < 4) throw Error(fmt::format("--data: expected 4 tokens or more, got {}", tokens.size()));
    length = std::min(length, tokens.size() / 2);
    const Index count = (tokens.size() + length - 1) / length;
    const Tensor ids = concat({tokens, zeros({count * length - tokens.size()}, i64)});
    const Tensor real = reshape(arange(ids.size()) < tokens.size(), {count, length});
    // A last window of one token has nothing to predict.
    const Sequences all{reshape(ids, {count, length}), real, real};
    return all.rows(arange(tokens.size() % length == 1 ? count - 1 : count));
}

/// A row for each line of JSON: the prompt, then the completion and the end token, which alone are predicted.
Sequences pairs_of(const Tokenizer& tokenizer, const std::string& text, Index length, const Tensor& end) {
    std::vector<Tensor> rows;
    std::vector<Index> starts, ends;
    std::istringstream lines(text);
    Index number = 0;
    for (std::string line; std::getline(lines, line);) {
        const auto refuse = [at = ++number](const std::string& problem) {
            throw Error(fmt::format("--data: line {}: {}", at, problem));
        };
        if (line.find_first_not_of(" \t") == std::string::npos) continue;
        const auto pair = nlohmann::json::parse(line, nullptr, false);
        if (!pair.is_object()) refuse("expected JSON Lines, with one whole object on each line");
        const auto field = [&](const char* name) {
            if (!pair.contains(name) || !pair[name].is_string()) refuse(fmt::format("expected a string \"{}\"", name));
            return pair[name].get<std::string>();
        };
        const Tensor prompt = tokenizer.encode(field("prompt"));
        const Tensor ids = concat({prompt, tokenizer.encode(field("completion"), {.special_tokens = false}), end});
        if (ids.size() > length) refuse(fmt::format("it has {} tokens, and --length is {}", ids.size(), length));
        if (ids.size() <= std::max<Index>(prompt.size(), 1)) refuse("it has no token to predict");
        rows.push_back(concat({ids, zeros({length - ids.size()}, i64)}));
        starts.push_back(prompt.size());
        ends.push_back(ids.size());
    }
    if (rows.size() < 2) throw Error(fmt::format("--data: expected 2 lines or more, got {}", rows.size()));
    const Tensor real = arange(length) < unsqueeze(tensor(ends), 1);
    const Sequences all{stack(rows), real, real & (arange(length) >= unsqueeze(tensor(starts), 1))};
    return all.rows(permutation(std::ssize(rows)));
}

/// By the file's name, or by its first line.
bool holds_json(const std::filesystem::path& file, const std::string& text) {
    std::string extension = file.extension();
    for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const std::size_t start = std::min(text.find_first_not_of(" \t\n"), text.size());
    return extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
           nlohmann::json::parse(text.substr(start, text.find('\n', start) - start), nullptr, false).is_object();
}

LossWithMetrics loss_of(const LanguageModel& model, const Sequences& batch) {
    // The padding past the longest row would only take time.
    const auto longest = static_cast<Index>(value(max(sum(batch.real, 1))));
    const auto cut = [&](const Tensor& x) { return slice(x, 1, 0, longest); };
    return {.loss = model.loss(cut(batch.ids), {.key_mask = cut(batch.real), .loss_mask = cut(batch.predicted)}),
            .weight = value(sum(slice(batch.predicted, 1, 1, longest)))};
}

void print_sample(const LanguageModel& model, const Tokenizer& tokenizer, const Tensor& prompt, Index tokens) {
    fmt::print("\n{}", tokenizer.decode(prompt));
    TextStream stream(tokenizer);
    const auto print = [&](Index id) {
        fmt::print("{}", stream.push(id));
        std::fflush(stdout);
    };
    generate(model, prompt, {.max_tokens = std::min(tokens, model.max_length() - prompt.size()), .on_token = print});
    fmt::print("{}\n\n", stream.finish());
}

void tune(World& world, int argc, char** argv) {
    RunSettings settings{.epochs = 0, .batch = 2, .lr = 1e-3, .out = "out/lora"};
    std::string folder, targets, prompt, encoding;
    Index steps = 100, length = 128, rank = 8, held_out = 32, sample = 50;
    bool merge = false;
    Flags flags("Tunes a pretrained language model with LoRA.");
    flags.add("--model", folder, "A Hugging Face folder with a Llama, SmolLM2, Qwen2, Qwen3 or GPT-2");
    settings.add_to(flags, {"A text file, or JSON Lines with the fields prompt and completion", "Sequences"});
    flags.add("--steps", steps, "Steps in all, unless --epochs is given", {.min = 1, .max = 1e9})
        .add("--length", length, "The most tokens in a sequence", {.min = 2, .max = 1e6})
        .add("--rank", rank, "The adapters' rank", {.min = 1, .max = 4096})
        .add("--targets", targets, "Layers to adapt, with commas between; otherwise the queries and values")
        .add("--validation", held_out, "The most sequences to validate on, of a tenth of the data", {.min = 1})
        .add("--encoding", encoding, "The file's code page, such as windows-1252, if it is not UTF-8")
        .add("--prompt", prompt, "What the sample starts with; otherwise a sequence that was held out")
        .add("--sample", sample, "The most tokens in the sample", {.min = 0, .max = 1e6})
        .add("--merge", merge, "Also save the whole model, with the adapters folded in");
    flags.parse(argc, argv);
    if (flags.given("--steps") && flags.given("--epochs")) throw Error("--steps: expected it or --epochs, got both");

    Run run(world, flags, settings);
    pin_model(run, settings, folder);
    run.pin("--length", length);
    run.pin("--rank", rank);
    run.pin("--targets", targets);
    run.pin("--validation", held_out);
    run.carry("--encoding", encoding);
    run.carry("--steps", steps);
    run.carry("--lr", settings.lr);
    if (settings.data.empty()) throw Error("--data: expected a text file or JSON Lines, got none");

    const Tokenizer tokenizer = load_tokenizer(folder);
    LanguageModel model = load_language_model(folder);
    const std::string text = read_text(settings.data, {.encoding = encoding});
    const bool paired = holds_json(settings.data, text);
    const Index most = std::min(length, model.max_length());
    const Tensor end = model.end_tokens().empty() ? zeros({0}, i64) : tensor({model.end_tokens().front()}, i64);
    const Sequences data = paired ? pairs_of(tokenizer, text, most, end) : windows_of(tokenizer, text, most);
    run.pin_data(data.ids);
    const Index rows = data.ids.shape(0), cut = rows - std::clamp<Index>(rows / 10, 1, held_out);
    const Sequences training = data.rows(arange(cut)), validation = data.rows(cut + arange(rows - cut));
    if (flags.given("--epochs")) steps = settings.epochs * ((cut + settings.batch - 1) / settings.batch);

    const Tensor first = row(validation.ids, 0);
    const Tensor opening = !prompt.empty() ? tokenizer.encode(prompt)
                           : paired        ? masked_select(first, row(validation.real & !validation.predicted, 0))
                                    : masked_select(first, row(validation.real, 0) & (arange(first.size()) < 12));
    if (opening.size() > model.max_length()) throw Error("--prompt: it is longer than the model can read");

    LoraOptions lora{.rank = rank};
    std::istringstream names(targets);
    for (std::string name; std::getline(names >> std::ws, name, ',');) lora.targets.push_back(name);
    add_lora(model, lora);
    // Given only the adapters, `fit` writes small checkpoints.
    const Params all = params(model), adapters = all.filter([&](std::string_view name) { return !all[name].frozen(); });
    fmt::print("training {} of {} parameters on {} sequences\n", parameter_count(adapters), parameter_count(model),
               cut);

    const auto loss = [&](const Tensor& ids, const Tensor& real, const Tensor& predicted) {
        return loss_of(model, {ids, real, predicted});
    };
    const auto validate = [&] {
        return evaluate(adapters, loss, batches(validation.tuple(), settings.batch), {.world = &world});
    };
    const double before = validate()["loss"];
    fmt::print("validation loss before {:.4f}\n", before);

    AdamW opt{settings.lr, {.weight_decay = 0}};
    FitOptions options = run.fit_options({settings.out / "adapter", settings.out / "merged"});
    options.steps = steps;
    options.epoch_steps = 50;
    options.schedule = CosineSchedule{.lr = settings.lr, .steps = steps, .min_lr = settings.lr / 10};
    options.clip_norm = 1;
    auto loader = batches(training.tuple(), settings.batch, {.seed = settings.seed});
    const History history = fit(adapters, opt, loss, loader, validate, options);
    exit_if_interrupted(history);

    if (!world.is_root()) return;
    save_adapter(settings.out / "adapter", model);
    if (opening.size() != 0) print_sample(model, tokenizer, opening, sample);
    if (merge) {
        merge_lora(model);
        save_pretrained(settings.out / "merged", model);
    }
    fmt::print("the adapter{} and the metrics are in {}\n", merge ? ", the merged model" : "", settings.out.string());
    fmt::print("validation loss {:.4f} before, {:.4f} after\n", before, history["validation_loss"].back());
}

}  // namespace

int main(int argc, char** argv) {
    return run_ranks([&](World& world) { tune(world, argc, argv); });
}
