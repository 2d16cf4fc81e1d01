#pragma once

// One class for each kind of argument to a gradient call: what the function is given, and what its gradient is.

#include "ebb/core/detail/tape/call.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/params.hpp"

namespace ebb::detail {

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <class T>
concept Scalar = Number<T> || std::derived_from<T, Real>;

/// A loss with extra terms to log: a tuple or a pair.
template <class T>
concept HasTerms = requires {
    std::tuple_size<T>::value;
};

template <class T>
class Input {
    static_assert(sizeof(T) == 0,
                  "a gradient is taken in a Tensor, a number, a Real, a vector of those last two, a "
                  "Params or a tree; a struct becomes a tree with EBB_FIELDS");
};

template <Scalar T>
class Input<T> {
public:
    using Gradient = std::conditional_t<Number<T>, double, Real>;

    Input(Call& call, const T& x) : watched_(call.watch(Real(x))), slot_(operand(watched_).slot) {}

    std::tuple<Real> arguments() const { return watched_; }
    Gradient gradient(const Call& call, const Adjoints& adjoints) const {
        if constexpr (Number<T>) {
            return call.plain(adjoints.of_scalar(slot_));
        } else {
            return adjoints.of_scalar(slot_);
        }
    }

private:
    Real watched_;
    Slot slot_;
};

template <Scalar T>
class Input<std::vector<T>> {
public:
    using Gradient = std::vector<typename Input<T>::Gradient>;

    Input(Call& call, const std::vector<T>& x) {
        for (const T& element : x) elements_.emplace_back(call, element);
    }

    std::tuple<std::vector<Real>> arguments() const {
        std::vector<Real> watched;
        watched.reserve(elements_.size());
        for (const auto& element : elements_) watched.push_back(std::get<0>(element.arguments()));
        return watched;
    }
    Gradient gradient(const Call& call, const Adjoints& adjoints) const {
        Gradient result;
        result.reserve(elements_.size());
        for (const auto& element : elements_) result.push_back(element.gradient(call, adjoints));
        return result;
    }

private:
    PoolVector<Input<T>> elements_;
};

template <>
class Input<Tensor> {
public:
    using Gradient = Tensor;

    Input(Call& call, const Tensor& x) : watched_(call.watch(x)), slot_(operand(watched_).slot) {}

    std::tuple<Tensor> arguments() const { return watched_; }
    Tensor gradient(const Call&, const Adjoints& adjoints) const { return adjoints.of_tensor(slot_); }

private:
    Tensor watched_;
    Slot slot_;
};

/// Watches each of the tree's parameters. Throws for a tree without any.
void watch_tree(Call& call, TreeRef tree);

/// Throws where the call's function left a parameter of `tree` unread by mistake. `is_registry` is for a `Params`.
void check_unread_params(const Call& call, TreeRef tree, bool is_registry);

template <Tree T>
class Input<T> {
public:
    static constexpr bool implicit = std::is_same_v<T, Params>;
    using Gradient = std::conditional_t<implicit, Grads, T>;

    Input(Call& call, const T& tree) : tree_(&tree) { watch_tree(call, tree); }

    auto arguments() const {
        if constexpr (implicit) {
            return std::tuple<>{};
        } else {
            return std::tie(*tree_);
        }
    }
    Gradient gradient(const Call&, const Adjoints& adjoints) const {
        const auto fill = [&](const Cell& watched, Cell& fresh) {
            adjoints.fill(watched, fresh);
            fresh.trainable = false;
        };
        if constexpr (implicit) {
            return make_grads(*tree_, fill);
        } else {
            return rebuild(*tree_, fill);
        }
    }

    TreeRef tree() const { return *tree_; }

private:
    const T* tree_;
};

/// Gives `error` the path of its layer, if that is in `tree`.
void locate(LayerError& error, TreeRef tree);

/// Not inlined, so that the result of a user's loop stays in registers although the call later takes its address.
template <class F, class Tuple>
[[gnu::noinline]] decltype(auto) call_apart(F& f, Tuple& arguments) {
    if constexpr (std::is_same_v<decltype(std::apply(f, arguments)), Real>) {
        // Rebuilt, since a total that is returned as it is would be kept in the caller's memory all along.
        const Real result = std::apply(f, arguments);
        return linked(primal(result), link_of(result));
    } else {
        return std::apply(f, arguments);
    }
}

template <class F, class Tuple>
inline constexpr bool is_applicable = false;
template <class F, class... Given>
inline constexpr bool is_applicable<F, std::tuple<Given...>> = std::is_invocable_v<F&, Given&...>;

/// All the arguments of a call.
template <class... Arguments>
class Inputs {
    using Given = decltype(std::tuple_cat(std::declval<const Input<Arguments>&>().arguments()...));

public:
    explicit Inputs(Call& call, const Arguments&... arguments) : inputs_{Input<Arguments>(call, arguments)...} {}

    /// Runs `f`. Its result comes back as a `Real`, a `Tensor`, or the tuple that it was.
    template <class F>
    requires is_applicable<F, Given>
    auto run(F& f) const {
        auto arguments = std::apply([](const auto&... input) { return std::tuple_cat(input.arguments()...); }, inputs_);
        using Result = std::remove_cvref_t<decltype(std::apply(f, arguments))>;
        try {
            using Single = std::conditional_t<Scalar<Result>, Real, Tensor>;
            auto result = static_cast<std::conditional_t<HasTerms<Result>, Result, Single>>(call_apart(f, arguments));
            if constexpr ((Tree<Arguments> || ...)) {
                if (recorder.call->has_suspect_cells()) check_trees(*recorder.call);
            }
            return result;
        } catch (LayerError& error) {
            const auto search = [&](const auto& input) {
                if constexpr (requires { input.tree(); }) locate(error, input.tree());
            };
            std::apply([&](const auto&... input) { (search(input), ...); }, inputs_);
            throw;
        }
    }

    /// Spares the user the errors that would follow from the first.
    template <class F>
    Real run(F&) const {
        static_assert(is_applicable<F, Given>,
                      "the function must take a model by const reference, a number as a Real, and no argument for a "
                      "Params");
        return 0;
    }

    /// The gradient of the only argument, or a tuple of them all.
    auto gradients(const Call& call, const Adjoints& adjoints) const {
        if constexpr (sizeof...(Arguments) == 1) {
            return std::get<0>(inputs_).gradient(call, adjoints);
        } else {
            return std::apply([&](const auto&... input) { return std::tuple{input.gradient(call, adjoints)...}; },
                              inputs_);
        }
    }

private:
    void check_trees(const Call& call) const {
        const auto check = [&]<class T>(const Input<T>& input) {
            if constexpr (Tree<T>) check_unread_params(call, input.tree(), Input<T>::implicit);
        };
        std::apply([&](const auto&... input) { (check(input), ...); }, inputs_);
        call.require_a_read();
    }

    std::tuple<Input<Arguments>...> inputs_;
};

inline const Real& as_loss(const Real& loss) { return loss; }
inline Real as_loss(const Tensor& loss) { return only_element("gradient: the function's result", loss); }

template <class T>
auto plain_term(const T& term) {
    if constexpr (std::derived_from<T, Real>) {
        return value(term);
    } else if constexpr (std::is_same_v<T, Tensor>) {
        return stop_gradient(term);
    } else {
        return term;
    }
}

/// All of `result` but the loss.
template <HasTerms Result>
auto plain_terms(const Result& result) {
    return std::apply([](const auto&, const auto&... terms) { return std::make_tuple(plain_term(terms)...); }, result);
}

}  // namespace ebb::detail
