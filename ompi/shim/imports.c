/* Rewrites the slots that the dynamic loader has filled, and the symbols from which it fills them. */
#define _GNU_SOURCE
#include "rucx/imports.h"

#include <argz.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct dl_phdr_info object_t;

/* The slots for `name` in `library` that hold `old`. */
struct change {
    const char *library, *name;
    const void *old, *new;
    enum {
        HOLDING_OLD,
        /* Also the slots that only the loader writes, whatever they hold. The others are variables, in
         * which the program may have stored a routine of its own. */
        ALL_CALLS,
        /* Only the slots of calls, and also those that the loader has yet to bind. */
        PLAIN_CALLS,
    } slots;
    /* How many files had ever been loaded at a time when none was being relocated. */
    unsigned long long loads;
};

static bool is_named(const object_t *object, const char *library)
{
    return strncmp(basename(object->dlpi_name), library, strlen(library)) == 0;
}

static int copy_if_named(object_t *object, size_t size, void *wanted)
{
    object_t *found = wanted;
    if (!is_named(object, found->dlpi_name))
        return false;
    *found = *object;
    return true;
}

/* Open MPI's libraries stay loaded, because this one keeps a handle or links them. */
static bool find_object(const char *library, object_t *found)
{
    found->dlpi_name = library;
    return dl_iterate_phdr(copy_if_named, found);
}

/* The first segment of that type; with `within`, the one that holds that address. */
static const Elf64_Phdr *segment(const object_t *object, Elf64_Word type, const void *within)
{
    for (const Elf64_Phdr *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum; at++)
        if (at->p_type == type &&
            (!within || (uintptr_t)within - object->dlpi_addr - at->p_vaddr < at->p_memsz))
            return at;
    return NULL;
}

static uintptr_t dynamic_value(const object_t *object, Elf64_Sxword tag)
{
    const Elf64_Phdr *dynamic = segment(object, PT_DYNAMIC, NULL);
    if (dynamic)
        for (const Elf64_Dyn *at = (void *)(object->dlpi_addr + dynamic->p_vaddr); at->d_tag; at++)
            if (at->d_tag == tag)
                return at->d_un.d_val;
    return 0;
}

/* The loader turns such an entry into an address only where the section is writable. */
static void *dynamic_table(const object_t *object, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return (void *)(!value || segment(object, PT_LOAD, (void *)value) ? value : object->dlpi_addr + value);
}

/* Other threads may be calling through the word, and get the old routine or the new. */
static void overwrite(const object_t *object, const char *name, uintptr_t *word, uintptr_t value)
{
    size_t page_size = getpagesize();
    char *page = (char *)((uintptr_t)word & -page_size);
    Elf64_Word flags = segment(object, PT_LOAD, word)->p_flags;
    /* The loader protects each page whose last byte lies in that segment. */
    bool is_sealed = !(flags & PF_W) || segment(object, PT_GNU_RELRO, page + page_size - 1);
    int access = PROT_READ | (flags & PF_X ? PROT_EXEC : 0);
    if (is_sealed && mprotect(page, page_size, access | PROT_WRITE) != 0) {
        fprintf(stderr, "rucx: cannot correct Open MPI's %s in %s: mprotect: %s\n", name,
                *object->dlpi_name ? object->dlpi_name : "the program", strerror(errno));
        return;
    }
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (is_sealed)
        mprotect(page, page_size, access);
}

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, VARIABLE = R_AARCH64_ABS64 };
#else
#error "list this processor's relocations that store a symbol's address"
#endif

static bool is_address_slot(const Elf64_Rela *relocation)
{
    int type = ELF64_R_TYPE(relocation->r_info);
    return (type == CALL_SLOT || type == ADDRESS_SLOT || type == VARIABLE) && relocation->r_addend == 0 &&
           relocation->r_offset % sizeof(void *) == 0;
}

