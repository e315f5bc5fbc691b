/* Linked into a sanitized vpmu. The accountant has no environment and no standard error, so findings go to
 * files. */
#define OPTIONS(sanitizer)                                                                                   \
	const char *__##sanitizer##_default_options(void)                                                    \
	{                                                                                                    \
		return "log_path=/dev/shm/vpmu-finding";                                                     \
	}

OPTIONS(asan)
OPTIONS(ubsan)
OPTIONS(tsan)
