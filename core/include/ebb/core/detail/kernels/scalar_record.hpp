#pragma once

#include <cstdint>

namespace ebb::detail {

/// The position of a scalar's or a tensor's adjoint. Slot 0 stands for a constant.
using Slot = std::uint32_t;

/// A scalar step with two operands, and its derivative in each. Its own slot follows from its place among the others.
struct ScalarRecord {
    /// A step with one operand. The other is the constants' slot, and the sweep is quickest if that gets no zero.
    [[gnu::always_inline]] static ScalarRecord of_one(Slot operand, double partial) { return {operand, 0, partial, 1}; }

    Slot a, b;
    double da, db;
};

}  // namespace ebb::detail
