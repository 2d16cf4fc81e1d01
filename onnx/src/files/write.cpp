#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include <climits>

#include "files/fields.hpp"

namespace ebb::detail::onnx {
namespace {

void fill(::onnx::TensorProto& proto, const Tensor& x) {
    proto.set_data_type(static_cast<int>(element_of(x.dtype())));
    for (const Index length : x.shape()) proto.add_dims(length);
    proto.set_raw_data(x.size() == 0 ? std::string() : std::string(in<char>(x), byte_count(storage_of(x))));
}

void fill(::onnx::ValueInfoProto& proto, const OnnxValue& value) {
    proto.set_name(value.name);
    auto& type = *proto.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(element_of(value.dtype)));
    auto& shape = *type.mutable_shape();
    for (const Index length : value.shape.value_or(Shape{})) {
        const std::string& name = value.axes[shape.dim_size()];
        auto& axis = *shape.add_dim();
        if (length >= 0) axis.set_dim_value(length);
        if (!name.empty()) axis.set_dim_param(name);
    }
}

void fill(::onnx::AttributeProto& proto, const Attribute& attribute) {
    if (const Index* whole = std::get_if<Index>(&attribute)) {
        proto.set_type(::onnx::AttributeProto::INT);
        proto.set_i(*whole);
    } else if (const double* number = std::get_if<double>(&attribute)) {
        proto.set_type(::onnx::AttributeProto::FLOAT);
        proto.set_f(static_cast<float>(*number));
    } else if (const Ints* list = std::get_if<Ints>(&attribute)) {
        proto.set_type(::onnx::AttributeProto::INTS);
        for (const Index one : *list) proto.add_ints(one);
    } else if (const Tensor* x = std::get_if<Tensor>(&attribute)) {
        proto.set_type(::onnx::AttributeProto::TENSOR);
        fill(*proto.mutable_t(), *x);
    } else if (proto.name() == "activations") {
        proto.set_type(::onnx::AttributeProto::STRINGS);
        proto.add_strings(std::get<std::string>(attribute));
    } else {
        proto.set_type(::onnx::AttributeProto::STRING);
        proto.set_s(std::get<std::string>(attribute));
    }
}

void fill(::onnx::NodeProto& proto, const GraphNode& node) {
    proto.set_op_type(node.op);
    proto.set_name(node.outputs.front());
    for (const std::string& name : node.inputs) proto.add_input(name);
    for (const std::string& name : node.outputs) proto.add_output(name);
    for (const auto& [name, attribute] : node.attributes) {
        ::onnx::AttributeProto& added = *proto.add_attribute();
        added.set_name(name);
        fill(added, attribute);
    }
}

}  // namespace

void write_graph(const FileName& file, const Graph& graph) {
    ::onnx::ModelProto model;
    model.set_ir_version(graph.ir_version);
    model.add_opset_import()->set_version(graph.opset);
    model.set_producer_name(graph.producer);
    model.set_producer_version(EBB_VERSION);
    ::onnx::GraphProto& proto = *model.mutable_graph();
    proto.set_name("model");
    for (const OnnxValue& input : graph.inputs) fill(*proto.add_input(), input);
    for (const OnnxValue& output : graph.outputs) fill(*proto.add_output(), output);
    for (const GraphNode& node : graph.nodes) fill(*proto.add_node(), node);
    for (const Initializer& weight : graph.initializers) {
        ::onnx::TensorProto& added = *proto.add_initializer();
        added.set_name(weight.name);
        added.set_doc_string(std::string(weight.role == CellRole::buffer ? buffer_note : parameter_note));
        fill(added, weight.value);
    }
    if (model.ByteSizeLong() > INT_MAX) file.fail("expected at most {} bytes, got {}", INT_MAX, model.ByteSizeLong());
    try {
        ::onnx::checker::check_model(model);
    } catch (const std::runtime_error& error) {
        file.fail("ONNX's checker refuses the graph: {}", error.what());
    }
    write_file(file.op, file.path, model.SerializeAsString());
}

}  // namespace ebb::detail::onnx
