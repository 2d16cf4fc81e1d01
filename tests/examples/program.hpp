#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "support/files.hpp"

using Arguments = std::vector<std::string>;

inline Arguments operator+(Arguments first, const Arguments& more) {
    first.insert(first.end(), more.begin(), more.end());
    return first;
}

struct Outcome {
    int status;  ///< As the shell reports it.
    std::string out, err;
    long peak_kilobytes = 0;

    std::string last_line() const { return out.substr(out.rfind('\n', out.size() - 2) + 1); }
};

/// A running example. Its working folder, and its cache, is `folder`. A `launcher` is a command that starts it.
class Program {
public:
    Program(const TemporaryFolder& folder, const std::string& name, const Arguments& arguments,
            const Arguments& launcher = {}) {
        Arguments words = Arguments{"env", "XDG_CACHE_HOME=" + folder.path().string(), "OMP_NUM_THREADS=1"} + launcher +
                          Arguments{EBB_EXAMPLES "/" + name} + arguments;
        std::vector<char*> argv;
        for (std::string& word : words) argv.push_back(word.data());
        argv.push_back(nullptr);

        int ends[2]{};
        if (::pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_addchdir_np(&actions, folder.path().c_str());
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (scratch_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
        const int error = ::posix_spawnp(&id_, "env", &actions, nullptr, argv.data(), environ);
        posix_spawn_file_actions_destroy(&actions);
        ::close(ends[1]);
        output_ = ends[0];
        if (error != 0) throw std::runtime_error("cannot start " + name);
    }
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program() {
        if (id_ != 0) stop(SIGKILL);
        ::close(output_);
    }

    /// Reads until the program has printed `text`, and says whether it did.
    bool wait_for(const std::string& text) {
        while (out_.find(text) == std::string::npos) {
            if (!read_more()) return false;
        }
        return true;
    }

    Outcome stop(int signal) {
        ::kill(id_, signal);
        return finish();
    }

    Outcome finish() {
        while (read_more()) {
        }
        int status = 0;
        rusage usage{};
        ::wait4(std::exchange(id_, 0), &status, 0, &usage);
        return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out_, file_bytes(scratch_ / "err"),
                usage.ru_maxrss};
    }

private:
    bool read_more() {
        char chunk[4096];
        const ssize_t count = ::read(output_, chunk, sizeof chunk);
        if (count > 0) out_.append(chunk, count);
        return count > 0;
    }

    TemporaryFolder scratch_;
    pid_t id_ = 0;
    int output_ = -1;
    std::string out_;
};

inline Outcome run(const TemporaryFolder& folder, const std::string& name, const Arguments& arguments = {}) {
    return Program(folder, name, arguments).finish();
}
