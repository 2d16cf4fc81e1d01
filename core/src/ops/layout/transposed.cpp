#include "ebb/core/detail/ops/transposed.hpp"

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "kernels/layout/copy.hpp"
#include "tape/deferred.hpp"

namespace ebb::detail {
namespace {

Shape last_two_swapped(Shape list) {
    std::swap(list[-2], list[-1]);
    return list;
}

Shape swapping_order(int rank) { return last_two_swapped(axes_in_order(rank)); }

/// It is no op: the tape and tracers do not see it.
Tensor transposed_copy(const Tensor& x) {
    Tensor y = uninitialised(last_two_swapped(x.shape()), x.dtype());
    tuned<CopyKernels>().copy_view(x.dtype(), Strided::permuted(x.shape(), swapping_order(x.rank())), in<void>(x),
                                   x.size(), out<void>(y));
    return y;
}

class Transposition final : public Deferred {
public:
    static constexpr Form form = Form::transposed;

    explicit Transposition(const Tensor& x) : source_(x) {}

    /// The source, with its id if it has been held all along: else it may have changed in place under that id.
    /// It is rebuilt if a read has freed it: a product must round the same way whether or not someone has read this.
    Tensor source() {
        const std::lock_guard lock(mutex);
        if (source_.size() == 0) source_ = transposed_copy(whole);
        return source_;
    }

    Id id = 0;  ///< What the transpose was recorded as.

private:
    Tensor expand(const Shape&) override {
        Tensor copy = transposed_copy(source_);
        source_ = {};
        return copy;
    }

    Tensor source_;
};

struct SwapLastAxes {
    static constexpr const char* name = "transpose";

    Tensor result(const Tensor& x) const {
        data_of(storage_of(x));  // so that no chain of pending tensors grows
        return deferred(std::make_unique<Transposition>(x), last_two_swapped(x.shape()), x.dtype());
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, reorder(dy, swapping_order(dy.rank()))); }
};

}  // namespace

Tensor reorder_lazily(const Tensor& x, const Shape& order) {
    if (x.size() < thresholds.deferred_transpose_elements || x.rank() < 2 || is_integral(x.dtype()) || is_tracing() ||
        order != swapping_order(x.rank()) || base_of(storage_of(x)).exposed) {
        return reorder(x, order);
    }
    Tensor y = apply(SwapLastAxes{}, x);
    form_of<Transposition>(y)->id = id_of(y);
    return y;
}

Laid as_laid(const Tensor& x) {
    Transposition* form = form_of<Transposition>(x);
    if (form == nullptr || is_tracing()) return {x, false};
    Tensor source = form->source();
    if (!is_tracked(x) || id_of(x) != form->id || id_of(source) == 0) {
        // The source's own id does not lead where the adjoint of `x` must go.
        set_id(source, is_tracked(x) ? 0 : id_of(x));
        record(SwapLastAxes::name, source, std::array{operand(x)}, SwapLastAxes{});
    }
    return {std::move(source), true};
}

}  // namespace ebb::detail
