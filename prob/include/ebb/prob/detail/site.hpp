#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "ebb/prob/support.hpp"

namespace ebb::detail {

/// A site's name as a model gives it: `"x"`, `{"x", i}` or `{"x", i, j}`. It does not own its text.
struct SiteName {
    static constexpr Index no_index = std::numeric_limits<Index>::min();

    SiteName(const char* name) : text(name) {}
    SiteName(const std::string& name) : text(name) {}
    SiteName(std::string_view name, AnyInteger first = no_index, AnyInteger second = no_index)
        : text(name), i(first.value), j(second.value) {}

    std::string_view text;
    Index i = no_index, j = no_index;
};

/// As in "x[2,0]".
std::string to_string(const SiteName& name);

/// What a model did at one of its named steps, which it must do on every call.
struct Site {
    enum class Role : unsigned char { latent, observed, recorded, generated };

    /// The length of a literal name is known, so this compiles to a few comparisons.
    [[gnu::always_inline]] bool is_named(const SiteName& name) const {
        return i == name.i && j == name.j && text.size() == name.text.size() &&
               std::memcmp(text.data(), name.text.data(), name.text.size()) == 0;
    }
    std::string label() const { return to_string(SiteName{text, i, j}); }

    std::string text;
    Index i, j;
    Role role;
    Support::Kind kind;
    bool unconstrained;     ///< Latent, on the whole real line.
    bool free_number;       ///< That, and with no axes.
    Shape shape;            ///< That of a generated site is not known until it has run.
    Index size, free_size;  ///< How many numbers it holds, and how many stand for them when linked.
};

}  // namespace ebb::detail
