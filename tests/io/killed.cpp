// What is left when a process dies while it writes.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "ebb/core/detail/base/atomic_file.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;
namespace fs = std::filesystem;

namespace {

auto file_count(const TemporaryFolder& folder) { return std::distance(fs::directory_iterator(folder.path()), {}); }

}  // namespace

TEST_CASE("files: writers that are killed leave the previous file, and nothing piles up") {
    const TemporaryFolder folder;
    folder.write("run-0", "previous");
    for (int run = 0; run < 12; ++run) {
        const pid_t child = ::fork();
        if (child == 0) {
            detail::AtomicFile file("save", folder / fmt::format("run-{}", run));
            file.write(std::string(1 << 17, 'x'));
            ::raise(SIGKILL);
        }
        int status = 0;
        REQUIRE(::waitpid(child, &status, 0) == child);
        REQUIRE(WIFSIGNALED(status));
        // The last one stays only on a file system that has no unnamed files.
        CHECK(file_count(folder) <= 2);
    }
    detail::write_file("save", folder / "run-1", "whole");
    CHECK(file_count(folder) == 2);
    CHECK(file_bytes(folder / "run-0") == "previous");
}

TEST_CASE("files: of other machines' temporary files, only those that are old and unlocked are removed") {
    const TemporaryFolder folder;
    const auto old_file = [&](const char* name) {
        fs::path path = folder.write(name, "half");
        const std::array<timespec, 2> long_ago{};
        ::utimensat(AT_FDCWD, path.c_str(), long_ago.data(), 0);
        return path;
    };
    const fs::path abandoned = old_file(".ebb-41-0.tmp"), in_use = old_file(".ebb-42-0.tmp");
    const fs::path users = old_file("notes.tmp"), recent = folder.write(".ebb-43-0.tmp", "half");
    const detail::Descriptor writer(in_use, O_WRONLY);
    REQUIRE(::flock(writer.get(), LOCK_EX) == 0);

    detail::write_file("save", folder / "model", "whole");
    CHECK(!fs::exists(abandoned));
    CHECK((fs::exists(in_use) && fs::exists(users) && fs::exists(recent)));
}
