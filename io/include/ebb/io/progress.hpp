#pragma once

#include <cstdio>
#include <string>

#include "ebb/core/shape.hpp"

namespace ebb {

struct ProgressOptions {
    std::FILE* stream = stderr;  ///< A null stream shows nothing.
    double line_seconds = 5;     ///< The least time between two lines, off a terminal.
    bool keep = true;            ///< Whether the final state stays as a line, or makes way for a summary of your own.
    Index done = 0;              ///< Steps that an earlier run took. They do not count towards the speed.
};

/// A progress bar, redrawn in place on a terminal. In a file or a pipe it is a plain line every few seconds.
class Progress {
public:
    /// Throws unless 0 <= done <= total.
    Progress(std::string label, Index total, ProgressOptions options = {});
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { finish(); }

    /// Counts finished steps. It is cheap enough to call on each.
    void advance(Index steps = 1);
    /// Sets the text after the bar, such as the running loss.
    void set_note(std::string note) { note_ = std::move(note); }
    /// Ends the display. Later calls show nothing.
    void finish() noexcept;

    /// The time since construction.
    double seconds() const;

private:
    void show(double elapsed);

    std::string label_, note_;
    Index total_, done_;
    ProgressOptions options_;
    bool terminal_;
    double started_, shown_at_ = 0;
    Index shown_done_ = -1;
};

}  // namespace ebb