/* The relocations of one of a file's two tables, from the first that may have a symbol. */
static const Elf64_Rela *relocations(const object_t *object, int table, const Elf64_Rela **end)
{
    static const Elf64_Sxword TABLES[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const Elf64_Rela *all = dynamic_table(object, TABLES[table][0]);
    *end = all + dynamic_value(object, TABLES[table][1]) / sizeof *all;
    /* Most relocations have no symbol, and those come first. */
    return all + (TABLES[table][0] == DT_RELA ? dynamic_value(object, DT_RELACOUNT) : 0);
}

static bool is_wanted(const struct change *change, const object_t *object, const Elf64_Rela *slot, const void *held)
{
    int type = ELF64_R_TYPE(slot->r_info);
    if (change->slots != PLAIN_CALLS)
        return held == change->old || (change->slots == ALL_CALLS && type != VARIABLE);
    /* Until it is bound, a slot leads back into its file. */
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    bool is_unbound = symbols[ELF64_R_SYM(slot->r_info)].st_shndx == SHN_UNDEF && segment(object, PT_LOAD, held);
    return type == CALL_SLOT && (held == change->old || is_unbound);
}

/* Stops at the first file, and changes nothing, if one has been added since `loads` was counted. */
static int change_slots(object_t *object, size_t size, void *wanted)
{
    struct change *change = wanted;
    if (change->loads != object->dlpi_adds) {
        change->loads = object->dlpi_adds;
        return true;
    }
    /* The replacements reach the routines that they stand for through this library's own slots. */
    if (!is_named(object, change->library) || segment(object, PT_LOAD, change_slots))
        return false;
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    for (int table = 0; table < 2; table++) {
        for (const Elf64_Rela *end, *at = relocations(object, table, &end); at < end; at++) {
            void **slot = (void **)(object->dlpi_addr + at->r_offset);
            if (is_address_slot(at) &&
                strcmp(names + symbols[ELF64_R_SYM(at->r_info)].st_name, change->name) == 0 &&
                is_wanted(change, object, at, *slot))
                overwrite(object, change->name, (uintptr_t *)slot, (uintptr_t)change->new);
        }
    }
    return false;
}

/* The loader lists a file before it has relocated it, and still writes to the pages that `overwrite`
 * would seal. dladdr waits for the lock that a dlopen holds throughout. */
static void apply(struct change change)
{
    while (dl_iterate_phdr(change_slots, &change))
        dladdr(NULL, &(Dl_info){0});
}

void *rucx_loaded_library(const char *library, int flags)
{
    object_t object;
    return find_object(library, &object) ? dlopen(object.dlpi_name, RTLD_LAZY | RTLD_NOLOAD | flags) : NULL;
}

void *rucx_definition(const char *name)
{
    Dl_info found;
    Elf64_Sym *symbol = NULL;
    struct link_map *file, *owner;
    void *routine = dlsym(RTLD_DEFAULT, name);
    if (!dladdr1(routine, &found, (void **)&symbol, RTLD_DL_SYMENT) || !symbol || symbol->st_shndx != SHN_UNDEF)
        return routine;
    /* That is the program's stub. The files that came with the program follow it in the order of the
     * loader's search, and are never unloaded. */
    dladdr1(routine, &found, (void **)&file, RTLD_DL_LINKMAP);
    while ((file = file->l_next)) {
        void *handle = dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD);
        routine = handle ? dlsym(handle, name) : NULL;
        if (dladdr1(routine, &found, (void **)&owner, RTLD_DL_LINKMAP) && owner == file)
            return routine;
    }
    return NULL;
}

struct imports {
    const char *library, *prefix;
    /* Copies, since a file may be unloaded before they are used. */
    char *names;
    size_t len;
};

static int list_imports(object_t *object, size_t size, void *wanted)
{
    struct imports *imports = wanted;
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    for (int table = 0; table < 2 && !is_named(object, imports->library); table++)
        for (const Elf64_Rela *end, *at = relocations(object, table, &end); at < end; at++) {
            const char *name = is_address_slot(at) ? names + symbols[ELF64_R_SYM(at->r_info)].st_name : "";
            if (strncmp(name, imports->prefix, strlen(imports->prefix)) == 0)
                argz_add(&imports->names, &imports->len, name);
        }
    return false;
}

void rucx_each_import(const char *library, const char *prefix, void (*found)(const char *name, const void *routine))
{
    struct imports imports = {library, prefix, NULL, 0};
    void *handle = rucx_loaded_library(library, 0);
    if (handle)
        dl_iterate_phdr(list_imports, &imports);
    for (char *name = NULL; (name = argz_next(imports.names, imports.len, name));) {
        void *routine = dlsym(handle, name);
        if (routine && routine == dlsym(RTLD_DEFAULT, name))
            found(name, routine);
    }
    free(imports.names);
}

void rucx_take_calls(const char *name, const void *routine, const void *replacement)
{
    apply((struct change){"", name, routine, replacement, .slots = PLAIN_CALLS});
}

void rucx_rebind(const char *library, const char *name, const void *replacement)
{
    apply((struct change){library, name, rucx_definition(name), replacement, .slots = ALL_CALLS});
}

void *rucx_redirect(const char *library, const char *name, const void *replacement)
{
    object_t object;
    void *handle = rucx_loaded_library(library, 0), *routine = handle ? dlsym(handle, name) : NULL;
    if (!routine || !find_object(library, &object))
        return NULL;
    /* Each round moves one name away, and the loader then knows the address by the next. The symbol
     * goes first, so that a slot that is filled meanwhile gets the replacement. */
    Dl_info found;
    Elf64_Sym *symbol;
    while (dladdr1(routine, &found, (void **)&symbol, RTLD_DL_SYMENT) && found.dli_saddr == routine) {
        uintptr_t offset = (uintptr_t)replacement - object.dlpi_addr;
        overwrite(&object, found.dli_sname, &symbol->st_value, offset);
        apply((struct change){"", found.dli_sname, routine, replacement, .slots = HOLDING_OLD});
        if (symbol->st_value != offset || routine == replacement)
            break;
    }
    return routine;
}

void rucx_supply(const char *name, const void *routine)
{
    apply((struct change){"", name, NULL, routine, .slots = HOLDING_OLD});
}
