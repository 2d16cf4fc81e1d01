// The three families, against what transformers and PEFT gave for the tiny models of fixtures/pretrained.

#include <nlohmann/json.hpp>

#include "ebb/optim.hpp"
#include "ebb/pretrained.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace fs = std::filesystem;
using nlohmann::json;

namespace {

fs::path tiny(const std::string& name) { return fs::path(EBB_FIXTURES) / "pretrained" / name; }

Tensor expected(const std::string& name) { return load_tensors(tiny("expected.safetensors")).at(name); }

/// The error at real tokens, in the columns that the fixture has.
double error_of(const Tensor& got, const std::string& name) {
    const Tensor theirs = expected(name), real = unsqueeze(expected("real"), 2);
    return relative_error(where(real, cast(slice(got, 2, 0, theirs.shape(2)), f32), 0), where(real, theirs, 0));
}

void check_against(const LanguageModel& model, const std::string& name, const Param& watched) {
    const Tensor ids = expected("ids"), real = expected("real");
    CHECK(error_of(model(ids), name + ".logits") < 1e-5);
    const auto [loss, grads] = value_and_gradient([&] { return model.loss(ids, {.key_mask = real}); }, params(watched));
    CHECK_THAT(loss, WithinRel(value(expected(name + ".loss")), 1e-5));
    const Tensor theirs = expected(name + ".gradient");
    CHECK(relative_error(slice(grads[watched], 0, 0, theirs.shape(0)), theirs) < 2e-5);
    const Tensor greedy = generate(model, slice(row(ids, 0), 0, 0, 4), {.max_tokens = 12, .end_tokens = {{-1}}});
    CHECK(greedy.to_vector() == expected(name + ".greedy").to_vector());
}

/// A copy of a tiny model, with one of its JSON files patched.
struct Patched : TemporaryFolder {
    Patched(const std::string& name, const std::string& patch, const std::string& file = "config.json") {
        fs::copy(tiny(name), path(), fs::copy_options::recursive);
        json content = json::parse(file_bytes(path() / file));
        content.merge_patch(json::parse(patch));
        write(file, content.dump());
    }
};

}  // namespace

TEST_CASE("each language model gives transformers' logits, loss, gradient and greedy tokens") {
    const std::string name = GENERATE("llama", "llama3", "qwen2", "qwen3", "gpt2");
    INFO(name);
    const LanguageModel mapped = load_language_model(tiny(name)),
                        model = load_language_model(tiny(name), {.map = false});
    check_against(model, name, params(model)[0]);
    under(as_if_large, [&] { check_against(model, name, params(model)[0]); });
    CHECK(error_of(mapped(expected("ids")), name + ".logits") < 1e-5);
    CHECK(error_of(cast(mapped, f64)(expected("ids")), name + ".logits") < 1e-5);
    CHECK(params(mapped)[0].dtype() == (name == "llama" ? bf16 : f32));
}

TEST_CASE("padding on the left, and a cache, change no logit") {
    const LanguageModel model = load_language_model(tiny(GENERATE("llama", "qwen3", "gpt2")));
    const Tensor text = row(expected("ids"), 0), alone = model(slice(text, 0, 0, 6));
    const Tensor ids = stack({text, concat({zeros({3}, i64), slice(text, 0, 0, 6)})});
    const Tensor real = arange(9) >= tensor({0, 3}, {2, 1}, i64), whole = model(ids, {.key_mask = real});
    CHECK(relative_error(slice(row(whole, 1), 0, 3, 9), alone) < 1e-5);
    CHECK_THAT(value(model.loss(row(ids, 1), {.key_mask = row(real, 1)})),
               WithinRel(value(model.loss(slice(text, 0, 0, 6))), 1e-5));

    LanguageModelCache cache;
    for (const Index end : {5, 6, 8, 9}) {
        const Index begin = cache.length();
        const Tensor piece = model(slice(ids, 1, begin, end), {.key_mask = slice(real, 1, 0, end), .cache = &cache});
        CHECK(relative_error(piece, slice(whole, 1, begin, end)) < 1e-5);
    }
}

