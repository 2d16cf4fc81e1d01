#include "import/run.hpp"

#include <fmt/ranges.h>

namespace ebb::detail::onnx {

const Tensor& Run::operator[](std::size_t k) const {
    if (!has(k)) fail("its input {} is missing", k);
    return *inputs_[k];
}

PoolVector<Tensor> Run::all() const {
    PoolVector<Tensor> tensors{(*this)[0]};
    for (std::size_t k = 1; k < count(); ++k) tensors.push_back((*this)[k]);
    return tensors;
}

const Tensor& Run::floating(std::size_t k) const {
    const Tensor& x = (*this)[k];
    if (!is_floating(x.dtype())) fail("expected its input {} to be f32 or f64, got {}", k, x.dtype());
    return x;
}

const Tensor& Run::shaped(std::size_t k, const Shape& shape) const {
    const Tensor& x = (*this)[k];
    const DType expected = (*this)[0].dtype();
    if (x.shape() != shape || x.dtype() != expected) {
        fail("expected its input {} to be {} {}, got {} {}", k, expected, shape, x.dtype(), x.shape());
    }
    return x;
}

Ints Run::ints(std::size_t k) const {
    const Tensor& list = (*this)[k];
    if (list.dtype() != i64) fail("expected its input {} to hold integers, got {}", k, list.dtype());
    const std::span<const std::int64_t> numbers = list.data<std::int64_t>();
    return {numbers.begin(), numbers.end()};
}

Index Run::whole(std::size_t k) const {
    const Ints numbers = ints(k);
    if (numbers.size() != 1) fail("expected its input {} to be one number, got {}", k, numbers.size());
    return numbers[0];
}

std::optional<Ints> Run::ints(std::size_t k, std::string_view name) const {
    if (const Ints* listed = node.find<Ints>(name)) return *listed;
    return has(k) ? std::optional(ints(k)) : std::nullopt;
}

std::string_view Run::text(std::string_view name, std::string_view otherwise) const {
    const auto* given = node.find<std::string>(name);
    return given != nullptr ? *given : otherwise;
}

std::string_view Run::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
    const std::string_view given = text(name, *options.begin());
    if (std::find(options.begin(), options.end(), given) == options.end()) {
        fail("expected its {} to be {}, got '{:.60}'", name, fmt::join(options, " or "), given);
    }
    return given;
}

Activation Run::activation() const {
    const std::string_view name = text("activation", "");
    if (name == "Relu") return {relu};
    if (name == "Tanh") return {tanh};
    if (name == "Sigmoid") return {sigmoid};
    if (name == "Softplus") return {softplus};
    return nullptr;
}

int Run::axis(Index otherwise) const { return resolve_axis("axis", whole("axis", otherwise), (*this)[0].shape()); }

void Run::give(std::size_t k, Tensor output) const {
    if (wants(k)) *outputs_[k] = std::move(output);
}

Shape shape_from(const Ints& lengths) {
    Shape shape;
    for (const Index length : lengths) shape.push_back(length);
    return shape;
}

}  // namespace ebb::detail::onnx
