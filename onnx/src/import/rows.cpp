#include "import/rows.hpp"

#include "import/signature.hpp"

namespace ebb::detail::onnx {
namespace {

void require_apart(bool known) {
    if (!known) throw MixesRows{};
}

/// The number of elements in the axes after `axis`, which is counted from the end.
Index stride_of(const Shape& shape, int axis) {
    return element_count(sub_shape(shape, shape.rank() + axis + 1, shape.rank()));
}

/// One draw would stand for all the rows.
bool draws_at_random(const Run& x) {
    const std::string& op = x.node.op;
    return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
           (op == "Dropout" && x.conditions.training);
}

}  // namespace

BatchedNode::BatchedNode(const Run& x, BatchSizes batch, std::span<const Tensor*> operands, std::span<const Rows> rows)
    : x_(x), batch_(batch), multiple_(batch.given / batch.fixed), operands_(operands), rows_(rows), outputs_(1) {
    const std::string& op = x.node.op;
    if (std::none_of(rows.begin(), rows.end(), [](const Rows& one) { return one.has_value(); })) {
        require_apart(!draws_at_random(x));
    } else if (op == "Shape" || op == "Size") {
        // The graph goes on working out its sizes as at the fixed batch.
        replace(0, uninitialised(layout_of_first().shape, u8));
    } else if (op == "CastLike" || op == "ebb.Either") {
        outputs_[0] = rows[op == "CastLike" ? 0 : x.has(0) ? 1 : 3];
    } else if (op == "Reshape") {
        outputs_[0] = reshape_by(layout_of_first(), 1).rows;
    } else if (op == "Flatten") {
        outputs_[0] = follow_flatten();
    } else if (op == "ebb.Swap") {
        outputs_[0] = follow_swap();
    } else if (op == "Expand") {
        outputs_[0] = follow_expand();
    } else if (op == "Resize" || op == "Upsample") {
        outputs_[0] = follow_resize();
    } else {
        follow_signature();
    }
}

/// The other inputs are settings, which must be the same for all rows.
BatchedNode::Layout BatchedNode::layout_of_first() const {
    const Rows& first = rows_[0];
    const auto has_rows = [](const Rows& one) { return one.has_value(); };
    if (!first || x_[0].size() == 0 || std::any_of(rows_.begin() + 1, rows_.end(), has_rows)) throw MixesRows{};
    Layout layout{x_[0].shape(), *first};
    layout.shape[first->axis] /= multiple_;
    return layout;
}

void BatchedNode::replace(std::size_t k, Tensor operand) {
    replaced_.resize(operands_.size());
    operands_[k] = &(replaced_[k] = std::move(operand));
}

/// The rows keep their stride in memory. A single row has no extent, so at a fixed batch of 1 several axes may fit.
/// Any of them gives right results; the choice only decides whether later nodes are known to keep the rows apart.
RowAxis BatchedNode::rows_after_reshape(const Layout& from, const Shape& to) const {
    const Index stride = from.rows.inner * stride_of(from.shape, from.rows.axis);
    const int same_place = from.rows.axis + from.shape.rank() - to.rank();
    Rows own, merged;
    for (int axis = -to.rank(); axis < 0; ++axis) {
        const Index step = stride_of(to, axis), inner = stride / step;
        if (stride % step != 0 || to[axis] % (inner * batch_.fixed) != 0) continue;
        if (to[axis] == batch_.fixed && (!own || axis == same_place)) own = RowAxis{axis, inner};
        if (!merged || axis != -1) merged = RowAxis{axis, inner};  // The last axis is usually worked along.
    }
    if (!merged) throw MixesRows{};
    return own.value_or(*merged);
}

/// To the shape in input `k`, which is replaced by the one for the larger batch.
BatchedNode::Layout BatchedNode::reshape_by(const Layout& from, std::size_t k) {
    Shape shape = shape_from(x_.ints(k));
    for (int axis = 0; axis < shape.rank() && !x_.flag("allowzero"); ++axis) {
        if (shape[axis] == 0) shape[axis] = from.shape[axis];
    }
    const Scoped untraced(thread_context.tracer, nullptr);
    shape = reshape(uninitialised(from.shape, u8), shape).shape();  // This checks it, and works out a -1.
    const Layout to{shape, rows_after_reshape(from, shape)};
    shape[to.rows.axis] *= multiple_;
    replace(k, tensor(ints_of(shape), i64));
    return to;
}

RowAxis BatchedNode::follow_flatten() const {
    const auto [shape, rows] = layout_of_first();
    const int rank = shape.rank(), cut = x_.whole("axis", 1) == rank ? rank : x_.axis(1), axis = rank + rows.axis;
    return {axis < cut ? -2 : -1, rows.inner * element_count(sub_shape(shape, axis + 1, axis < cut ? cut : rank))};
}

RowAxis BatchedNode::follow_swap() {
    Layout stacked = reshape_by(layout_of_first(), 1);
    require_apart(stacked.shape.rank() == 3);
    std::swap(stacked.shape[-2], stacked.shape[-1]);
    if (stacked.rows.axis != -3) stacked.rows.axis = -3 - stacked.rows.axis;
    return reshape_by(stacked, 2).rows;
}

RowAxis BatchedNode::follow_expand() {
    const auto [shape, rows] = layout_of_first();
    Shape wanted = shape_from(x_.ints(1));
    if (-rows.axis <= wanted.rank()) {
        require_apart(wanted[rows.axis] == 1 || wanted[rows.axis] == shape[rows.axis]);
        wanted[rows.axis] = 1;
        replace(1, tensor(ints_of(wanted), i64));
    }
    return rows;
}

RowAxis BatchedNode::follow_resize() {
    const auto [shape, rows] = layout_of_first();
    const Ints* axes = x_.node.find<Ints>("axes");
    Index place = shape.rank() + rows.axis;
    if (axes != nullptr) {
        const auto is_rows = [own = place, rank = shape.rank()](Index axis) {
            return axis == own || axis == own - rank;
        };
        place = std::find_if(axes->begin(), axes->end(), is_rows) - axes->begin();
        if (place == std::ssize(*axes)) return rows;
    }
    if (x_.has(3) && x_[3].size() != 0) {
        Ints sizes = x_.ints(3);
        require_apart(place < std::ssize(sizes) && sizes[place] == shape[rows.axis]);
        sizes[place] *= multiple_;
        replace(3, tensor(sizes, i64));
    } else {
        const Tensor* listed = x_.node.find<Tensor>("scales");
        require_apart(value((listed != nullptr ? *listed : x_[x_.has(2) ? 2 : 1])[place]) == 1);
    }
    return rows;
}

void BatchedNode::follow_signature() {
    const std::optional<Signature> signature = signature_of(x_);
    if (!signature) throw MixesRows{};

    char letter = 0;
    Index length = 0, inner = 1;
    for (std::size_t k = 0; k < rows_.size(); ++k) {
        const Rows& rows = rows_[k];
        if (!rows) continue;
        const char own = signature->letter(k, rows->axis);
        require_apart(own != Signature::mixed && (letter == 0 || own == letter) && x_[k].size() != 0);
        letter = own;
        if (x_[k].shape(rows->axis) <= length) continue;
        length = x_[k].shape(rows->axis);
        inner = rows->inner;
    }
    for (std::size_t k = 0; k < rows_.size(); ++k) {
        for (int axis = x_.has(k) ? -x_[k].rank() : 0; axis < 0; ++axis) {
            if (signature->letter(k, axis) == letter) line_up(k, axis, length, inner, signature->broadcasts);
        }
    }
    outputs_.clear();
    for (const std::string& output : signature->outputs) {
        const std::size_t place = output.find(letter);
        const int axis = static_cast<int>(place) - static_cast<int>(output.size());
        outputs_.push_back(place != std::string::npos ? Rows{RowAxis{axis, inner}} : std::nullopt);
    }
    require_apart(outputs_[0].has_value());
}

/// Gives `axis` of input `k` the `length` and the `inner` that the rows have in the longest input.
void BatchedNode::line_up(std::size_t k, int axis, Index length, Index inner, bool broadcasts) {
    const Tensor& x = x_[k];
    const Rows& rows = rows_[k];
    if (rows ? x.shape(axis) == length && rows->inner == inner : x.shape(axis) == 1 && broadcasts) return;
    const AxisSplit around = split_at(x.shape(), x.rank() + axis, x.rank() + axis + 1);
    const Index outer = length / (batch_.given * inner);
    Shape shape = x.shape();
    shape[axis] = length;
    if (rows) {
        // Its one row was broadcast, as a mask is over the heads.
        require_apart(broadcasts && x.shape(axis) == multiple_);
        const Tensor apart = reshape(x, {around.outer, 1, multiple_, 1, around.inner});
        replace(k, reshape(broadcast_to(apart, {around.outer, outer, multiple_, inner, around.inner}), shape));
        return;
    }
    // It was made for the fixed batch, as a first state of zeros is. A table with an entry for each row does not
    // extend.
    require_apart(x.shape(axis) * multiple_ == length);
    const Tensor apart = reshape(x, {around.outer * outer, batch_.fixed, inner * around.inner});
    require_apart(batch_.fixed == 1 || identical(apart, broadcast_to(slice(apart, 1, 0, 1), apart.shape())));
    replace(k, reshape(tile(apart, {1, multiple_, 1}), shape));
}

}  // namespace ebb::detail::onnx
