#pragma once

#include <onnx/onnx_pb.h>

#include "files/files.hpp"

namespace ebb::detail::onnx {

/// As in "the element type INT8".
std::string element_name(Index type);

/// Reads the tensors of one model, within a budget of bytes for them all.
class TensorReader {
public:
    TensorReader(const FileName& file, std::uint64_t max_bytes) : file_(file), max_bytes_(max_bytes) {}

    /// Its element type is one that `widened` knows. Throws before it allocates, if the data do not fit the shape.
    Tensor read(const ::onnx::TensorProto& proto);

private:
    std::string external_bytes(const ::onnx::TensorProto& proto, std::uint64_t count) const;

    const FileName& file_;
    std::uint64_t max_bytes_, bytes_ = 0;
};

}  // namespace ebb::detail::onnx
