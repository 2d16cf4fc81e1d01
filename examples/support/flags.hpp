#pragma once

// A command line, by CLI11. Only flags.cpp includes that library, which takes longer to compile than any example.
//
//     Flags flags("Fits a curve.");
//     flags.add("--steps", steps, "Optimiser steps", {.min = 1}).add("--out", folder, "Where the pictures go");
//     flags.parse(argc, argv);

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): the name is CLI11's.
class App;
}

namespace examples {

using Paths = std::vector<std::filesystem::path>;

/// Both ends are allowed.
struct Bounds {
    double min = std::numeric_limits<double>::lowest(), max = std::numeric_limits<double>::max();
};

/// Each flag writes to a variable, whose present value is its default. A name without dashes is positional.
class Flags {
public:
    explicit Flags(const std::string& description);
    ~Flags();

    /// Numbers are decimal and finite. `Number` is `int`, `long`, `long long`, `std::uint64_t` or `double`.
    template <class Number>
    requires std::is_arithmetic_v<Number> Flags& add(const std::string& name, Number& value, const std::string& help,
                                                     Bounds bounds = {});
    /// With `choices`, nothing else is accepted.
    Flags& add(const std::string& name, std::string& value, const std::string& help,
               const std::vector<std::string>& choices = {});
    Flags& add(const std::string& name, std::filesystem::path& value, const std::string& help);
    /// A flag whose path may be left out, and is then empty.
    Flags& add(const std::string& name, std::optional<std::filesystem::path>& value, const std::string& help);
    /// A switch, which takes no value.
    Flags& add(const std::string& name, bool& value, const std::string& help);

    /// Throws an error for a bad command line. For `--help` it prints the help and throws `Exit`.
    void parse(int argc, const char* const* argv);

    /// Whether the command line named this flag.
    bool given(const std::string& name) const;

private:
    std::unique_ptr<CLI::App> app_;
};

/// Makes the folder that `--out` names, and throws unless files can be written in it.
void prepare_output(const std::filesystem::path& folder);

/// `files`, and the pictures that any example draws in `folder`: an earlier run there may have been another example's.
Paths with_pictures(const std::filesystem::path& folder, Paths files);

}  // namespace examples