TEST_CASE("the loss can be on a completion alone") {
    const LanguageModel model = load_language_model(tiny("qwen2"));
    const Tensor ids = row(expected("ids"), 0);
    const Real by_hand = cross_entropy(slice(model(ids), 0, 5, 8), slice(ids, 0, 6, 9));
    CHECK_THAT(value(model.loss(ids, {.loss_mask = arange(9) >= 6})), WithinRel(value(by_hand), 1e-5));
}

TEST_CASE("a language model refuses bad ids, and a cache that other weights filled") {
    LanguageModel model = load_language_model(tiny("gpt2"));
    const Tensor ids = arange(4);
    LanguageModelCache cache;
    model(ids, {.cache = &cache});
    CHECK_THROWS_WITH(model(tensor({20}, i64), {.cache = &cache}), ContainsSubstring("20"));
    CHECK_THROWS_WITH(model(arange(13), {.cache = &cache}), ContainsSubstring("16 positions at most, got 17"));
    CHECK_THROWS_WITH(model(ones({4})), ContainsSubstring("integer ids"));
    CHECK_THROWS_WITH(model(ids, {.key_mask = ones({4}, i64)}), ContainsSubstring(".key_mask of bool"));
    CHECK_THROWS_WITH(model.loss(arange(1)), ContainsSubstring("two tokens or more"));
    const auto continued = [&](const LanguageModel& m) { return sum(m(ids, {.cache = &cache})); };
    CHECK_THROWS_WITH(gradient(continued, model), ContainsSubstring("outside this gradient call"));
    CHECK(cache.length() == 4);
    Param last = params(model)["transformer.h.1.mlp.c_fc.bias"];
    last += 1;
    CHECK_THROWS_WITH(model(ids, {.cache = &cache}), ContainsSubstring("before the weights changed"));

    const auto loss = [&](const LanguageModel& m) { return m.loss(ids); };
    CHECK_THROWS_WITH(gradient(loss, load_language_model(tiny("llama"))), ContainsSubstring("cast it to f32"));
    train_mode(model);
    CHECK(relative_error(model(ids), model(ids)) > 0);
    CHECK_THROWS_WITH(generate(model, ids, {.max_tokens = 2}), ContainsSubstring("eval_mode"));
}

TEST_CASE("generate draws from what temperature, top-k and top-p leave") {
    const LanguageModel model = load_language_model(tiny("qwen2"));
    const Tensor prompt = tensor({3, 9}, i64);
    const auto [logits, order] = sort(model.next_logits(prompt), {.descending = true});
    Rng rng(1);
    const auto check_shares = [&, &order = order](GenerateOptions options, const Tensor& kept) {
        constexpr int draws = 1500;
        options.max_tokens = 1;
        options.end_tokens.emplace();
        options.rng = &rng;
        Tensor shares = zeros({20});
        for (int i = 0; i < draws; ++i) shares[generate(model, prompt, options)[0]] += 1.0 / draws;
        const Tensor chances = concat({softmax(kept), zeros({20 - kept.size()})});
        CHECK(all_true(abs(gather(shares, order) - chances) <= 4.5 * sqrt(chances / draws)));
    };
    check_shares({.temperature = 2}, logits / 2);
    check_shares({.temperature = 0.5, .top_k = 3}, slice(logits, 0, 0, 3) * 2);
    // Just over what the first three hold, so the fourth stays.
    check_shares({.top_p = value(sum(slice(softmax(logits), 0, 0, 3))) + 1e-3}, slice(logits, 0, 0, 4));

    const Tensor greedy = generate(model, prompt, {.max_tokens = 5});
    for (const GenerateOptions& narrow : std::vector<GenerateOptions>{{.max_tokens = 5, .temperature = 0},
                                                                      {.max_tokens = 5, .temperature = 1e-300},
                                                                      {.max_tokens = 5, .top_k = 1},
                                                                      {.max_tokens = 5, .top_p = 1e-9}}) {
        CHECK(generate(model, prompt, narrow).to_vector() == greedy.to_vector());
    }
}

