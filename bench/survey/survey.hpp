// ebb's side of the survey of single ops. A case is one line here and one in peers/pytorch_ops.py, under one name.
//
// A line gives the inputs once, for both sides: shapes joined by commas, as in "64x128,128". Several sets of inputs,
// separated by spaces, make several cases. An input is f32, uniform in [-1, 1) and differentiated, unless it has marks,
// as in "64x128:positive:f64":
//
//     f64                  that dtype
//     fixed                not differentiated
//     positive, large      in [0.1, 0.9), or in [1.1, 3)
//     spd                  symmetric, positive definite and well conditioned
//     rows, signs          rows that sum to 1, or -1 and 1; not differentiated
//     mask, u8, belowN     boolean, bytes, or i64 in [0, N)
#pragma once

#include <ebb/core.hpp>
#include <ebb/nn/any_layer.hpp>

#include "../harness/harness.hpp"

namespace bench {

/// Adds the cases of one family. A call is the forward and the backward pass, and reads all that they give.
class Family {
public:
    using Op = ebb::Tensor (*)(const ebb::Tensor& a, const ebb::Tensor& b, const ebb::Tensor& c);
    using Step = std::function<void(const ebb::Params& weights, const ebb::Params& gradients)>;

    /// The results of the family "random" are compared by their mean and root mean square.
    Family(Suite& suite, std::string name) : suite_(&suite), name_(std::move(name)) {}

    void op(const char* name, const char* inputs, Op call) const;
    /// The parameters get the same values on both sides, in the order of their names.
    void layer(const char* name, const char* inputs, ebb::AnyLayer (*make)()) const;
    /// For what changes weights or their gradients in place. Each input is the shape of one weight.
    void step(const char* name, const char* inputs, Step (*make)()) const;

private:
    void add(const char* name, const char* inputs, const std::function<Case(const std::string&)>& open) const;

    Suite* suite_;
    std::string name_;
};

inline ebb::Tensor as_tensor(ebb::Tensor x) { return x; }
inline ebb::Tensor as_tensor(const ebb::Real& x) { return ebb::full({}, x, ebb::f64); }

/// A user's function of each pair of elements. It is inline code, so it is kept out of the unoptimised files.
ebb::Tensor branching(const ebb::Tensor& a, const ebb::Tensor& b);

void add_core_ops(Suite& suite);
void add_module_ops(Suite& suite);

}  // namespace bench

// These add to the `family` in scope. An op's inputs are `a`, `b` and `c`.
#define OP(name, inputs, ...)                                                        \
    family.op(name, inputs,                                                          \
              []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b, \
                 [[maybe_unused]] const Tensor& c) { return as_tensor(__VA_ARGS__); })
#define LAYER(name, inputs, ...) family.layer(name, inputs, [] { return AnyLayer(__VA_ARGS__); })
#define STEP(name, inputs, ...) family.step(name, inputs, [] { return Family::Step(__VA_ARGS__); })
