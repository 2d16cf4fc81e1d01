#include <map>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "tokenizer_answers.hpp"

using namespace ebb;
using nlohmann::json;

namespace {

using Ids = std::vector<std::int64_t>;

/// Written by tools/tokenizer_cases.py.
const json& tokenizer_fixture() {
    static const json fixture = json::parse(file_bytes(EBB_FIXTURES "/tokenizers.json"));
    return fixture;
}

/// The tokenizer.json of a case.
json style(const std::string& name) {
    for (const json& entry : tokenizer_fixture()["cases"]) {
        if (entry["name"] != name) continue;
        json parts = entry["parts"];
        parts["model"] = tokenizer_fixture()["models"][parts["model"].get<int>()];
        return parts;
    }
    throw std::runtime_error("no case is named " + name);
}

json patched(const std::string& name, const std::string& patch) {
    json parts = style(name);
    parts.merge_patch(json::parse(patch));
    return parts;
}

Tokenizer tokenizer_of(const json& parts, const std::map<std::string, std::string>& other_files = {}) {
    const TemporaryFolder folder;
    folder.write("tokenizer.json", parts.dump());
    for (const auto& [name, bytes] : other_files) folder.write(name, bytes);
    return load_tokenizer(folder.path());
}

Tokenizer with_settings(const std::string& name, const std::string& settings) {
    return tokenizer_of(style(name), {{"tokenizer_config.json", settings}});
}

Ids ids_of(const Tokenizer& tokenizer, std::string_view text, const EncodeOptions& options = {}) {
    return tokenizer.encode(text, options).to_vector<std::int64_t>();
}

std::string repeated(const std::string& text, int times) {
    std::string all;
    for (int i = 0; i < times; ++i) all += text;
    return all;
}

}  // namespace

TEST_CASE("Tokenizer: ids, batches and texts equal those of the tokenizers package") {
    for (const json& entry : tokenizer_fixture()["cases"]) {
        const Tokenizer tokenizer = tokenizer_of(style(entry["name"]));
        for (const json& check : entry["checks"]) {
            INFO(entry["name"] << ": " << check[0]);
            CHECK(tokenizer_answer(tokenizer, check[0]).dump() == check[1].dump());
        }
    }
}

TEST_CASE("Tokenizer: a batch is padded with the pad token, and its mask tells padding from text") {
    const Tokenizer tokenizer = with_settings("gpt2", R"({"pad_token": "<|im_end|>"})");
    const TokenBatch batch = tokenizer.encode_batch({"<|im_end|>", "", "<|endoftext|><|im_end|>"});
    CHECK(batch.ids.shape() == Shape{3, 2});
    CHECK(batch.ids.to_vector<std::int64_t>() == Ids{1, 1, 1, 1, 0, 1});
    CHECK(batch.mask.dtype() == boolean);
    CHECK(batch.mask.to_vector<std::int64_t>() == Ids{1, 0, 0, 0, 1, 1});
    CHECK(tokenizer.encode_batch({}).ids.shape() == Shape{0, 0});
}

TEST_CASE("Tokenizer: the file's own padding and truncation do not apply") {
    const Tokenizer tokenizer = tokenizer_of(patched("bert", R"({"truncation": {"max_length": 3},
        "padding": {"strategy": {"Fixed": 128}}})"));
    CHECK(ids_of(tokenizer, "a b c d") == ids_of(tokenizer_of(style("bert")), "a b c d"));
}

TEST_CASE("Tokenizer: the other files of the folder name the special tokens") {
    const SpecialTokens bert = tokenizer_of(style("bert")).special();
    CHECK(Ids{*bert.pad, *bert.unknown, *bert.begin, *bert.end, *bert.mask} == Ids{0, 1, 2, 3, 4});

    std::map<std::string, std::string> files{{"config.json", R"({"eos_token_id": [7, 8], "pad_token_id": -1})"}};
    CHECK(tokenizer_of(style("gpt2"), files).special().end == 7);
    CHECK_FALSE(tokenizer_of(style("gpt2"), files).special().pad);
    files["special_tokens_map.json"] = R"({"eos_token": {"content": "<|im_end|>", "lstrip": false}})";
    CHECK(tokenizer_of(style("gpt2"), files).special().end == 1);
    files["tokenizer_config.json"] = R"({"eos_token": "<|endoftext|>", "model_max_length": 512})";
    CHECK(tokenizer_of(style("gpt2"), files).special().end == 0);
    CHECK(tokenizer_of(style("gpt2"), files).max_length() == 512);
    CHECK_FALSE(with_settings("gpt2", R"({"model_max_length": 1000000000000000019884624838656})").max_length());
}

