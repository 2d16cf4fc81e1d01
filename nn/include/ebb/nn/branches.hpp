#pragma once

#include "ebb/nn/chain.hpp"

namespace ebb {

/// Combines the outputs of two branches: one of `Join`'s functions, another such as `maximum`, or a lambda without
/// captures. More branches are combined from left to right.
using Connection = Tensor (*)(const Tensor&, const Tensor&);

/// The usual ways to combine the outputs of two branches.
struct Join {
    /// These two throw unless the shapes are equal: they do not broadcast.
    static Tensor add(const Tensor& a, const Tensor& b);
    static Tensor multiply(const Tensor& a, const Tensor& b);
    /// Along the last axis.
    static Tensor concat(const Tensor& a, const Tensor& b);
    /// Along axis 1, for images.
    static Tensor concat_channels(const Tensor& a, const Tensor& b);
};

/// Gives one input to every branch, and combines their outputs. Each branch has its position as its name in paths.
class Parallel : public detail::BuiltInLayer {
public:
    /// The sum of the branches. A list of exactly one `Parallel` is a copy of it.
    Parallel(std::initializer_list<AnyLayer> layers);

    /// Throws for no branches.
    Parallel(Connection join, const std::vector<AnyLayer>& layers);

    Tensor operator()(const Tensor& x) const;

    /// As a `Chain`'s.
    std::size_t size() const { return branches_.size(); }
    const AnyLayer& operator[](Index position) const { return branches_[position]; }
    template <class T>
    const T& at(Index position) const {
        return branches_.at<T>(position);
    }
    template <class T>
    T& at(Index position) {
        return branches_.at<T>(position);
    }

    std::string label() const;
    void ebb_walk(detail::Visitor& visitor) { branches_.ebb_walk(visitor); }
    void ebb_outline(detail::Outline& outline) const { branches_.ebb_outline(outline); }

private:
    Connection connection_;
    Chain branches_;
};

/// connection(layer(x), x): by default a residual block.
class SkipConnection : public detail::BuiltInLayer {
public:
    explicit SkipConnection(const AnyLayer& inner, Connection join = Join::add);

    Tensor operator()(const Tensor& x) const;

    std::string label() const;
    void ebb_outline(detail::Outline& outline) const { detail::add_part(outline, "layer", layer); }

    AnyLayer layer;
    Connection connection;
    EBB_FIELDS(layer)
};

}  // namespace ebb
