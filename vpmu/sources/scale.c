#include "vpmu/sources/scale.h"

#include "base/macros.h"

/* The rate is that of the latest turns, so that an earlier phase of the guest does not colour this one. */
#define MEMORY_NS (10 * NS_PER_MS)
/* Less running time than this gives no rate worth having. */
#define LEAST_NS (200 * NS_PER_US)
/* Longer than any wait for a turn. */
#define STARVED_NS (50 * NS_PER_MS)

enum quality scaler_advance(struct scaler *scaler, struct reading now)
{
	uint64_t counted = now.count - scaler->last.count, running = now.running - scaler->last.running;
	uint64_t enabled = now.enabled - scaler->last.enabled;

	scaler->last = now;
	scaler->estimate += counted;
	scaler->unseen_ns += enabled > running ? enabled - running : 0;
	double kept =
		running >= MEMORY_NS ? 0 : MIN(1, (double)(MEMORY_NS - running) / (scaler->recent_ns + 1));

	scaler->recent_count = scaler->recent_count * kept + (double)counted;
	scaler->recent_ns = scaler->recent_ns * kept + (double)running;
	if (!scaler->unseen_ns)
		return QUALITY_EXACT;
	scaler->idle_ns = running ? 0 : scaler->idle_ns + enabled;
	if (scaler->idle_ns > STARVED_NS)
		return QUALITY_LOST;
	if (scaler->recent_ns >= LEAST_NS) {
		scaler->estimate +=
			(uint64_t)((double)scaler->unseen_ns * scaler->recent_count / scaler->recent_ns +
		                   0.5);
		scaler->unseen_ns = 0;
	}
	return QUALITY_SCALED;
}
