#pragma once

#include <unordered_map>

#include "import/run.hpp"

namespace ebb::detail::onnx {

/// While an imported graph is being exported, tells the tracer which lengths its nodes decide by. A length that is only
/// handed on to the shape of another value is not one of them.
class LengthReporter {
public:
    /// Call it for each node, before it runs. `run` is its operator.
    void report(const Run& x, Tensor (*run)(const Run&));
    void report_output(const std::string& name);

private:
    struct Length {
        Tensor of;
        int axis;
    };

    std::vector<Length> picked(const Run& x, Tensor (*run)(const Run&), const std::vector<Length>& all) const;

    /// The lengths that each value holds; for the result of a `Shape`, in its order.
    std::unordered_map<std::string, std::vector<Length>> held_;
    std::set<std::string> shapes_;
};

}  // namespace ebb::detail::onnx
