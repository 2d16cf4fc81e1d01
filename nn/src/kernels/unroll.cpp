// Only the product with the hidden state has to wait for the step before. The others, of the inputs and for the
// weights' gradients, take a block of steps at once: enough rows for a good product, and few enough for the cache.

#include "kernels/unroll.hpp"

#include "kernels/repeated_products.hpp"
#include "kernels/timetable.hpp"

namespace ebb::detail {
namespace {

/// Copies from `array`, in which null stands for zeros.
template <class T>
void copy_or_clear(const T* array, Index offset, Index count, T* to) {
    array != nullptr ? std::copy_n(array + offset, count, to) : std::fill_n(to, count, 0);
}

/// One team in either pass: its timetable, cut into blocks of steps, and its places in the arrays.
template <class T>
struct Team : Timetable {
    static constexpr double gate_ns = 0.5;

    Team(const Unrolling& given, const std::int64_t* lengths, Index position)
        : Timetable(given, lengths, position), plan(given), number(position) {}

    Index in_x(Index rank, Index t) const { return (sequence(rank) * plan.time + t) * plan.in; }
    Index in_y(Index rank, Index t) const { return (sequence(rank) * (plan.time + plan.last_states) + t) * hidden; }
    Index in_state(Index rank) const { return sequence(rank) * hidden; }
    Index in_records(Index step, Index rank) const { return (first_row(step) + rank) * cell.recorded * hidden; }

    void gather_inputs(Index begin, Index end, const T* x, const Sheet<T>& block) const {
        for_each_row(begin, end, [&](Index row, Index step, Index rank) {
            std::copy_n(x + in_x(rank, time(step, rank)), plan.in, block[row]);
        });
    }

    /// Asks for the start of a row of y or dy. A step's rows lie too far apart for the processor to foresee.
    void fetch(const T* y, Index step, Index rank) const {
        if (step < 0 || step >= length(rank)) return;
        const T* row = y + in_y(rank, time(step, rank));
        for (Index i = 0; i < std::min(hidden, 8 * Sheet<T>::line); i += Sheet<T>::line)
            __builtin_prefetch(row + i, 0, 2);
    }

    /// Shares out the ranks of the sequences that take `step`.
    void share_step(Index step, FunctionRef<void(Index, Index)> body) const {
        parallel_flushed(running(step), gate_ns * static_cast<double>(gates), body);
    }

    const Unrolling& plan;
    const Index number;
    const CellTraits cell = traits_of(plan.cell);
    const Index hidden = plan.hidden, gates = cell.gates * hidden;
    /// Each block passes over all the weights, so larger ones take longer blocks.
    const Index block_steps = std::max<Index>(1, std::clamp<Index>(hidden / 2, 64, 256) / std::max<Index>(1, size()));
    const Index block_rows = rows(0, std::min(block_steps, steps()));
};

template <class T>
void for_each_team(const Unrolling& plan, const std::int64_t* lengths, FunctionRef<void(const Team<T>&)> body) {
    const auto run = [&](Index begin, Index end) {
        for (Index number = begin; number < end; ++number) body(Team<T>(plan, lengths, number));
    };
    plan.teams > 1 ? run_in_parts(static_cast<int>(plan.teams), plan.teams, run) : run(0, 1);
}

template <class T>
struct ForwardPass {
    const RecurrentArrays<const T>& inputs;
    T *y, *records;
    Factor<T> from_x, from_h;

