#include <vpmu/background.h>

/* Of the CPU. Even SCHED_IDLE is given a tick now and then. */
#define NOTICEABLE 0.05
/* Of its extra time: others that get less than this have had all that they want. */
#define RIVALRY 0.25
/* In rounds, after the others have turned out not to want its time. */
enum { REST = 20 };

bool vpmu_background_judge(struct vpmu_background *vcpu, struct vpmu_usage usage)
{
	bool was_suspect = vcpu->is_suspect;

	vcpu->rest -= vcpu->rest > 0;
	vcpu->is_suspect = usage.extra >= NOTICEABLE && !vcpu->rest;
	if (vcpu->must_yield) {
		vcpu->must_yield = usage.idle <= 0 && usage.others >= NOTICEABLE;
		vcpu->rest = vcpu->is_trial && !vcpu->must_yield ? REST : 0;
		vcpu->is_trial = false;
	} else {
		vcpu->must_yield = vcpu->is_trial = was_suspect && vcpu->is_suspect && usage.idle <= 0 &&
		                                    usage.others >= RIVALRY * usage.extra;
	}
	return vcpu->is_suspect || vcpu->must_yield;
}
