#include "ebb/core/detail/base/atomic_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <ctime>
#include <system_error>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t buffer_bytes = std::size_t{1} << 16;
constexpr std::string_view temporary_prefix = ".ebb-", temporary_suffix = ".tmp";

/// Where a chain of symbolic links ends, whether or not a file is there yet.
fs::path follow_links(fs::path path) {
    std::error_code not_a_link;
    for (fs::path next = fs::read_symlink(path, not_a_link); !not_a_link; next = fs::read_symlink(path, not_a_link)) {
        path = path.parent_path() / next;
    }
    return path;
}

/// Some file systems cannot sync, and say so with EINVAL. There is nothing more to ask of them.
bool synced(const Descriptor& descriptor) {
    return uninterrupted([&] { return ::fsync(descriptor.get()); }) == 0 || errno == EINVAL;
}

/// How the names of this machine's temporary files start.
std::string local_prefix() {
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    return fmt::format("{}{:016x}-", temporary_prefix, std::hash<std::string_view>{}(host.data()));
}

/// Whether this process has yet to write in `folder`. Listing it at each write would make many writes quadratic.
bool is_first_write(const fs::path& folder) {
    static std::array<std::atomic<std::size_t>, 256> seen{};
    std::error_code ignored;
    const std::size_t key = fs::hash_value(fs::absolute(folder, ignored)) + ::getpid();
    return seen[key % seen.size()].exchange(key) != key;
}

/// A writer holds a lock on its temporary file, which ends with its process. Some network file systems keep locks to
/// one machine, so another machine's file must also have lain untouched for an hour.
void remove_abandoned_files(const fs::path& folder) {
    const std::string local = local_prefix();
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (!name.starts_with(temporary_prefix) || !name.ends_with(temporary_suffix)) continue;
        const Descriptor file(entry->path(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
        struct stat status {};
        if (!file || ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 || ::fstat(file.get(), &status) != 0) continue;
        if (name.starts_with(local) || std::time(nullptr) - status.st_mtime > 3600) ::unlink(entry->path().c_str());
    }
}

/// Locks a new file. False if another process took it for abandoned in the moment before.
bool claimed(const Descriptor& file) {
    uninterrupted([&] { return ::flock(file.get(), LOCK_EX); });
    struct stat status {};
    return ::fstat(file.get(), &status) != 0 || status.st_nlink > 0;
}

std::string path_in_proc(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

/// A file that vanishes with the process unless it is given a name. Empty where the system has no such thing.
Descriptor create_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
    Descriptor file(folder, O_WRONLY | O_TMPFILE);
    if (file && ::access(path_in_proc(file).c_str(), F_OK) == 0) {
        ::flock(file.get(), LOCK_EX);
        return file;
    }
#endif
    return {};
}

}  // namespace

void FileName::fail_to(const char* action) const {
    fail("cannot {}: {}", action, std::generic_category().message(errno));
}

Descriptor::Descriptor(const fs::path& path, int flags)
    : number_(uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })) {}

Descriptor::~Descriptor() {
    if (number_ >= 0) ::close(number_);
}

AtomicFile::AtomicFile(const char* operation, const fs::path& file) : FileName{operation, file} {
    struct stat previous {};
    if (::stat(path.c_str(), &previous) != 0) {
        if (errno != ENOENT || !path.has_filename()) fail_to("write");
        create_temporary();
    } else if (S_ISREG(previous.st_mode)) {
        if (::access(path.c_str(), W_OK) != 0) fail_to("write");
        create_temporary();
        ::fchmod(descriptor_.get(), previous.st_mode & 0777);  // Fails only where the file system has no permissions.
    } else {
        descriptor_ = Descriptor(path, O_WRONLY);
        if (!descriptor_) fail_to("write");
    }
}

/// Beside the target, since a rename is atomic only within one file system.
fs::path AtomicFile::next_name() const {
    static std::atomic<unsigned> serial = 0;
    return target_.parent_path() / fmt::format("{}{}-{}{}", local_prefix(), ::getpid(), serial++, temporary_suffix);
}

void AtomicFile::create_temporary() {
    target_ = follow_links(path);
    const fs::path folder = target_.parent_path() / ".";
    if (is_first_write(folder)) remove_abandoned_files(folder);
    descriptor_ = create_unnamed(folder);
    while (!descriptor_) {
        temporary_ = next_name();
        Descriptor file(temporary_, O_WRONLY | O_CREAT | O_EXCL);
        if (!file && errno != EEXIST) fail_to("write");
        if (file && claimed(file)) descriptor_ = std::move(file);
    }
}

AtomicFile::~AtomicFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
    if (buffer_.size() + bytes.size() > buffer_bytes) {
        write_through(buffer_);
        buffer_.clear();
    }
    if (bytes.size() > buffer_bytes) return write_through(bytes);
    buffer_ += bytes;
}

void AtomicFile::write_through(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = uninterrupted(
            [&] { return ::write(descriptor_.get(), bytes.data(), std::min(bytes.size(), max_file_transfer)); });
        if (written < 0) fail_to("write");
        bytes.remove_prefix(written);
    }
}

void AtomicFile::commit() {
    write_through(std::exchange(buffer_, {}));
    if (target_.empty()) return;

    // A network file system may report a full disk as late as a close. Closing a copy keeps the lock.
    if (!synced(descriptor_) || ::close(::fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0)) != 0) fail_to("write");
    // A link cannot replace a file, so an unnamed one gets a name of its own first.
    while (temporary_.empty()) {
        const fs::path name = next_name();
        if (::linkat(AT_FDCWD, path_in_proc(descriptor_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
            temporary_ = name;
        } else if (errno != EEXIST) {
            fail_to("write");
        }
    }
    if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("write");
    temporary_.clear();
    descriptor_ = {};

    // The new name survives a power cut only once its folder is on the disk too.
    const Descriptor folder(target_.parent_path() / ".", O_RDONLY | O_DIRECTORY);
    if (folder && !synced(folder)) fail_to("sync its folder");
}

void write_file(const char* op, const fs::path& path, std::string_view bytes) {
    AtomicFile file(op, path);
    file.write(bytes);
    file.commit();
}

}  // namespace ebb::detail
