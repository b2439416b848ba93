/* Sends calls between loaded libraries elsewhere. Only the dynamic loader's tables change, and no code. */
#pragma once

/* A `library` is the start of a file's name, so "" is every file but rucx's own. A `replacement` has the
 * signature of the routine that it stands for, and stays loaded. Each function does nothing if the
 * library or the name is absent. */
#define RUCX_LIBMPI "libmpi.so"
#define RUCX_LIBOSHMEM "liboshmem.so"

/* A handle for dlsym, or NULL. With RTLD_GLOBAL among the `flags`, the library's names become global. */
void *rucx_loaded_library(const char *library, int flags);

/* The routine that a call of `name` ends in, which may be an interposer's, or NULL. A program that is no
 * PIE and takes its address gives dlsym and every library a stub, which calls through the program's slot. */
void *rucx_definition(const char *name);

/* Calls `found` for each of the other files' imports that starts with `prefix`, and whose
 * definition is the library's and no interposer's. */
void rucx_each_import(const char *library, const char *prefix, void (*found)(const char *name, const void *routine));

/* Has the calls that would reach such a `routine` go to the replacement. Its address stays what it was,
 * and so does a call that a profiler takes. */
void rucx_take_calls(const char *name, const void *routine, const void *replacement);

/* Has the library's own calls of `name` go to the replacement, also those through a pointer that was
 * initialised to it and still holds it. */
void rucx_rebind(const char *library, const char *name, const void *replacement);

/* Has all that would reach the library's routine `name` go to the replacement, under any of its names:
 * calls and initialised pointers in any file, also one loaded later, and dlsym. Calls that a profiler
 * takes stay its own. Returns the routine. A pointer that was copied earlier still leads there. */
void *rucx_redirect(const char *library, const char *name, const void *replacement);

/* Defines `name` for the weak references that the loader has left NULL. */
void rucx_supply(const char *name, const void *routine);
