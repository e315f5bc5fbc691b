/* For libraries that only some commands need, and that would slow the start of all the others. */
#ifndef BASE_LAZY_H
#define BASE_LAZY_H

#include <dlfcn.h>

/* A function of a library that dlopen has opened, with the type that its header gives it. */
#define LAZY(library, function) ((__typeof__(&(function)))dlsym(library, #function))

#endif
