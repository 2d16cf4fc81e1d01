#pragma once

#include <optional>
#include <string>

#include "ebb/core/jacobian.hpp"

namespace ebb {

struct GradientCheckOptions {
    /// The relative error allowed on top of the differences' own: unless given, 1e-6 in f64 and 1e-2 in f32.
    std::optional<double> tolerance{};
    /// A larger tensor has this many of its entries checked, and one direction that moves them all.
    Index most_entries = 100;
};

/// True if the gradient passed.
struct [[nodiscard]] GradientCheck {
    /// Empty, or the first entry at fault with both of its derivatives.
    std::string fault;

    explicit operator bool() const { return fault.empty(); }
};

namespace detail {

/// Holds the gradient of a function to central differences. It sees the arguments as a list of leaves.
class GradientChecker {
public:
    using Leaves = std::span<const Tensor>;

    /// These add the next argument.
    void add(const Tensor& x);
    void add_tree(TreeRef tree);

    /// `f` takes the leaves that were not in trees.
    GradientCheck run(FunctionRef<Tensor(Leaves)> f, const GradientCheckOptions& options) const;

private:
    struct Leaf {
        std::string name;
        Tensor tensor;
        std::optional<Param> param;
    };
    class Trial;

    std::vector<Leaf> leaves_;
    int arguments_ = 0;
};

template <class T>
void add_argument(GradientChecker& checker, const T& x) {
    if constexpr (Tree<T>) {
        checker.add_tree(x);
    } else if constexpr (Scalar<T> || std::is_same_v<T, Tensor>) {
        checker.add(as_tensor(x, f64));
    } else {
        checker.add(stack(with_reals(x)));
    }
}

/// What the function is given for the argument `x`, as a tuple. It takes the next leaf, unless it is a tree.
template <class T>
auto argument_from(const T& x, const Tensor*& next) {
    if constexpr (std::is_same_v<T, Params>) {
        return std::tuple<>{};
    } else if constexpr (Tree<T>) {
        return std::tie(x);
    } else if constexpr (std::is_same_v<T, Tensor>) {
        return std::tuple{*next++};
    } else if constexpr (Scalar<T>) {
        return std::tuple{(*next++)()};
    } else {
        std::vector<Real> elements(x.size());
        for (std::size_t i = 0; i < x.size(); ++i) elements[i] = (*next)[i];
        ++next;
        return std::tuple{std::move(elements)};
    }
}

}  // namespace detail

/// Compares the gradient of `f` with finite differences. The arguments are those of `gradient`; `f` may also return a
/// tensor of any shape. Every run of `f` gets the same random draws, and no `Param` or `State` is changed.
template <class F, class... Arguments>
GradientCheck check_gradient(const GradientCheckOptions& options, F&& f, const Arguments&... arguments) {
    detail::GradientChecker checker;
    (detail::add_argument(checker, arguments), ...);
    const auto on_leaves = [&](detail::GradientChecker::Leaves leaves) {
        const Tensor* next = leaves.data();
        // Braces, because they evaluate in order.
        const std::tuple<decltype(detail::argument_from(arguments, next))...> parts{
            detail::argument_from(arguments, next)...};
        auto given = std::apply([](const auto&... part) { return std::tuple_cat(part...); }, parts);
        return detail::as_tensor(std::apply(f, given), f64);
    };
    return checker.run(on_leaves, options);
}

template <class F, class... Arguments>
requires(!std::is_same_v<std::remove_cvref_t<F>, GradientCheckOptions>) GradientCheck
    check_gradient(F&& f, const Arguments&... arguments) {
    return check_gradient(GradientCheckOptions{}, f, arguments...);
}

}  // namespace ebb
