#include "support/main.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>

namespace examples {

namespace {

/// The library's errors name its options, which the examples take as flags.
std::string with_flags(std::string message) {
    for (const std::string option : {"allow_padding", "allow_skipping", "allow_unknown", "background", "decimal",
                                     "encoding", "footer_rows", "header_line", "match_case", "white_level"}) {
        if (message.find("set ." + option) == std::string::npos) continue;
        std::string flag = "--" + option;
        std::replace(flag.begin(), flag.end(), '_', '-');
        message.append(" (here ").append(flag).append(option == "match_case" ? " or --ignore-case)" : ")");
    }
    const auto replace = [&](std::string_view words, std::string_view with) {
        if (const std::size_t at = message.find(words); at != std::string::npos)
            message.replace(at, words.size(), with);
    };
    replace("a lower lr", "a lower --lr");
    replace("to go on all the same, set .allow_other_data", "name the right data with --data");
    return message;
}

}  // namespace

int run_main(const std::function<void()>& body) {
    // Lines reach a pipe or a log as they are printed, and in order with the errors.
    [[maybe_unused]] static const int once = std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    try {
        body();
        return 0;
    } catch (const Exit& exit) {
        return exit.status;
    } catch (const std::exception& error) {
        std::string message = with_flags(error.what());
        std::replace(message.begin(), message.end(), '\n', ' ');
        std::fprintf(stderr, "error: %s\n", message.c_str());
        return 1;
    }
}

}  // namespace examples
