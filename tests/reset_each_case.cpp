// Cases may run in any order, so each starts from one seed and an empty pool, whatever those before it left.

#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include "ebb/core/memory.hpp"
#include "ebb/core/random.hpp"
#include "support/catch.hpp"

#if __has_include(<catch2/reporters/catch_reporter_event_listener.hpp>)
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

struct ResetEachCase : Listener {
    using Listener::Listener;
    void testCaseStarting(const Catch::TestCaseInfo& /*info*/) override {
        ebb::seed(0);
        ebb::release_memory();
    }
};

CATCH_REGISTER_LISTENER(ResetEachCase)
