#include "support/main.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>

namespace examples {

int run_main(const std::function<void()>& body) {
    // Lines reach a pipe or a log as they are printed, and in order with the errors.
    [[maybe_unused]] static const int once = std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    try {
        body();
        return 0;
    } catch (const Exit& exit) {
        return exit.status;
    } catch (const std::exception& error) {
        std::string message = error.what();
        std::replace(message.begin(), message.end(), '\n', ' ');
        std::fprintf(stderr, "error: %s\n", message.c_str());
        return 1;
    }
}

}  // namespace examples