    void operator()(const Team<T>& team) const {
        const Index hidden = team.hidden;
        const Sheet<T> x(team.block_rows, team.plan.in), u(team.block_rows, team.gates), v(team.size(), team.gates);
        const Sheet<T> state(team.size(), 2 * hidden);
        const Sheet<T> unkept(records == nullptr ? team.size() : 0, team.cell.recorded * hidden);
        const auto take_step = tuned<GateKernels<T>>().forward[static_cast<int>(team.plan.cell)];

        for (Index rank = 0; rank < team.size(); ++rank) {
            copy_or_clear(inputs.first_h, team.in_state(rank), hidden, state[rank]);
            copy_or_clear(inputs.first_c, team.in_state(rank), hidden, state[rank] + hidden);
        }
        for (Index begin = 0, end = 0; begin < team.steps(); begin = end) {
            end = std::min(begin + team.block_steps, team.steps());
            team.gather_inputs(begin, end, inputs.x, x);
            from_x.multiply(team.rows(begin, end), x.from(0), u, inputs.bias_ih, 0);
            for (Index step = begin; step < end; ++step) {
                from_h.multiply(team.running(step), state.from(0), v, inputs.bias_hh, 0);
                team.share_step(step, [&, row = team.rows(begin, step)](Index first, Index last) {
                    for (Index rank = first; rank < last; ++rank) {
                        team.fetch(y, step + 1, rank);
                        T* output = y + team.in_y(rank, team.time(step, rank));
                        T* record = records != nullptr ? records + team.in_records(step, rank) : unkept[rank];
                        take_step({u[row + rank], v[rank], state[rank], state[rank] + hidden, output, record}, hidden);
                    }
                });
            }
        }
        for (Index rank = 0; rank < team.size(); ++rank) {
            T* past_end = y + team.in_y(rank, team.plan.time);
            std::fill(y + team.in_y(rank, team.length(rank)), past_end, 0);
            std::copy_n(state[rank], team.plan.last_states * hidden, past_end);
        }
    }
};

template <class T>
struct BackwardPass {
    const RecurrentArrays<const T>& inputs;
    const T *y, *records, *dy;
    const RecurrentArrays<T>& adjoints;
    Factor<T> to_x, to_h;
    Tally<T> ih, hh;

    void operator()(const Team<T>& team) const {
        const Unrolling& plan = team.plan;
        const bool is_gru = plan.cell == CellKind::gru;
        const Sheet<T> x(team.block_rows, plan.in), h(team.block_rows, team.hidden),
            dstate(team.size(), 2 * team.hidden);
        const Sheet<T> du(team.block_rows, team.gates), gru_dv(is_gru ? team.block_rows : 0, team.gates);
        const Sheet<T>& dv = is_gru ? gru_dv : du;

        ih.clear(team.number);
        hh.clear(team.number);
        for (Index rank = 0; rank < team.size(); ++rank) {
            copy_or_clear(plan.last_states != 0 ? dy : nullptr, team.in_y(rank, plan.time),
                          team.cell.states * team.hidden, dstate[rank]);
        }
        for (Index end = team.steps(), begin = 0; end > 0; end = begin) {
            begin = std::max<Index>(end - team.block_steps, 0);
            for (Index step = end - 1; step >= begin; --step) {
                const Index row = team.rows(begin, step);
                undo(team, step, row, h, dstate, du, dv);
                if (step == 0 && adjoints.first_h == nullptr) break;
                to_h.multiply(team.running(step), dv.from(row), dstate, dstate[0], dstate.stride);
            }
            team.gather_inputs(begin, end, inputs.x, x);
            hh.add(team.number, team.rows(begin, end), dv, h);
            ih.add(team.number, team.rows(begin, end), du, x);
            if (adjoints.x != nullptr) write_dx(team, begin, end, du, x);
        }
        for (Index rank = 0; rank < team.size(); ++rank) finish(team, rank, dstate[rank]);
    }

    /// Takes the gates of one step back. From `row` on it fills `du`, `dv`, and `h` with the state before the step.
    void undo(const Team<T>& team, Index step, Index row, const Sheet<T>& h, const Sheet<T>& dstate, const Sheet<T>& du,
              const Sheet<T>& dv) const {
        const Index hidden = team.hidden;
        const auto undo_step = tuned<GateKernels<T>>().backward[static_cast<int>(team.plan.cell)];
        team.share_step(step, [&](Index first, Index last) {
            for (Index rank = last - 1; rank >= first; --rank) {
                team.fetch(y, step - 2, rank);
                step == 0 ? copy_or_clear(inputs.first_h, team.in_state(rank), hidden, h[row + rank])
                          : copy_or_clear(y, team.in_y(rank, team.time(step - 1, rank)), hidden, h[row + rank]);
                team.fetch(dy, step - 1, rank);
                undo_step(
                    {records + team.in_records(step, rank), h[row + rank], dy + team.in_y(rank, team.time(step, rank)),
                     dstate[rank], dstate[rank] + hidden, du[row + rank], dv[row + rank]},
                    hidden);
            }
        });
    }

