// Only the product with the hidden state has to wait for the step before. The others, of the inputs and for the
// weights' gradients, take a block of steps at once: enough rows for a good product, and few enough for the cache.

#include "kernels/unroll.hpp"

#include "ebb/core/detail/base/flush_subnormals.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "kernels/timetable.hpp"

namespace ebb::detail {
namespace {

#ifndef BLOCK
#define BLOCK 128
#endif
constexpr Index rows_in_time_block = BLOCK;

constexpr double multiply_add_ns = 0.02, gate_ns = 0.5;

/// `parallel_for`, without subnormal numbers.
void share_out(Index count, double nanoseconds_each, FunctionRef<void(Index, Index)> body) {
    parallel_for(count, nanoseconds_each, [&](Index begin, Index end) {
        const FlushSubnormals flush;
        body(begin, end);
    });
}

/// Working space for a matrix. Its rows lie an odd number of cache lines apart, or a column would crowd into a few
/// sets of the cache.
template <class T>
class Sheet {
public:
    Sheet(Index rows, Index columns) : stride(((columns + line - 1) / line | 1) * line), elements_(rows * stride) {}

    T* operator[](Index row) const { return elements_.data() + row * stride; }
    Matrix<T> from(Index row) const { return {(*this)[row], stride, 1}; }

    const Index stride;

private:
    static constexpr Index line = pool_alignment / sizeof(T);
    Scratch<T> elements_;
};

/// The right-hand side of many products. If `packs`, it is laid out once in the panels that the products read.
template <class T>
class Factor {
public:
    Factor(Matrix<T> b, Index depth, Index columns, bool packs)
        : b_(b), depth_(depth), columns_(columns), packs_(packs), packed_(packs ? panels() * depth * width_ : 0) {
        parallel_for(packs ? panels() : 0, static_cast<double>(depth * width_), [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) pack(i);
        });
    }

    /// The first `rows` rows of c = a b + addend, with the addend as in a `Product`.
    void multiply(Index rows, Matrix<T> a, T* c, Index c_stride, const T* addend, Index addend_stride) const {
        share_out(panels(), multiply_add_ns * static_cast<double>(rows * depth_ * width_), [&](Index begin, Index end) {
            for (Index i = begin, column = begin * width_; i < end; ++i, column += width_) {
                const Matrix<T> b = packs_ ? Matrix<T>{panel(i), width_, 1} : b_.from(0, column);
                gemm_tile(Product<T>{rows, width_of(i), depth_, a, b, c + column, c_stride,
                                     addend != nullptr ? addend + column : nullptr, addend_stride});
            }
        });
    }

private:
    Index panels() const { return (columns_ + width_ - 1) / width_; }
    Index width_of(Index i) const { return std::min(width_, columns_ - i * width_); }
    T* panel(Index i) const { return packed_.data() + i * depth_ * width_; }

    void pack(Index i) {
        const Index width = width_of(i);
        for (Index row = 0; row < depth_; ++row) {
            const T* from = b_.from(row, i * width_).data;
            T* to = panel(i) + row * width_;
            for (Index j = 0; j < width; ++j) to[j] = from[j * b_.column_stride];
        }
    }

    Matrix<T> b_;
    Index depth_, columns_, width_ = tuned<GateKernels<T>>().panel_width;
    bool packs_;
    Scratch<T> packed_;
};

/// The adjoints of a weight and its bias. Each team but the first sums into copies of its own.
template <class T>
class Tally {
public:
    Tally(T* weight, T* bias, Index gates, Index depth, Index teams)
        : gates_(gates), depth_(depth), teams_(teams), weight_(weight), bias_(bias), copies_((teams - 1) * size()) {}

    void clear(Index team) const {
        if (weight_ != nullptr) std::fill_n(weight_of(team), gates_ * depth_, 0);
        if (bias_ != nullptr) std::fill_n(bias_of(team), gates_, 0);
    }

    /// Adds the share of some rows, whose gates were `inputs` weight^T + bias and have the adjoints `d`.
    void add(Index team, Index rows, const Sheet<T>& d, const Sheet<T>& inputs) const {
        share_out(gates_, multiply_add_ns * static_cast<double>(rows * depth_), [&](Index begin, Index end) {
            if (bias_ != nullptr) add_rows_(d[0] + begin, d.stride, rows, end - begin, bias_of(team) + begin);
            if (weight_ == nullptr) return;
            T* sums = weight_of(team) + begin * depth_;
            const Matrix<T> columns = d.from(0).transposed().from(begin, 0);
            gemm_tile(Product<T>{end - begin, depth_, rows, columns, inputs.from(0), sums, depth_, sums, depth_});
        });
    }

    void add_up_teams() const {
        if (teams_ == 1) return;
        if (weight_ != nullptr) add_rows_(weight_of(1), size(), teams_ - 1, gates_ * depth_, weight_);
        if (bias_ != nullptr) add_rows_(bias_of(1), size(), teams_ - 1, gates_, bias_);
    }

private:
    Index size() const { return gates_ * (depth_ + 1); }
    T* weight_of(Index team) const { return team == 0 ? weight_ : &copies_[(team - 1) * size()]; }
    T* bias_of(Index team) const { return team == 0 ? bias_ : weight_of(team) + gates_ * depth_; }