TEST_CASE("generate stops at an end token, or when the callback says") {
    const std::vector<Index> all = expected("qwen3.greedy").to_vector<Index>();
    const auto end = std::find_if(all.begin(), all.end(), [&](Index token) { return token != all[0]; });
    REQUIRE(end != all.end());
    const Patched folder("qwen3", fmt::format(R"({{"eos_token_id": [99, {}]}})", *end), "generation_config.json");
    const LanguageModel model = load_language_model(folder.path());
    const Tensor prompt = slice(slice(expected("ids"), 0, 0, 1), 1, 0, 4);
    std::vector<Index> seen;
    const Tensor tokens =
        generate(model, prompt, {.max_tokens = 12, .on_token = [&](Index id) { seen.push_back(id); }});
    CHECK(seen == std::vector(all.begin(), end));
    CHECK(tokens.to_vector<Index>() == seen);
    CHECK(generate(model, prompt, {.max_tokens = 12, .on_token = [](Index) { return false; }}).size() == 1);

    CHECK_THROWS_WITH(generate(model, prompt, {.max_tokens = 62}), ContainsSubstring("lower .max_tokens"));
    CHECK_THROWS_WITH(generate(model, expected("ids")), ContainsSubstring("one prompt"));
    CHECK_THROWS_WITH(generate(model, prompt, {.max_tokens = 1, .top_p = 0}), ContainsSubstring("top_p"));
    Param gain = params(model)["model.norm.weight"];
    gain = gain * std::nan("");
    CHECK_THROWS_WITH(generate(model, prompt, {.max_tokens = 1}), ContainsSubstring("nan"));
}

TEST_CASE("PEFT's adapters give PEFT's results, and survive saving and merging") {
    const std::string base = GENERATE("llama", "gpt2"), name = base + "_adapter";
    const TemporaryFolder folder;
    LanguageModel model = load_language_model(tiny(base)), again = load_language_model(tiny(base));
    load_adapter(tiny(name), model);
    check_against(model, name, params(model).filter([](auto path) { return path.ends_with("lora.a"); })[0]);

    save_adapter(folder / "adapter", model);
    add_lora(again, {.targets = {"lm_head"}});
    load_adapter(folder / "adapter", again);
    CHECK(params(again).names() == params(model).names());
    CHECK(error_of(again(expected("ids")), name + ".logits") < 1e-5);

    CHECK_THROWS_WITH(save_pretrained(folder / "merged", model), ContainsSubstring("merge_lora"));
    merge_lora(model);
    CHECK_THROWS_WITH(save_pretrained(folder / "adapter", model), ContainsSubstring("a folder each"));
    save_pretrained(folder / "merged", model);
    const LanguageModel merged = load_language_model(folder / "merged");
    save_pretrained(folder / "merged", merged);
    CHECK(error_of(merged(expected("ids")), name + ".logits") < 1e-5);
    CHECK(error_of(load_language_model(folder / "merged")(expected("ids")), name + ".logits") < 1e-5);
    CHECK(exists(folder / "merged/tokenizer.json") == (base == "llama"));
}

TEST_CASE("a mapped model learns through adapters, and a merged head is saved untied") {
    LanguageModel model = load_language_model(tiny("llama"));
    add_lora(model, {.rank = 4});
    CHECK(params(model).filter([](auto path) { return path.ends_with("_proj.lora.a"); }).size() == 4);
    add_lora(model, {.rank = 4, .targets = {"lm_head"}});
    const Tensor ids = expected("ids");
    const auto loss = [&](const LanguageModel& m) { return m.loss(ids); };
    const double before = value(loss(model));
    Adam opt{0.05};
    for (int step = 0; step < 40; ++step) opt.step(model, gradient(loss, model));
    CHECK(value(loss(model)) < before / 3);

    const TemporaryFolder folder;
    const Tensor tuned = model(ids);
    merge_lora(model);
    save_pretrained(folder.path(), model);
    CHECK(relative_error(load_language_model(folder.path())(ids), tuned) < 1e-5);
}

