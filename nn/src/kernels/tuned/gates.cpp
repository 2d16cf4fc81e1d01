#include "kernels/gates.hpp"

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using math::sigmoid, simd::Vec;

/// Records i, f, g, o and the c from before.
template <class T>
[[gnu::flatten]] void lstm_step(CellStep<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const auto gate = [&](Index k) { return part.load(s.u + k * n) + part.load(s.v + k * n); };
        const Vec<T> i = sigmoid(gate(0)), f = sigmoid(gate(1)), g = tanh(gate(2)), o = sigmoid(gate(3));
        const Vec<T> c = part.load(s.c);
        for (Index k = 0; const Vec<T> kept : {i, f, g, o, c}) part.store(s.record + k++ * n, kept);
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
        const auto kept = [&](Index k) { return part.load(s.record + k * n); };
        const Vec<T> i = kept(0), f = kept(1), g = kept(2), o = kept(3), c = kept(4), squashed = tanh(f * c + i * g);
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
    simd::for_each_part<T>(0, 2 * n,
                           [=](auto part) { part.store(s.record, sigmoid(part.load(s.u) + part.load(s.v))); });
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> r = part.load(s.record), z = part.load(s.record + n), share = part.load(s.v + 2 * n);
        const Vec<T> candidate = tanh(part.load(s.u + 2 * n) + r * share), h = (1 - z) * candidate + z * part.load(s.h);
        part.store(s.record + 2 * n, candidate);
        part.store(s.record + 3 * n, share);
        part.store(s.h, h);
        part.store(s.y, h);
    });
}

template <class T>
[[gnu::flatten]] void gru_step_back(CellStepBack<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const auto kept = [&](Index k) { return part.load(s.record + k * n); };
        const Vec<T> r = kept(0), z = kept(1), candidate = kept(2), share = kept(3);
        const Vec<T> dh = part.load(s.dh) + part.load(s.dy), dn = dh * ((1 - z) * (1 - candidate * candidate));
        const Vec<T> dr = dn * (share * r * (1 - r)), dz = dh * ((part.load(s.h) - candidate) * z * (1 - z));
        for (T* both : {s.du, s.dv}) {
            part.store(both, dr);
            part.store(both + n, dz);
        }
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
        for (T* each : {s.record, s.h, s.y}) part.store(each, h);
    });
}

template <CellKind cell, class T>
[[gnu::flatten]] void rnn_step_back(CellStepBack<T> s, Index n) {
    simd::for_each_part<T>(0, n, [=](auto part) {
        const Vec<T> h = part.load(s.record), dh = part.load(s.dh) + part.load(s.dy);
        part.store(s.du, cell == CellKind::tanh ? dh * (1 - h * h) : where(h <= 0, 0, dh));
        part.store(s.dh, 0);
    });
}

template <class T>
void add_rows(const T* matrix, Index stride, Index rows, Index columns, T* sums) {
    simd::for_each_part<T>(0, columns, [=](auto part) {
        Vec<T> sum = 0;
        for (Index row = 0; row < rows; ++row) sum += part.load(matrix + row * stride);
        part.store(sums, part.load(sums) + sum);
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
