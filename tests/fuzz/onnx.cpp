// Any bytes give an `Error`, or a model that runs and is differentiated or gives one.

#include "ebb/onnx.hpp"

#include "ebb/core.hpp"
#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace ebb;
    static const TemporaryFolder folder;
    set_memory_limit(16 << 20);  // A small graph may rightly ask for any amount.
    set_log_sink([](LogLevel, std::string_view) {});
    try {
        const OnnxModel net =
            load_onnx(folder.write("input", {data, data + size}), {.max_bytes = 1 << 20, .max_nodes = 1000});
        std::vector<Tensor> inputs;
        for (const OnnxValue& input : net.inputs()) {
            Shape shape;
            for (const Index length : input.shape.value_or(Shape{})) shape.push_back(length < 0 ? 2 : length);
            inputs.push_back(ones(shape, input.dtype));
        }
        summary(net);
        gradient([&](const OnnxModel& m) { return sum(m.run(inputs)[0]); }, net);
    } catch (const Error&) {
        return 0;
    }
    return 0;
}
