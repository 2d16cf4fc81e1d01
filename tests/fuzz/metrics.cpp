// Any bytes as metrics.csv give an `Error` and stay as they were, or give a log that can be added to and opened again.

#include "ebb/io/metrics.hpp"

#include <cstdlib>

#include "ebb/core/log.hpp"
#include "support/files.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ebb::set_log_level(ebb::LogLevel::off);
    const TemporaryFolder folder;
    const std::string bytes(data, data + size);
    const std::filesystem::path table = folder.write("metrics.csv", bytes);
    try {
        ebb::MetricsLog(folder.path(), {.resume_step = 5}).add(6, {{"loss", 1}});
    } catch (const ebb::Error&) {
        if (file_bytes(table) != bytes) std::abort();
        return 0;
    }
    ebb::MetricsLog(folder.path()).add(7, {{"loss", 2}});
    return 0;
}
