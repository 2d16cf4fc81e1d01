#pragma once

// An ONNX graph without protobuf: what is read from a file and run, and what a trace becomes and is written.

#include <cstring>
#include <map>
#include <set>
#include <variant>

#include "ebb/core.hpp"
#include "ebb/onnx/model.hpp"

namespace ebb::detail::onnx {

using Ints = PoolVector<Index>;
using Attribute = std::variant<Index, double, std::string, Ints, Tensor>;
using NodeAttributes = std::map<std::string, Attribute, std::less<>>;

inline Ints ints_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Whether two tensors are the same, bit for bit.
inline bool identical(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape() &&
           (a.size() == 0 || std::memcmp(in<void>(a), in<void>(b), byte_count(storage_of(a))) == 0);
}

struct GraphNode {
    /// Throws if the attribute has another type.
    template <class T>
    const T* find(std::string_view key) const {
        const auto found = attributes.find(key);
        if (found == attributes.end()) return nullptr;
        if (!std::holds_alternative<T>(found->second)) fail("its attribute {} has the wrong type", key);
        return &std::get<T>(found->second);
    }
    template <class T>
    T get(std::string_view key, T otherwise) const {
        const T* found = find<T>(key);
        return found != nullptr ? *found : otherwise;
    }

    std::string op;
    std::vector<std::string> inputs{}, outputs{};  ///< An empty name stands for one that is left out.
    NodeAttributes attributes{};
    std::string guard{};  ///< In a branch of an `If`: a value that is there only if that branch is taken.
};

/// A parameter is trained. A buffer, such as a running mean, is saved with the model and not trained.
enum class CellRole : unsigned char { unknown, parameter, buffer };

struct Initializer {
    std::string name;
    Tensor value;
    CellRole role = CellRole::unknown;
    bool may_be_unsaved = false;  ///< Release 0.1 may have taken it for a constant, and left it out of checkpoints.
};

/// Each value is named once, and the nodes are in an order in which they can run.
struct Graph {
    Index opset = 17, ir_version = 8;  ///< The oldest format that has this opset.
    std::string producer = "ebb";
    std::vector<OnnxValue> inputs{}, outputs{};
    std::vector<Initializer> initializers{};
    std::vector<GraphNode> nodes{};
    std::map<std::string, Index> element_types{};  ///< Of the inputs and stored tensors of a file, before widening.
};

/// Drops the nodes and initializers that no output needs, and gives the names of the values that one does.
std::set<std::string> prune(Graph& graph);

/// ONNX's numbers for the element types that ebb reads.
namespace element {
inline constexpr Index float32 = 1, uint8 = 2, int32 = 6, int64 = 7, boolean = 9, float16 = 10, float64 = 11,
                       bfloat16 = 16;
inline constexpr Index int8 = 3, uint16 = 4, int16 = 5, uint32 = 12;
}  // namespace element

constexpr Index element_of(DType dtype) {
    return std::array{element::float32, element::float64, element::int64, element::uint8,
                      element::boolean}[static_cast<std::size_t>(dtype)];
}

/// The narrower types are widened.
constexpr std::optional<DType> widened(Index type) {
    if (type == element::float16 || type == element::bfloat16) return f32;
    for (const Index narrow : {element::int8, element::int16, element::int32, element::uint16, element::uint32}) {
        if (type == narrow) return i64;
    }
    for (const DType dtype : {f32, f64, i64, u8, boolean}) {
        if (element_of(dtype) == type) return dtype;
    }
    return std::nullopt;
}

}  // namespace ebb::detail::onnx
