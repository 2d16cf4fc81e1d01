#pragma once

#include "ebb/prob/argument.hpp"

namespace ebb::detail {

/// What a `Categorical` draws. Whether it is one label or a batch is known only at run time, so it reads as either.
class Labels {
public:
    explicit Labels(Tensor labels) : labels_(std::move(labels)) {}

    operator Tensor() const { return labels_; }
    /// Throws for a batch.
    operator double() const {
        if (rank() != 0) fail("Categorical: expected one label for a number, got {}; take them as a Tensor", shape());
        return value(labels_);
    }

    const Shape& shape() const { return labels_.shape(); }
    Index shape(Index axis) const { return labels_.shape(axis); }
    int rank() const { return labels_.rank(); }
    Index size() const { return labels_.size(); }
    DType dtype() const { return labels_.dtype(); }
    Real operator[](std::integral auto i) const { return labels_[i]; }
    template <class T = double>
    std::vector<T> to_vector() const {
        return labels_.to_vector<T>();
    }

    // These would be ambiguous between the two readings.
    friend double value(const Labels& x) { return x; }
    friend bool operator==(const Labels& a, std::same_as<Labels> auto const& b) {
        return a.to_vector() == b.to_vector();
    }
#define EBB_LABEL_OPERATOR(name, a_reads, da, b_reads, db, op)                                           \
    friend Real operator op(const std::derived_from<Real> auto& a, const std::same_as<Labels> auto& b) { \
        return a op value(b);                                                                            \
    }                                                                                                    \
    friend Real operator op(const std::same_as<Labels> auto& a, const std::derived_from<Real> auto& b) { \
        return value(a) op b;                                                                            \
    }                                                                                                    \
    friend Real& operator op##=(Real& a, const Labels& b) { return a op## = value(b); }
    EBB_OPERATORS(EBB_LABEL_OPERATOR)
    friend std::ostream& operator<<(std::ostream& stream, const Labels& x) {
        return x.rank() == 0 ? stream << Real(value(x)) : stream << x.labels_;
    }

private:
    Tensor labels_;
};

}  // namespace ebb::detail

/// One label takes a double's format.
template <>
struct fmt::formatter<ebb::detail::Labels> : fmt::formatter<double> {
    template <class Context>
    auto format(const ebb::detail::Labels& x, Context& context) const {
        if (x.rank() != 0) return fmt::format_to(context.out(), "{}", ebb::Tensor(x));
        return fmt::formatter<double>::format(value(x), context);
    }
};
