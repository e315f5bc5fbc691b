/* Runs the live estimator again over a recording. */
#ifndef HOST_REPLAY_H
#define HOST_REPLAY_H

#include <stdint.h>
#include <stdio.h>
#include <vpmu/occupancy.h>

/*
 * Writes the recording with new occupancies, for caches of that size which start empty. Returns as
 * recording_read does.
 */
int replay(const char *path, uint64_t cache_bytes, enum vpmu_policy policy, FILE *output,
           struct vpmu_error *error);

#endif