    decltype(GateKernels<T>::add_rows) add_rows_ = tuned<GateKernels<T>>().add_rows;
    Index gates_, depth_, teams_;
    T *weight_, *bias_;
    Scratch<T> copies_;
};

/// What a team needs in either pass: its timetable, cut into blocks of steps, and its places in the arrays.
struct Team : Timetable {
    Team(const Unrolling& given, const std::int64_t* lengths, Index number)
        : Timetable(given, lengths, number),
          plan(given),
          block_steps(std::max<Index>(1, rows_in_time_block / size())),
          block_rows(rows(0, std::min(block_steps, steps()))) {}

    Index in_x(Index rank, Index t) const { return (sequence(rank) * plan.time + t) * plan.in; }
    Index in_y(Index rank, Index t) const {
        return (sequence(rank) * (plan.time + plan.last_states) + t) * plan.hidden;
    }
    Index in_state(Index rank) const { return sequence(rank) * plan.hidden; }
    Index in_records(Index step, Index rank) const {
        return (first_row(step) + rank) * traits_of(plan.cell).recorded * plan.hidden;
    }

    template <class T>
    void gather_inputs(Index begin, Index end, const T* x, const Sheet<T>& block) const {
        for_each_row(begin, end, [&](Index row, Index step, Index rank) {
            std::copy_n(x + in_x(rank, time(step, rank)), plan.in, block[row]);
        });
    }

    /// Calls `visit(rank)` for the sequences that take `step`.
    void for_each_running(Index step, auto visit) const {
        const double nanoseconds = gate_ns * static_cast<double>(traits_of(plan.cell).gates * plan.hidden);
        share_out(running(step), nanoseconds, [&](Index begin, Index end) {
            for (Index rank = begin; rank < end; ++rank) visit(rank);
        });
    }

    const Unrolling& plan;
    const Index block_steps, block_rows;
};

void for_each_team(const Unrolling& plan, const std::int64_t* lengths, FunctionRef<void(const Team&, Index)> body) {
    const auto run = [&](Index begin, Index end) {
        for (Index number = begin; number < end; ++number) body(Team(plan, lengths, number), number);
    };
    plan.teams > 1 ? run_in_parts(static_cast<int>(plan.teams), plan.teams, run)
                   : run(0, std::min<Index>(plan.batch, 1));
}

/// Copies from `array`, in which null stands for zeros.
template <class T>
void copy_or_clear(const T* array, Index offset, Index count, T* to) {
    array != nullptr ? std::copy_n(array + offset, count, to) : std::fill_n(to, count, 0);
}

}  // namespace

Index teams_for(const Unrolling& plan) {
    constexpr Index fewest_sequences = 4;
    const Index weights = traits_of(plan.cell).gates * plan.hidden * (plan.in + plan.hidden);
    const double row_ns = multiply_add_ns * static_cast<double>(weights);
    // Every team streams all the weights at each step, which is slow once they have outgrown the cache.
    if (row_ns > 2 * thresholds.thread_nanoseconds) return 1;
    const Index threads = threads_for(row_ns * static_cast<double>(plan.batch * plan.time));
    return std::clamp<Index>(plan.batch / fewest_sequences, 1, threads);
}

Index step_count(const Unrolling& plan, const std::int64_t* lengths) {
    return lengths != nullptr ? std::accumulate(lengths, lengths + plan.batch, Index{0}) : plan.batch * plan.time;
}

template <class T>
void unroll(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, T* y,
            T* records) {
    const CellTraits cell = traits_of(plan.cell);
    const Index hidden = plan.hidden, gates = cell.gates * hidden;
    const auto take_step = tuned<GateKernels<T>>().forward[static_cast<int>(plan.cell)];
    const Factor<T> from_x({inputs.weight_ih, 1, plan.in}, plan.in, gates, plan.time > 1);
    const Factor<T> from_h({inputs.weight_hh, 1, hidden}, hidden, gates, plan.time > 1);

    for_each_team(plan, lengths, [&](const Team& team, Index) {
        const Sheet<T> x(team.block_rows, plan.in), u(team.block_rows, gates), v(team.size(), gates);
        const Sheet<T> state(team.size(), 2 * hidden),
            unkept(records == nullptr ? team.size() : 0, cell.recorded * hidden);
        for (Index rank = 0; rank < team.size(); ++rank) {
            for (Index i = 0; i < cell.states; ++i) {
                copy_or_clear(inputs.first[i], team.in_state(rank), hidden, state[rank] + i * hidden);
            }
        }
        for (Index begin = 0, end = 0; begin < team.steps(); begin = end) {
            end = std::min(begin + team.block_steps, team.steps());
            team.gather_inputs(begin, end, inputs.x, x);
            from_x.multiply(team.rows(begin, end), x.from(0), u[0], u.stride, inputs.bias_ih, 0);
            for (Index step = begin; step < end; ++step) {
                from_h.multiply(team.running(step), state.from(0), v[0], v.stride, inputs.bias_hh, 0);
                team.for_each_running(step, [&](Index rank) {
                    take_step({u[team.rows(begin, step) + rank], v[rank], state[rank], state[rank] + hidden,
                               y + team.in_y(rank, team.time(step, rank)),
                               records != nullptr ? records + team.in_records(step, rank) : unkept[rank]},
                              hidden);
                });
            }
        }
        for (Index rank = 0; rank < team.size(); ++rank) {
            std::fill(y + team.in_y(rank, team.length(rank)), y + team.in_y(rank, plan.time), 0);
            std::copy_n(state[rank], plan.last_states * hidden, y + team.in_y(rank, plan.time));
        }
    });
}