TEST_CASE("Tokenizer: tokenizer_config.json overrules tokenizer.json as in transformers") {
    const Tokenizer gpt2 = tokenizer_of(style("gpt2")), bert = tokenizer_of(style("bert"));
    CHECK(ids_of(with_settings("gpt2", R"({"add_prefix_space": true})"), "two") == ids_of(gpt2, " two"));
    CHECK(ids_of(with_settings("bert", R"({"do_lower_case": false})"), "E") == Ids{2, 1, 3});
    CHECK(ids_of(with_settings("bert", R"({"truncation_side": "left"})"), "a e", {.max_length = 3}) ==
          ids_of(bert, "e"));
    CHECK(ids_of(with_settings("gpt2", R"({"split_special_tokens": true})"), "<|im_end|>") ==
          ids_of(gpt2, "<|im_end|>", {.plain_text = true}));

    const Index size = gpt2.vocabulary_size();
    const Tokenizer more = with_settings("gpt2", R"({"additional_special_tokens": ["<c>"],
        "added_tokens_decoder": {"1000": {"content": "<b>"}, "999": {"content": "<a>"}}})");
    CHECK(ids_of(more, "<a><b><c>") == Ids{size, size + 1, size + 2});
    CHECK(more.decode(more.encode("<a><b><c>")) == "<a><b>");
    CHECK(more.id("<b>") == size + 1);
    CHECK(more.token(size + 2) == "<c>");
}

TEST_CASE("TextStream: a character comes out whole, as soon as it is known") {
    const Tokenizer gpt2 = tokenizer_of(style("gpt2"));
    TextStream stream(gpt2);
    const Ids euro = ids_of(gpt2, "€");
    REQUIRE(euro.size() > 1);
    for (std::size_t i = 0; i < euro.size(); ++i) CHECK(stream.push(euro[i]) == (i + 1 < euro.size() ? "" : "€"));
    CHECK(stream.push(euro[0]).empty());
    CHECK(stream.finish() == "\uFFFD");

    const Tokenizer llama = tokenizer_of(style("llama2"));
    stream = TextStream(llama);
    for (int text = 0; text < 2; ++text) {  // Each drops its first space.
        CHECK(stream.push(*llama.id("▁")).empty());
        CHECK(stream.push(*llama.id("e")) == "e");
        CHECK(stream.push(*llama.id("▁")) == " ");
        CHECK(stream.finish().empty());
    }
}

