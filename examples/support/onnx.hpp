#pragma once

// The flag `--onnx`, also in a build without `ebb::onnx`.

#include "ebb/core.hpp"
#include "support/flags.hpp"

#ifdef EBB_WITH_ONNX
#include "ebb/onnx.hpp"
#endif

namespace examples {

class OnnxFile {
public:
    /// `what` is exported, as in "the model".
    OnnxFile(Flags& flags, const std::string& what) {
        flags.add("--onnx", path_, "Also write " + what + " to this ONNX file");
    }

    /// The file, if the flag is given.
    Paths outputs() const { return path_.empty() ? Paths{} : Paths{path_}; }

    /// Throws, before any training, if the file could not be written after it.
    void require_possible() const {
        if (path_.empty()) return;
#ifndef EBB_WITH_ONNX
        throw ebb::Error("--onnx: this program was built without ebb::onnx; build it with EBB_ONNX=1");
#endif
        const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
        std::error_code error;
        std::filesystem::create_directories(folder, error);
        if (error || std::filesystem::is_directory(path_))
            throw ebb::Error(fmt::format("--onnx: cannot write {}", path_.string()));
    }

    /// Does nothing without the flag. With a `free_axis`, the second axis is free too, under that name.
    template <class Model>
    void save([[maybe_unused]] const Model& model, [[maybe_unused]] const ebb::Tensor& example,
              [[maybe_unused]] const std::string& free_axis = "") const {
#ifdef EBB_WITH_ONNX
        if (path_.empty()) return;
        ebb::OnnxOptions options;
        if (!free_axis.empty()) options.free_axes = {{.axis = 1, .name = free_axis}};
        ebb::save_onnx(path_, model, example, options);
        fmt::print("the ONNX file is {}\n", path_.string());
#endif
    }

private:
    std::filesystem::path path_;
};

}  // namespace examples
