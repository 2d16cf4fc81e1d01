#include <array>
#include <optional>
#include <string_view>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/instruction_set.hpp"
#include "ebb/core/threads.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/onednn.hpp"

namespace ebb::detail {
namespace {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

/// One for each `Role`.
using Layouts = std::array<Layout, 3>;

Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Row-major, or left for oneDNN to choose. With `rounded`, all but the array of `result` are bf16.
Layouts layouts_of(const Convolution& sizes, Role result, bool rounded, bool row_major) {
    const auto layout = [&](Role role, const Dims& dims) {
        const auto type = rounded && role != result ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
        constexpr std::array by_rank{Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef};
        return Layout(dims, type, row_major ? by_rank.at(dims.size() - 3) : Tag::any);
    };
    Dims weight = dims_of(sizes.weight_shape());
    weight[0] /= sizes.groups;
    if (sizes.groups > 1) weight.insert(weight.begin(), sizes.groups);
    return {layout(Role::input, dims_of(sizes.input_shape())), layout(Role::weight, weight),
            layout(Role::output, dims_of(sizes.output_shape()))};
}

/// oneDNN's last resorts are plain loops, and a product with a copy of every window. Our direct kernel beats both, the
/// second up to twentyfold, except at the gradient of a large weight. It has no bf16.
bool is_slow_fallback(std::string_view implementation, Role role, bool rounded) {
    if (implementation.starts_with("ref")) return true;
    const bool copies_windows =
        implementation.starts_with("gemm") || implementation.find(":gemm") != implementation.npos;
    return copies_windows && !rounded && role != Role::weight;
}

/// A primitive in the layouts that it likes best, between the reorders from and to ours.
class Plan {
public:
    Plan(const Convolution& sizes, Role role, bool rounded)
        : result_(static_cast<std::size_t>(role)), rounded_(rounded) {
        const auto [x, w, y] = layouts_of(sizes, role, rounded, false);
        const Layouts hint = layouts_of(sizes, Role::output, rounded, false);
        const Window& window = sizes.window;
        const auto dims = [&](Size3d lengths) { return dims_of(lengths.after({}, window.axes)); };
        const Dims stride = dims(window.stride), before = dims(window.before), after = dims(window.after);
        const Dims gaps = dims(for_each_axis([&](int axis) { return window.dilation[axis] - 1; }));
        const auto direct = dnnl::algorithm::convolution_direct;
        const dnnl::primitive_attr attr = onednn::attributes();
        const auto forward = onednn::describe<dnnl::convolution_forward>(
            attr, dnnl::prop_kind::forward_training, direct, hint[0], hint[1], hint[2], stride, gaps, before, after);
        if (role == Role::output) {
            bind(sizes, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
        } else if (role == Role::input) {
            bind(sizes,
                 onednn::describe_backward<dnnl::convolution_backward_data>(attr, forward, direct, x, w, y, stride,
                                                                            gaps, before, after),
                 {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST});
        } else {
            bind(sizes,
                 onednn::describe_backward<dnnl::convolution_backward_weights>(attr, forward, direct, x, w, y, stride,
                                                                               gaps, before, after),
                 {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST});
        }
    }

    /// False, having done nothing, if oneDNN has no good kernel for it.
    bool run(const std::array<void*, 3>& arrays) {
        if (!kernel_) return false;
        std::array<std::optional<Scratch<std::byte>>, 3> copies;
        std::array<const void*, 3> buffers{};
        for (std::size_t i = 0; i < 3; ++i) {
            buffers[i] = reorders_[i] ? static_cast<void*>(copies[i].emplace(bytes_[i]).data()) : arrays[i];
            if (reorders_[i] && i != result_) reorders_[i]->run({arrays[i], buffers[i]});
        }
        kernel_->run({buffers[0], buffers[1], buffers[2]});
        if (reorders_[result_]) reorders_[result_]->run({buffers[result_], arrays[result_]});
        return true;
    }

private:
    void bind(const Convolution& sizes, const dnnl::primitive_desc_base& description, const std::array<int, 3>& names) {
        if (is_slow_fallback(description.impl_info_str(), static_cast<Role>(result_), rounded_)) return;
        const Layouts ours = layouts_of(sizes, static_cast<Role>(result_), rounded_, true);
        Layouts chosen;
        for (std::size_t i = 0; i < 3; ++i) {
            chosen[i] = description.query_md(dnnl::query::exec_arg_md, names[i]);
            bytes_[i] = static_cast<Index>(chosen[i].get_size());
            if (chosen[i] == ours[i]) continue;
            const Layout &from = i == result_ ? chosen[i] : ours[i], &to = i == result_ ? ours[i] : chosen[i];
            const dnnl::reorder::primitive_desc reorder(onednn::engine(), from, onednn::engine(), to,
                                                        onednn::attributes());
            reorders_[i] = onednn::Kernel(onednn::Primitive(reorder), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
        }
        kernel_ = onednn::Kernel(onednn::Primitive(description),
                                 {{names[0], chosen[0]}, {names[1], chosen[1]}, {names[2], chosen[2]}});
    }

    std::size_t result_;
    bool rounded_;
    std::optional<onednn::Kernel> kernel_;
    std::array<std::optional<onednn::Kernel>, 3> reorders_;
    std::array<Index, 3> bytes_{};
};

struct Key {
    Convolution sizes;
    Role role;
    bool rounded;
    int threads;
    friend bool operator==(const Key&, const Key&) = default;
};

/// oneDNN's call costs microseconds and reaches for the heap. Its kernels fill their vectors with channels, so the
/// images are reordered on the way in and out: only many channels give that enough arithmetic to hide behind.
bool pays(const Convolution& sizes, Index channels) {
    const double work = static_cast<double>(element_count(sizes.weight_shape())) *
                        static_cast<double>(sizes.batch * sizes.output.volume());
    // Our own vectors run along the pixels, and an image with few of them leaves lanes empty.
    const Index enough = std::min(channels, 2 * sizes.output.volume());
    const bool wide = std::min(sizes.in_channels, sizes.out_channels) / sizes.groups >= enough;
    return work >= thresholds.onednn_work && wide && sizes.groups != sizes.in_channels;
}

bool run_plan(const Convolution& sizes, Role role, bool rounded, const std::array<void*, 3>& arrays) {
    // Three plans for each layer of a deep network, and as many again for a short last batch.
    thread_local RecentlyUsed<Key, Plan, 256> plans;
    const onednn::Threads threads;
    try {
        return plans.get({sizes, role, rounded, thread_count()}, [&] { return Plan(sizes, role, rounded); })
            .run(arrays);
    } catch (const dnnl::error& error) {
        if (error.status == dnnl_unimplemented) return false;
        onednn::rethrow("convolution");
    } catch (...) {
        onednn::rethrow("convolution");
    }
}

}  // namespace

bool convolve_with_onednn(const ConvolutionTask<float>& task) {
    const bool done = pays(task.sizes, thresholds.onednn_channels) && is_ordinary(task.sizes) &&
                      run_plan(task.sizes, task.role, false, {task.input, task.weight, task.output});
    if (done) finish_images(task);
    return done;
}

bool gains_from_bf16(const Convolution& sizes) {
    // The arithmetic takes half the time, and the changes of layout move half the bytes.
    return pays(sizes, thresholds.onednn_channels / 2) && is_ordinary(sizes);
}

bool convolve_bf16_with_onednn(const Convolution& sizes, Role role, const std::array<void*, 3>& arrays) {
    return has_fast_bf16() && gains_from_bf16(sizes) && run_plan(sizes, role, true, arrays);
}

}  // namespace ebb::detail
