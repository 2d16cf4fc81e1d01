#include "files/fields.hpp"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/defs/schema.h>

namespace ebb::detail::onnx {
namespace {

constexpr int node_overload = 8, function_defaults = 11, function_overload = 13, graph_notes = 16, value_notes = 4;

/// The bytes of a string, or of each message in a list.
std::vector<std::string> field_bytes(const google::protobuf::Message& message, int number) {
    const auto& reflection = *message.GetReflection();
    std::vector<std::string> all;
    if (const auto* field = message.GetDescriptor()->FindFieldByNumber(number)) {
        if (!field->is_repeated()) return {reflection.GetString(message, field)};
        for (int k = 0; k < reflection.FieldSize(message, field); ++k)
            all.push_back(reflection.GetRepeatedMessage(message, field, k).SerializeAsString());
        return all;
    }
    const auto& unknown = reflection.GetUnknownFields(message);
    for (int k = 0; k < unknown.field_count(); ++k) {
        const auto& field = unknown.field(k);
        if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
            all.emplace_back(field.length_delimited());
    }
    return all;
}

std::string field_text(const google::protobuf::Message& message, int number) {
    const std::vector<std::string> all = field_bytes(message, number);
    return all.empty() ? "" : all.back();
}

/// The entry `key` of a `metadata_props`.
std::string note_of(const google::protobuf::Message& message, int number, std::string_view key) {
    for (const std::string& bytes : field_bytes(message, number)) {
        ::onnx::StringStringEntryProto entry;
        if (entry.ParseFromString(bytes) && entry.key() == key) return std::string(entry.value());
    }
    return "";
}

/// Calls `visit(before, name)` for each name in single quotes, with the text since the one before it.
void for_each_quoted(std::string_view text, const auto& visit) {
    for (;;) {
        const std::size_t open = text.find('\''), close = text.find('\'', open + 1);
        if (close == std::string_view::npos) return;
        visit(text.substr(0, open), std::string(text.substr(open + 1, close - open - 1)));
        text.remove_prefix(close + 1);
    }
}

/// `torch.export` lists a module's tensors, each as in "p_w: PARAMETER target='w'".
std::map<std::string, CellRole> module_roles(const ::onnx::GraphProto& graph) {
    std::map<std::string, CellRole> roles;
    CellRole role = CellRole::unknown;
    for_each_quoted(note_of(graph, graph_notes, "pkg.torch.export.ExportedProgram.graph_signature"),
                    [&](std::string_view before, const std::string& name) {
                        const auto says = [&](const char* kind) { return before.find(kind) != std::string_view::npos; };
                        if (says("PARAMETER")) role = CellRole::parameter;
                        if (says("BUFFER") || says("CONSTANT_TENSOR")) role = CellRole::buffer;
                        if (before.ends_with("target=")) roles.emplace(name, std::exchange(role, CellRole::unknown));
                    });
    return roles;
}

}  // namespace

std::string overload_of(const ::onnx::NodeProto& node) { return field_text(node, node_overload); }
std::string overload_of(const ::onnx::FunctionProto& function) { return field_text(function, function_overload); }

std::vector<::onnx::AttributeProto> defaults_of(const FileName& file, const ::onnx::FunctionProto& function) {
    std::vector<::onnx::AttributeProto> defaults;
    for (const std::string& bytes : field_bytes(function, function_defaults)) {
        if (!defaults.emplace_back().ParseFromString(bytes))
            file.fail("the function {} has a damaged attribute", function.name());
    }
    return defaults;
}

bool is_defined_alike(const std::string& op, Index opset, Index other) {
    using Registry = ::onnx::OpSchemaRegistry;
    const Index newest = Registry::DomainToVersionRange::Instance().Map().at("").second;
    if (std::min(opset, other) < 1 || std::max(opset, other) > newest) return false;
    return Registry::Schema(op, static_cast<int>(opset), "") == Registry::Schema(op, static_cast<int>(other), "");
}

std::map<std::string, CellRole> stated_roles(const ::onnx::GraphProto& graph) {
    const std::map<std::string, CellRole> own = module_roles(graph);
    std::map<std::string, CellRole> roles = own;
    // It also notes the values from which it worked out an initializer, such as a transposed weight.
    for (const auto& value : graph.value_info()) {
        if (own.empty()) break;
        bool any_parameter = false, any_other = false;
        for_each_quoted(note_of(value, value_notes, "pkg.onnxscript.optimizer.folded_from"),
                        [&](std::string_view, const std::string& name) {
                            // A path that is not listed is of a weight that it has fused with another.
                            const bool is_parameter = own.contains(name) ? own.at(name) == CellRole::parameter
                                                                         : name.find('.') != std::string::npos;
                            (is_parameter ? any_parameter : any_other) = true;
                        });
        if (any_parameter != any_other)
            roles.emplace(value.name(), any_parameter ? CellRole::parameter : CellRole::buffer);
    }
    for (const auto& tensor : graph.initializer()) {
        if (tensor.doc_string() == parameter_note) roles[std::string(tensor.name())] = CellRole::parameter;
        if (tensor.doc_string() == buffer_note) roles[std::string(tensor.name())] = CellRole::buffer;
    }
    return roles;
}

}  // namespace ebb::detail::onnx