TEST_CASE("an adapter that would not give PEFT's results is refused, and changes nothing") {
    LanguageModel model = load_language_model(tiny("llama"));
    for (const auto& [patch, message] :
         std::map<std::string, std::string>{{R"({"use_dora": true})", "use_dora"},
                                            {R"({"peft_type": "IA3"})", "peft_type"},
                                            {R"({"bias": "all"})", "bias"},
                                            {R"({"init_lora_weights": "pissa"})", "init_lora_weights"},
                                            {R"({"modules_to_save": ["lm_head"]})", "modules_to_save"},
                                            {R"({"alora_invocation_tokens": [1]})", "alora_invocation_tokens"},
                                            {R"({"alpha_pattern": {".*_proj": 2}})", "regular expression"},
                                            {R"({"r": 5})", "has the rank 2"}}) {
        const Patched folder("llama_adapter", patch, "adapter_config.json");
        CHECK_THROWS_WITH(load_adapter(folder.path(), model), ContainsSubstring(message));
    }
    CHECK_THROWS_WITH(load_adapter(tiny("gpt2_adapter"), model), ContainsSubstring("no Dense layer here"));
    LanguageModel wider = load_language_model(tiny("qwen2"));
    CHECK_THROWS_WITH(load_adapter(tiny("llama_adapter"), wider),
                      ContainsSubstring("should be numbers of shape [8, 2]"));
    CHECK_FALSE(params(model)[0].frozen());

    const TemporaryFolder folder;
    CHECK_THROWS_WITH(save_adapter(folder.path(), model), ContainsSubstring("got none"));
    add_lora(model);
    unfreeze(params(model)["model.norm.weight"]);
    CHECK_THROWS_WITH(save_adapter(folder.path(), model), ContainsSubstring("'model.norm.weight' is not frozen"));
}

TEST_CASE("a BERT and a sentence model give transformers' vectors, and save as they load") {
    const Tensor ids = expected("ids"), real = expected("real");
    const TextEncoderContext pairs{.key_mask = real, .type_ids = expected("types")};
    const TextEncoder bert = load_text_encoder(tiny("bert")), sentence = load_text_encoder(tiny("sentence"));
    const TemporaryFolder folder;
    save_pretrained(folder / "bert", bert);
    save_pretrained(folder / "sentence", sentence);
    CHECK_THROWS_WITH(save_pretrained(folder / "sentence", bert), ContainsSubstring("modules.json is another model's"));
    for (const TextEncoder& model : {bert, load_text_encoder(folder / "bert")}) {
        CHECK(error_of(model(ids, pairs), "bert.hidden") < 1e-5);
        CHECK(relative_error(model.pooled(ids, pairs), expected("bert.pooled")) < 1e-5);
    }
    for (const TextEncoder& model : {sentence, load_text_encoder(folder / "sentence")}) {
        CHECK(relative_error(model.pooled(ids, {.key_mask = real}), expected("sentence.pooled")) < 1e-5);
        CHECK(relative_error(model.pooled(row(ids, 0)), row(expected("sentence.pooled"), 0)) < 1e-5);
    }
    CHECK_THAT(summary(bert), ContainsSubstring("attention.self.query: Dense{8, 8}"));
    CHECK_THROWS_WITH(sentence(arange(10)), ContainsSubstring("9 positions at most"));

    const Tensor hidden = sentence(slice(row(ids, 1), 0, 0, 6));
    for (const auto& [mode, plain] : std::map<std::string, Tensor>{{"cls", row(hidden, 0)}, {"max", max(hidden, 0)}}) {
        const Patched other("sentence", R"({"pooling_mode": ")" + mode + "\"}", "1_Pooling/config.json");
        const Tensor pooled = load_text_encoder(other.path()).pooled(ids, {.key_mask = real});
        CHECK(relative_error(row(pooled, 1), plain / sqrt(sum(square(plain)))) < 1e-5);
        fs::remove(other / "modules.json");
        CHECK_THROWS_WITH(load_text_encoder(other.path()).pooled(ids), ContainsSubstring("no pooler"));
    }
}

