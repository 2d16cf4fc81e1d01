#pragma once

#include <map>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/params.hpp"
#include "ebb/onnx/model.hpp"

namespace ebb {

/// An axis of an input that may have any length. Axes of one name have one length.
struct FreeAxis {
    std::size_t input = 0;  ///< Its position among the inputs.
    Index axis = 0;
    std::string name{};
};

/// The longest that each of some free axes may be, by name.
using AxisLimits = std::map<std::string, Index>;

struct OnnxOptions {
    std::vector<std::string> inputs{};   ///< Names. By default "input", or "input_0" and on.
    std::vector<std::string> outputs{};  ///< Likewise.
    std::vector<FreeAxis> free_axes{};
    /// Frees, as "batch", the first axis of the first input, and of each other that is as long there. An input that has
    /// such an axis among `free_axes` is left as it is.
    bool free_batch = true;
    Params weights{};  ///< Names the weights of a callable that is no tree, such as a lambda.
    /// Your word that the model computes in one way at all lengths up to these, for more than ebb can prove. The file
    /// refuses longer ones.
    AxisLimits max_lengths{};
};

namespace detail::onnx {

using Tensors = std::vector<Tensor>;

inline constexpr std::size_t most_arguments = 8;

struct Exported {
    FunctionRef<Tensors(const Tensors&)> forward;
    std::optional<TreeRef> tree;
};

AxisLimits save(const std::filesystem::path& path, const Exported& model, const Tensors& examples,
                const OnnxOptions& options);

/// `options`, with the model's own names where it gives none.
OnnxOptions named_like(const OnnxModel& model, OnnxOptions options);

template <class Result>
void collect(const Result& result, Tensors& outputs) {
    if constexpr (std::is_convertible_v<Result, Tensor>) {
        outputs.push_back(result);
    } else if constexpr (requires { result.begin(); }) {
        for (const auto& part : result) collect(part, outputs);
    } else if constexpr (HasFields<Result>) {
        collect(const_cast<Result&>(result).ebb_fields(), outputs);
    } else if constexpr (requires { std::tuple_size<Result>::value; }) {
        std::apply([&](const auto&... part) { (collect(part, outputs), ...); }, result);
    } else {
        static_assert(sizeof(Result) == 0,
                      "save_onnx: a model returns a Tensor, or a tuple, vector or EBB_FIELDS struct of them");
    }
}

template <class Model, std::size_t... k>
constexpr bool takes(std::index_sequence<k...>) {
    return std::is_invocable_v<const Model&, decltype(std::declval<const Tensors&>()[k])...>;
}

/// Calls `model` with as many arguments as there are inputs, if it takes that many.
template <class Model, std::size_t... k>
void call_with(const Model& model, const Tensors& inputs, Tensors& outputs, bool& called, std::index_sequence<k...>) {
    if constexpr (takes<Model>(std::index_sequence<k...>{})) {
        if (inputs.size() != sizeof...(k)) return;
        collect(model(inputs[k]...), outputs);
        called = true;
    }
}

template <class Model, std::size_t... n>
Tensors call(const Model& model, const Tensors& inputs, std::index_sequence<n...>) {
    Tensors outputs;
    if constexpr ((takes<Model>(std::make_index_sequence<n + 1>{}) || ...)) {
        bool called = false;
        (call_with(model, inputs, outputs, called, std::make_index_sequence<n + 1>{}), ...);
        if (!called) fail("save_onnx: expected an example for each of the model's arguments, got {}", inputs.size());
    } else {
        collect(model(inputs), outputs);
    }
    return outputs;
}

template <class Model>
AxisLimits save_callable(const std::filesystem::path& path, const Model& model, const auto& forward,
                         const Tensors& examples, const OnnxOptions& options) {
    Exported exported{forward, std::nullopt};
    if constexpr (Tree<Model>) exported.tree.emplace(model);
    return save(path, exported, examples, options);
}

}  // namespace detail::onnx

/// Writes what `model` does to `examples` as an ONNX graph of opset 17, atomically. `model` takes up to eight tensors,
/// or a vector of them. It returns a tensor, or a tuple, vector or `EBB_FIELDS` struct of them.
///
/// The file refuses lengths of a free axis for which its graph is not proved. Those limits are returned, and an axis
/// that has none may be of any length. Throws, naming the place and with nothing written, if the model reads numbers
/// out of what depends on its input, draws random numbers, uses an op with no ONNX form, or has a layer in train mode;
/// if the graph cannot be proved up to the examples' lengths; and if the file would pass 2 GiB.
template <class Model>
AxisLimits save_onnx(const std::filesystem::path& path, const Model& model, const std::vector<Tensor>& examples,
                     const OnnxOptions& options = {}) {
    using namespace detail::onnx;
    if constexpr (std::is_same_v<Model, OnnxModel>) {
        const auto forward = [&](const Tensors& inputs) { return model.run(inputs); };
        return save_callable(path, model, forward, examples, named_like(model, options));
    } else {
        const auto forward = [&](const Tensors& inputs) {
            return call(model, inputs, std::make_index_sequence<most_arguments>{});
        };
        return save_callable(path, model, forward, examples, options);
    }
}

template <class Model, std::convertible_to<Tensor> Example>
AxisLimits save_onnx(const std::filesystem::path& path, const Model& model, const Example& example,
                     const OnnxOptions& options = {}) {
    return save_onnx(path, model, std::vector<Tensor>{example}, options);
}

}  // namespace ebb
