#include "kernels/gates.hpp"

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// Shorter than the elementwise one, since it need not reach into the subnormal numbers.
template <class T>
EBB_INLINE Vec<T> gate_of(Vec<T> x) {
    constexpr T far = simd::by_type<T>(87, 708);
    return 1 / (2 + simd::Exponential<T>(limit(-x, -far, far + 1)).minus_one());
}

// Records outgrow the cache. They are written in order and read in reverse, so each step asks for a neighbour's.

template <CellKind cell, class T>
EBB_INLINE void keep(const CellStep<T>& s, Index n, auto part, Index k, Vec<T> x) {
    constexpr Index ahead = traits_of(cell).recorded;
    __builtin_prefetch(s.record + (k + ahead) * n + part.offset, 1, 2);
    part.store(s.record + k * n, x);
}

template <CellKind cell, class T>
EBB_INLINE Vec<T> kept(const CellStepBack<T>& s, Index n, auto part, Index k) {
    constexpr Index ahead = 2 * traits_of(cell).recorded;
    __builtin_prefetch(s.record + (k - ahead) * n + part.offset, 0, 2);
    return part.load(s.record + k * n);
}

/// Records i, f, g, o and the c from before.
template <class T>
[[gnu::flatten]] void lstm_step(CellStep<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const auto sum = [&](Index k) { return part.load(s.u + k * n) + part.load(s.v + k * n); };
        const Vec<T> i = gate_of(sum(0)), f = gate_of(sum(1)), g = tanh(sum(2)), o = gate_of(sum(3)),
                     c = part.load(s.c);
        const Vec<T> record[] = {i, f, g, o, c};
        EBB_UNROLL for (Index k = 0; k < 5; ++k) keep<CellKind::lstm>(s, n, part, k, record[k]);
        part.store(s.c, f * c + i * g);
    });
    // In a loop of its own, as the processor cannot look past one long chain of dependent operations.
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> h = part.load(s.record + 3 * n) * tanh(part.load(s.c));
        part.store(s.h, h);
        part.store(s.y, h);
    });
}

template <class T>
[[gnu::flatten]] void lstm_step_back(CellStepBack<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const auto read = [&](Index k) { return kept<CellKind::lstm>(s, n, part, k); };
        const Vec<T> i = read(0), f = read(1), g = read(2), o = read(3), c = read(4), squashed = tanh(f * c + i * g);
        const Vec<T> dh = part.load(s.dh) + part.load(s.dy), dc = part.load(s.dc) + dh * o * (1 - squashed * squashed);
        part.store(s.du, dc * (g * i * (1 - i)));
        part.store(s.du + n, dc * (c * f * (1 - f)));
        part.store(s.du + 2 * n, dc * (i * (1 - g * g)));
        part.store(s.du + 3 * n, dh * (squashed * o * (1 - o)));
        part.store(s.dh, 0);
        part.store(s.dc, dc * f);
    });
}

/// Records r, z, the candidate, and the share of it that r scales.
template <class T>
[[gnu::flatten]] void gru_step(CellStep<T> s, Index n) {
    simd::for_each_part<T>(
        0, 2 * n, [=](auto part) { keep<CellKind::gru>(s, n, part, 0, gate_of(part.load(s.u) + part.load(s.v))); });
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> r = part.load(s.record), z = part.load(s.record + n), share = part.load(s.v + 2 * n);
        const Vec<T> candidate = tanh(part.load(s.u + 2 * n) + r * share), h = (1 - z) * candidate + z * part.load(s.h);
        keep<CellKind::gru>(s, n, part, 2, candidate);
        keep<CellKind::gru>(s, n, part, 3, share);
        part.store(s.h, h);
        part.store(s.y, h);
    });
}

template <class T>
[[gnu::flatten]] void gru_step_back(CellStepBack<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const auto read = [&](Index k) { return kept<CellKind::gru>(s, n, part, k); };
        const Vec<T> r = read(0), z = read(1), candidate = read(2), share = read(3);
        const Vec<T> dh = part.load(s.dh) + part.load(s.dy), dn = dh * ((1 - z) * (1 - candidate * candidate));
        const Vec<T> dr = dn * (share * r * (1 - r)), dz = dh * ((part.load(s.h) - candidate) * z * (1 - z));
        part.store(s.du, dr);
        part.store(s.dv, dr);
        part.store(s.du + n, dz);
        part.store(s.dv + n, dz);
        part.store(s.du + 2 * n, dn);
        part.store(s.dv + 2 * n, dn * r);
        part.store(s.dh, dh * z);
    });
}

/// Records the new h.
template <CellKind cell, class T>
[[gnu::flatten]] void rnn_step(CellStep<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> sum = part.load(s.u) + part.load(s.v), h = cell == CellKind::tanh ? tanh(sum) : math::relu(sum);
        keep<cell>(s, n, part, 0, h);
        part.store(s.h, h);
        part.store(s.y, h);
    });
}

template <CellKind cell, class T>
[[gnu::flatten]] void rnn_step_back(CellStepBack<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> h = kept<cell>(s, n, part, 0), dh = part.load(s.dh) + part.load(s.dy);
        part.store(s.du, cell == CellKind::tanh ? dh * (1 - h * h) : where(h <= 0, 0, dh));
        part.store(s.dh, 0);
    });
}

template <class T>
void add_rows(const T* matrix, Index stride, Index rows, Index columns, T* sums) {
    simd::for_each_part<T>(0, columns, [=](auto part) {
        Vec<T> even = 0, odd = 0;
        for (Index row = 0; row < rows; row += 2) {
            even += part.load(matrix + row * stride);
            if (row + 1 < rows) odd += part.load(matrix + (row + 1) * stride);
        }
        part.store(sums, part.load(sums) + (even + odd));
    });
}

template <class T>
constexpr GateKernels<T> gate_kernels{
    {lstm_step, gru_step, rnn_step<CellKind::tanh>, rnn_step<CellKind::relu>},
    {lstm_step_back, gru_step_back, rnn_step_back<CellKind::tanh>, rnn_step_back<CellKind::relu>},
    add_rows,
    simd::registers / 8 * Vec<T>::lanes};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(gate_kernels<float>)
EBB_PROVIDE(gate_kernels<double>)