TEST_CASE("a folder of links, as in the hub's cache, loads and is never written through") {
    const TemporaryFolder folder;
    for (const auto& file : fs::directory_iterator(tiny("llama"))) {
        const fs::path name = file.path().filename(), blob = "blobs" / fs::path(name.string() + ".blob");
        folder.write(blob, file_bytes(file));
        fs::create_directories(folder / "snapshots/main");
        fs::create_symlink("../.." / blob, folder / "snapshots/main" / name);
    }
    const LanguageModel model = load_language_model(folder / "snapshots/main");
    CHECK(error_of(model(expected("ids")), "llama.logits") < 1e-5);
    CHECK_THROWS_WITH(save_pretrained(folder / "snapshots/main", model), ContainsSubstring("is a link"));
    CHECK_THROWS_WITH(load_language_model(folder.path()), ContainsSubstring("folders in snapshots"));
    CHECK_THROWS_WITH(load_tokenizer(folder.path()), ContainsSubstring("folders in snapshots"));
}

TEST_CASE("what is not understood in a folder is refused by name") {
    for (const auto& [name, patch, message] : std::vector<std::array<std::string, 3>>{
             {"llama", R"({"model_type": "gemma"})", "gemma"},
             {"llama", R"({"architectures": ["LlamaForSequenceClassification"]})", "LlamaForSequenceClassification"},
             {"llama", R"({"logit_softcapping": 30})", "logit_softcapping"},
             {"llama", R"({"quantization_config": {"bits": 4}})", "quantised"},
             {"llama", R"({"hidden_act": "xielu"})", "xielu"},
             {"llama", R"({"rope_parameters": {"rope_type": "yarn"}})", "yarn"},
             {"llama", R"({"rope_parameters": {"mscale": 2}})", "rope_parameters.mscale"},
             {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
             {"llama", R"({"num_key_value_heads": 3})", "num_key_value_heads"},
             {"llama", R"({"num_hidden_layers": 1e12})", "num_hidden_layers"},
             {"llama", R"({"num_hidden_layers": 1})", "'model.layers.1.mlp.up_proj.weight' is extra"},
             {"llama", R"({"tie_word_embeddings": false})", "'lm_head.weight' is missing"},
             {"llama", R"({"vocab_size": 16000000})", "should be bf16 [16000000, 8]"},
             {"qwen2", R"({"tie_word_embeddings": true})", "different values"},
             {"qwen2", R"({"use_sliding_window": true})", "use_sliding_window"},
             {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention"},
             {"gpt2", R"({"pruned_heads": {"0": [1]}})", "pruned_heads"},
             {"bert", R"({"position_embedding_type": "relative_key"})", "relative_key"},
             {"bert", R"({"is_decoder": true})", "is_decoder"},
             {"bert", "{}", "use load_text_encoder"},
             {"llama_adapter", "", "load_adapter"},
             {"nowhere", "", "fetch the model first"}}) {
        const fs::path plain = tiny(name);
        CHECK_THROWS_WITH(load_language_model(patch.empty() ? plain : Patched(name, patch).path()),
                          ContainsSubstring(message));
    }
    CHECK_THROWS_WITH(load_text_encoder(tiny("gpt2")), ContainsSubstring("use load_language_model"));
    const Patched last("sentence", R"({"pooling_mode_lasttoken": true})", "1_Pooling/config.json");
    CHECK_THROWS_WITH(load_text_encoder(last.path()), ContainsSubstring("pooling_mode_lasttoken"));

    const Patched noted("llama", R"({"trained_by": "me"})");
    CHECK(load_language_model(noted.path(), {.ignored_fields = {"trained_by"}}).width() == 8);
}