    void write_dx(const Team<T>& team, Index begin, Index end, const Sheet<T>& du, const Sheet<T>& room) const {
        to_x.multiply(team.rows(begin, end), du.from(0), room, nullptr, 0);
        team.for_each_row(begin, end, [&](Index row, Index step, Index rank) {
            std::copy_n(room[row], team.plan.in, adjoints.x + team.in_x(rank, team.time(step, rank)));
        });
    }

    /// Writes the adjoints of a sequence's padding and first state.
    void finish(const Team<T>& team, Index rank, const T* dstate) const {
        T *dx = adjoints.x, *dh = adjoints.first_h, *dc = adjoints.first_c;
        if (dx != nullptr) std::fill(dx + team.in_x(rank, team.length(rank)), dx + team.in_x(rank, team.plan.time), 0);
        if (dh != nullptr) std::copy_n(dstate, team.hidden, dh + team.in_state(rank));
        if (dc != nullptr) std::copy_n(dstate + team.hidden, team.hidden, dc + team.in_state(rank));
    }
};

}  // namespace

Index teams_for(const Unrolling& plan) {
    const Index weights = traits_of(plan.cell).gates * plan.hidden * (plan.in + plan.hidden);
    const double row_ns = multiply_add_ns * static_cast<double>(weights);
    // Every team streams all the weights at each step, which is slow once they have outgrown the cache.
    if (row_ns > 2 * thresholds.thread_nanoseconds) return 1;
    const Index threads = threads_for(row_ns * static_cast<double>(plan.batch * plan.time));
    return std::clamp<Index>(plan.batch / thresholds.sequences_per_thread, 1, threads);
}

Index step_count(const Unrolling& plan, const std::int64_t* lengths) {
    return lengths != nullptr ? std::accumulate(lengths, lengths + plan.batch, Index{0}) : plan.batch * plan.time;
}

template <class T>
void unroll(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, T* y,
            T* records) {
    const Index in = plan.in, hidden = plan.hidden, gates = traits_of(plan.cell).gates * hidden;
    const ForwardPass<T> pass{
        .inputs = inputs,
        .y = y,
        .records = records,
        .from_x{{inputs.weight_ih, 1, in}, in, gates, plan.time, plan.batch * plan.time, plan.rounds},
        .from_h{{inputs.weight_hh, 1, hidden}, hidden, gates, plan.time, plan.batch, plan.rounds}};
    for_each_team<T>(plan, lengths, pass);
}

template <class T>
void unroll_back(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, const T* y,
                 const T* records, const T* dy, const RecurrentArrays<T>& adjoints) {
    const Index in = plan.in, hidden = plan.hidden, gates = traits_of(plan.cell).gates * hidden;
    const BackwardPass<T> pass{.inputs = inputs,
                               .y = y,
                               .records = records,
                               .dy = dy,
                               .adjoints = adjoints,
                               .to_x{{inputs.weight_ih, in, 1},
                                     gates,
                                     in,
                                     adjoints.x != nullptr ? plan.time : 0,
                                     plan.batch * plan.time,
                                     plan.rounds},
                               .to_h{{inputs.weight_hh, hidden, 1}, gates, hidden, plan.time, plan.batch, plan.rounds},
                               .ih{adjoints.weight_ih, adjoints.bias_ih, gates, in, plan.teams, plan.rounds},
                               .hh{adjoints.weight_hh, adjoints.bias_hh, gates, hidden, plan.teams, plan.rounds}};
    for_each_team<T>(plan, lengths, pass);
    pass.ih.add_up_teams();
    pass.hh.add_up_teams();
}

#define EBB_UNROLL_FOR(T)                                                                                       \
    template void unroll(const Unrolling&, const std::int64_t*, const RecurrentArrays<const T>&, T*, T*);       \
    template void unroll_back(const Unrolling&, const std::int64_t*, const RecurrentArrays<const T>&, const T*, \
                              const T*, const T*, const RecurrentArrays<T>&);
EBB_UNROLL_FOR(float)
EBB_UNROLL_FOR(double)
#undef EBB_UNROLL_FOR

}  // namespace ebb::detail
