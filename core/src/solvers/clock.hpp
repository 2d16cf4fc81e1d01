#pragma once

#include <algorithm>
#include <cmath>

#include "ebb/core/solvers.hpp"

namespace ebb::detail {

/// The implicit method inverts dense matrices, with a row for each element of the state.
inline constexpr Index most_implicit_elements = 1000;

/// The shortest step whose stages have times of their own.
inline double shortest_length(double t) {
    return std::max(16 * std::numeric_limits<double>::epsilon() * std::abs(t), std::numeric_limits<double>::min());
}

/// How far a solve has come, and how long its next step is. The steppers share it, so that one can take over.
struct StepClock {
    double direction() const { return end < start ? -1 : 1; }
    double left() const { return std::abs(end - time); }
    bool has_reached(double t) const { return direction() * (t - time) <= 0; }

    /// Where the next try ends. Throws if the steps have run out or vanished.
    double next_time() {
        length = std::min(length, options.longest_step);
        if (++tries > options.max_steps) run_out();
        if (length >= left()) return end;
        if (length < shortest_length(time)) {
            throw SolverError(
                fmt::format("solve_ode: the steps vanish at time {:g}; the solution or a derivative of it may blow up "
                            "there, or leave the domain of f",
                            time));
        }
        return time + direction() * length;
    }

    [[noreturn]] void run_out() const {
        const std::string advice =
            is_stuck_stiff ? fmt::format(
                                 "the system is stiff, and the implicit method takes over only with "
                                 "OdeMethod::automatic and at most {} elements. Meet those, or raise max_steps",
                                 most_implicit_elements)
                           : "raise max_steps or the tolerances";
        throw SolverError(
            fmt::format("solve_ode: reached only time {:g} of {:g} in max_steps = {} steps, now of length {:.2g}; {}",
                        time, end, options.max_steps, length, advice));
    }

    void move_to(double next) { time_before = std::exchange(time, next); }

    const OdeOptions& options;
    double start, end;
    double time = start, time_before = start, length = 0;
    Index tries = 0;
    bool is_stuck_stiff = false;  ///< The implicit method is needed, and may not take over.
};

}  // namespace ebb::detail
