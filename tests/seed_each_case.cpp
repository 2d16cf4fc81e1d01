// Catch2 may run cases in any order, so each starts from one seed, and draws the same numbers in every run.

#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include "ebb/core/random.hpp"
#include "support/catch.hpp"

#if __has_include(<catch2/reporters/catch_reporter_event_listener.hpp>)
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

struct SeedEachCase : Listener {
    using Listener::Listener;
    void testCaseStarting(const Catch::TestCaseInfo& /*info*/) override { ebb::seed(0); }
};

CATCH_REGISTER_LISTENER(SeedEachCase)
