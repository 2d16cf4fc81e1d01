#pragma once

#include <functional>
#include <string_view>

namespace ebb {

/// How grave a message is. The log shows those at its level or above.
enum class LogLevel { debug, info, warning, error, off };

/// Drops messages below `level`. The default is `warning`, so a healthy program logs nothing.
void set_log_level(LogLevel level);

/// Sends messages to `sink`, one at a time, in place of standard error. An empty function restores that.
void set_log_sink(std::function<void(LogLevel, std::string_view)> sink);

namespace detail {
void write_log(LogLevel level, std::string_view message);
}

}  // namespace ebb
