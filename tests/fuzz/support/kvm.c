/* A KVM that agrees to everything, for the targets that wrap ioctl. */
#include <string.h>
#include <sys/ioctl.h>

int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	(void)fd;
	if (_IOC_DIR(request) & _IOC_READ)
		memset(argument, 0, _IOC_SIZE(request));
	return 0;
}
