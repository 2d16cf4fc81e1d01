#include "import/lengths.hpp"

#include "export/steps.hpp"
#include "import/signature.hpp"

namespace ebb::detail::onnx {
namespace {

void show_length(const Tensor& x, int axis) { show_lengths(storage_of(x), axis, axis + 1).get(); }

bool is_one_of(const Run& x, std::initializer_list<std::string_view> ops) {
    return std::find(ops.begin(), ops.end(), x.node.op) != ops.end();
}

bool takes_as_shape(const Run& x, std::size_t k) {
    return is_one_of(x, {"ConstantOfShape", "Range"}) || (k != 0 && is_one_of(x, {"Reshape", "Expand", "ebb.Swap"}));
}

/// The sizes of a `Resize` start with its input's own batch size and channels.
bool keeps_own_length(const Run& x, std::size_t k, const Tensor& of, int axis) {
    return x.node.op == "Resize" && k == 3 && axis < 2 && &storage_of(of) == &storage_of(x[0]);
}

/// Whether the lengths in input `k` come out as they are, or multiplied.
bool hands_on(const Run& x, std::size_t k) {
    const Scoped untraced(thread_context.tracer, nullptr);
    if (x.node.op == "Mul") return x.count() == 2 && x[k].dtype() == i64 && !any_true(x[1 - k] < 0);
    if (x.node.op == "Cast") return x.whole("to", 0) == element::int64;
    if (x.node.op == "Where") return k != 0;
    return x.node.op == "Concat" ||
           (k == 0 && is_one_of(x, {"Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}));
}

/// PyTorch's `expand` looks for -1 in a shape, which no length is.
bool looks_for_negative(const Run& x, std::size_t k) {
    const Scoped untraced(thread_context.tracer, nullptr);
    return x.node.op == "Equal" && x.count() == 2 && all_true(x[1 - k] < 0);
}

/// These choose their ops, or the ops' settings, by the lengths of the axes that they work along.
void report_own_choices(const Run& x) {
    if (is_one_of(x, {"Resize", "Upsample"})) {
        for (int axis = std::min(x[0].rank(), 2); axis < x[0].rank(); ++axis) show_length(x[0], axis);
    } else if (x.node.op == "Squeeze" ? !x.ints(1, "axes")
                                      : is_one_of(x, {"Attention", "Slice", "Split"}) || x.flag("ceil_mode") ||
                                            x.text("auto_pad", "").starts_with("SAME")) {
        const Signature signature = x.node.op == "Squeeze" ? Signature{} : signature_of(x).value_or(Signature{});
        for (int axis = -x[0].rank(); axis < 0; ++axis) {
            if (signature.letter(0, axis) == Signature::mixed) show_length(x[0], x[0].rank() + axis);
        }
    }
}

}  // namespace

/// The lengths that a `Gather` or a `Slice` takes, found by running it on their positions.
std::vector<LengthReporter::Length> LengthReporter::picked(const Run& x, Tensor (*run)(const Run&),
                                                           const std::vector<Length>& all) const {
    const Scoped untraced(thread_context.tracer, nullptr);
    const Tensor positions = arange(std::ssize(all));
    PoolVector<const Tensor*> operands{&positions};
    for (std::size_t k = 1; k < x.count(); ++k) operands.push_back(x.has(k) ? &x[k] : nullptr);
    std::vector<Length> some;
    for (const Index k : run(Run(x.node, x.opset, x.conditions, operands, {})).to_vector<Index>())
        some.push_back(all[k]);
    return some;
}

void LengthReporter::report(const Run& x, Tensor (*run)(const Run&)) {
    const std::string& output = x.node.outputs[0];
    if (is_one_of(x, {"Shape", "Size"})) {
        const Index rank = x[0].rank(), start = x.whole("start", 0), end = x.whole("end", rank);
        for (int axis = 0; axis < rank; ++axis) {
            if (axis >= (start < 0 ? start + rank : start) && axis < (end < 0 ? end + rank : end))
                held_[output].push_back({x[0], axis});
        }
        if (x.node.op == "Shape") shapes_.insert(output);
        return;
    }
    report_own_choices(x);
    for (std::size_t k = 0; k < x.count(); ++k) {
        const auto found = held_.find(x.node.inputs[k]);
        if (found == held_.end()) continue;
        std::vector<Length> lengths = found->second;
        if (k == 0 && shapes_.contains(found->first) && is_one_of(x, {"Gather", "Slice"}))
            lengths = picked(x, run, lengths);
        if (hands_on(x, k)) {
            held_[output].insert(held_[output].end(), lengths.begin(), lengths.end());
            continue;
        }
        if (looks_for_negative(x, k)) continue;
        for (const Length& length : lengths) {
            if (takes_as_shape(x, k)) {
                show_to_tracer(length_copied, length.of, {}, no_attributes);
            } else if (!keeps_own_length(x, k, length.of, length.axis)) {
                show_length(length.of, length.axis);
            }
        }
    }
}

void LengthReporter::report_output(const std::string& name) {
    for (const Length& length : held_[name]) show_length(length.of, length.axis);
}

}  // namespace ebb::detail::onnx
