#include "export/wire.hpp"

namespace ebb::detail::onnx {

Wire::Wire(Term term) : term_(std::make_shared<Term>(std::move(term))) {
    thread_local Index made = 0;
    term_->serial = ++made;
    for (const Wire& input : term_->inputs) {
        term_->from_input |= input && input->from_input;
        term_->from_weights |= input && input->from_weights;
    }
}

Wire::Wire(const Tensor& value)
    : Wire(Term{.kind = Term::Kind::constant, .dtype = value.dtype(), .shape = value.shape(), .value = value}) {}

Wire Wire::output(Index position, DType dtype) const {
    term_->outputs = std::max(term_->outputs, position + 1);
    return Wire(Term{.kind = Term::Kind::further_output, .dtype = dtype, .inputs = {*this}, .outputs = position});
}

Wire Wire::with(std::string_view op, const Wire& other) const {
    return node(op == "Less" ? boolean : (*this)->dtype, std::string(op), {*this, other});
}

Wire Wire::like(double number) const { return constant(number, (*this)->dtype); }

Wire node(DType dtype, std::string op, std::vector<Wire> inputs, NodeAttributes attributes) {
    while (!inputs.back()) inputs.pop_back();
    return Wire(Term{Term::Kind::node, dtype, std::move(op), std::move(inputs), std::move(attributes)});
}

Wire node(std::string op, std::vector<Wire> inputs, NodeAttributes attributes) {
    const DType dtype = inputs.front()->dtype;
    return node(dtype, std::move(op), std::move(inputs), std::move(attributes));
}

Wire converted(const Wire& x, DType dtype) {
    return x->dtype == dtype ? x : node(dtype, "Cast", {x}, {{"to", element_of(dtype)}});
}

}  // namespace ebb::detail::onnx
