#include "ebb/core/log.hpp"

#include <pthread.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

namespace ebb {
namespace {

using Callback = std::function<void(LogLevel, std::string_view)>;

constexpr std::array spdlog_levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};

class CallbackSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
public:
    explicit CallbackSink(Callback callback) : callback_(std::move(callback)) {}

private:
    void sink_it_(const spdlog::details::log_msg& message) override {
        const auto position = std::find(spdlog_levels.begin(), spdlog_levels.end(), message.level);
        callback_(static_cast<LogLevel>(position - spdlog_levels.begin()),
                  {message.payload.data(), message.payload.size()});
    }
    void flush_() override {}

    Callback callback_;
};

/// A logger of our own, outside spdlog's registry, which belongs to the user's program.
std::shared_ptr<spdlog::logger> make_logger(spdlog::sink_ptr sink) {
    auto logger = std::make_shared<spdlog::logger>("ebb", std::move(sink));
    logger->set_pattern("ebb %l: %v");
    logger->set_level(spdlog::level::trace);
    return logger;
}

constinit std::atomic<LogLevel> threshold{LogLevel::warning};
std::recursive_mutex mutex;  // a sink may itself call ebb
constinit std::shared_ptr<spdlog::logger> current_logger;

// A child of fork lacks the thread that may hold the lock. Waiting for it would make fork wait for a user's sink.
[[maybe_unused]] const int log_fork_guard = pthread_atfork(nullptr, nullptr, [] { std::construct_at(&mutex); });

}  // namespace

void set_log_level(LogLevel level) { threshold = level; }

void set_log_sink(Callback sink) {
    const std::lock_guard lock(mutex);
    current_logger = sink ? make_logger(std::make_shared<CallbackSink>(std::move(sink))) : nullptr;
}

void detail::write_log(LogLevel level, std::string_view message) {
    if (level < threshold.load() || level == LogLevel::off) return;
    const std::lock_guard lock(mutex);
    if (!current_logger) current_logger = make_logger(std::make_shared<spdlog::sinks::stderr_sink_st>());
    const auto logger = current_logger;  // the sink may replace itself
    logger->log(spdlog_levels[static_cast<std::size_t>(level)], spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace ebb
