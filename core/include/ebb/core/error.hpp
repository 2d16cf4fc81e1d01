#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace ebb {

/// The base of everything that ebb throws.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The system, or the cap of `set_memory_limit`, refused an allocation. The library stays usable.
class OutOfMemory : public Error {
public:
    using Error::Error;
};

namespace detail {

/// An error inside a model. It gains its layer's path on the way out through containers and gradient calls.
class LayerError : public Error {
public:
    /// `cell` identifies one of the layer's parameters (`identity(param)`), by which a gradient call finds the layer.
    explicit LayerError(const std::string& problem, const void* cell = nullptr);

    const char* what() const noexcept override { return message_.c_str(); }
    const void* cell() const { return cell_; }

    void set_path(std::string path);
    void nest_in(std::string_view parent);

private:
    const void* cell_;
    std::string path_, message_;
};

[[noreturn, gnu::cold]] void throw_error(fmt::string_view format, fmt::format_args arguments);

/// Throws an `Error`. Messages read "op: expected this, got that".
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
#if FMT_VERSION >= 100000
    throw_error(format.get(), fmt::make_format_args(arguments...));
#else
    throw_error(format, fmt::make_format_args(arguments...));
#endif
}

/// Formats text with a string's format. It is compiled once, here, and not in each file that names a shape.
struct TextFormatter {
    constexpr auto parse(fmt::format_parse_context& context) { return text_.parse(context); }
    fmt::format_context::iterator write(const std::string& text, fmt::format_context& context) const;

private:
    fmt::formatter<fmt::string_view> text_;
};

/// A base for `fmt::formatter<T>` where `to_string(T)` exists.
template <class T>
struct StringFormatter : TextFormatter {
    auto format(const T& object, fmt::format_context& context) const { return write(to_string(object), context); }
};

}  // namespace detail
}  // namespace ebb
