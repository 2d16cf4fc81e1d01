#pragma once

#include <functional>

namespace examples {

/// Ends the program early with this status, and says nothing: whoever throws it has already spoken.
struct Exit {
    int status;
};

/// The status of a program that Ctrl-C stopped, by the shell's convention.
inline constexpr int interrupted_status = 130;

/// Runs a program's body. An exception becomes one line on standard error, and the status 1.
///
///     int main(int argc, char** argv) { return examples::run_main([&] { ... }); }
int run_main(const std::function<void()>& body);

}  // namespace examples
