/* How a host-side failure is reported. A guest's mistake is never an error: it is a fault. */
#ifndef VPMU_ERROR_H
#define VPMU_ERROR_H

/* One line, without a newline, that names the cause and the way out. */
struct vpmu_error {
	char text[512];
};

/* Fills in the error and returns -1. The format may use %m, and may quote error->text. */
int vpmu_fail(struct vpmu_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
