#pragma once

// The build reads the version from here. CHANGELOG.md says what changed in each.

#define EBB_VERSION_MAJOR 0
#define EBB_VERSION_MINOR 2
#define EBB_VERSION_PATCH 0
