#include "ebb/core/detail/ops/tracer.hpp"

namespace ebb::detail {

constinit thread_local Tracer* tracer = nullptr;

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

Tracer::Tracer() : outer_(std::exchange(tracer, this)) { ++observers; }

Tracer::~Tracer() {
    tracer = outer_;
    --observers;
}

void show_to_tracer(const char* name, Value output, std::span<const Value> inputs,
                    FunctionRef<void(Attributes&)> describe) {
    if (tracer == nullptr) return;
    struct Aside {
        ~Aside() { tracer = own; }
        Tracer* own;
    } const aside{std::exchange(tracer, nullptr)};
    Attributes attributes;
    describe(attributes);
    aside.own->see(name, attributes, inputs, output);
}

}  // namespace ebb::detail
