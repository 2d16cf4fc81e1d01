#include "support/flags.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "ebb/core/error.hpp"
#include "support/main.hpp"

namespace examples {

namespace {

template <class Number>
std::string describe(Bounds bounds) {
    const bool has_min = bounds.min != Bounds{}.min, has_max = bounds.max != Bounds{}.max;
    const char* kind = std::is_integral_v<Number> ? "a whole number" : "a finite number";
    if (has_min && has_max) return fmt::format("{} from {} to {}", kind, bounds.min, bounds.max);
    if (has_max) return fmt::format("{} of at most {}", kind, bounds.max);
    if (has_min || std::is_unsigned_v<Number>) return fmt::format("{} of at least {}", kind, has_min ? bounds.min : 0);
    return kind;
}

/// CLI11's own conversion reads 010 as eight, and lets a NaN through any range.
template <class Number>
Number parse_number(const std::string& name, const std::string& text, Bounds bounds) {
    Number number{};
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, number);
    const auto size = static_cast<double>(number);
    if (error == std::errc{} && end == last && size >= bounds.min && size <= bounds.max) return number;
    throw ebb::Error(fmt::format("{}: expected {}, got \"{}\"", name, describe<Number>(bounds), text));
}

}  // namespace

Flags::Flags(const std::string& description) : app_(std::make_unique<CLI::App>(description)) {
    app_->option_defaults()->take_last();
}

Flags::~Flags() = default;

template <class Number>
requires std::is_arithmetic_v<Number> Flags& Flags::add(const std::string& name, Number& value, const std::string& help,
                                                        Bounds bounds) {
    const auto read = [name, &value, bounds](const std::string& text) {
        value = parse_number<Number>(name, text, bounds);
    };
    app_->add_option_function<std::string>(name, read, help)
        ->type_name(std::is_integral_v<Number> ? "N" : "X")
        ->default_str(static_cast<double>(value) < bounds.min ? "" : fmt::to_string(value));
    return *this;
}

template Flags& Flags::add(const std::string&, int&, const std::string&, Bounds);
template Flags& Flags::add(const std::string&, long&, const std::string&, Bounds);
template Flags& Flags::add(const std::string&, long long&, const std::string&, Bounds);
template Flags& Flags::add(const std::string&, std::uint64_t&, const std::string&, Bounds);
template Flags& Flags::add(const std::string&, double&, const std::string&, Bounds);

Flags& Flags::add(const std::string& name, std::string& value, const std::string& help,
                  const std::vector<std::string>& choices) {
    const auto read = [name, &value, choices](const std::string& text) {
        if (!choices.empty() && std::find(choices.begin(), choices.end(), text) == choices.end()) {
            throw ebb::Error(fmt::format("{}: expected {}, got \"{}\"", name, fmt::join(choices, " or "), text));
        }
        value = text;
    };
    app_->add_option_function<std::string>(name, read, help)
        ->type_name(choices.empty() ? "TEXT" : fmt::to_string(fmt::join(choices, "|")))
        ->default_str(value);
    return *this;
}

Flags& Flags::add(const std::string& name, std::filesystem::path& value, const std::string& help) {
    const auto read = [name, &value](const std::string& text) {
        if (text.empty()) throw ebb::Error(fmt::format("{}: expected a path, got nothing", name));
        value = text;
    };
    app_->add_option_function<std::string>(name, read, help)->type_name("PATH")->default_str(value.string());
    return *this;
}

Flags& Flags::add(const std::string& name, std::optional<std::filesystem::path>& value, const std::string& help) {
    const auto read = [&value](const CLI::results_t& texts) {
        value = texts.empty() ? "" : texts.back();
        return true;
    };
    app_->add_option(name, CLI::callback_t(read), help)->expected(0, 1)->type_name("[PATH]");
    return *this;
}

Flags& Flags::add(const std::string& name, bool& value, const std::string& help) {
    app_->add_flag(name, value, help);
    return *this;
}

void Flags::parse(int argc, const char* const* argv) {
    app_->name(std::filesystem::path(argv[0]).filename().string());
    try {
        app_->parse(argc, argv);
    } catch (const CLI::Success& request) {
        throw Exit{app_->exit(request)};
    } catch (const CLI::ParseError& error) {
        throw ebb::Error(fmt::format("{} (--help lists the flags)", error.what()));
    }
}

bool Flags::given(const std::string& name) const { return app_->count(name) != 0; }

void prepare_output(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (!error) {
        // Permissions do not tell the whole story: only making a file does.
        std::string probe = (folder / ".probe-XXXXXX").string();
        if (const int descriptor = ::mkstemp(probe.data()); descriptor >= 0) {
            ::close(descriptor);
            ::unlink(probe.c_str());
            return;
        }
        error.assign(errno, std::generic_category());
    }
    throw ebb::Error(fmt::format("--out: cannot write in {}: {}", folder.string(), error.message()));
}

Paths with_pictures(const std::filesystem::path& folder, Paths files) {
    for (const char* name :
         {"curves.png", "mistakes.png", "reconstructions.png", "samples.png", "walk.png", "loss.png"})
        files.push_back(folder / name);
    return files;
}

}  // namespace examples
