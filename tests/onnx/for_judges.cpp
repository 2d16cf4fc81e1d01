// ebb's half of tools/check_onnx.py.
//
//     for_judges run FOLDER       runs each FOLDER/*/model.onnx on its input_<k>.npy
//     for_judges export FOLDER    writes the tests' models there in the same layout, with ebb's outputs

#include <fstream>

#include "subjects.hpp"

namespace fs = std::filesystem;

namespace {

void write_all(const fs::path& folder, const char* kind, const Tensors& tensors) {
    for (std::size_t k = 0; k < tensors.size(); ++k)
        ebb::write_npy(folder / fmt::format("{}_{}.npy", kind, k), tensors[k]);
}

/// Beside the outputs it leaves the gradient of the sum of their sines, and the model as ebb exports it again.
void run_case(const fs::path& folder) {
    const ebb::OnnxModel net = ebb::load_onnx(folder / "model.onnx");
    Tensors inputs;
    while (inputs.size() < net.inputs().size())
        inputs.push_back(ebb::read_npy(folder / fmt::format("input_{}.npy", inputs.size())));
    write_all(folder, "output", net.run(inputs));
    if (!fs::exists(folder / "train")) return;
    ebb::save(folder / "gradient.safetensors",
              gradient([&](const ebb::OnnxModel& m) { return sum(sin(m(inputs[0]))); }, net));
    save_onnx(folder / "again.onnx", net, inputs);
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const auto attempt = [](const fs::path& folder, const std::function<void()>& work) {
        try {
            work();
        } catch (const ebb::Error& error) {
            std::ofstream(folder / "refused.txt") << error.what();
        }
    };
    if (std::string_view(argv[1]) == "run") {
        for (const fs::directory_entry& entry : fs::directory_iterator(argv[2]))
            attempt(entry, [&] { run_case(entry); });
        return 0;
    }
    for (const Subject& subject : subjects()) {
        const fs::path folder = fs::path(argv[2]) / subject.name;
        fs::create_directories(folder);
        attempt(folder,
                [&] { save_onnx(folder / "model.onnx", subject.model, subject.inputs(1, 8), subject.options); });
        const Tensors inputs = subject.inputs(7, 13);
        write_all(folder, "input", inputs);
        write_all(folder, "output", subject.model(inputs));
    }
}
