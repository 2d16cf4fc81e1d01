#pragma once

// ONNX expressions, as one run of a model gives them: with every size a plain number.

#include "ebb/core/detail/tape/tracer.hpp"
#include "graph.hpp"

namespace ebb::detail::onnx {

struct Term;

/// An expression, or else an input that is left out.
class Wire {
public:
    Wire() = default;
    explicit Wire(Term term);
    /// A constant.
    Wire(const Tensor& value);
    /// Constant i64 vectors.
    Wire(const Ints& numbers) : Wire(tensor(numbers, i64)) {}
    Wire(const Shape& numbers) : Wire(ints_of(numbers)) {}

    explicit operator bool() const { return term_ != nullptr; }
    Term* operator->() const {
        if (term_ == nullptr) fail("cannot export the model: an op takes a vector with no elements");
        return term_.get();
    }
    const Term* get() const { return term_.get(); }

    /// Another output of its node.
    Wire output(Index position, DType dtype) const;

    // As friends, they are not tried on tensors. A number takes the other side's dtype.
#define EBB_WIRE_OPERATOR(op, name)                                                      \
    friend Wire operator op(const Wire& a, const Wire& b) { return a.with(name, b); }    \
    friend Wire operator op(const Wire& a, double b) { return a.with(name, a.like(b)); } \
    friend Wire operator op(double a, const Wire& b) { return b.like(a).with(name, b); }
    EBB_WIRE_OPERATOR(+, "Add")
    EBB_WIRE_OPERATOR(-, "Sub")
    EBB_WIRE_OPERATOR(*, "Mul")
    EBB_WIRE_OPERATOR(/, "Div")
    EBB_WIRE_OPERATOR(<, "Less")
#undef EBB_WIRE_OPERATOR

private:
    Wire with(std::string_view op, const Wire& other) const;
    Wire like(double number) const;

    std::shared_ptr<Term> term_;
};

struct Term {
    enum class Kind : unsigned char { constant, input, weight, node, further_output };

    Kind kind;
    DType dtype;
    std::string name{};  ///< Of an input, a weight or a node's operator.
    std::vector<Wire> inputs{};
    NodeAttributes attributes{};
    Index outputs = 1;  ///< How many a node has; or which of them a further output is.

    std::optional<Shape> shape{};   ///< Of those that the model saw.
    std::optional<Tensor> value{};  ///< Likewise, unless it depends on an input.
    bool from_input = false, from_weights = false;
    bool is_buffer = false;  ///< A weight that is a `State`.
    Index serial = 0;        ///< Terms are made after their inputs.
    std::string place{};     ///< For errors.
};

/// A node whose result has the dtype of its first input, or the one given.
Wire node(std::string op, std::vector<Wire> inputs, NodeAttributes attributes = {});
Wire node(DType dtype, std::string op, std::vector<Wire> inputs, NodeAttributes attributes = {});

/// A constant with no axes.
inline Wire constant(double number, DType dtype) { return full({}, number, dtype); }
inline Wire constant(Index number) { return tensor({number}, {}, i64); }

Wire converted(const Wire& x, DType dtype);
inline Wire with_shape(const Wire& x, const Shape& shape) { return node("Reshape", {x, shape}); }
inline Wire permuted(const Wire& x, Ints order) { return node("Transpose", {x}, {{"perm", std::move(order)}}); }
inline Wire sliced(const Wire& x, Index axis, Index begin, Index end) {
    return node("Slice", {x, Shape{begin}, Shape{end}, Shape{axis}});
}
inline Wire joined(std::vector<Wire> parts, Index axis) { return node("Concat", std::move(parts), {{"axis", axis}}); }
inline Wire counting(Index count) { return node("Range", {constant(0), constant(count), constant(1)}); }
inline Wire chosen(const Wire& mask, const Wire& a, const Wire& b) { return node(a->dtype, "Where", {mask, a, b}); }

/// One of ebb's ops as it was applied, to be written in ONNX's.
struct Applied {
    /// An input that has no elements and one axis is left out.
    const Wire& operator[](std::size_t k) const { return inputs.at(k); }
    const Shape& shape(std::size_t k) const { return shapes.at(k); }

    bool has(std::string_view name) const { return settings.contains(name); }
    Index whole(std::string_view name) const { return get<Index>(name); }
    bool flag(std::string_view name) const { return whole(name) != 0; }
    double number(std::string_view name) const { return get<double>(name); }
    const Shape& list(std::string_view name) const { return get<Shape>(name); }
    const Wire& wire(std::string_view name) const { return wires.find(name)->second; }

    template <class T>
    const T& get(std::string_view name) const {
        return std::get<T>(settings.find(name)->second);
    }

    std::vector<Wire> inputs{};  ///< A `Real` is an f64 constant.
    std::vector<Shape> shapes{};
    std::map<std::string_view, Attributes::Setting> settings{};
    std::map<std::string_view, Wire> wires{};  ///< Of the settings that are tensors.
    Shape result{};
    DType dtype = f32;
};

}  // namespace ebb::detail::onnx
