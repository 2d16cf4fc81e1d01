#pragma once

#include <variant>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

/// What an op says of itself, besides its name.
class Attributes {
public:
    using Setting = std::variant<Index, double, Shape, Tensor>;

    Attributes& add(const char* name, AnyInteger setting);
    Attributes& add(const char* name, const Shape& setting);
    Attributes& add(const char* name, const Tensor& setting);
    Attributes& add_number(const char* name, double setting);

    std::vector<std::pair<const char*, Setting>> listed;
};

/// While it lives, it sees each op that this thread applies, in place of any tracer made before it. It tells tensors
/// apart by their storage, so it must keep those that it wants to know again.
class Tracer {
public:
    Tracer();
    Tracer(const Tracer&) = delete;
    Tracer& operator=(const Tracer&) = delete;

    /// Called once the op has its output. Ops that this applies are not shown.
    virtual void see(const char* name, const Attributes& attributes, std::span<const Value> inputs, Value output) = 0;

    /// Called before the program reads numbers out of a tensor, after which no op shows what becomes of them.
    virtual void see_read(const Storage&) {}

protected:
    ~Tracer();

private:
    Scoped<Tracer*> scope_{thread_context.tracer, this};
};

void show_to_tracer(const char* name, Value output, std::span<const Value> inputs,
                    FunctionRef<void(Attributes&)> describe);

/// The op that a tracer sees for a length that is read. Its output is the tensor, and its attribute the axis.
inline constexpr const char* length_read = "length";

inline constexpr auto no_attributes = [](Attributes&) {};

/// `compute()`, which a tracer sees as the one op `name` of `inputs`, and not as the ops that it is made of.
/// So the same ops are seen at all sizes, whatever shortcuts `compute` takes. It may move from the inputs.
[[gnu::cold]] Tensor show_as_one_op(const char* name, std::initializer_list<Tensor> inputs,
                                    FunctionRef<void(Attributes&)> describe, FunctionRef<Tensor()> compute);

template <class... Inputs>
Tensor as_one_op(const char* name, const auto& describe, const auto& compute, const Inputs&... inputs) {
    return is_tracing() ? show_as_one_op(name, {inputs...}, describe, compute) : compute();
}

}  // namespace ebb::detail