template <class T>
void unroll_back(const Unrolling& plan, const std::int64_t* lengths, const RecurrentArrays<const T>& inputs, const T* y,
                 const T* records, const T* dy, const RecurrentArrays<T>& adjoints) {
    const CellTraits cell = traits_of(plan.cell);
    const Index hidden = plan.hidden, gates = cell.gates * hidden;
    const auto undo_step = tuned<GateKernels<T>>().backward[static_cast<int>(plan.cell)];
    const Factor<T> to_x({inputs.weight_ih, plan.in, 1}, gates, plan.in, plan.time > 1 && adjoints.x != nullptr);
    const Factor<T> to_h({inputs.weight_hh, hidden, 1}, gates, hidden, plan.time > 1);
    const Tally<T> ih(adjoints.weight_ih, adjoints.bias_ih, gates, plan.in, plan.teams);
    const Tally<T> hh(adjoints.weight_hh, adjoints.bias_hh, gates, hidden, plan.teams);
    if (plan.batch == 0) ih.clear(0), hh.clear(0);

    for_each_team(plan, lengths, [&](const Team& team, Index number) {
        const Sheet<T> x(team.block_rows, plan.in), h(team.block_rows, hidden), dstate(team.size(), 2 * hidden);
        const Sheet<T> du(team.block_rows, gates), own_dv(plan.cell == CellKind::gru ? team.block_rows : 0, gates);
        const Sheet<T>& dv = plan.cell == CellKind::gru ? own_dv : du;
        ih.clear(number);
        hh.clear(number);
        for (Index rank = 0; rank < team.size(); ++rank) {
            copy_or_clear(plan.last_states != 0 ? dy : nullptr, team.in_y(rank, plan.time), cell.states * hidden,
                          dstate[rank]);
        }
        for (Index end = team.steps(), begin = 0; end > 0; end = begin) {
            begin = std::max<Index>(end - team.block_steps, 0);
            team.for_each_row(begin, end, [&](Index row, Index step, Index rank) {
                step == 0 ? copy_or_clear(inputs.first[0], team.in_state(rank), hidden, h[row])
                          : copy_or_clear(y, team.in_y(rank, team.time(step - 1, rank)), hidden, h[row]);
            });
            for (Index step = end - 1; step >= begin; --step) {
                const Index row = team.rows(begin, step);
                team.for_each_running(step, [&](Index rank) {
                    undo_step({records + team.in_records(step, rank), h[row + rank],
                               dy + team.in_y(rank, team.time(step, rank)), dstate[rank], dstate[rank] + hidden,
                               du[row + rank], dv[row + rank]},
                              hidden);
                });
                if (step == 0 && adjoints.first[0] == nullptr) break;
                to_h.multiply(team.running(step), dv.from(row), dstate[0], dstate.stride, dstate[0], dstate.stride);
            }
            const Index rows = team.rows(begin, end);
            team.gather_inputs(begin, end, inputs.x, x);
            ih.add(number, rows, du, x);
            hh.add(number, rows, dv, h);
            if (adjoints.x == nullptr) continue;
            const Sheet<T>& dx = x;
            to_x.multiply(rows, du.from(0), dx[0], dx.stride, nullptr, 0);
            team.for_each_row(begin, end, [&](Index row, Index step, Index rank) {
                std::copy_n(dx[row], plan.in, adjoints.x + team.in_x(rank, team.time(step, rank)));
            });
        }
        for (Index rank = 0; rank < team.size(); ++rank) {
            if (T* dx = adjoints.x)
                std::fill(dx + team.in_x(rank, team.length(rank)), dx + team.in_x(rank, plan.time), 0);
            for (Index i = 0; i < cell.states; ++i) {
                if (T* first = adjoints.first[i])
                    std::copy_n(dstate[rank] + i * hidden, hidden, first + team.in_state(rank));
            }
        }
    });
    ih.add_up_teams();
    hh.add_up_teams();
}

#define EBB_UNROLL_FOR(T)                                                                                       \
    template void unroll(const Unrolling&, const std::int64_t*, const RecurrentArrays<const T>&, T*, T*);       \
    template void unroll_back(const Unrolling&, const std::int64_t*, const RecurrentArrays<const T>&, const T*, \
                              const T*, const T*, const RecurrentArrays<T>&);
EBB_UNROLL_FOR(float)
EBB_UNROLL_FOR(double)
#undef EBB_UNROLL_FOR

}  // namespace ebb::detail
