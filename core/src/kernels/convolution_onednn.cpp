#include <array>
#include <optional>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/threads.hpp"
#include "kernels/convolution.hpp"
#include "kernels/onednn.hpp"

namespace ebb::detail {
namespace {

using Layout = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

/// One for each `Role`.
using Layouts = std::array<Layout, 3>;

/// Row-major, or left for oneDNN to choose.
Layouts layouts_of(const Convolution& sizes, bool row_major) {
    const auto layout = [&](const Dims& dims) {
        return Layout(dims, dnnl::memory::data_type::f32,
                      !row_major         ? Tag::any
                      : dims.size() == 4 ? Tag::abcd
                                         : Tag::abcde);
    };
    Dims weight{sizes.out_channels / sizes.groups, sizes.in_channels / sizes.groups, sizes.window.size.height,
                sizes.window.size.width};
    if (sizes.groups > 1) weight.insert(weight.begin(), sizes.groups);
    return {layout({sizes.batch, sizes.in_channels, sizes.input.height, sizes.input.width}), layout(weight),
            layout({sizes.batch, sizes.out_channels, sizes.output.height, sizes.output.width})};
}

/// A primitive in the layouts that it likes best, between the reorders from and to ours.
class Plan {
public:
    Plan(const Convolution& sizes, Role role) : result_(static_cast<std::size_t>(role)) {
        const auto [x, w, y] = layouts_of(sizes, false);
        const Window& window = sizes.window;
        const Dims stride{window.stride.height, window.stride.width},
            padding{window.padding.height, window.padding.width};
        const Dims gaps{window.dilation.height - 1, window.dilation.width - 1};
        const auto direct = dnnl::algorithm::convolution_direct;
        const dnnl::primitive_attr attr = onednn::attributes();
        const auto forward = onednn::describe<dnnl::convolution_forward>(
            attr, dnnl::prop_kind::forward_training, direct, x, w, y, stride, gaps, padding, padding);
        if (role == Role::output) {
            bind(sizes, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
        } else if (role == Role::input) {
            bind(sizes,
                 onednn::describe_backward<dnnl::convolution_backward_data>(attr, forward, direct, x, w, y, stride,
                                                                            gaps, padding, padding),
                 {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST});
        } else {
            bind(sizes,
                 onednn::describe_backward<dnnl::convolution_backward_weights>(attr, forward, direct, x, w, y, stride,
                                                                               gaps, padding, padding),
                 {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST});
        }
    }

    void run(const std::array<float*, 3>& arrays) {
        std::array<std::optional<Scratch<std::byte>>, 3> copies;
        std::array<const void*, 3> buffers{};
        for (std::size_t i = 0; i < 3; ++i) {
            buffers[i] = reorders_[i] ? static_cast<void*>(copies[i].emplace(bytes_[i]).data()) : arrays[i];
            if (reorders_[i] && i != result_) reorders_[i]->run({arrays[i], buffers[i]});
        }
        kernel_->run({buffers[0], buffers[1], buffers[2]});
        if (reorders_[result_]) reorders_[result_]->run({buffers[result_], arrays[result_]});
    }

private:
    void bind(const Convolution& sizes, const dnnl::primitive_desc_base& description, const std::array<int, 3>& names) {
        const Layouts ours = layouts_of(sizes, true);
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
    std::optional<onednn::Kernel> kernel_;
    std::array<std::optional<onednn::Kernel>, 3> reorders_;
    std::array<Index, 3> bytes_{};
};

struct Key {
    Convolution sizes;
    Role role;
    int threads;
    friend bool operator==(const Key&, const Key&) = default;
};

/// oneDNN's call costs microseconds and reaches for the heap, and its kernels fill their vectors with channels.
/// A window of one element is a plain product, which the reorders would only slow down.
bool pays(const Convolution& sizes) {
    const double work = static_cast<double>(element_count(sizes.weight_shape())) *
                        static_cast<double>(sizes.batch * sizes.output.area());
    const bool depthwise = sizes.groups == sizes.in_channels && sizes.groups == sizes.out_channels;
    const bool wide = sizes.in_channels / sizes.groups >= 4 && sizes.out_channels / sizes.groups >= 8;
    return work >= thresholds.onednn_work && sizes.window.size != 1 && (depthwise ? sizes.groups >= 8 : wide);
}

/// Transposed convolutions have windows outside the padded image, and oneDNN is little used where they lie wholly in
/// the padding.
bool is_ordinary(const Convolution& sizes) {
    const Window& window = sizes.window;
    const auto ordinary = [](Index length, Index padding, Index extent) {
        return padding < extent && extent <= length + 2 * padding;
    };
    return ordinary(sizes.input.height, window.padding.height, window.extent().height) &&
           ordinary(sizes.input.width, window.padding.width, window.extent().width) &&
           window.places(sizes.input) == sizes.output;
}

}  // namespace

bool convolve_with_onednn(const ConvolutionTask<float>& task) {
    if (!pays(task.sizes) || !is_ordinary(task.sizes)) return false;
    // Three plans for each layer of a deep network, and as many again for a short last batch.
    thread_local RecentlyUsed<Key, Plan, 256> plans;
    const onednn::Threads threads;
    try {
        plans.get({task.sizes, task.role, thread_count()}, [&] { return Plan(task.sizes, task.role); })
            .run({task.input, task.weight, task.output});
    } catch (const dnnl::error& error) {
        if (error.status == dnnl_unimplemented) return false;
        onednn::rethrow("convolution");
    } catch (...) {
        onednn::rethrow("convolution");
    }
    return true;
}

}  // namespace ebb::detail
