#include <vpmu/error.h>

#include <stdarg.h>
#include <stdio.h>

int vpmu_fail(struct vpmu_error *error, const char *format, ...)
{
	struct vpmu_error made;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(made.text, sizeof made.text, format, arguments);
	va_end(arguments);
	*error = made;
	return -1;
}
