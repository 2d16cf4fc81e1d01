// lora and classify, on the tiny models of fixtures/pretrained.

#include <fmt/format.h>

#include "program.hpp"
#include "support/catch.hpp"

namespace {

const Arguments llama{"--model", EBB_FIXTURES "/pretrained/llama"}, bert{"--model", EBB_FIXTURES "/pretrained/bert"};

std::string repeated(const std::string& text, int times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
}

double number_after(const std::string& text, const std::string& words) {
    REQUIRE_THAT(text, ContainsSubstring(words));
    return std::stod(text.substr(text.rfind(words) + words.size()));
}

}  // namespace

TEST_CASE("lora learns completions, and writes an adapter and a merged model that it can go on from") {
    const TemporaryFolder folder;
    folder.write("pairs.txt", repeated(R"({"prompt": "a?", "completion": "yes"})"
                                       "\r\n\r\n",
                                       20));
    const Arguments tuning = Arguments{"--data", "pairs.txt", "--lr", "0.05", "--targets", "v_proj, down_proj,lm_head"};
    const Outcome first = run(folder, "lora", llama + tuning + Arguments{"--steps", "60", "--merge"});
    INFO(first.err);
    const double after = number_after(first.out, " before, ");
    CHECK(after < number_after(first.out, "validation loss before ") / 10);
    CHECK_THAT(first.out, ContainsSubstring("\na?yes\n"));

    const Arguments again = Arguments{"--model", "out/lora/merged", "--steps", "1"} + tuning;
    CHECK_THAT(run(folder, "lora", again).err, ContainsSubstring("is inside --out"));
    const Outcome second = run(folder, "lora", again + Arguments{"--out", "second"});
    CHECK_THAT(number_after(second.out, "validation loss before "), WithinAbs(after, 2e-4));
    CHECK(run(folder, "lora", {"--resume", "--steps", "62"}).status == 0);

    const std::string adapter = file_bytes(folder / "out/lora/adapter/adapter_model.safetensors");
    folder.write("text", repeated("abc ", 40) + 'x');
    CHECK(run(folder, "lora", llama + Arguments{"--data", "text", "--length", "16", "--steps", "2"}).status == 0);
    CHECK(file_bytes(folder / "out/lora/earlier-1/adapter/adapter_model.safetensors") == adapter);
}

TEST_CASE("lora names what is wrong with its data") {
    const TemporaryFolder folder;
    const auto error_for = [&](const std::string& content) {
        return run(folder, "lora", llama + Arguments{"--data", folder.write("data.JSONL", content)}).err;
    };
    const std::string good = R"({"prompt": "a", "completion": "b"})"
                             "\n";
    CHECK_THAT(error_for(good + R"({"prompt": "a"})"), ContainsSubstring("line 2: expected a string \"completion\""));
    CHECK_THAT(error_for("[\n" + good + "]"), ContainsSubstring("line 1: expected JSON Lines"));
    CHECK_THAT(error_for(good), ContainsSubstring("2 lines or more"));
    CHECK_THAT(error_for(fmt::format(R"({{"prompt": "{:99}", "completion": ""}})", "")),
               ContainsSubstring("100 tokens"));
    CHECK_THAT(run(folder, "lora").err, ContainsSubstring("--model"));
}

TEST_CASE("classify tells two kinds of text apart") {
    const TemporaryFolder folder;
    folder.write("texts.csv", "Text;Label\n" + repeated("good;up\nso good;up\nbad;down\nvery bad;down\n", 10));
    const Outcome outcome = run(folder, "classify",
                                bert + Arguments{"--data", "texts.csv", "--epochs", "25", "--batch", "8", "--lr",
                                                 "0.003", "--try", "very bad"});
    INFO(outcome.err);
    CHECK_THAT(outcome.out, ContainsSubstring("it is down"));
    CHECK(outcome.last_line() == "validation accuracy 100.00%\n");
    CHECK(exists(folder / "out/classify/encoder/tokenizer.json"));
}
