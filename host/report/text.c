#include "host/report/text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static bool is_utf8(const char *raw)
{
	json_t *string = json_string(raw);

	json_decref(string);
	return string;
}

/* The C1 controls are two bytes in UTF-8. */
static bool is_c1(const unsigned char *at)
{
	return at[0] == 0xc2 && (at[1] & 0xe0) == 0x80;
}

static struct text escape(const char *raw, bool controls)
{
	const unsigned char *start = (const unsigned char *)raw;
	bool valid = is_utf8(raw);
	struct text text;
	char *to = text.text;

	for (const unsigned char *at = start; *at && to + sizeof "\\xNN" <= text.text + sizeof text.text;
	     at++) {
		bool control = *at < ' ' || *at == 0x7f || is_c1(at) || (at > start && is_c1(at - 1));

		if ((controls && control) || (!valid && *at >= 0x80))
			to += sprintf(to, "\\x%02x", *at);
		else
			*to++ = (char)*at;
	}
	*to = '\0';
	return text;
}

struct text text_valid(const char *raw)
{
	return escape(raw, false);
}

struct text text_visible(const char *raw)
{
	return escape(raw, true);
}

int text_width(const char *visible)
{
	wchar_t wide[sizeof(struct text)];
	size_t length = mbstowcs(wide, visible, sizeof(struct text));
	int width = length == (size_t)-1 ? -1 : wcswidth(wide, length);

	return width < 0 ? (int)strlen(visible) : width;
}
