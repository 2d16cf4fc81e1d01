#include "ebb/core/detail/tape/tracer.hpp"

#include "tape/attempt.hpp"

namespace ebb::detail {

Attributes& Attributes::add(const char* name, AnyInteger setting) {
    listed.emplace_back(name, setting.value);
    return *this;
}
Attributes& Attributes::add(const char* name, const Shape& setting) {
    listed.emplace_back(name, setting);
    return *this;
}
Attributes& Attributes::add(const char* name, const Tensor& setting) {
    listed.emplace_back(name, setting);
    return *this;
}
Attributes& Attributes::add_number(const char* name, double setting) {
    listed.emplace_back(name, setting);
    return *this;
}

Tracer::Tracer() { ++observers; }

Tracer::~Tracer() { --observers; }

void show_to_tracer(const char* name, Value output, std::span<const Value> inputs,
                    FunctionRef<void(Attributes&)> describe) {
    if (!is_tracing()) return;
    const Scoped aside(thread_context.tracer, nullptr);
    Attributes attributes;
    describe(attributes);
    aside.outer()->see(name, attributes, inputs, output);
}

void show_read(const Storage& storage) {
    const Scoped aside(thread_context.tracer, nullptr);
    aside.outer()->see_read(storage);
}

Attempt<bool> show_lengths(Storage& storage, Index first, Index last) noexcept {
    return attempt([&] {
        const Tensor x = adopt(retain(&storage));
        for (Index axis = first; axis < last && axis < x.rank(); ++axis) {
            show_to_tracer(length_read, x, {}, [&](Attributes& attributes) { attributes.add("axis", axis); });
        }
        return true;
    });
}

Tensor show_as_one_op(const char* name, std::initializer_list<Tensor> inputs, FunctionRef<void(Attributes&)> describe,
                      FunctionRef<Tensor()> compute) {
    const Tensor y = [&] {
        const Scoped aside(thread_context.tracer, nullptr);
        return compute();
    }();
    // The op may have had nothing to do at these sizes, and its result must still be told from its input.
    Tensor own = adopt(new_view(storage_of(y), y.shape()), id_of(y));
    show_to_tracer(name, own, PoolVector<Value>(inputs.begin(), inputs.end()), describe);
    return own;
}

}  // namespace ebb::detail
