#include "training.hpp"

namespace {

std::string repeated(const std::string& line) {
    std::string text;
    while (text.size() < 3000) text += line;
    return text;
}

/// A run that the kernel kills as soon as one of its files passes a megabyte, which only a save does.
Outcome killed_while_saving(const TemporaryFolder& folder, const Arguments& arguments) {
    return Program(folder, "gpt", arguments, {"prlimit", "--fsize=1000000", "--core=0"}).finish();
}

}  // namespace

TEST_CASE("gpt learns a text, and goes on with it past its context") {
    const TemporaryFolder folder;
    const std::string line = "Łódź is a city\n";
    folder.write("text", "\uFEFF" + repeated("Łódź is a city\r\n"));
    const Outcome outcome = succeed(folder, "gpt",
                                    {"--data", "text", "--steps", "80", "--batch", "4", "--lr", "0.003", "--prompt",
                                     "Łó", "--length", "90", "--temperature", "0.1"});
    CHECK(number_after(outcome.last_line(), "validation loss ") < 0.1);
    CHECK_THAT(outcome.out, ContainsSubstring(repeated(line).substr(0, 6 * line.size())));
    check_picture(folder / "out/gpt/loss.png");

    const Outcome again =
        succeed(folder, "gpt", {"--resume", "--prompt", "a c", "--length", "3", "--temperature", "0.1"});
    CHECK_THAT(again.out, ContainsSubstring("\na city\n"));
    CHECK(again.last_line() == outcome.last_line());
}

TEST_CASE("gpt goes on after Ctrl-C, and after a kill in the middle of a save, as if it had not stopped") {
    const TemporaryFolder folder;
    folder.write("text", repeated("one two three "));
    const Arguments settings{"--data", "text", "--steps", "60", "--batch", "1", "--lr", "0.002", "--length", "0"};
    Program program(folder, "gpt", settings + Arguments{"--out", "broken"});
    REQUIRE(program.wait_for("TransformerBlock"));
    CHECK(program.stop(SIGINT).status == 128 + SIGINT);
    const Arguments resume{"--resume", "--length", "0", "--out", "broken"};
    CHECK(killed_while_saving(folder, resume).status == 128 + SIGXFSZ);
    CHECK_THAT(succeed(folder, "gpt", resume).out, ContainsSubstring("resuming from"));
    succeed(folder, "gpt", settings + Arguments{"--out", "unbroken"});
    CHECK(same_file(folder, "broken", "unbroken", "model.safetensors"));
    CHECK(timeless_metrics(folder / "broken") == timeless_metrics(folder / "unbroken"));
}

TEST_CASE("gpt finds a text, and refuses what it cannot use") {
    const TemporaryFolder folder;
    const Outcome on_manual = run(folder, "gpt", {"--prompt", "☃"});
    CHECK_THAT(on_manual.out, ContainsSubstring("from ebb's manual"));
    check_refusal(on_manual, "--prompt: expected only characters that the text has, got \"☃\"");
    folder.write("ebb/shakespeare/input.txt", "To be");
    check_refusal(run(folder, "gpt"), "more than 640 characters, got 5");
    check_refusal(run(folder, "gpt", {"--data", "absent"}), "absent");
    const Arguments western{"--data", folder.write("western", "caf\xE9")};
    check_refusal(run(folder, "gpt", western), "(here --encoding)");
    check_refusal(run(folder, "gpt", western + Arguments{"--encoding", "windows-1252"}), "characters, got 4");
    check_refusal(run(folder, "gpt", {"--data", folder.write("zip", "PK\3\4")}), "expected text");
    check_refusal(run(folder, "gpt", {"--steps", "5", "--epochs", "1"}), "got both");
}
