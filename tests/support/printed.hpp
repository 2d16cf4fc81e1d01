#pragma once

#include <unistd.h>

#include <cstdio>

#include "support/files.hpp"

/// All that `work` writes to the standard output.
inline std::string printed_by(const auto& work) {
    class Redirection {
    public:
        explicit Redirection(const std::filesystem::path& path) : file_(std::fopen(path.c_str(), "w")) {
            if (file_ == nullptr) throw std::runtime_error("cannot write " + path.string());
            point_at(fileno(file_));
        }
        Redirection(const Redirection&) = delete;
        Redirection& operator=(const Redirection&) = delete;
        ~Redirection() {
            point_at(original_);
            close(original_);
            std::fclose(file_);
        }

    private:
        static void point_at(int descriptor) {
            std::fflush(stdout);
            dup2(descriptor, STDOUT_FILENO);
        }

        std::FILE* file_;
        int original_ = dup(STDOUT_FILENO);
    };

    const TemporaryFolder folder;
    {
        const Redirection redirection(folder / "output");
        work();
    }
    return file_bytes(folder / "output");
}
