#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

/// A file that gains whole records. Nothing is buffered, so only the last can be cut short by a kill.
class GrowingFile : public FileName {
public:
    explicit GrowingFile(FileName file) : FileName(std::move(file)) {}

    /// Starts it afresh, atomically.
    void replace(std::string_view bytes) {
        write_file(op, path, bytes);
        descriptor_ = {};
    }

    /// If it throws, as on a full disk, no part of `record` stays.
    void append(std::string_view record) {
        if (!descriptor_) descriptor_ = Descriptor(path, O_WRONLY | O_APPEND);
        if (!descriptor_) fail_to("write");
        for (std::string_view rest = record; !rest.empty();) {
            const ssize_t written = uninterrupted([&] { return ::write(descriptor_.get(), rest.data(), rest.size()); });
            if (written < 0) take_back(static_cast<off_t>(record.size() - rest.size()));
            rest.remove_prefix(written);
        }
    }

    /// Writes over bytes that are there already.
    void overwrite(std::size_t offset, std::string_view bytes) const {
        const Descriptor file(path, O_WRONLY);
        const auto put = [&] { return ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)); };
        if (!file || uninterrupted(put) != std::ssize(bytes)) fail_to("write");
    }

private:
    [[noreturn]] void take_back(off_t count) const {
        const int reason = errno, number = descriptor_.get();
        if (::ftruncate(number, ::lseek(number, 0, SEEK_END) - count) == 0) errno = reason;
        fail_to("write");
    }

    Descriptor descriptor_;
};

}  // namespace ebb::detail