TEST_CASE("Tokenizer: one long word, run of spaces or run of marks is no error") {
    const Tokenizer qwen = tokenizer_of(style("qwen2")), llama = tokenizer_of(style("llama2_legacy"));
    for (const std::string& text : {repeated("e", 600'000), repeated(" ", 100'000) + "e"}) {
        CHECK((qwen.decode(qwen.encode(text)) == text));
        CHECK((llama.decode(llama.encode(text)) == text));
    }
    const std::string sorted = "q" + repeated("\u0323", 50'000) + repeated("\u0307", 50'000);
    CHECK((qwen.decode(qwen.encode("q" + repeated("\u0307\u0323", 50'000))) == sorted));
}

TEST_CASE("Tokenizer: bad texts and ids are refused") {
    const Tokenizer bert = tokenizer_of(style("bert"));
    CHECK_THROWS_WITH(bert.encode("caf\xE9"), StartsWith("encode: expected UTF-8, got 0xE9 at byte 3 of the text"));
    CHECK_THROWS_WITH(bert.encode_batch({"a", "\xED\xA0\x80"}), ContainsSubstring("at byte 0 of text 1"));
    CHECK_THROWS_WITH(bert.encode("a", {.max_length = 1}), ContainsSubstring("max_length of at least 2"));
    CHECK_THROWS_WITH(bert.encode_pairs({"a"}, {}), ContainsSubstring("got 0 and 1"));
    CHECK_THROWS_WITH(bert.decode(zeros({2, 3}, i64)), ContainsSubstring("[1, length], got i64 [2, 3]"));
    CHECK_THROWS_WITH(bert.decode(zeros({3})), ContainsSubstring("got f32 [3]"));
    CHECK_THROWS_WITH(bert.decode(tensor(Ids{-100})), ContainsSubstring("got -100"));
    CHECK_THROWS_WITH(bert.token(999), ContainsSubstring("999"));

    // Qwen's embedding has spare rows, which a model can draw.
    const Tensor spare = tensor(Ids{999}, {1, 1});
    CHECK_THROWS_WITH(bert.decode(spare), ContainsSubstring("got 999"));
    CHECK(tokenizer_of(style("bert"), {{"config.json", R"({"vocab_size": 1000})"}}).decode(spare).empty());
}

TEST_CASE("load_tokenizer: a part that it does not know is refused by name") {
    const auto refuses = [](const std::string& patch, const std::string& message) {
        CHECK_THROWS_WITH(tokenizer_of(patched("gpt2", patch)), ContainsSubstring("tokenizer.json: " + message));
    };
    refuses(R"({"model": {"type": "Unigram"}})", "model: Unigram is not supported");
    refuses(R"({"model": {"dropout": 0.1}})", "model.dropout: skipping merges at random is not supported");
    refuses(R"({"model": {"reversed": true}})", "model.reversed: this field is not supported");
    refuses(R"({"model": {"merges": ["z z"]}})", "model.merges[0]: 'zz' is not in the vocabulary");
    refuses(R"({"model": {"vocab": {"a": -1}}})", "model.vocab.a: expected a whole number");
    refuses(R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Precompiled"}]}})",
            "normalizer.normalizers[1]: Precompiled is not supported");
    refuses(R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre_tokenizer: UnicodeScripts is not supported");
    refuses(R"({"post_processor": {"type": "Shuffle"}})", "post_processor: Shuffle is not supported");
    refuses(R"({"decoder": {"type": "CTC"}})", "decoder: CTC is not supported");
    refuses(R"({"version": "2.0"})", R"(version: expected "1.0", got "2.0")");
}

TEST_CASE("load_tokenizer: a regular expression means what it does to the package, or is refused") {
    const auto replacing = [](const std::string& regex) {
        json parts = style("gpt2");
        parts["normalizer"] = {{"type", "Replace"}, {"pattern", {{"Regex", regex}}}, {"content", ""}};
        return tokenizer_of(parts);
    };
    CHECK_THROWS_WITH(replacing(R"(\h)"), ContainsSubstring(R"('\h' is not supported)"));
    CHECK_THROWS_WITH(replacing(R"(\p{N}{1,3}+)"), ContainsSubstring("'{1,3}+' is not supported"));
    CHECK_THROWS_WITH(replacing("(?m).+"), ContainsSubstring("'(?m' is not supported"));
    CHECK_THROWS_WITH(replacing("(a"), ContainsSubstring("cannot read the regular expression '(a'"));
    CHECK_THROWS_WITH(replacing("(a+)+b").encode(repeated("a", 100)), ContainsSubstring("backtracks too much"));
}

TEST_CASE("load_tokenizer: a folder that is incomplete says why") {
    const TemporaryFolder folder;
    const auto refuses = [&](const std::string& message) {
        CHECK_THROWS_WITH(load_tokenizer(folder.path()), StartsWith("load_tokenizer: ") && ContainsSubstring(message));
    };
    CHECK_THROWS_WITH(load_tokenizer(folder / "gpt2"), ContainsSubstring("fetch the model first"));
    refuses("the folder has no tokenizer.json");
    std::filesystem::create_symlink("blob", folder / "tokenizer.json");  // As in the hub's cache.
    refuses("tokenizer.json: cannot read");
    const std::string whole = style("gpt2").dump();
    folder.write("blob", whole.substr(0, 100));
    refuses("tokenizer.json: expected JSON");
    folder.write("blob", "version https://git-lfs");
    refuses("Git LFS pointer");
    folder.write("blob", "\xEF\xBB\xBF" + whole + "\r\n");
    CHECK(load_tokenizer(folder.path()).id("<|im_end|>") == 1);
}
