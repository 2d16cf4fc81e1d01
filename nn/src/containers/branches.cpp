#include "ebb/nn/branches.hpp"

#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

void require_same_shape(const char* join, const Tensor& a, const Tensor& b) {
    if (a.shape() != b.shape()) fail("{}: expected branches of one shape, got {} and {}", join, a.shape(), b.shape());
}

Connection checked(const char* layer, Connection join) {
    if (join == nullptr) fail("{}: expected a connection, got a null pointer", layer);
    return join;
}

const char* name_of(Connection join) {
    return join == Join::add               ? "add"
           : join == Join::multiply        ? "multiply"
           : join == Join::concat          ? "concat"
           : join == Join::concat_channels ? "concat_channels"
                                           : "function";
}

}  // namespace

Tensor Join::add(const Tensor& a, const Tensor& b) {
    require_same_shape("Join::add", a, b);
    return a + b;
}

Tensor Join::multiply(const Tensor& a, const Tensor& b) {
    require_same_shape("Join::multiply", a, b);
    return a * b;
}

Tensor Join::concat(const Tensor& a, const Tensor& b) { return ebb::concat({a, b}, -1); }

Tensor Join::concat_channels(const Tensor& a, const Tensor& b) { return ebb::concat({a, b}, 1); }

Parallel::Parallel(std::initializer_list<AnyLayer> layers) : Parallel(Join::add, layers) {
    if (const Parallel* only = layers.size() == 1 ? layers.begin()->get_if<Parallel>() : nullptr) *this = *only;
}

Parallel::Parallel(Connection join, const std::vector<AnyLayer>& layers)
    : connection_(checked("Parallel", join)), branches_(layers) {
    if (layers.empty()) fail("Parallel: expected at least one branch, got none");
}

Tensor Parallel::operator()(const Tensor& x) const {
    const auto branch = [&](Index i) {
        try {
            return branches_[i](x);
        } catch (const Error&) {
            rethrow_from(std::to_string(i), branches_[i]);
        }
    };
    Tensor y = branch(0);
    for (Index i = 1; i < static_cast<Index>(size()); ++i) y = connection_(y, branch(i));
    return y;
}

std::string Parallel::label() const { return fmt::format("Parallel{{{}}}", name_of(connection_)); }

SkipConnection::SkipConnection(const AnyLayer& inner, Connection join)
    : layer(inner), connection(checked("SkipConnection", join)) {}

Tensor SkipConnection::operator()(const Tensor& x) const {
    Tensor y;
    try {
        y = layer(x);
    } catch (const Error&) {
        rethrow_from("layer", layer);
    }
    return checked("SkipConnection", connection)(y, x);
}

std::string SkipConnection::label() const { return fmt::format("SkipConnection{{{}}}", name_of(connection)); }

}  // namespace ebb
