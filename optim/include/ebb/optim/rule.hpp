#pragma once

// A rule is hyperparameters, an initial state and a step. `OptimiserWith<Rule>` supplies the rest.
//
//     struct SignMomentum {
//         double beta = 0.9;
//         EBB_FIELDS(beta)                                     // what a checkpoint keeps
//         static constexpr const char* name = "SignMomentum";
//         std::vector<RuleState> state() const { return {{"average"}}; }
//
//         template <class T>
//         void update(const RuleStep<T>& step) const {
//             step.for_each([lr = T(step.lr), b = T(beta)](T& w, T g, T& average) {
//                 average = b * average + (1 - b) * g;
//                 w -= average > 0 ? lr : -lr;
//             });
//         }
//     };
//
// Optional members: `default_lr`; `void check() const`, which throws for bad hyperparameters; and `weight_decay`, which
// groups can then override. `update` may run on several threads at once, each with its own share of the elements.
//
// A rule that needs a whole tensor at once, as for its norm, has `void update_tensor(TensorStep&) const` instead.

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// One tensor that a rule keeps for each parameter, of that parameter's shape and dtype. A rule may have up to four.
struct RuleState {
    std::string name;
    double initial = 0;
};

/// One parameter, for a rule's `update_tensor` to assign new values to. They take effect once every parameter has them.
struct TensorStep {
    double lr;
    Index count;    ///< 1 at this parameter's first step.
    Tensor weight;  ///< It must keep its shape and dtype.
    Tensor gradient;
    std::vector<Tensor> state;  ///< As `state()` lists them. The rule may give each any shape, such as one row's.
};

namespace detail {

inline constexpr std::size_t max_rule_states = 4;

/// One parameter's part of a step, or that of some of its rows.
struct StepJob {
    void* weights;
    const void* gradient;
    std::array<void*, max_rule_states> state;
    Index start, size;  ///< Where it lies when all jobs are laid end to end.
};

/// Those elements of `jobs` that lie in [begin, end).
struct StepShare {
    std::span<const StepJob> jobs;
    Index begin, end;
    std::size_t states;
};

[[noreturn]] void too_few_states(std::size_t taken, std::size_t declared);

}  // namespace detail

/// Some elements to update, all of type `T`, at one rate, and equally old.
template <class T>
class RuleStep {
public:
    RuleStep(double rate, Index number, const detail::StepShare& share) : lr(rate), count(number), share_(share) {}

    double lr;
    Index count;  ///< 1 at these parameters' first step.

    /// Calls `body(T& weight, T gradient, T& state...)` on each element, in a loop that the compiler can vectorise.
    /// `body` takes as many of the rule's states as it needs, in order.
    template <class Body>
    void for_each(const Body& body) const {
        with_states(body, std::index_sequence<>{});
    }

private:
    template <std::size_t>
    using Element = T;

    /// The rows of an embedding lie far apart, so the start of a later job is fetched meanwhile.
    static constexpr Index ahead = 2;
    [[gnu::always_inline]] static void prefetch(const detail::StepJob& job, std::size_t states) {
        for (Index i = 0; i < job.size && i < Index{512 / sizeof(T)}; i += 64 / sizeof(T)) {
            __builtin_prefetch(static_cast<T*>(job.weights) + i);
            for (std::size_t k = 0; k < states; ++k) __builtin_prefetch(static_cast<T*>(job.state[k]) + i);
        }
    }

    template <class Body, std::size_t... k>
    void with_states(const Body& body, std::index_sequence<k...>) const {
        if constexpr (std::is_invocable_v<const Body&, T&, T, Element<k>&...>) {
            if (sizeof...(k) > share_.states) detail::too_few_states(sizeof...(k), share_.states);
            for (const detail::StepJob& job : share_.jobs) {
                if (job.start >= share_.end || job.start + job.size <= share_.begin) continue;
                if (share_.jobs.data() + share_.jobs.size() - &job > ahead) prefetch((&job)[ahead], sizeof...(k));
                loop<Body, Element<k>...>(body, std::max(share_.begin - job.start, Index{0}),
                                          std::min(share_.end - job.start, job.size), static_cast<T*>(job.weights),
                                          static_cast<const T*>(job.gradient), static_cast<T*>(job.state[k])...);
            }
        } else {
            static_assert(sizeof...(k) < detail::max_rule_states,
                          "the body takes (T& weight, T gradient, T& state...)");
            with_states(body, std::make_index_sequence<sizeof...(k) + 1>{});
        }
    }

    // A function of its own, since compilers believe `__restrict` only of parameters.
    template <class Body, class... States>
    [[gnu::noinline]] static void loop(const Body& shared, Index begin, Index end, T* __restrict weights,
                                       const T* __restrict gradient, States* __restrict... states) {
        const Body body = shared;
        for (Index i = begin; i < end; ++i) body(weights[i], gradient[i], states[i]...);
    }

    detail::StepShare share_;
};

}  // namespace ebb
